// Class labels from numbers, one-hot rows or text, and the real targets of regression.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "host/datasets/raw_array.h"

namespace learnsim {

inline constexpr size_t kMaxClasses = 1'024;
inline constexpr size_t kMaxLabelBytes = 256;
inline constexpr size_t kMaxTargetCount = 1'024;
inline constexpr std::string_view kRegressionHint = R"(For regression, set targets = "real")";

enum class TargetKind { kClasses, kReal };

struct LabelColumn {
  std::string name;                     // the prefix of error messages
  std::vector<int32_t> values = {};     // none is negative
  std::vector<std::string> texts = {};  // unless empty, `values` are indices into it
  // [example][target]. If it is not empty, every element of `values` is 0.
  std::vector<double> targets = {};

  size_t get_target_count() const { return values.empty() ? 0 : targets.size() / values.size(); }
};

// Parses all of `text` as a finite number, with a decimal point or a decimal comma. Returns nullopt
// on failure.
std::optional<double> parse_number(std::string_view text);

// Assigns consecutive codes to distinct strings, in order of first appearance.
class LabelDictionary {
 public:
  // Throws InputError if the label is missing or invalid, or if it would exceed kMaxClasses. The
  // message has no subject ("is empty; ..."), so that the caller can prepend the location.
  int32_t encode(std::string_view text);
  bool contains(std::string_view text) const { return codes_.contains(text); }

  // `codes` are from encode(). If every text is a number, the labels are those numbers.
  LabelColumn decode(std::string name, std::vector<int32_t> codes) const;

 private:
  std::map<std::string, int32_t, std::less<>> codes_;
};

// Accepts the shapes (example_count,) and (example_count, 1), one-hot rows, and rows of integers
// whose first element is the class. Real targets have the shape (example_count,) or
// (example_count, target_count).
LabelColumn read_labels(const RawArray& array, const LoadPoll& poll,
                        TargetKind kind = TargetKind::kClasses);

// If either split has text labels, gives both the same sorted `texts`. Throws InputError for a text
// that only `test` has.
void unify_text_labels(LabelColumn& train, LabelColumn& test);

// The result is sorted. Throws InputError if there are more than kMaxClasses.
std::vector<int32_t> find_distinct_labels(const LabelColumn& labels);

}  // namespace learnsim

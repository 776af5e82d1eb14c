#include "host/datasets/labels.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bit>
#include <boost/locale/encoding_utf.hpp>
#include <charconv>
#include <cmath>
#include <cstring>
#include <limits>
#include <set>
#include <utility>

#include "host/base/error_format.h"
#include "host/base/errors.h"

namespace learnsim {
namespace {

namespace unicode = boost::locale::conv;

constexpr std::string_view kLabelRule =
    "labels must be text, or whole numbers from 0 and below 2^31, or only -1 and 1";

bool is_class_number(double value) {
  return value >= 0 && value <= INT32_MAX && value == std::floor(value);
}

void check_label_text(std::string_view text) {
  constexpr std::array<std::string_view, 9> kMissingLabelTexts = {
      "", "NaT", "NA", "N/A", "#N/A", "<NA>", "NaN", "nan", "?"};
  if (std::ranges::contains(kMissingLabelTexts, text)) {
    throw InputError(fmt::format("is {}, a missing label; fill it in or remove that example",
                                 text.empty() ? "empty" : quote_excerpt(text)));
  }
  if (text.size() > kMaxLabelBytes || text.find_first_of("\r\n") != std::string_view::npos) {
    throw InputError(fmt::format(
        "is {}, but a label is one line of at most {} bytes; look for an unclosed quote",
        quote_excerpt(text), kMaxLabelBytes));
  }
  if (unicode::utf_to_utf<char>(std::string(text)) != text) {
    throw InputError(
        fmt::format("is {}, which is not UTF-8; save the file as UTF-8", quote_excerpt(text)));
  }
}

// A label with a leading zero, such as "007", is treated as text and not as a number.
bool has_leading_zero(std::string_view text) {
  return text.size() > 1 && text[0] == '0' && text[1] >= '0' && text[1] <= '9';
}

std::string decode_text_element(std::span<const uint8_t> bytes, ElementType type) {
  std::string text(bytes.begin(), bytes.end());
  if (type.kind == 'U') {
    std::u32string utf32_text(bytes.size() / sizeof(char32_t), 0);
    std::memcpy(utf32_text.data(), bytes.data(), bytes.size());
    for (char32_t& code : utf32_text) code = type.big_endian ? std::byteswap(code) : code;
    text = unicode::utf_to_utf<char>(utf32_text);
  }
  text.erase(text.find_last_not_of('\0') + 1);
  return text;
}

LabelColumn read_text_labels(const RawArray& array, const LoadPoll& poll) {
  LabelDictionary dictionary;
  std::vector<int32_t> codes(array.get_row_count());
  for (size_t row = 0; row < codes.size(); ++row) {
    if (row % 4096 == 0) poll();
    try {
      codes[row] = dictionary.encode(decode_text_element(
          array.get_bytes().subspan(row * array.type.size, array.type.size), array.type));
    } catch (const InputError& error) {
      throw InputError(fmt::format("{} {}", array.format_element(row), error.what()));
    }
  }
  return dictionary.decode(array.name, std::move(codes));
}

bool test_all_rows(const RawArray& array, const LoadPoll& poll, const auto& predicate) {
  const size_t width = array.get_row_size();
  return for_each_row_block(array, poll, [&](size_t /*first_row*/, std::span<const double> values) {
    for (size_t start = 0; start < values.size(); start += width) {
      if (!predicate(values.subspan(start, width))) return false;
    }
    return true;
  });
}

bool is_one_hot(std::span<const double> row) {
  return std::ranges::count(row, 1.0) == 1 && std::ranges::count(row, 0.0) == std::ssize(row) - 1;
}

// Throws InputError if no value exceeds 1. Such rows are probabilities or multi-label indicators,
// and have no column that holds the class.
void require_class_column(const RawArray& array, const LoadPoll& poll) {
  const auto is_fraction_row = [](std::span<const double> row) {
    return std::ranges::max(row) <= 1;
  };
  if (!test_all_rows(array, poll, is_fraction_row)) return;
  throw InputError(fmt::format(
      "{} has shape {}, but not every row is one-hot. Give each example exactly one class. {}",
      array.name, array.format_shape(), kRegressionHint));
}

LabelColumn read_real_targets(const RawArray& array, const LoadPoll& poll) {
  if (!array.type.is_numeric()) {
    throw InputError(fmt::format(
        R"({} is not an array of numbers; if it holds classes, remove targets = "real")",
        array.name));
  }
  const size_t width = array.get_row_size();
  if (array.shape.empty() || array.shape.size() > 2 || width > kMaxTargetCount) {
    throw InputError(fmt::format(
        "{} has shape {}; real targets need (count,) or (count, targets), with at most {} targets",
        array.name, array.format_shape(), kMaxTargetCount));
  }
  check_available_memory(array.get_row_count() * (width + 1) * sizeof(double), array.name);
  LabelColumn labels = {array.name, std::vector<int32_t>(array.get_row_count())};
  labels.targets.reserve(array.get_row_count() * width);
  for_each_row_block(array, poll, [&](size_t /*first_row*/, std::span<const double> values) {
    for (const double target : values) {
      if (!(std::abs(target) <= std::numeric_limits<float>::max())) {
        throw InputError(fmt::format("{} is {}; correct it, or remove that example",
                                     array.format_element(labels.targets.size()),
                                     std::isnan(target) ? "NaN" : "infinite in single precision"));
      }
      labels.targets.push_back(target);
    }
    return true;
  });
  return labels;
}

void convert_to_text(LabelColumn& labels) {
  if (!labels.texts.empty()) return;
  const std::vector<int32_t> distinct = find_distinct_labels(labels);
  for (const int32_t label : distinct) labels.texts.push_back(fmt::to_string(label));
  for (int32_t& label : labels.values)
    label = std::ranges::lower_bound(distinct, label) - distinct.begin();
}

}  // namespace

std::optional<double> parse_number(std::string_view text) {
  if (text.starts_with('+') && !text.starts_with("+-")) text.remove_prefix(1);
  double value = 0;
  const char* end = std::to_address(text.end());
  const auto result = std::from_chars(std::to_address(text.begin()), end, value);
  if (result.ptr == end && result.ec == std::errc() && std::isfinite(value)) return value;
  if (std::ranges::count(text, ',') != 1) return std::nullopt;
  std::string with_point(text);
  std::ranges::replace(with_point, ',', '.');
  return parse_number(with_point);
}

int32_t LabelDictionary::encode(std::string_view text) {
  if (const auto match = codes_.find(text); match != codes_.end()) return match->second;
  check_label_text(text);
  if (codes_.size() == kMaxClasses) {
    throw InputError(
        fmt::format("brings the total to more than {} distinct labels, which is the limit; if the "
                    "classes are in another column, set target_column. {}",
                    kMaxClasses, kRegressionHint));
  }
  return codes_.emplace(text, codes_.size()).first->second;
}

LabelColumn LabelDictionary::decode(std::string name, std::vector<int32_t> codes) const {
  LabelColumn labels = {std::move(name), std::move(codes), std::vector<std::string>(codes_.size())};
  for (const auto& [text, code] : codes_) labels.texts[code] = text;
  std::vector<double> numbers;
  for (const std::string& text : labels.texts) {
    const std::optional<double> number = parse_number(text);
    if (!number || has_leading_zero(text)) return labels;
    numbers.push_back(*number);
  }
  const bool is_plus_minus_one =
      std::ranges::contains(numbers, -1.0) &&
      std::ranges::all_of(numbers, [](double x) { return std::abs(x) == 1; });
  if (const auto invalid = std::ranges::find_if_not(numbers, is_class_number);
      invalid != numbers.end() && !is_plus_minus_one) {
    throw InputError(fmt::format(
        "{} holds {}, but {}. If the classes are in another column, set target_column. {}",
        labels.name, *invalid, kLabelRule, kRegressionHint));
  }
  labels.texts =
      is_plus_minus_one ? std::vector<std::string>{"-1", "1"} : std::vector<std::string>();
  for (int32_t& label : labels.values) label = static_cast<int32_t>(std::max(numbers[label], 0.0));
  return labels;
}

LabelColumn read_labels(const RawArray& array, const LoadPoll& poll, TargetKind kind) {
  const size_t width = array.get_row_size();
  if (!array.type.is_numeric() && !array.type.is_text()) {
    throw InputError(fmt::format("{} is not an array of numbers or of text", array.name));
  }
  if (std::ranges::contains(array.shape, 0))
    throw InputError(fmt::format("{} is empty", array.name));
  if (kind == TargetKind::kReal) return read_real_targets(array, poll);
  if (array.shape.empty() || array.shape.size() > 2 ||
      width > (array.type.is_text() ? 1 : kMaxClasses)) {
    throw InputError(
        fmt::format("{} has shape {}; labels need (count,), or one-hot rows of at most {} classes",
                    array.name, array.format_shape(), kMaxClasses));
  }
  check_available_memory(array.get_row_count() * sizeof(int32_t), array.name);
  if (array.type.is_text()) return read_text_labels(array, poll);

  const bool one_hot = width > 1 && test_all_rows(array, poll, is_one_hot);
  if (width > 1 && !one_hot) require_class_column(array, poll);
  const bool is_plus_minus_one = !one_hot && test_all_rows(array, poll, [](auto row) {
    return std::abs(row[0]) == 1;
  }) && !test_all_rows(array, poll, [](auto row) { return row[0] == 1; });
  LabelColumn labels = {array.name};
  if (is_plus_minus_one) labels.texts = {"-1", "1"};
  labels.values.reserve(array.get_row_count());
  test_all_rows(array, poll, [&](std::span<const double> row) {
    double label = is_plus_minus_one ? std::max(row[0], 0.0) : row[0];
    if (one_hot) label = static_cast<double>(std::ranges::max_element(row) - row.begin());
    if (!is_class_number(label)) {
      throw InputError(fmt::format(
          "{} is {}; {}. {}", array.format_element(labels.values.size() * width),
          std::isnan(label) ? "NaN" : fmt::to_string(label), kLabelRule, kRegressionHint));
    }
    labels.values.push_back(static_cast<int32_t>(label));
    return true;
  });
  return labels;
}

void unify_text_labels(LabelColumn& train, LabelColumn& test) {
  if (train.texts.empty() && test.texts.empty()) return;
  convert_to_text(train);
  convert_to_text(test);
  std::vector<std::string> sorted;
  for (const int32_t code : find_distinct_labels(train)) sorted.push_back(train.texts[code]);
  std::ranges::sort(sorted);
  for (LabelColumn* labels : {&train, &test}) {
    std::vector<int32_t> new_codes(labels->texts.size());
    for (const int32_t code : find_distinct_labels(*labels)) {
      const auto match = std::ranges::find(sorted, labels->texts[code]);
      if (match == sorted.end()) {
        throw InputError(fmt::format(
            "{} has the label {}, which {} lacks. Remove those examples or correct the label",
            test.name, quote_excerpt(labels->texts[code]), train.name));
      }
      new_codes[code] = static_cast<int32_t>(match - sorted.begin());
    }
    for (int32_t& label : labels->values) label = new_codes[label];
    labels->texts = sorted;
  }
}

std::vector<int32_t> find_distinct_labels(const LabelColumn& labels) {
  std::set<int32_t> classes;
  for (const int32_t label : labels.values) {
    if (classes.insert(label).second && classes.size() > kMaxClasses) {
      throw InputError(fmt::format("{} has more than {} distinct labels, which is the limit. {}",
                                   labels.name, kMaxClasses, kRegressionHint));
    }
  }
  return {classes.begin(), classes.end()};
}

}  // namespace learnsim

// The arrays that are stored in .npz files: saved trials, and settings too long for JSON.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "host/results/results.h"

namespace learnsim {

// Returns the contents of trials.npz, or an empty string if no trial was saved. The variant with
// zero-based index V has the keys "V/trial", "V/step" and "V/NAME" for each of its arrays.
std::string serialize_trials_npz(const Results& results);

// Fills each variant's `saved_arrays` and `saved_trials` from `bytes`, the contents of trials.npz.
// Throws InputError.
void read_trials_npz(std::string_view bytes, Results& results);

// The long numeric lists in the settings and the swept values, deduplicated across variants.
class LongListStore {
 public:
  LongListStore() = default;
  explicit LongListStore(const Results& results);

  // Parses the contents of settings.npz. Throws InputError.
  static LongListStore from_npz(std::string_view bytes);

  bool empty() const { return lists_.empty(); }
  std::string serialize_npz() const;

  // replace_with_references() replaces each long list in `value` with a table that refers to it,
  // and resolve_references() does the reverse. resolve_references() throws InputError if a list is
  // not in the store.
  void replace_with_references(Value& value) const;
  void resolve_references(Value& value) const;

 private:
  void collect_lists(const Value& value);
  std::size_t find_index(
      const DoubleArray& double_array) const;  // lists_.size() if it is not found

  std::vector<DoubleArray> lists_;
  std::multimap<std::uint32_t, std::size_t> by_checksum_;
};

}  // namespace learnsim

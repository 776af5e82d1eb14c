// The records and weights of individual trials.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "host/execution/ensemble.h"

namespace learnsim {

// The limit on the total size of all variants' saved trials. Saved trials are held in memory, and
// are part of every checkpoint.
inline constexpr std::size_t kMaxSavedTrialBytes = std::size_t{1} << 30;

// The byte layout of one saved trial of a variant: its records, and then each weight array.
class RowFormat {
 public:
  RowFormat(const Ensemble& ensemble, std::size_t variant);

  std::size_t get_row_bytes() const { return row_bytes_; }

  // Packs the first `trial_count` trials of `records`, one row per trial.
  std::string pack(const Records& records, std::size_t trial_count) const;
  // Returns a [trial][record] array for each metric, a [trial] array for each measure (a per-trial
  // scalar with no step), and then the weight arrays.
  std::vector<Array> unpack(const std::string& rows) const;

 private:
  const std::vector<Column>& columns_;
  std::vector<Array> weights_;
  std::size_t row_bytes_;
};

class SavedTrials {
 public:
  // Adds the rows of consecutive trials starting at `first`. None of them may be present already.
  void add(std::uint64_t first, std::string rows) { blocks_.emplace(first, std::move(rows)); }
  void merge(const SavedTrials& other) {
    blocks_.insert(other.blocks_.begin(), other.blocks_.end());
  }

  // Returns all rows in ascending order of trial.
  std::string concatenate_rows() const;

 private:
  std::map<std::uint64_t, std::string> blocks_;  // packed rows, keyed by their first trial index
};

}  // namespace learnsim

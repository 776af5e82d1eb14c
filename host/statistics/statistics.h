// The statistics of every recorded quantity of an ensemble, gathered batch by batch.
#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <vector>

#include "host/statistics/records.h"
#include "host/statistics/summary.h"

namespace learnsim {

class Accumulator;

// Summaries are bit-identical for any partition and order of the same values, on the host or on a
// GPU. Multiple threads may add concurrently, each through a StatisticsUpdate, but no thread may
// read during an update.
class Statistics {
 public:
  // The indices of a baseline column and of the variant's column that is compared with it.
  struct ColumnPair {
    std::size_t baseline = 0;
    std::size_t variant = 0;
    bool lower_is_better = true;
  };

  // The columns are not allocated until the first modification.
  explicit Statistics(std::size_t column_count);
  Statistics(Statistics&&) noexcept;
  Statistics& operator=(Statistics&&) noexcept;
  ~Statistics();

  std::size_t size() const;
  const Accumulator& get_column(std::size_t index) const;
  Summary compute_summary(std::size_t index, const Ranking& ranking = {}) const;

  void set_column(std::size_t index, Accumulator column);
  void merge(const Statistics& other);

 private:
  friend class StatisticsUpdate;
  class Columns;
  std::unique_ptr<Columns> columns_;
};

// A two-phase update of any number of Statistics. All records must come from the same trials, and
// be either all on the host or all on the selected GPU, where one pass reduces them together.
class StatisticsUpdate {
 public:
  StatisticsUpdate();
  StatisticsUpdate(const StatisticsUpdate&) = delete;
  StatisticsUpdate& operator=(const StatisticsUpdate&) = delete;
  ~StatisticsUpdate();

  // `records` must have as many columns as `target`.
  void add_records(Statistics& target, const Records& records);
  // Column k of `target` receives the per-trial differences of pairs[k], positive where the variant
  // is better.
  void add_differences(Statistics& target, const Records& baseline, const Records& variant,
                       std::span<const Statistics::ColumnPair> pairs);

  // Phase 1: runs the GPU reduction, if any. Does not modify the targets.
  void reduce();
  // Phase 2: modifies the targets. Does not use the GPU.
  void commit();

 private:
  struct Source;

  const double* get_column_data(const Records& records, std::size_t column);

  const Records* first_records_ = nullptr;
  std::vector<Source> sources_;
  std::vector<Accumulator> reduced_;  // one per source, if the records are on a GPU
};

}  // namespace learnsim

// The variants that run the same trials, and the options for saving individual trials. The baseline
// is the variant that the others are compared with. Column is defined in simulator.h.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "host/execution/simulator.h"
#include "host/execution/trial_set.h"
#include "host/statistics/statistics.h"

namespace learnsim {

// Trials with an index below `trial_count` save their records and, with `include_weights`, their
// final weights.
struct SaveOptions {
  std::uint64_t trial_count = 0;
  bool include_weights = false;
};

class Ensemble {
 public:
  // The simulators must outlive the ensemble.
  Ensemble(std::vector<const Simulator*> variants, std::size_t baseline_index, std::uint64_t seed,
           SaveOptions save_options = {});

  std::size_t size() const { return variants_.size(); }
  const Simulator& get_variant(std::size_t index) const { return *variants_[index]; }
  std::size_t get_baseline_index() const { return baseline_index_; }
  std::uint64_t get_seed() const { return seed_; }
  const SaveOptions& get_save_options() const { return save_options_; }

  // Pairs each compared column of the variant with the baseline's matching column. If the two end
  // at different steps, one more pair per metric compares their last records. Empty for the
  // baseline.
  std::span<const Statistics::ColumnPair> get_pairs(std::size_t variant_index) const {
    return pairs_[variant_index];
  }
  // Whether `pair` compares the variant's last record with the baseline's last record.
  bool is_final(std::size_t variant_index, const Statistics::ColumnPair& pair) const;
  // Whether both columns of the pair have the same step, or neither has one.
  bool is_aligned(std::size_t variant_index, const Statistics::ColumnPair& pair) const;

  double count_trial_steps(std::size_t variant_index, const TrialSet& trial_set) const;
  double count_trial_steps(std::span<const TrialSet> by_variant) const;

  // The prefix of `range` whose trials are saved.
  TrialRange get_saved_range(TrialRange range) const;
  // The arguments of Simulator::simulate() for `range`.
  TrialRequest make_request(TrialRange range) const;

 private:
  std::vector<const Simulator*> variants_;
  std::size_t baseline_index_;
  std::uint64_t seed_;
  SaveOptions save_options_;
  std::vector<std::vector<Statistics::ColumnPair>> pairs_;
  std::vector<std::optional<std::int64_t>> last_steps_;  // by variant
};

}  // namespace learnsim

// The step at which each trial's curve first reaches a level.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "host/statistics/summary.h"

namespace learnsim {

struct Threshold {
  double level = 0;
  bool is_relative = false;  // the level is `level` times the first value of each trial
  bool is_rising = false;    // reached by values at or above the level, rather than at or below
};

// Scans the records of a batch of trials. A crossing between two records is interpolated linearly
// and rounded up to a whole step, so it is exact if every step is recorded.
class FirstPassageScan {
 public:
  FirstPassageScan(Threshold threshold, std::size_t trial_count);

  // `values` has one item per trial, and `step` must ascend from call to call. A missing value is
  // skipped. A trial that diverges first never reaches the level.
  void add_record(std::int64_t step, std::span<const double> values);
  // Whether every trial has reached the level or diverged, so that later records change nothing.
  bool is_complete() const { return pending_trials_.empty(); }

  // kNoValue for a trial that has not reached the level.
  const std::vector<double>& get_passage_steps() const { return passage_steps_; }

 private:
  struct PendingTrial {
    std::size_t index = 0;
    double level = kNoValue;  // set, like the next two, by the trial's first value
    double previous_step = kNoValue;
    double previous_value = kNoValue;
  };

  // Returns whether `trial` is still pending.
  bool advance_trial(PendingTrial& trial, double step, double value);

  Threshold threshold_;
  std::vector<PendingTrial> pending_trials_;
  std::vector<double> passage_steps_;
};

}  // namespace learnsim

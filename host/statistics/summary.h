// Summary statistics of one recorded quantity over the trials of an ensemble.
// A trial is censored if the quantity is the time to an event that did not occur in that trial.
#pragma once

#include <cstdint>
#include <limits>

#include "host/statistics/ranking.h"

namespace learnsim {

// Marks a quantity that has no value: an empty cell in CSV, null in JSON.
inline constexpr double kNoValue = std::numeric_limits<double>::quiet_NaN();
inline constexpr double kInfinity = std::numeric_limits<double>::infinity();

struct Summary {
  std::uint64_t trial_count = 0;    // trials that have a value or that diverged
  std::uint64_t missing_count = 0;  // all other trials, including censored ones
  std::uint64_t diverged_count = 0;
  // kNoValue if a trial is censored, or if one has diverged and the metric is bounded.
  double mean = kNoValue;
  double sem = kNoValue;  // standard error of the mean
  double sd = kNoValue;   // sample standard deviation
  // kNoValue if the quantile falls on a diverged or censored trial that has only a Rank.
  double q05 = kNoValue;  // 5th percentile
  double median = kNoValue;
  double q95 = kNoValue;      // 95th percentile
  double quantile_error = 0;  // a bound on the three quantiles' relative error
  std::uint64_t censored_count = 0;
  double survivor_mean = kNoValue;    // of the trials that did not diverge, if none is censored
  double restricted_mean = kNoValue;  // of min(time, Ranking::censoring_time), if none diverged
};

struct Interval {
  double low = kNoValue;
  double high = kNoValue;
};

// The 95% confidence interval of the mean, from Student's t.
Interval compute_confidence_interval(const Summary& summary);

}  // namespace learnsim

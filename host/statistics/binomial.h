// The 95% confidence intervals that follow from the binomial distribution. They cover with at least
// that probability for any distribution and any sample size.
#pragma once

#include <cstdint>

#include "host/statistics/summary.h"

namespace learnsim {

// The Clopper-Pearson interval of a probability. It is empty if `trial_count` is 0.
Interval compute_proportion_interval(std::uint64_t success_count, std::uint64_t trial_count);

// Returns the largest k for which the k-th smallest and the k-th largest of `trial_count` values
// bound an interval of the median. It is 0 for fewer than 6 values, which have no such interval.
std::uint64_t find_median_interval_rank(std::uint64_t trial_count);

}  // namespace learnsim

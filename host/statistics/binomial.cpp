#include "host/statistics/binomial.h"

#include <algorithm>
#include <boost/math/special_functions/beta.hpp>
#include <cmath>

namespace learnsim {
namespace {

constexpr double kIntervalTailProbability = 0.025;

}  // namespace

Interval compute_proportion_interval(std::uint64_t success_count, std::uint64_t trial_count) {
  if (trial_count == 0) return {};
  const auto compute_lower_bound = [&](std::uint64_t count) {
    return count == 0 ? 0
                      : boost::math::ibeta_inv(static_cast<double>(count),
                                               static_cast<double>(trial_count - count + 1),
                                               kIntervalTailProbability);
  };
  return {compute_lower_bound(success_count), 1 - compute_lower_bound(trial_count - success_count)};
}

std::uint64_t find_median_interval_rank(std::uint64_t trial_count) {
  const auto n = static_cast<double>(trial_count);
  // The normal approximation is within 2 of the rank.
  double rank = std::max(0.0, std::floor(n / 2 - 0.98 * std::sqrt(n)) - 2);
  // The probability that at most `rank` values are below the median is I_0.5(n - rank, rank + 1).
  while (rank < n && boost::math::ibeta(n - rank, rank + 1, 0.5) <= kIntervalTailProbability)
    ++rank;
  return static_cast<std::uint64_t>(rank);
}

}  // namespace learnsim

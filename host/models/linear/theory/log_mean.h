// Terms and sums of the recurrence ⟨E′⟩ = factor · ⟨E⟩ + injection, as natural logarithms, so that
// intermediate values cannot overflow. ⟨E⟩ and ⟨E′⟩ are the mean error before and after a step, and
// the injection is the error that the noise sources add in that step. Internal to this directory.
#pragma once

#include <algorithm>
#include <cmath>
#include <limits>

#include "host/models/linear/theory/modes.h"

namespace learnsim {

inline constexpr double kLogZero = -std::numeric_limits<double>::infinity();

// Returns the log of the error that `source` adds to the mean in the first step.
inline double compute_log_injection(const NoiseSource& source, const Schedule& schedule) {
  return 2 * (std::log(schedule.rate) + std::log(source.noise) +
              source.sigma_power * std::log(schedule.sigma)) +
         std::log(source.total / 2);
}

// log(e^x + e^y).
inline double log_add_exp(double x, double y) {
  const double larger = std::max(x, y);
  return std::isinf(larger) ? larger : larger + std::log1p(std::exp(-std::abs(x - y)));
}

// log Σ_{k<n} e^(xk) e^(y(n−1−k)) for n ≥ 1, which is (e^(xn) − e^(yn)) / (e^x − e^y) without its
// singularity at x = y.
inline double compute_log_geometric_sum(double x, double y, double n) {
  const double gap = std::abs(x - y);
  const double terms = gap == 0 ? n : std::expm1(-gap * n) / std::expm1(-gap);
  return (n - 1) * std::max(x, y) + std::log(terms);
}

}  // namespace learnsim

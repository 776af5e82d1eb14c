// Helpers for the theory tests.
#pragma once

#include <gtest/gtest.h>

#include <array>
#include <cmath>
#include <cstdint>
#include <limits>

#include "host/models/linear/theory/moments.h"

namespace learnsim {

inline constexpr double kInf = std::numeric_limits<double>::infinity();

inline Moments compute_moments_at(const LinearProblem& problem, std::int64_t step) {
  return compute_exact_moments(problem, std::array{step})[0];
}

// Succeeds if the values are equal within the relative `tolerance`, or both overflow or both
// underflow.
inline testing::AssertionResult is_close(double actual, double expected, double tolerance) {
  if (actual == expected ||
      (std::isfinite(expected) &&
       std::abs(actual - expected) <= tolerance * std::abs(expected) + 1e-305)) {
    return testing::AssertionSuccess();
  }
  return testing::AssertionFailure()
         << actual << " is not within " << tolerance << " of " << expected;
}

}  // namespace learnsim

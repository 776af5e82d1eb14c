// The exact mean and standard deviation of a linear student's error. docs/theory.md has the
// derivation.
#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "host/models/moments.h"

namespace learnsim {

struct LinearProblem;

// Returns the mean and standard deviation of the error over trials at each of `record_steps`, which
// must be ascending. A moment outside the range of a double is infinite or 0, and an unknown one is
// kNoValue. `poll` is called about every million steps, or more often if there are several distinct
// input variances, and may throw.
std::vector<Moments> compute_exact_moments(const LinearProblem& problem,
                                           std::span<const std::int64_t> record_steps,
                                           const std::function<void()>& poll = {});

}  // namespace learnsim

// Constants of the exact mean error. Each is kNoValue for a rule without a recurrence
// (kernels/linear/recurrence.h). schedule.h defines the gain, and modes.h the modes. docs/theory.md
// has the derivations.
#pragma once

#include "host/models/linear/theory/problem.h"

namespace learnsim {

// Returns half the stability limit, which is 1 / Modes::compute_curvature(). For white
// (unit-variance) inputs, the mean error falls fastest at this gain. Neither it nor the stability
// limit depends on the schedule.
double compute_optimal_rate(const LinearProblem& problem);

// The mean error is stable at any gain below the returned value.
double compute_stability_limit(const LinearProblem& problem);

// Returns −1/τ, where τ is the time constant of learning. This is the log of the factor by which a
// step at `rate` multiplies the slowest mode. It is negative if and only if the rate is stable, and
// kNoValue for a list of rates.
double compute_log_factor(const LinearProblem& problem);

// Returns the time constant τ in steps, or kNoValue if the rate is unstable.
double compute_time_constant(const LinearProblem& problem);

// Whether the gain is ever at or above the stability limit. A decaying gain eventually drops below
// the limit, so its residual error can still be finite.
bool is_unstable(const LinearProblem& problem);

// Returns the limit of the mean error as the step count goes to infinity, which is infinite where
// the mean diverges. docs/theory.md lists the schedules for which it is kNoValue.
double compute_residual_error(const LinearProblem& problem);

}  // namespace learnsim

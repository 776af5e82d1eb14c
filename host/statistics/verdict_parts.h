// What the verdicts of built-in and of user-defined metrics share.
// A verdict says whether a simulation agrees with its theory. A point is judged if it has enough
// trials for a reliable test.
#pragma once

#include <span>
#include <vector>

#include "host/statistics/verdict.h"

namespace learnsim {

// The probability of rejecting a correct theory, divided evenly among the records (the curve points
// that have a theoretical value).
inline constexpr double kFalsePositiveRate = 1e-3;
// Single precision cannot confirm a smaller relative error, even if all trials are identical.
inline constexpr double kMinRelativeError = 1e-6;
// With fewer trials, the sample stddev is too uncertain to replace the exact one.
inline constexpr double kMinTrialsWithoutExactSd = 200;
// Above this, the trials that dominate the mean may overflow a double.
inline constexpr double kMaxTheoryValue = 1e290;
inline constexpr double kMaxFeasibleTrialCount = 1e12;
inline constexpr const char* kNoTheoryReason = "There is no exact theory to compare with.";

using CurvePointList = std::vector<CurvePoint*>;

// Resets the z-score and `is_judged` of every point, and returns those that have a theory.
CurvePointList select_points_with_theory(std::span<CurvePoint> curve);

// Returns the z for which P(|Z| > z) equals `probability`, for a standard normal Z.
double compute_two_sided_z_limit(double probability);

// Adds a margin to `required_count`, since the next ensemble's stddev will differ.
double recommend_trial_count(double required_count);

// The error that rounding may cause in the mean of `point`. It accumulates over the steps, in
// proportion to `scale`, the largest |theory| so far.
double compute_rounding_error(const CurvePoint& point, double scale, bool is_single_precision);

// Cochran's rule.
inline double compute_min_count_for_normality(double skew) { return 25 * skew * skew; }

// A mean that falls short of the theory may only lack the rare trials in a tail that has this
// `skew`. Returns the approximate trial count needed to rule that out, or 0 if it is ruled out.
double compute_count_to_confirm_shortfall(const CurvePoint& point, double skew, double z_limit);

// Classifies each step as judged or unjudged. A step is judged if all of its metrics are.
void classify_steps(const CurvePointList& points, Verdict& verdict);

}  // namespace learnsim

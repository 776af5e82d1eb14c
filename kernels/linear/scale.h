// Each trial stores D with a separate power-of-two scale. This keeps the stored D near 1, so that
// single precision stays accurate whenever the error is within the range of a double. Scaling by a
// power of two is exact.
// D is the weight error: the student's weights minus the teacher's.
// Ē is a trial's running mean of its observed error, and ρ is the reward noise (see
// launch_params.h).
#pragma once

#include <cstdint>
#include <cstring>

#include "kernels/common/macros.h"
#include "kernels/linear/launch_params.h"

namespace learnsim::linear {

// The exponent that permanently marks a trial whose error has overflowed a double.
inline constexpr int kDivergedExponent = 1 << 30;
inline constexpr int kMinExponent = -(1 << 29);

// 2^exponent, which is 0 or infinite outside the normal range of a double.
LEARNSIM_INLINE double make_power_of_two(int exponent) {
  const int clamped = exponent < -1023 ? -1023 : (exponent > 1024 ? 1024 : exponent);
  const std::int64_t bits = static_cast<std::int64_t>(clamped + 1023) << 52;
  double value = 0;
  memcpy(&value, &bits, sizeof(value));
  return value;
}

LEARNSIM_INLINE int get_exponent(double value) {
  std::uint64_t bits = 0;
  memcpy(&bits, &value, sizeof(bits));
  return static_cast<int>(bits << 1 >> 53) - 1023;
}

// Factors that convert a segment's parameters to the scale of one trial's stored D.
template <class V>
struct ScaleFactors {
  V noise;   // multiplies each noise term of StepParams
  V reward;  // ρ in the units of Ē
  V gain;    // multiplies Ē to give the factor on the gain
};

template <bool kNoiseFree, class Real>
LEARNSIM_INLINE ScaleFactors<Real> compute_scale_factors(const NoiseParams<Real>& noise_params,
                                                         const Segment& segment, int exponent) {
  ScaleFactors<Real> scale_factors = {
      static_cast<Real>(make_power_of_two(segment.noise_exponent - exponent)), 0, 0};
  if (const ErrorFeedback<Real>& feedback = noise_params.feedback;
      !kNoiseFree && feedback.weight != 0) {
    const double scale = make_power_of_two(exponent);
    scale_factors.reward = static_cast<Real>(feedback.reward_noise / scale / scale);
    scale_factors.gain = static_cast<Real>(scale / feedback.reference_error * scale);
  }
  return scale_factors;
}

template <class Real>
struct RescaleResult {
  double error;  // half the squared norm of the unscaled D
  Real factor;   // multiplies the stored D
};

// Ends a segment for a trial whose stored D has the squared norm `squared_norm`, in which each
// column is weighted by the variance of its input. Updates the trial's exponent and rescales its Ē.
// It is branchless, so that a loop over trials vectorizes.
template <class Real>
LEARNSIM_INLINE RescaleResult<Real> end_segment(int min_exponent, Real squared_norm, int& exponent,
                                                Real& mean_error, Real& mean_error_residual) {
  constexpr int kMinShift = 8;   // a smaller exponent change does not trigger a pass over D
  constexpr int kMaxShift = 60;  // reached only where the squared norm has underflowed
  const double scale = make_power_of_two(exponent);
  const double error = 0.5 * squared_norm * scale * scale;
  const bool diverged = get_exponent(error) == 1024;  // infinite, or NaN

  int shift = get_exponent(mean_error > squared_norm ? mean_error : squared_norm) / 2;
  shift = shift < -kMaxShift ? -kMaxShift : shift;
  shift = shift < min_exponent - exponent ? min_exponent - exponent : shift;
  shift = static_cast<unsigned>(shift + kMinShift - 1) < 2 * kMinShift - 1 ? 0 : shift;
  exponent = diverged ? kDivergedExponent : exponent + shift;
  const auto factor = static_cast<Real>(make_power_of_two(diverged ? kMinExponent : -shift));
  mean_error = mean_error * factor * factor;
  mean_error_residual = mean_error_residual * factor * factor;
  return {diverged ? make_power_of_two(1024) : error, factor};
}

// Stores the error, if the segment ends at a recorded step and the trial is not padding.
template <class Real>
LEARNSIM_INLINE void record_error(const LaunchParams<Real>& params,
                                  const VariantParams<Real>& variant, const Segment& segment,
                                  int trial, double error) {
  if (segment.record_index < 0 || trial >= params.trial_count) return;
  variant.records[std::int64_t{segment.record_index} * params.trial_count + trial] = error;
}

}  // namespace learnsim::linear

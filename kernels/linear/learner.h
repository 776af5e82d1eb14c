// Combines a learning rule with its noise terms and schedule. Every kernel uses it between the two
// matrix operations of a step: the product Dx and the update of D.
// D is the weight error: the student's weights minus the teacher's.
// rule.h defines the input x, the output error e and the perturbation z. Ē is a trial's running
// mean of its observed error, |e|²/2.
#pragma once

#include <cmath>
#include <type_traits>

#include "kernels/linear/launch_params.h"
#include "kernels/linear/rule.h"
#include "kernels/linear/scale.h"

namespace learnsim::linear {

// V is Real for one trial, or a SIMD vector of Real with one trial per lane. kNoiseFree compiles
// out the code for NoiseParams.
template <class Rule, class Real, bool kNoiseFree, class V = Real>
struct Learner {
  // The rule's sums, followed by |e|² for the error schedule.
  static constexpr int kSums = Rule::kSums + (kNoiseFree ? 0 : 1);
  static constexpr int kSumCapacity = kSums > 0 ? kSums : 1;  // an array cannot have size 0

  ScaleFactors<V> scale_factors;
  RunningMean<V> mean_error;

  // Returns the factor on a standard normal that gives the teacher noise, which is subtracted from
  // Dx.
  LEARNSIM_INLINE V get_teacher_noise_scale(const StepParams<Real>& step_params) const {
    return step_params.teacher_noise * scale_factors.noise;
  }

  // Adds the terms of the given outputs to `sums`. `baseline` is a standard normal.
  template <class Outputs>
  static LEARNSIM_INLINE void accumulate_sums(const NoiseParams<Real>& noise_params, Outputs e,
                                              Outputs z, Outputs baseline, Outputs* sums) {
    Rule::measure(e, z, kNoiseFree ? Outputs{} : noise_params.baseline_noise * baseline, sums);
    if constexpr (!kNoiseFree) sums[Rule::kSums] += e * e;
  }

  // Computes a step's learning signal from its completed `sums`, and updates Ē. `normal` is a
  // standard normal for the reward noise, and `square_root` takes a V.
  template <class SquareRoot>
  LEARNSIM_INLINE V compute_signal(const NoiseParams<Real>& noise_params,
                                   const StepParams<Real>& step_params, const V* sums, V normal,
                                   const SquareRoot& square_root) {
    V gain = step_params.gain - V{};
    if constexpr (kNoiseFree) {
      return Rule::signal(sums, gain, step_params.sigma * scale_factors.noise, -V{});
    } else {
      const ErrorFeedback<Real>& feedback = noise_params.feedback;
      if (feedback.weight == 0) {
        return Rule::signal(sums, gain, step_params.sigma * scale_factors.noise,
                            step_params.reward_noise * scale_factors.noise * normal);
      }
      const V sigma = feedback.sigma * square_root(mean_error.value);
      const V reward = noise_params.has_reward_noise ? scale_factors.reward / sigma * normal : V{};
      if (feedback.reference_error != 0) gain *= mean_error.value * scale_factors.gain;
      update_running_mean(feedback.weight, sums[Rule::kSums]);
      return Rule::signal(sums, gain, sigma, reward);
    }
  }

  LEARNSIM_INLINE V compute_signal(const NoiseParams<Real>& noise_params,
                                   const StepParams<Real>& step_params, const V* sums, V normal) {
    return compute_signal(noise_params, step_params, sums, normal, [](Real value) {
      if constexpr (std::is_same_v<Real, float>) {
        return sqrtf(value);
      } else {
        return sqrt(value);
      }
    });
  }

  // Ē ← (1 − weight) Ē + weight |e|²/2. A float cannot represent 1 − weight for a small weight, and
  // rounds away most of the increment, so that case uses Kahan's compensated summation. The direct
  // formula is kept for large weights, where the compensated one could cancel to a negative Ē.
  LEARNSIM_INLINE void update_running_mean(Real weight, V squared_error) {
    if (!std::is_same_v<Real, float> || weight * kMaxUncompensatedWindow >= 1) {
      mean_error.value = (1 - weight) * mean_error.value + weight / 2 * squared_error;
      return;
    }
    const V increment =
        weight * (Real{0.5} * squared_error - mean_error.value) + mean_error.residual;
    const V sum = mean_error.value + increment;
    mean_error = {sum, increment - (sum - mean_error.value)};
  }
};

}  // namespace learnsim::linear

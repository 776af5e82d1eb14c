// The arguments of the linear kernels. One launch advances a batch of trials
// through a window, which is a range of consecutive steps.
// D is the weight error: the student's weights W minus the teacher's W*. Ē is a trial's running
// mean of its observed error. StepParams defines σ and ρ.
#pragma once

#include <cstdint>

#include "kernels/common/macros.h"
#include "kernels/random/stream.h"

namespace learnsim::linear {

inline constexpr int kMaxDimension = 1024;
// The largest value of the key `error_window` for which single precision updates the running mean
// of the error without Kahan summation.
inline constexpr int kMaxUncompensatedWindow = 128;

// The parts of NoiseParams that a variant uses, as bit flags.
enum NoiseFeature : unsigned {
  kInputSpectrum = 1,
  kTeacherNoise = 2,
  kBaselineNoise = 4,
  kRewardNoise = 8,
  kErrorFeedback = 16,
};

// The properties of a variant that select its kernel.
struct KernelKey {
  int rule;  // an index into Rules
  int output_count;
  int input_count;
  unsigned noise_features;

  LEARNSIM_INLINE constexpr bool has_feature(NoiseFeature feature) const {
    return (noise_features & feature) != 0;
  }
};

// A range of steps, after which each trial's error is computed and its state is rescaled.
struct Segment {
  std::uint32_t first_step;
  std::int32_t step_count;
  std::int32_t record_index;    // the column of `records` for the error, or −1 for none
  std::int32_t noise_exponent;  // the noise terms of StepParams are in units of 2^noise_exponent
  std::int32_t
      min_exponent;  // lower limit of the next exponent, so that the scaled noise cannot overflow
};

template <class Real>
struct alignas(16) StepParams {
  Real gain;           // g, the effective learning rate
  Real sigma;          // σ, the standard deviation of the perturbation
  Real teacher_noise;  // s, the standard deviation of the noise on the teacher's outputs
  Real reward_noise;   // ρ/σ, where ρ is the standard deviation of the reward noise
};

// The parameters of schedule = "error", which sets σ from Ē, each trial's running mean of its
// observed error. It replaces the sigma and reward_noise of StepParams.
template <class Real>
struct ErrorFeedback {
  Real weight;             // the weight of the latest error in Ē; 0 for any other schedule
  Real sigma;              // σ/√Ē
  double reward_noise;     // ρ
  double reference_error;  // if not 0, the gain is also multiplied by Ē / reference_error
};

// Ē and its accumulated rounding error. V is Real, or a SIMD vector of Real.
template <class V>
struct RunningMean {
  V value;
  V residual;
};

// Optional extensions of the model of Cho, Katahira and Okada: an input spectrum, noise and error
// feedback.
template <class Real>
struct NoiseParams {
  const Real* input_stddevs;  // zero-padded to kMaxDimension; null for white inputs
  Real baseline_noise;        // β, the scale of the baseline perturbation (see rule.h)
  bool has_teacher_noise;
  bool has_reward_noise;
  ErrorFeedback<Real> feedback;
};

// The parameters of one variant for one launch.
template <class Real>
struct VariantParams {
  // D = W − W* is initialized to standard normals times initial_stddev × 2^initial_exponent, and Ē
  // to initial_error × 4^initial_exponent.
  Real initial_stddev;
  Real initial_error;
  int initial_exponent;
  NoiseParams<Real> noise_params;

  const Segment* segments;
  int segment_count;                    // 0 once the variant has ended
  const StepParams<Real>* step_params;  // one per step, from the first step of segments[0]

  // Between launches, a trial's D is its part of `state` times 2^exponents[trial], and its Ē is
  // mean_error[trial] times 4^exponents[trial].
  Real* state;
  int* exponents;
  Real* mean_error;
  Real* mean_error_residuals;
  double* records;  // [column][trial]
};

// Every pointer refers to memory of the device that runs the kernel.
template <class Real>
struct LaunchParams : KernelKey {
  std::uint64_t seed;
  std::uint32_t first_trial;
  int trial_count;
  bool is_first_window;  // if true, the state is initialized first
  const VariantParams<Real>* variants;
  int variant_count;

  LEARNSIM_INLINE Stream get_stream(int trial, StreamId stream_id) const {
    return {seed, first_trial + trial, stream_id};
  }
};

}  // namespace learnsim::linear

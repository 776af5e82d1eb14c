// The random numbers for a range of steps, shared by both CPU kernels.
#if defined(LEARNSIM_LINEAR_CPU_DRAWS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef LEARNSIM_LINEAR_CPU_DRAWS_INL_H
#undef LEARNSIM_LINEAR_CPU_DRAWS_INL_H
#else
#define LEARNSIM_LINEAR_CPU_DRAWS_INL_H
#endif

#include "kernels/linear/launch_params.h"
#include "kernels/random/normal-inl.h"

HWY_BEFORE_NAMESPACE();
namespace learnsim::HWY_NAMESPACE {

// The inputs and the noise terms. Unused terms are not generated, and read as 0.
template <class Normals, class Real>
struct RandomDraws {
  RandomDraws(const linear::KernelKey& kernel_key,
              const linear::NoiseParams<Real>& variant_noise_params, int max_step_count)
      : noise_params(variant_noise_params),
        x(kernel_key.input_count, max_step_count),
        teacher(noise_params.has_teacher_noise ? kernel_key.output_count : 0, max_step_count),
        baseline(noise_params.baseline_noise != 0 ? kernel_key.output_count : 0, max_step_count),
        reward(noise_params.has_reward_noise ? 1 : 0, max_step_count) {}

  void draw(const linear::LaunchParams<Real>& params, int trial, std::uint32_t first_step,
            int step_count) {
    const auto draw_stream = [&](StreamId stream_id, Normals& normals) HWY_ATTR {
      normals.draw(params.get_stream(trial, stream_id), first_step, step_count);
    };
    draw_stream(StreamId::kInput, x);
    if (noise_params.input_stddevs != nullptr)
      x.scale_by_stddev(noise_params.input_stddevs, step_count);
    if (noise_params.has_teacher_noise) draw_stream(StreamId::kTeacherNoise, teacher);
    if (noise_params.baseline_noise != 0) draw_stream(StreamId::kBaselinePerturbation, baseline);
    if (noise_params.has_reward_noise) draw_stream(StreamId::kRewardNoise, reward);
  }

  linear::NoiseParams<Real> noise_params;
  Normals x;  // the inputs
  // Standard normals for the teacher noise, the baseline noise and the reward noise.
  Normals teacher;
  Normals baseline;
  Normals reward;
};

}  // namespace learnsim::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif

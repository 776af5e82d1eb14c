// How the learning rate changes within a phase.
#pragma once

#include <cmath>
#include <cstdint>

#include "kernels/common/macros.h"

namespace learnsim::network {

// Let s count a phase's steps from 0, with n = step_count, w = warmup_step_count and
// f = final_factor. The factor on the phase's rate is (s + 1) / w while s < w. After that, with
// u = (s − w) / (n − w), it is
//   kConstant      1
//   kLinear        1 − (1 − f) u
//   kCosine        f + (1 − f) (1 + cos πu) / 2
//   kExponential   f^u
//   kInverseTime   1 / (1 + (1/f − 1) u)
// So it reaches f at the step after the phase's last, as in PyTorch's schedulers.
struct RateSchedule {
  enum class Kind { kConstant, kLinear, kCosine, kExponential, kInverseTime };

  Kind kind = Kind::kConstant;
  std::uint32_t warmup_step_count = 0;
  std::uint32_t step_count = 0;
  float final_factor = 1;

  LEARNSIM_INLINE bool is_constant() const {
    return kind == Kind::kConstant && warmup_step_count == 0;
  }

  LEARNSIM_INLINE float get_factor(std::uint32_t step_in_phase) const {
    if (step_in_phase < warmup_step_count)
      return static_cast<float>(step_in_phase + 1) / static_cast<float>(warmup_step_count);
    if (kind == Kind::kConstant) return 1;
    if (step_in_phase >= step_count) return final_factor;
    // u and 1 − u both come from integers, so that neither cancels.
    const auto length = static_cast<float>(step_count - warmup_step_count);
    const float elapsed = static_cast<float>(step_in_phase - warmup_step_count) / length;
    const float remaining = static_cast<float>(step_count - step_in_phase) / length;
    if (kind == Kind::kExponential) return exp2f(elapsed * log2f(final_factor));
    if (kind == Kind::kInverseTime) return final_factor / (final_factor * remaining + elapsed);
    float weight = remaining;
    if (kind == Kind::kCosine) {
#ifdef __CUDA_ARCH__
      const float sine = sinpif(0.5F * remaining);  // sinf() needs local memory for large arguments
#else
      constexpr float kHalfPi = 1.57079633F;
      const float sine = sinf(kHalfPi * remaining);
#endif
      weight = sine * sine;
    }
    return final_factor + (1 - final_factor) * weight;
  }

  bool operator==(const RateSchedule&) const = default;
};

}  // namespace learnsim::network

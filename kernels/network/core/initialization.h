// The distribution of a layer's initial weights.
#pragma once

#include <cmath>

#include "kernels/common/macros.h"

namespace learnsim::network {

// A weight is uniform in ±scale × b, where b is
//   kUniform   1 / √fan-in                   PyTorch's default
//   kHe        √(6 / fan-in)                 a variance of 2 / fan-in (He et al. 2015)
//   kXavier    √(6 / (fan-in + fan-out))     Glorot and Bengio 2010
// Random biases always follow the default settings.
struct InitializationSettings {
  enum class Scheme { kUniform, kHe, kXavier };

  Scheme scheme = Scheme::kUniform;
  float scale = 1;

  LEARNSIM_INLINE float compute_weight(int fan_in, int fan_out, float uniform) const {
    const auto fan = static_cast<float>(scheme == Scheme::kXavier ? fan_in + fan_out : fan_in);
    const float gain = scheme == Scheme::kUniform ? scale : scale * sqrtf(6);
    return (2 * uniform - 1) * (gain / sqrtf(fan));
  }

  bool operator==(const InitializationSettings&) const = default;
};

}  // namespace learnsim::network

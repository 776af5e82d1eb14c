// A network has diverged from the first step after which any weight or bias is NaN or exceeds
// kMaxWeight in magnitude. Trainers latch this flag during training, so it is permanent and does
// not depend on when they evaluate.
#pragma once

#include <cmath>
#include <cstdint>
#include <cstring>

#include "kernels/common/macros.h"

namespace learnsim::network {

inline constexpr float kMaxWeight = 65504;  // the largest finite half-precision value

LEARNSIM_INLINE bool is_out_of_range(float weight) { return !(fabsf(weight) <= kMaxWeight); }

// The bits of |value|. The maximum of these integers propagates NaN, unlike that of floats.
LEARNSIM_INLINE std::int32_t to_magnitude_bits(float value) {
  std::int32_t bits = 0;
  memcpy(&bits, &value, sizeof(bits));
  return bits & INT32_MAX;
}

LEARNSIM_INLINE float from_magnitude_bits(std::int32_t bits) {
  float value = 0;
  memcpy(&value, &bits, sizeof(value));
  return value;
}

// Detects divergence in kernels that update the weights inside a GEMM, where testing each weight
// would be slow. It scans the weights only if the steps since the last scan could have moved one
// out of range.
struct WeightMargin {
  double margin = 0;  // a lower bound on kMaxWeight − max |weight|

  // Call after each step. `max_change` bounds the step's change of any weight, and
  // find_max_weight() returns the largest magnitude. Returns whether that is out of range.
#ifdef __CUDACC__
#pragma nv_exec_check_disable
#endif
  template <class Scan>
  LEARNSIM_INLINE bool check_step(float max_change, const Scan& find_max_weight) {
    margin -= 2.0 * max_change;  // rounding at most doubles a change
    if (margin > 0) return false;
    const float max_weight = find_max_weight();
    margin = kMaxWeight - max_weight;
    return is_out_of_range(max_weight);
  }
};

}  // namespace learnsim::network

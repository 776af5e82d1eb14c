// The value V_j of hidden unit j (Ozawa, Kohno and Takahashi, equations 4 and 5): an exponential
// moving average of s_j / E with smoothing factor α. Here s_j = |h_j| Σ|δ_k|, h_j is the unit's
// output, δ_k is ∂loss/∂(pre-activation) of unit k of the next layer, and E is the error norm. The
// template parameter V is a float or a vector of floats.
#pragma once

#include <cmath>

#include "kernels/common/macros.h"

namespace learnsim::network {

// How the value of a dropped unit is updated, which the paper does not specify.
enum class DroppedValue { kDecay, kHold, kObserve };

inline constexpr double kDefaultValueAlpha = 0.1;

struct ValueSettings {
  float alpha = static_cast<float>(kDefaultValueAlpha);
  DroppedValue dropped = DroppedValue::kDecay;
};

// Errors are multiplied by this before squaring, so that very small errors do not underflow.
inline constexpr float kErrorScale = 0x1p55F;

// The quantities that the change detector and the unit values need from the output layer.
struct TrainingSignal {
  float error_norm;  // E, the distance between the outputs and the target
  float credit;      // Σ|δ_k| / E; multiplied by |h_j|, it gives s_j / E
};

LEARNSIM_INLINE TrainingSignal compute_training_signal(float sum_of_abs_deltas,
                                                       float sum_of_scaled_squares) {
  const float scaled_norm = sqrtf(sum_of_scaled_squares);
  return {scaled_norm * (1 / kErrorScale),
          scaled_norm > 0 ? sum_of_abs_deltas * kErrorScale / scaled_norm : 0};
}

// ΔV_j = α (s_j / E − V_j). `output` is the unit's output before dropout, and `mask` is 1 or 0.
template <class Math, class V>
LEARNSIM_INLINE V get_value_change(V value, V output, V mask, float credit,
                                   const ValueSettings& settings) {
  const V magnitude = Math::max(output, -output);
  const V observed_magnitude =
      settings.dropped == DroppedValue::kObserve ? magnitude : magnitude * mask;
  const V change = settings.alpha * (observed_magnitude * credit - value);
  return settings.dropped == DroppedValue::kHold ? change * mask : change;
}

template <class Math, class V>
LEARNSIM_INLINE V compute_next_value(V value, V output, V mask, float credit,
                                     const ValueSettings& settings) {
  return value + get_value_change<Math>(value, output, mask, credit, settings);
}

}  // namespace learnsim::network

// Gradient descent on one example at a time: the delta rule.
// D is the weight error: the student's weights minus the teacher's.
#pragma once

#include "kernels/linear/rule.h"

namespace learnsim::linear {

// D ← D − g e xᵀ, where g is the gain, e the output error and x the input.
struct GradientDescent {
  static constexpr const char* kName = "gradient";
  static constexpr Perturbs kPerturbs = Perturbs::kNothing;
  static constexpr bool kTakesBaselineNoise = false;
  static constexpr bool kChangeReadsError = true;
  static constexpr int kSums = 0;

  template <class V>
  static LEARNSIM_INLINE void measure(V /*e*/, V /*z*/, V /*baseline*/, V* /*sums*/) {}

  template <class V>
  static LEARNSIM_INLINE V signal(const V* /*sums*/, V gain, V /*sigma*/, V /*reward*/) {
    return -gain;
  }

  template <class V>
  static LEARNSIM_INLINE V change(V signal, V e, V /*z*/) {
    return signal * e;
  }

  // The coefficients of the exact mean, which recurrence.h defines. `m` is the output count and
  // `beta` is baseline_noise.
  static Recurrence recurrence(double /*m*/, double /*beta*/) { return {.own_w = 1}; }
};

}  // namespace learnsim::linear

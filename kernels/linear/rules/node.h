// Node perturbation (Cho, Katahira and Okada, §2.2).
// D is the weight error: the student's weights minus the teacher's.
// kernels/linear/rule.h defines the input x, the output error e, the perturbation z and its size σ.
#pragma once

#include "kernels/linear/rule.h"

namespace learnsim::linear {

// The paper perturbs the outputs by ξ = σz and sets ΔW = −η (E_NP − E) ξ xᵀ, where W is the
// student's weights, η is the learning rate, and E_NP and E are the errors with and without the
// perturbation. With the gain g = ησ², that is
//   D ← D − g (z·e + ½σ|z|²) z xᵀ,
// in which nothing cancels or overflows as σ → 0. With baseline noise, E is itself measured under
// the perturbation σ · baseline.
struct NodePerturbation {
  static constexpr const char* kName = "node";
  static constexpr Perturbs kPerturbs = Perturbs::kOutputs;
  static constexpr bool kTakesBaselineNoise = true;
  static constexpr bool kChangeReadsError =
      false;  // if false, a kernel need not store e for change()
  static constexpr int kSums = 2;

  template <class V>
  static LEARNSIM_INLINE void measure(V e, V z, V baseline, V* sums) {
    sums[0] += (z - baseline) * e;
    sums[1] += z * z;
    sums[1] -= baseline * baseline;
  }

  template <class V>
  static LEARNSIM_INLINE V signal(const V* sums, V gain, V sigma, V reward) {
    return -gain * (sums[0] + 0.5F * sigma * sums[1] + reward);
  }

  template <class V>
  static LEARNSIM_INLINE V change(V signal, V /*e*/, V z) {
    return signal * z;
  }

  // The coefficients of the exact mean, which recurrence.h defines. `m` is the output count and
  // `beta` is baseline_noise.
  static Recurrence recurrence(double m, double beta) {
    const double b = beta * beta;
    return {.own_w = m + 2 + b * m,
            .sigma_lambda = m * (m + 2) * (4 + m * (1 - b) * (1 - b)) / 4,
            .reward_lambda = m};
  }
};

}  // namespace learnsim::linear

// Weight perturbation.
// D is the weight error: the student's weights minus the teacher's.
// kernels/linear/rule.h defines the input x, the output error e, the matrix Z of standard normals
// and the perturbation size σ. g is the gain.
#pragma once

#include "kernels/linear/rules/node.h"

namespace learnsim::linear {

// Perturbing the weights by σZ perturbs the outputs by σZx, so the error changes as it does under
// node perturbation with z = Zx. Each weight then moves along its own perturbation:
//   D ← D − g (e·Zx + ½σ|Zx|²) Z.
struct WeightPerturbation : NodePerturbation {
  static constexpr const char* kName = "weight";
  static constexpr Perturbs kPerturbs = Perturbs::kWeights;
  static constexpr bool kTakesBaselineNoise = false;

  // The coefficients of the exact mean, which recurrence.h defines. `m` is the output count and
  // `beta` is baseline_noise.
  static Recurrence recurrence(double m, double /*beta*/) {
    return {.own_w = 2,
            .all_w = m,
            .sigma_own_y = m * (m + 2),
            .sigma_all_y = m * m * (m + 2) / 4,
            .reward_alone = m};
  }
};

}  // namespace learnsim::linear

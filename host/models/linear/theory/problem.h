// The parameters of a linear student-teacher problem. docs/theory.md defines each of them.
// D is the weight error: the student's weights minus the teacher's.
#pragma once

#include <vector>

#include "host/models/linear/theory/schedule.h"

namespace learnsim {

struct LinearProblem {
  int output_count = 0;  // M
  int input_count = 0;   // N
  // E(t) is the generalization error at step t, and ⟨·⟩ is the mean over trials.
  double initial_error = 0;  // E₀ = ⟨E(0)⟩, so the entries of D start with variance 2E₀/(M Σλ)
  Schedule schedule;
  int rule = 0;                       // an index into linear::Rules
  std::vector<double> spectrum = {};  // λ, the variance of each input; empty if all are 1
  double teacher_noise = 0;           // s, the standard deviation of the teacher's noise
  double baseline_noise = 0;          // β, the baseline perturbation's relative size
  double reward_noise = 0;            // ρ, the standard deviation of the reward's noise
};

}  // namespace learnsim

// The coefficients that a rule provides to the exact theory. docs/theory.md has the derivation.
// D is the weight error: the student's weights minus the teacher's.
#pragma once

namespace learnsim::linear {

// With q_j the squared norm of column j of D, λ_j the variance of input j, M the output count, s
// the teacher noise and ρ the reward noise, a step with gain g and perturbation σ maps the mean of
// q_j to
//   (1 − 2gλ_j) q_j + g² n_j.
// With w_j = λ_j (Σ λ_k q_k + s²M) + 2λ_j² q_j and y_j = λ_j Σ λ_k + 2λ_j², n_j is the sum of these
// coefficients, each multiplied by the term in its comment.
struct Recurrence {
  double own_w = 0;          // w_j
  double all_w = 0;          // Σ w_k
  double sigma_lambda = 0;   // σ² λ_j
  double sigma_own_y = 0;    // σ² y_j
  double sigma_all_y = 0;    // σ² Σ y_k
  double reward_lambda = 0;  // (ρ/σ)² λ_j
  double reward_alone = 0;   // (ρ/σ)²
};

}  // namespace learnsim::linear

// The closed forms of the mean error for the constant and adaptive schedules, from Cho, Katahira
// and Okada, "Adaptive node perturbation learning for linear perceptron" ("the paper" below). They
// apply to node perturbation with white (unit-variance) inputs and no noise. docs/theory.md has the
// formulas.
#pragma once

#include <cstdint>

#include "host/models/linear/theory/problem.h"
#include "host/statistics/summary.h"

namespace learnsim {

// Two decompositions of ⟨E(t)⟩, the mean error at step t. E₀ is the initial error, τ is the time
// constant of learning, T is Schedule::decay_time, and C is a coefficient that does not depend on
// t. The paper's terms, main_error and perturbation_error, grow without bound and cancel as T
// approaches τ, and are kNoValue if T equals τ within rounding. initial_part and injected_part are
// always defined and non-negative.
struct ClosedForm {
  double total = kNoValue;
  double main_error = kNoValue;          // (E₀ − C) e^(−t/τ)
  double perturbation_error = kNoValue;  // C e^(−t/T)
  double initial_part = kNoValue;        // E₀ e^(−t/τ)
  double injected_part = kNoValue;       // total − initial_part, due to the perturbations
};

// All fields are kNoValue if the closed forms do not apply to `problem`.
ClosedForm compute_closed_form(const LinearProblem& problem, std::int64_t step);

// Returns the baseline's mean error minus the variant's, without cancellation. This is the paper's
// ΔE if the baseline's perturbation size σ is constant. Returns kNoValue unless both have a closed
// form and they differ only in decay_time.
double compute_delta_error(const LinearProblem& baseline, const LinearProblem& variant,
                           std::int64_t step);

}  // namespace learnsim

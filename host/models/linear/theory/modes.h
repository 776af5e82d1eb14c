// The recurrence of the mean error (kernels/linear/recurrence.h), with inputs of equal variance
// grouped into one mode. Internal to this directory.
//
// As in recurrence.h, λ_j is the variance of input j, q_j is the squared norm of column j of the
// weight error, and a step with gain g and perturbation size σ maps the mean of q_j to (1 − 2gλ_j)
// q_j + g² n_j. E = ½ Σ λ_j q_j is the error.
#pragma once

#include <array>
#include <optional>
#include <string_view>
#include <vector>

#include "host/models/linear/theory/problem.h"

namespace learnsim {

// The polynomial c0 + c1 λ + c2 λ², which gives a term of n_j as a function of λ_j.
struct Quadratic {
  double c0 = 0;
  double c1 = 0;
  double c2 = 0;

  double operator()(double lambda) const { return c0 + lambda * (c1 + lambda * c2); }

  void add(double factor, const Quadratic& other) {
    c0 += factor * other.c0;
    c1 += factor * other.c1;
    c2 += factor * other.c2;
  }
};

// A source of error that is independent of the current error. Each step adds g² noise²
// (σ²)^sigma_power shape(λ_j) to each q_j.
struct NoiseSource {
  double noise = 0;
  int sigma_power = 0;
  Quadratic shape = {};
  double total = 0;  // Σ λ_j shape(λ_j)

  bool is_present() const { return noise > 0 && total > 0; }
};

// One value per noise source: the perturbation, the teacher noise and the reward noise.
template <class T>
using PerSource = std::array<T, 3>;

// With S = Σ λ_k q_k = 2E and T = Σ λ_k² q_k,
//   n_j = diagonal_coefficient λ_j² q_j + per_s(λ_j) S + per_t T + the sources,
// so a step multiplies the vector of the q_j by a diagonal matrix plus one of rank two.
struct Modes {
  std::vector<double> lambda;  // distinct and ascending
  std::vector<double> weight;  // λ times the number of inputs that have it
  double trace = 0;            // Σ λ_j
  double diagonal_coefficient = 0;
  Quadratic per_s;
  double per_t = 0;
  PerSource<NoiseSource> sources;

  // Returns nullopt for a rule without a recurrence.
  static std::optional<Modes> create(const LinearProblem& problem);

  // Returns the constant K of docs/theory.md: the mean error is stable at any gain below 2/K.
  double compute_curvature() const;

  // The log of the factor by which a step of this gain multiplies the slowest mode. Its sign always
  // agrees with the stability limit.
  double compute_log_factor(double gain) const;

  // Returns the stationary S, divided by `gain`, if shape(λ_j) is added to each n_j. `gain` must be
  // stable.
  double compute_response(double gain, const Quadratic& shape) const;
};

bool has_rule(const LinearProblem& problem, std::string_view name);

}  // namespace learnsim

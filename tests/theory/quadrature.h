// Exact expectations over one step of each rule, from the rule's definition. A step is a polynomial
// in normal variables, so Gauss–Hermite quadrature is exact, and independent of the theory's
// derivation.
// D (`d`) is the student's weights minus the teacher's, and D′ is its value after the step.
// docs/theory.md defines the other symbols.
#pragma once

#include <cmath>
#include <cstddef>
#include <string_view>
#include <utility>
#include <vector>

#include "host/models/linear/theory/problem.h"

namespace learnsim::quadrature {

struct Node {
  double value;
  double weight;
};

// Returns nodes that are exact for polynomials of a standard normal up to `degree`, which is even.
inline std::vector<Node> compute_nodes(int degree) {
  const int count = degree / 2 + 1;
  const auto evaluate_hermite = [](int order, double x) {
    double previous = 0;
    double value = 1;
    for (int k = 0; k < order; ++k) previous = std::exchange(value, x * value - k * previous);
    return value;
  };
  std::vector<Node> roots;
  for (int cell = -30; cell < 30; ++cell) {
    double low = 0.25 * cell + 0.01;
    double high = low + 0.25;
    if (evaluate_hermite(count, low) * evaluate_hermite(count, high) > 0) continue;
    for (int i = 0; i < 60; ++i) {
      const double middle = (low + high) / 2;
      (evaluate_hermite(count, low) * evaluate_hermite(count, middle) > 0 ? low : high) = middle;
    }
    roots.push_back(
        {low, std::tgamma(count + 1) / std::pow(count * evaluate_hermite(count - 1, low), 2)});
  }
  return roots;
}

// Calls visit(D′, weight) so that the weighted sum of any polynomial in D′ of degree 2 · `order` is
// its mean. `d` is row-major, and problem.spectrum must not be empty.
template <class Visit>
void integrate_step(std::string_view rule, const LinearProblem& problem, double gain, double sigma,
                    const std::vector<double>& d, int order, const Visit& visit) {
  const int m = problem.output_count;
  const int n = problem.input_count;
  const bool perturbs_weights = rule == "weight";
  const bool is_gradient_rule = rule == "gradient";
  std::vector<std::vector<Node>> axes;
  // Adds `count` normal variables to `axes`, and returns the index of the first.
  const auto add_axes = [&](int count, int degree, bool is_used) {
    axes.insert(axes.end(), count, compute_nodes(is_used ? 2 * order * degree : 0));
    return axes.size() - count;
  };
  // The index in `axes` of the first variable of each random vector: the input x, the perturbation
  // z, and the three noise terms.
  const std::size_t x = add_axes(n, 2, true);
  const std::size_t z = add_axes(perturbs_weights ? m * n : m, 3, !is_gradient_rule);
  const std::size_t teacher = add_axes(m, 1, problem.teacher_noise > 0);
  const std::size_t baseline = add_axes(m, 2, problem.baseline_noise > 0);
  const std::size_t reward = add_axes(1, 1, problem.reward_noise > 0);

  std::vector<std::size_t> node_indices(axes.size());
  std::vector<double> input(n), error(m), next(d.size());
  const auto get_normal = [&](std::size_t axis) { return axes[axis][node_indices[axis]].value; };
  for (std::size_t carry = 0; carry < axes.size();) {
    for (int j = 0; j < n; ++j) input[j] = std::sqrt(problem.spectrum[j]) * get_normal(x + j);
    double difference = problem.reward_noise * get_normal(reward);
    for (int i = 0; i < m; ++i) {
      double shift = perturbs_weights ? 0 : sigma * get_normal(z + i);
      error[i] = -problem.teacher_noise * get_normal(teacher + i);
      for (int j = 0; j < n; ++j) {
        error[i] += d[i * n + j] * input[j];
        if (perturbs_weights) shift += sigma * get_normal(z + (i * n + j)) * input[j];
      }
      const double base = error[i] + problem.baseline_noise * sigma * get_normal(baseline + i);
      difference += ((error[i] + shift) * (error[i] + shift) - base * base) / 2;
    }
    for (int k = 0; k < m * n; ++k) {
      const double perturbation =
          sigma * (perturbs_weights ? get_normal(z + k) : get_normal(z + k / n));
      const double signal = is_gradient_rule ? gain * error[k / n]
                                             : gain / (sigma * sigma) * difference * perturbation;
      next[k] = d[k] - signal * (perturbs_weights ? 1 : input[k % n]);
    }
    double weight = 1;
    for (std::size_t axis = 0; axis < axes.size(); ++axis)
      weight *= axes[axis][node_indices[axis]].weight;
    visit(next, weight);
    for (carry = 0; carry < axes.size() && ++node_indices[carry] == axes[carry].size();)
      node_indices[carry++] = 0;
  }
}

}  // namespace learnsim::quadrature

// modes.h defines the symbols λ_j, q_j, n_j, S and T. The "coupled part" of n_j is per_s(λ_j) S +
// per_t T, through which each mode depends on all the others.
#include "host/models/linear/theory/modes.h"

#include <algorithm>
#include <boost/math/tools/toms748_solve.hpp>
#include <cmath>
#include <cstdint>
#include <limits>

#include "kernels/linear/rules.h"

namespace learnsim {
namespace {

// If each q_k is compute_response(k) times the coupled part of its n_k, then (S, T) is this matrix
// times (S, T). The members are named by row, then column: `st` is the contribution of T to S.
struct CouplingMatrix {
  double ss = 0;
  double st = 0;
  double ts = 0;
  double tt = 0;

  template <class Response>
  CouplingMatrix(const Modes& modes, const Response& compute_response) {
    for (std::size_t k = 0; k < modes.lambda.size(); ++k) {
      const double lambda = modes.lambda[k];
      const double to_s = modes.weight[k] * compute_response(k);
      ss += to_s * modes.per_s(lambda);
      st += to_s * modes.per_t;
      ts += to_s * lambda * modes.per_s(lambda);
      tt += to_s * lambda * modes.per_t;
    }
  }

  double compute_max_eigenvalue() const {
    return (ss + tt) / 2 + std::sqrt((ss - tt) * (ss - tt) / 4 + st * ts);
  }
};

// The largest eigenvalue of the matrix with diagonal(λ_j) on its diagonal, plus scale(λ_j) times
// the coupled part of n_j. It is above the largest diagonal entry, at the point where the
// largest eigenvalue of CouplingMatrix crosses 1.
template <class Diagonal, class Scale>
double compute_max_eigenvalue(const Modes& modes, const Diagonal& diagonal, const Scale& scale) {
  const std::vector<double>& lambda = modes.lambda;
  const std::size_t max_index = std::ranges::max_element(lambda, {}, diagonal) - lambda.begin();
  const double max_diagonal = diagonal(lambda[max_index]);
  const auto compute_coupling = [&](std::size_t k) {
    return scale(lambda[k]) * modes.weight[k] * (modes.per_s(lambda[k]) + lambda[k] * modes.per_t);
  };
  // The gap above the largest diagonal entry is at least that mode's coupling, and at most the sum
  // of all couplings.
  const double lower_limit = compute_coupling(max_index);
  double upper_limit = 0;
  for (std::size_t k = 0; k < lambda.size(); ++k) upper_limit += compute_coupling(k);
  if (lower_limit == upper_limit) return max_diagonal + lower_limit;

  // The gap can span many orders of magnitude, over which the coupling is close to a power law, so
  // the root is found in log-log space.
  const auto compute_log_coupling = [&](double log_gap) {
    const double gap = std::exp(log_gap);
    const CouplingMatrix feedback(modes, [&](std::size_t k) {
      return scale(lambda[k]) / (max_diagonal - diagonal(lambda[k]) + gap);
    });
    return std::log(feedback.compute_max_eigenvalue());
  };
  std::uintmax_t iterations = 200;
  const auto [low, high] = boost::math::tools::toms748_solve(
      compute_log_coupling, std::log(lower_limit) - 1, std::log(upper_limit) + 1,
      [](double a, double b) { return b - a <= 1e-15 * std::max(1.0, std::abs(a)); }, iterations);
  return max_diagonal + std::exp((low + high) / 2);
}

}  // namespace

std::optional<Modes> Modes::create(const LinearProblem& problem) {
  const linear::RuleTraits traits = linear::get_rule_traits(problem.rule);
  if (!traits.recurrence) return std::nullopt;
  const linear::Recurrence rule = traits.recurrence(problem.output_count, problem.baseline_noise);

  Modes modes;
  if (problem.spectrum.empty()) {
    modes.lambda = {1};
    modes.weight = {static_cast<double>(problem.input_count)};
  }
  std::vector<double> sorted = problem.spectrum;
  std::ranges::sort(sorted);
  for (auto first = sorted.begin(); first != sorted.end();) {
    const auto end = std::upper_bound(first, sorted.end(), *first);
    modes.lambda.push_back(*first);
    modes.weight.push_back(*first * static_cast<double>(end - first));
    first = end;
  }
  const auto compute_weighted_sum = [&](const Quadratic& shape) {
    double total = 0;
    for (std::size_t k = 0; k < modes.lambda.size(); ++k) {
      total += modes.weight[k] * shape(modes.lambda[k]);
    }
    return total;
  };
  const auto make_source = [&](double noise, int sigma_power, const Quadratic& shape) {
    return NoiseSource{noise, sigma_power, shape, compute_weighted_sum(shape)};
  };

  const double trace = modes.trace = compute_weighted_sum({1});
  modes.diagonal_coefficient = 2 * rule.own_w;
  modes.per_s = {rule.all_w * trace, rule.own_w};
  modes.per_t = 2 * rule.all_w;
  const double m = problem.output_count;
  modes.sources = {
      make_source(1, 1,
                  {rule.sigma_all_y * compute_weighted_sum({trace, 2}),
                   rule.sigma_lambda + rule.sigma_own_y * trace, 2 * rule.sigma_own_y}),
      make_source(problem.teacher_noise, 0, {m * modes.per_s.c0, m * modes.per_s.c1}),
      make_source(problem.reward_noise, -1, {rule.reward_alone, rule.reward_lambda})};
  return modes;
}

double Modes::compute_curvature() const {
  return compute_max_eigenvalue(
      *this, [&](double value) { return diagonal_coefficient * value; },
      [](double value) { return 1 / value; });
}

double Modes::compute_log_factor(double gain) const {
  const double optimal = 1 / compute_curvature();
  const double excess = gain - 2 * optimal;
  if (lambda.size() == 1 || excess == 0) return std::log1p(gain * lambda[0] * (excess / optimal));
  const double slope = compute_max_eigenvalue(
      *this, [&](double value) { return value * (gain * diagonal_coefficient * value - 2); },
      [&](double /*value*/) { return gain; });
  // If `gain` is within rounding error of the stability limit, the slope can be 0 or have the wrong
  // sign.
  const double lower_limit = std::numeric_limits<double>::epsilon() * lambda[0];
  return std::log1p(gain * std::copysign(std::max(std::abs(slope), lower_limit), excess));
}

double Modes::compute_response(double gain, const Quadratic& shape) const {
  if (lambda.size() == 1) {
    const double optimal = 1 / compute_curvature();
    return weight[0] * shape(lambda[0]) / (lambda[0] * ((2 * optimal - gain) / optimal));
  }
  const auto compute_uncoupled_response = [&](std::size_t k) {
    return 1 / (lambda[k] * (2 - gain * diagonal_coefficient * lambda[k]));
  };
  double s = 0;
  double t = 0;
  for (std::size_t k = 0; k < lambda.size(); ++k) {
    const double to_s = weight[k] * compute_uncoupled_response(k) * shape(lambda[k]);
    s += to_s;
    t += to_s * lambda[k];
  }
  const CouplingMatrix feedback(
      *this, [&](std::size_t k) { return gain * compute_uncoupled_response(k); });
  const double determinant = (1 - feedback.ss) * (1 - feedback.tt) - feedback.st * feedback.ts;
  return (s * (1 - feedback.tt) + t * feedback.st) / std::max(determinant, 0.0);
}

bool has_rule(const LinearProblem& problem, std::string_view name) {
  return problem.rule == linear::Rules::find_index(name);
}

}  // namespace learnsim

// schedule.h defines the gain g, the perturbation size σ and the decay time T. λ is the variance of
// an input, and modes.h defines modes and noise sources.
#include "host/models/linear/theory/constants.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "host/models/linear/theory/log_mean.h"
#include "host/models/linear/theory/modes.h"
#include "host/statistics/summary.h"

namespace learnsim {
namespace {

// Returns the final mean error of a single mode under an exponentially decaying gain. Convergence
// takes tens of multiples of T steps, and T is unbounded, so the steps are processed in blocks that
// use the error's per-step decay factor at their middle step.
double compute_limit_with_exponential_gain(const LinearProblem& problem, const Modes& modes) {
  constexpr double kMinBlockDecay = 1.0 / 2048;
  const Schedule& schedule = problem.schedule;
  const double log_rate = std::log(schedule.rate);
  const double step_decay = schedule.compute_log_decay(1);
  const double lambda = modes.lambda[0];
  const double curvature = modes.compute_curvature();
  // The log of the approximate sum of gλ over all steps.
  const double log_remaining_gain = log_rate + std::log(lambda) + std::log1p(schedule.decay_time);
  PerSource<double> first_injections;
  for (std::size_t i = 0; i < first_injections.size(); ++i) {
    first_injections[i] = compute_log_injection(modes.sources[i], schedule);
  }

  double log_error = std::log(problem.initial_error);
  for (double decay = 0; decay < std::max(0.0, log_remaining_gain) + 30;) {
    // A block's approximation error is proportional to the cube of its length times the remaining
    // sum of gλ.
    const double length =
        std::clamp(0.004 * std::exp((decay - log_remaining_gain) / 3), kMinBlockDecay, 1.0);
    const double block_step_count = std::max(1.0, std::floor(schedule.decay_time * length));
    const double gain = std::exp(log_rate - decay - (block_step_count - 1) / 2 * step_decay);
    const double factor = std::log1p(gain * lambda * (gain * curvature - 2));
    log_error += block_step_count * factor;
    for (std::size_t i = 0; i < first_injections.size(); ++i) {
      if (!modes.sources[i].is_present()) continue;
      const int decay_exponent = 2 + modes.sources[i].sigma_power;  // g decays as σ² does
      log_error = log_add_exp(log_error, first_injections[i] - decay_exponent * decay +
                                             compute_log_geometric_sum(-decay_exponent * step_decay,
                                                                       factor, block_step_count));
    }
    decay += block_step_count * step_decay;
  }
  return std::exp(log_error);
}

// Returns the stationary mean error due to `source` at a stable gain, if g and σ keep their initial
// values. `feedback` is the gain in the terms that are proportional to the error itself.
double compute_stationary_error(const Modes& modes, const NoiseSource& source,
                                const Schedule& schedule, double feedback) {
  return std::exp(compute_log_injection(source, schedule) - std::log(schedule.rate) +
                  std::log(modes.compute_response(feedback, source.shape) / source.total));
}

double compute_limit_with_decaying_gain(const LinearProblem& problem, const Modes& modes) {
  const Schedule& schedule = problem.schedule;
  if (schedule.decay_power == 0 && modes.lambda.size() == 1)
    return compute_limit_with_exponential_gain(problem, modes);
  if (schedule.decay_power == 0 || schedule.decay_power > 1) return kNoValue;
  // The sum of the gains diverges, so the initial error decays to 0. A source's stationary error is
  // proportional to g times its variance, which has a nonzero limit only if the variance grows as
  // 1/σ².
  double error = 0;
  for (const NoiseSource& source : modes.sources) {
    if (source.is_present() && source.sigma_power < 0)
      error += compute_stationary_error(modes, source, schedule, 0);
  }
  return error;
}

double compute_limit_with_constant_gain(const LinearProblem& problem, const Modes& modes) {
  const Schedule& schedule = problem.schedule;
  const double factor = modes.compute_log_factor(schedule.rate);
  const bool is_stable = schedule.rate < 2 / modes.compute_curvature();
  const bool has_one_mode = modes.lambda.size() == 1;
  double error = 0;
  if (!is_stable && problem.initial_error > 0) {
    if (factor > 0) return kInfinity;
    // Exactly at the stability limit, the initial error does not decay.
    error = has_one_mode ? problem.initial_error : kNoValue;
  }
  for (const NoiseSource& source : modes.sources) {
    if (!source.is_present()) continue;
    const int effective_sigma_power = schedule.has_constant_sigma() ? 0 : source.sigma_power;
    if (effective_sigma_power < 0 || (!is_stable && (effective_sigma_power == 0 || factor > 0)))
      return kInfinity;
    if (effective_sigma_power == 0) {
      error += compute_stationary_error(modes, source, schedule, schedule.rate);
    } else if (!is_stable) {
      if (schedule.decay_power > 0 || !has_one_mode) return kNoValue;
      error += std::exp(compute_log_injection(source, schedule) -
                        std::log(-std::expm1(-schedule.compute_log_decay(1))));
    }
  }
  return error;
}

}  // namespace

double compute_optimal_rate(const LinearProblem& problem) {
  const auto modes = Modes::create(problem);
  return modes ? 1 / modes->compute_curvature() : kNoValue;
}

double compute_stability_limit(const LinearProblem& problem) {
  return 2 * compute_optimal_rate(problem);
}

double compute_log_factor(const LinearProblem& problem) {
  const auto modes = Modes::create(problem);
  const Schedule& schedule = problem.schedule;
  return modes && !schedule.has_rates() ? modes->compute_log_factor(schedule.rate) : kNoValue;
}

double compute_time_constant(const LinearProblem& problem) {
  const double factor = compute_log_factor(problem);
  return factor < 0 ? -1 / factor : kNoValue;
}

bool is_unstable(const LinearProblem& problem) {
  return problem.schedule.find_max_gain() >= compute_stability_limit(problem);
}

double compute_residual_error(const LinearProblem& problem) {
  const auto modes = Modes::create(problem);
  const Schedule& schedule = problem.schedule;
  if (!modes || schedule.follows_error || schedule.has_rates() || schedule.has_sigmas()) {
    return kNoValue;
  }
  return schedule.has_decaying_gain() ? compute_limit_with_decaying_gain(problem, *modes)
                                      : compute_limit_with_constant_gain(problem, *modes);
}

}  // namespace learnsim

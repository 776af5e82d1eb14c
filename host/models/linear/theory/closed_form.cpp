// closed_form.h defines the symbols T, τ and C.
#include "host/models/linear/theory/closed_form.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

#include "host/models/linear/theory/log_mean.h"

namespace learnsim {
namespace {

// Returns value · exp(x), even if exp(x) alone is outside the range of a double.
double multiply_by_exp(double value, double x) {
  const double sqrt_factor = std::exp(x / 2);
  return value == 0 ? 0 : value * sqrt_factor * sqrt_factor;
}

// log |e^x − e^y|, given the gap |x − y|.
double log_diff_exp(double x, double y, double gap) {
  return std::max(x, y) + std::log(-std::expm1(-gap));
}

// log Σ e^(xi + yj + zk) over i + j + k = n − 2: the second divided difference of the nth power at
// e^x, e^y and e^z. Leibniz's rule computes it from positive terms only, one bit of n at a time.
double compute_log_triple_sum(double x, double y, double z, std::uint64_t n) {
  double sum = kLogZero;
  double power = 1;
  for (std::uint64_t bit = std::bit_floor(n) / 2; bit != 0; bit /= 2) {
    sum = log_add_exp(
        sum + log_add_exp(x * power, z * power),
        compute_log_geometric_sum(x, y, power) + compute_log_geometric_sum(y, z, power));
    power *= 2;
    if ((n & bit) != 0) {
      sum = log_add_exp(sum + z, compute_log_geometric_sum(x, y, power));
      power += 1;
    }
  }
  return sum;
}

// Returns the modes of `problem` if it has a closed form, and otherwise nullopt.
std::optional<Modes> make_closed_form_modes(const LinearProblem& problem) {
  const Schedule& schedule = problem.schedule;
  const bool is_exponential =
      schedule.has_constant_sigma() || (schedule.decay_power == 0 && !schedule.has_sigmas());
  const bool is_noiseless =
      problem.teacher_noise == 0 && problem.baseline_noise == 0 && problem.reward_noise == 0;
  const bool has_closed_form = has_rule(problem, "node") && problem.spectrum.empty() &&
                               is_noiseless && is_exponential && schedule.has_constant_gain() &&
                               !schedule.follows_error;
  return has_closed_form ? Modes::create(problem) : std::nullopt;
}

bool differ_only_in_decay_time(const LinearProblem& a, const LinearProblem& b) {
  return a.output_count == b.output_count && a.input_count == b.input_count &&
         a.initial_error == b.initial_error && a.schedule.rate == b.schedule.rate &&
         a.schedule.sigma == b.schedule.sigma;
}

}  // namespace

ClosedForm compute_closed_form(const LinearProblem& problem, std::int64_t step) {
  const Schedule& schedule = problem.schedule;
  const auto modes = make_closed_form_modes(problem);
  if (!modes) return {};
  const auto t = static_cast<double>(step);
  const double log_noise_factor = -schedule.compute_log_decay(1);  // −1/T
  const double factor = modes->compute_log_factor(schedule.rate);  // −1/τ
  const double injection = compute_log_injection(modes->sources[0], schedule);

  ClosedForm form;
  form.initial_part = multiply_by_exp(problem.initial_error, factor * t);
  form.injected_part =
      step == 0 ? 0 : std::exp(injection + compute_log_geometric_sum(log_noise_factor, factor, t));
  form.total = form.initial_part + form.injected_part;

  const double gap = std::abs(log_noise_factor - factor);
  if (gap > 4 * std::numeric_limits<double>::epsilon() * std::abs(factor)) {
    const double c =
        std::copysign(std::exp(injection - log_diff_exp(log_noise_factor, factor, gap)),
                      log_noise_factor - factor);
    form.main_error = multiply_by_exp(problem.initial_error - c, factor * t);
    form.perturbation_error = multiply_by_exp(c, log_noise_factor * t);
  }
  return form;
}

double compute_delta_error(const LinearProblem& baseline, const LinearProblem& variant,
                           std::int64_t step) {
  if (!differ_only_in_decay_time(baseline, variant)) return kNoValue;
  const auto modes = make_closed_form_modes(baseline);
  if (!modes || !make_closed_form_modes(variant)) return kNoValue;
  const double baseline_time = baseline.schedule.decay_time;
  const double variant_time = variant.schedule.decay_time;
  if (baseline_time == variant_time || step < 2) return 0;

  // The difference of the two values of 1/T, computed without cancellation for close decay times.
  const auto [shorter, longer] = std::minmax(baseline_time, variant_time);
  const double gap = (std::isinf(longer) ? 1 : (longer - shorter) / longer) / shorter;
  const double x = -baseline.schedule.compute_log_decay(1);
  const double y = -variant.schedule.compute_log_decay(1);
  const double factor = modes->compute_log_factor(baseline.schedule.rate);
  const double magnitude =
      std::exp(compute_log_injection(modes->sources[0], baseline.schedule) +
               log_diff_exp(x, y, gap) + compute_log_triple_sum(x, y, factor, step));
  return baseline_time > variant_time ? magnitude : -magnitude;
}

}  // namespace learnsim

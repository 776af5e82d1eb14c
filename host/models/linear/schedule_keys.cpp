#include "host/models/linear/schedule_keys.h"

#include <fmt/format.h>

#include <cmath>
#include <string>
#include <string_view>
#include <utility>

#include "host/models/linear/keys.h"
#include "host/models/linear/theory/constants.h"
#include "kernels/linear/rules.h"

namespace learnsim {
namespace {

constexpr double kMinRate = 1e-15;
// Limits of σ²/initial_error in the error schedule, where the perturbation's variance σ² and the
// error share one scale factor in the kernels.
constexpr double kMinSigmaToErrorRatio = 1e-20;
constexpr double kMaxSigmaToErrorRatio = 1e6;

// Returns `value`, the constant from the theory that `keyword` ("optimal" or "tau") stands for.
// Throws an input error for `key` if `value` is NaN.
double require_theory_constant(const Settings& settings, std::string_view key,
                               std::string_view keyword, double value) {
  if (!std::isnan(value)) return value;
  settings.throw_key_error(
      key, fmt::format("rule \"{}\" has no theory, so \"{}\" is undefined; set it to a number",
                       settings.get_string("rule"), keyword));
}

void read_rate(const Settings& settings, LinearProblem& problem) {
  Schedule& schedule = problem.schedule;
  if (settings.is_list("rate")) {
    schedule.rates = settings.get_double_array("rate");
    schedule.rate = schedule.rates.get_items().front();
    return;
  }
  schedule.adapt_rate = settings.get_bool("adapt_rate");
  const auto factor = settings.get_symbol_factor("rate", "optimal");
  schedule.rate =
      factor ? settings.validate_resolved_number(
                   "rate", *factor * require_theory_constant(settings, "rate", "optimal",
                                                             compute_optimal_rate(problem)))
             : settings.get_number("rate");
  if (schedule.rate < kMinRate) {
    settings.throw_key_error(
        "rate", fmt::format("a single rate must be at least {:g}, but this is {:g}", kMinRate,
                            schedule.rate));
  }
  settings.set_resolved_value("rate", schedule.rate);
}

void read_sigma(const Settings& settings, Schedule& schedule) {
  if (!settings.is_list("sigma")) {
    schedule.sigma = settings.get_number("sigma");
    return;
  }
  schedule.sigmas = settings.get_double_array("sigma");
  schedule.sigma = schedule.sigmas.get_items().front();
  if (schedule.find_max_gain() <= kMaxRate) return;
  settings.throw_key_error(
      "sigma", fmt::format("with adapt_rate = false the gain follows σ² up to {:g}, but "
                           "it may be at most {:g}; lower `rate`, or give it as a list",
                           schedule.find_max_gain(), kMaxRate));
}

void read_error_schedule(const Settings& settings, LinearProblem& problem, bool perturbs) {
  Schedule& schedule = problem.schedule;
  if (schedule.has_rates()) {
    settings.throw_key_error("rate", "schedule = \"error\" takes a single rate, not a list");
  }
  if (problem.initial_error == 0) {
    settings.throw_key_error("initial_error",
                             "schedule = \"error\" divides the error by it, so it must be above 0");
  }
  schedule.follows_error = true;
  schedule.error_window = settings.get_number("error_window");
  if (!perturbs) schedule.sigma = std::sqrt(problem.initial_error);
  const double ratio = schedule.sigma * schedule.sigma / problem.initial_error;
  // The tolerance admits sigma = 1e-10, whose square is not exact.
  if (ratio >= kMinSigmaToErrorRatio * (1 - 1e-9) && ratio <= kMaxSigmaToErrorRatio * (1 + 1e-9))
    return;
  settings.throw_key_error(
      "sigma", fmt::format("with schedule = \"error\", sigma²/initial_error must be from "
                           "{:g} to {:g}, but it is {:g}",
                           kMinSigmaToErrorRatio, kMaxSigmaToErrorRatio, ratio));
}

void read_decay_time(const Settings& settings, LinearProblem& problem) {
  Schedule& schedule = problem.schedule;
  const auto factor = settings.get_symbol_factor("decay_time", "tau");
  if (!factor) {
    schedule.decay_time = settings.get_number("decay_time");
    return;
  }
  if (schedule.has_rates()) {
    settings.throw_key_error("decay_time",
                             "\"tau\" is undefined for a list of rates; set it to a number");
  }
  const double abs_log_factor =
      std::abs(require_theory_constant(settings, "decay_time", "tau", compute_log_factor(problem)));
  schedule.decay_time = settings.validate_resolved_number("decay_time", *factor / abs_log_factor);
  settings.set_resolved_value("decay_time", schedule.decay_time);
}

}  // namespace

Schedule read_schedule(const Settings& settings, LinearProblem problem) {
  Schedule& schedule = problem.schedule;
  const bool perturbs =
      linear::get_rule_traits(problem.rule).perturbs != linear::Perturbs::kNothing;
  read_rate(settings, problem);
  schedule.sigma = 1;
  if (perturbs) read_sigma(settings, schedule);

  // A key that has no effect is not read, so it is rejected unless another variant uses it.
  if (schedule.has_sigmas() || (!perturbs && schedule.adapt_rate)) return schedule;
  const std::string kind = settings.get_string("schedule");
  if (kind == "error") {
    read_error_schedule(settings, problem, perturbs);
    return schedule;
  }
  if (kind == "power") {
    if (!settings.is_specified("decay_time")) {
      settings.throw_key_error("schedule", "the power schedule needs a time scale; set decay_time");
    }
    schedule.decay_power = settings.get_number("decay_power");
  }
  read_decay_time(settings, problem);
  return schedule;
}

std::int64_t read_steps(const Settings& settings, const Schedule& schedule) {
  const auto rate_count = std::ssize(schedule.rates.get_items());
  const auto sigma_count = std::ssize(schedule.sigmas.get_items());
  std::int64_t step_count = settings.get_integer("steps");
  if (!settings.is_specified("steps") && rate_count + sigma_count > 0) {
    step_count = std::max(rate_count, sigma_count);
    settings.set_resolved_value("steps", step_count);
  }
  for (const auto& [key, count] :
       {std::pair{"rate", rate_count}, std::pair{"sigma", sigma_count}}) {
    if (count == 0 || count == step_count) continue;
    settings.throw_key_error(
        key, fmt::format("a list holds one value for each step, so it needs {} and has "
                         "{}; to try several values, put them under [sweep]",
                         step_count, count));
  }
  return step_count;
}

}  // namespace learnsim

// D is the weight error: the student's weights minus the teacher's. g is the gain (the effective
// learning rate, see theory/schedule.h), and λ is the variance of an input.
#include "host/models/linear/keys.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "host/config/record_steps.h"
#include "host/models/linear/schedule_keys.h"
#include "kernels/linear/launch_params.h"
#include "kernels/linear/rule_contract.h"
#include "kernels/linear/rules.h"

namespace learnsim {
namespace {

// Returns the approximate relative change of an entry of D per step, in units of gλ.
double estimate_update_scale(const LinearProblem& problem) {
  const linear::Perturbs perturbs = linear::get_rule_traits(problem.rule).perturbs;
  const double output_count = perturbs == linear::Perturbs::kNothing ? 1 : problem.output_count;
  const double input_count = perturbs == linear::Perturbs::kWeights ? problem.input_count : 1;
  return std::sqrt(output_count * input_count * problem.input_count);
}

// Returns whether updates approach the rounding error of a float, and so would be lost, for an
// input of variance `lambda`. Such updates are ignored if their total effect is negligible, as in
// the tail of a fast decay.
bool has_updates_below_rounding(const LinearProblem& problem, double lambda,
                                std::int64_t step_count) {
  constexpr double kMinRelativeChange = 1e-5;
  constexpr double kNegligibleGainSum = 2e-3;  // the sum of gλ
  const Schedule& schedule = problem.schedule;
  const double min_gain = kMinRelativeChange / (lambda * estimate_update_scale(problem));
  if (schedule.find_max_gain() < min_gain) return true;
  if (schedule.follows_error && !schedule.adapt_rate) {
    // The error decays at the rate gλ, and g decays in proportion to it.
    return 1 / (1 / schedule.rate + 2 * lambda * static_cast<double>(step_count)) < min_gain;
  }
  if (schedule.has_constant_gain()) return false;
  if (schedule.has_decaying_gain()) {
    const bool is_tail_negligible =
        schedule.decay_power == 0 && min_gain * lambda * schedule.decay_time < kNegligibleGainSum;
    return !is_tail_negligible && schedule.compute_gain(step_count) < min_gain;
  }
  double small_gain_sum = 0;
  for (std::int64_t step = 0; step < step_count; ++step) {
    if (const double gain = schedule.compute_gain(step); gain < min_gain) small_gain_sum += gain;
  }
  return small_gain_sum * lambda >= kNegligibleGainSum;
}

// A trial's error and its running mean Ē share one power-of-two scale factor, so single precision
// limits their ratio. Returns whether that ratio can exceed the limit.
bool can_error_diverge_from_running_mean(const LinearProblem& problem, std::int64_t step_count) {
  constexpr double kMaxLogRatio = 30;  // natural logarithm
  const Schedule& schedule = problem.schedule;
  if (!schedule.follows_error) return false;
  const double lambda = problem.spectrum.empty() ? 1 : std::ranges::max(problem.spectrum);
  const double noise = std::max(problem.teacher_noise, problem.reward_noise / schedule.sigma);
  if (std::log(noise * noise / problem.initial_error) > kMaxLogRatio) return true;
  // A perturbation keeps the error near Ē. Without one, the error decays freely while Ē lags by up
  // to error_window steps.
  const double lag = std::min(schedule.error_window, static_cast<double>(step_count));
  return linear::get_rule_traits(problem.rule).perturbs == linear::Perturbs::kNothing &&
         2 * schedule.rate * lambda * lag > kMaxLogRatio;
}

bool needs_double_precision(const LinearProblem& problem, std::int64_t step_count) {
  if (can_error_diverge_from_running_mean(problem, step_count)) return true;
  if (problem.schedule.has_sigmas()) {
    const auto [min_value, max_value] = std::ranges::minmax(problem.schedule.sigmas.get_items());
    if (max_value > min_value * 0x1p40) return true;
  }
  if (problem.spectrum.empty()) return has_updates_below_rounding(problem, 1, step_count);
  const auto [min_value, max_value] = std::ranges::minmax(problem.spectrum);
  return min_value < 1e-6 || max_value > 1e6 ||
         has_updates_below_rounding(problem, min_value, step_count);
}

std::vector<double> read_spectrum(const Settings& settings, int input_count) {
  if (!settings.is_specified("input_spectrum")) return {};
  const DoubleArray list = settings.get_double_array("input_spectrum");
  const auto spectrum = list.get_items();
  if (std::ssize(spectrum) != input_count) {
    settings.throw_key_error(
        "input_spectrum",
        fmt::format("it holds one variance for each input, so it needs {} and has {}; "
                    "change it, or set `inputs` to match",
                    input_count, spectrum.size()));
  }
  if (std::ranges::count(spectrum, 1.0) == input_count) return {};
  return {spectrum.begin(), spectrum.end()};
}

}  // namespace

Schema make_linear_schema() {
  using enum KeyType;
  return {
      "linear",
      {{.name = "rule",
        .type = kEnum,
        .default_value = std::string(linear::Rules::get_names().front()),
        .symbols = linear::Rules::get_names(),
        .help = "The learning rule: `node` perturbs the outputs, `weight` perturbs the weights, "
                "and `gradient` follows the exact gradient."},
       {.name = "outputs",
        .type = kInteger,
        .default_value = 17,
        .min = 1,
        .max = linear::kMaxDimension,
        .help = "M, the number of outputs."},
       {.name = "inputs",
        .type = kInteger,
        .default_value = 10,
        .min = 1,
        .max = linear::kMaxDimension,
        .help = "N, the number of inputs."},
       {.name = "steps",
        .type = kInteger,
        .default_value = 5000,
        .min = 1,
        .max = 1e9,
        .help = "Updates in a trial. About 100 of them, evenly spaced, are recorded by default. "
                "If `sigma` or `rate` is a list, the default is its length."},
       {.name = "sigma",
        .type = kNumberOrDoubleArray,
        .default_value = 0.01,
        .min = 1e-100,
        .max = 1e100,
        .help = "σ₀, the standard deviation of the perturbation at step 0. A list gives σ at every "
                "step, in "
                "place of `schedule`. `gradient` has none."},
       {.name = "rate",
        .type = kNumberOrDoubleArray,
        .default_value = "optimal",
        .max = kMaxRate,
        .symbols = {"optimal"},
        .help = "η₀, the gain g = ησ² at step 0 (for `gradient`, g = η), from 1e-15. `optimal` is "
                "half the stability limit: 1/((M+2)(N+2)) for plain `node`. A list gives g at "
                "every step, in place of `adapt_rate`, and may hold zeros."},
       {.name = "schedule",
        .type = kEnum,
        .default_value = "exponential",
        .symbols = {"exponential", "power", "error"},
        .help = "How σ²/σ₀² falls: as exp(−t/T), as (1 + t/T)^−p, or as each trial's own running "
                "error over `initial_error`, which has no theory. `gradient` uses it only with "
                "`adapt_rate = false`."},
       {.name = "decay_time",
        .type = kNumber,
        .default_value = std::numeric_limits<double>::infinity(),
        .exclude_min = true,
        .symbols = {"tau"},
        .help = "T, in the exponential and power schedules. `tau` is the time constant of the "
                "slowest mode's learning or, at an unstable rate, of divergence. `gradient` uses "
                "it only with `adapt_rate = false`."},
       {.name = "decay_power",
        .type = kNumber,
        .default_value = 1.0,
        .max = 100,
        .exclude_min = true,
        .help = "p, in the power schedule."},
       {.name = "error_window",
        .type = kNumber,
        .default_value = 100.0,
        .min = 1,
        .max = 1e9,
        .help = "The steps over which the error schedule averages the observed error."},
       {.name = "adapt_rate",
        .type = kBool,
        .default_value = true,
        .help = "Whether η grows as σ² decays, so that the gain stays at `rate`. If not, the gain "
                "falls with the schedule, for `gradient` too."},
       {.name = "input_spectrum",
        .type = kDoubleArray,
        .min = 1e-20,
        .max = 1e10,
        .help = "λ, the variance of each of the N inputs. By default all are 1."},
       {.name = "teacher_noise",
        .type = kNumber,
        .default_value = 0.0,
        .max = 1e100,
        .help = "The standard deviation of the noise on each of the teacher's outputs. The "
                "recorded error "
                "excludes it."},
       {.name = "baseline_noise",
        .type = kNumber,
        .default_value = 0.0,
        .max = 100,
        .help = "β: the baseline error is taken under a second perturbation, of size βσ. For "
                "`node` only."},
       {.name = "reward_noise",
        .type = kNumber,
        .default_value = 0.0,
        .max = 1e100,
        .help = "ρ, the standard deviation of the noise on the measured difference of errors. For "
                "`node` "
                "and `weight`."},
       {.name = "initial_error",
        .type = kNumber,
        .default_value = 1.0,
        .max = 1e100,
        .help = "The mean of the error at step 0."},
       {.name = "precision",
        .type = kEnum,
        .symbols = {"single", "double"},
        .help = "The floating-point precision. By default `single`, unless updates are so small "
                "that it "
                "would round them away (for plain `node`, g√(MN) < 1e-5), or a list or the "
                "error schedule spans too many decades for it."}}};
}

LinearSetup read_linear_setup(const Settings& settings) {
  LinearSetup setup;
  LinearProblem& problem = setup.problem;
  problem.rule = linear::Rules::find_index(settings.get_string("rule"));
  linear::Rules::visit(problem.rule, [&]<class Rule>(Rule) {
    if (const char* violation = linear::find_contract_violation<Rule>()) {
      settings.throw_key_error(
          "rule", fmt::format("\"{}\" cannot be simulated: {}; see kernels/linear/rule.h",
                              Rule::kName, violation));
    }
  });
  problem.output_count = static_cast<int>(settings.get_integer("outputs"));
  problem.input_count = static_cast<int>(settings.get_integer("inputs"));
  problem.initial_error = settings.get_number("initial_error");
  problem.spectrum = read_spectrum(settings, problem.input_count);

  const linear::RuleTraits traits = linear::get_rule_traits(problem.rule);
  problem.teacher_noise = settings.get_number("teacher_noise");
  if (traits.takes_baseline_noise) problem.baseline_noise = settings.get_number("baseline_noise");
  if (traits.perturbs != linear::Perturbs::kNothing) {
    problem.reward_noise = settings.get_number("reward_noise");
  }
  problem.schedule = read_schedule(settings, problem);

  const std::int64_t step_count = read_steps(settings, problem.schedule);
  setup.record_steps = get_requested_record_steps(settings, step_count)
                           .value_or(make_default_record_steps(step_count));
  setup.double_precision = settings.is_specified("precision")
                               ? settings.get_string("precision") == "double"
                               : needs_double_precision(problem, step_count);
  settings.set_resolved_value("precision", setup.double_precision ? "double" : "single");
  return setup;
}

}  // namespace learnsim

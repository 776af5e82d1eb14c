#include "host/models/linear/prediction.h"

#include <cmath>

#include "host/models/linear/theory/closed_form.h"
#include "host/models/linear/theory/constants.h"
#include "host/models/linear/theory/moments.h"

namespace learnsim {

Theory compute_linear_theory(const LinearSetup& setup, const Poll& poll) {
  const LinearProblem& problem = setup.problem;
  const double limit = compute_stability_limit(problem);
  return {compute_exact_moments(problem, setup.record_steps, poll),
          {{"tau", compute_time_constant(problem)},
           {"residual_error", compute_residual_error(problem)},
           {"optimal_rate", limit / 2},
           {"stability_limit", limit},
           {"unstable", std::isnan(limit) ? Value(kNoValue) : Value(is_unstable(problem))}}};
}

std::vector<std::pair<std::string_view, double>> compute_linear_theory_terms(
    const LinearSetup& setup, std::int64_t step) {
  const ClosedForm form = compute_closed_form(setup.problem, step);
  return {{"closed_form", form.total},
          {"main_error", form.main_error},
          {"perturbation_error", form.perturbation_error},
          {"initial_part", form.initial_part},
          {"injected_part", form.injected_part}};
}

double compute_linear_difference(const LinearSetup& baseline, const LinearSetup& variant,
                                 std::int64_t step) {
  return compute_delta_error(baseline.problem, variant.problem, step);
}

std::vector<std::string> get_linear_notes(const LinearSetup& setup) {
  // A per-step list of at most this length was probably intended as a sweep.
  constexpr std::int64_t kMaxSuspiciousStepCount = 20;
  const Schedule& schedule = setup.problem.schedule;
  std::vector<std::string> notes;
  if ((schedule.has_rates() || schedule.has_sigmas()) &&
      setup.record_steps.back() <= kMaxSuspiciousStepCount) {
    notes.emplace_back(
        "a list for sigma or rate holds one value for each step, so these trials are very short; "
        "to try several values, put them under [sweep]");
  }
  if (setup.problem.reward_noise > 0 && std::isfinite(schedule.decay_time) &&
      schedule.has_constant_gain()) {
    notes.emplace_back(
        "reward_noise enters the update as ρ/σ, so if σ decays and the gain does not, the error "
        "eventually grows without bound");
  }
  return notes;
}

}  // namespace learnsim

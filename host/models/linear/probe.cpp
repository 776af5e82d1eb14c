// D is the weight error: the student's weights minus the teacher's.
#include "host/models/linear/probe.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "host/models/linear/simulation.h"
#include "host/models/linear/timeline.h"
#include "kernels/linear/rules.h"

namespace learnsim {
namespace {

// Returns a test problem of `step_count` steps with the same kernel as `original`. At a typical
// learning rate a D with many entries barely changes in a few steps, so an incorrect update would
// go undetected. At the rate chosen here, each step changes D substantially, and each noise term of
// the kernel is as large as the error.
LinearSetup make_probe_setup(const LinearSetup& original, std::int64_t step_count) {
  constexpr double kErrorScale = 1e-30;
  const linear::KernelKey kernel_key = get_kernel_key(original.problem);
  const linear::RuleTraits traits = linear::get_rule_traits(kernel_key.rule);
  LinearProblem problem = {kernel_key.output_count,
                           kernel_key.input_count,
                           kErrorScale * kErrorScale,
                           {},
                           kernel_key.rule};
  Schedule& schedule = problem.schedule;
  const bool perturbs_weights = traits.perturbs == linear::Perturbs::kWeights;
  schedule.sigma = 2 * kErrorScale / kernel_key.output_count /
                   (perturbs_weights ? std::sqrt(kernel_key.input_count) : 1);
  schedule.decay_time = static_cast<double>(step_count);
  if (kernel_key.has_feature(linear::kInputSpectrum)) {
    for (int input = 0; input < kernel_key.input_count; ++input)
      problem.spectrum.push_back(0.9 - input % 3 * 0.2);
  }
  if (kernel_key.has_feature(linear::kTeacherNoise))
    problem.teacher_noise = kErrorScale / std::sqrt(kernel_key.output_count);
  if (kernel_key.has_feature(linear::kBaselineNoise)) problem.baseline_noise = 0.5;
  if (kernel_key.has_feature(linear::kRewardNoise))
    problem.reward_noise = kErrorScale * schedule.sigma;
  if (kernel_key.has_feature(linear::kErrorFeedback))
    schedule = {.sigma = schedule.sigma, .follows_error = true, .error_window = 4};
  schedule.rate = 1.5 / std::sqrt(compute_growth_bound(problem));
  return {problem, original.double_precision, {0, 1, 10, step_count}, original.uses_exact_kernel};
}

}  // namespace

void probe_linear(const LinearSetup& setup, const Device& device, const Device& reference) {
  constexpr std::int64_t kWindowLength = 10;
  const LinearSetup probe_setups[] = {make_probe_setup(setup, 13), make_probe_setup(setup, 21)};
  const LinearSetup* const variants[] = {&probe_setups[0], &probe_setups[1]};
  const linear::KernelLayout layout = get_kernel_layout(setup, device);
  const TrialRequest trials = {0x9876543210, 5,
                               static_cast<std::size_t>(layout.trial_multiple) + 1};
  Progress progress;
  const auto device_records = simulate_linear(variants, trials, device, progress, kWindowLength);
  const auto reference_records =
      simulate_linear(variants, trials, reference, progress, kWindowLength);

  const double tolerance = setup.double_precision ? 1e-9 : 2e-3;
  for (std::size_t variant = 0; variant < device_records.size(); ++variant) {
    const std::vector<double> actual = device_records[variant].download();
    const std::vector<double> expected = reference_records[variant].download();
    std::vector<double> max_errors(trials.count);
    for (std::size_t index = 0; index < actual.size(); ++index) {
      double& max_error = max_errors[index % trials.count];
      max_error = std::max(max_error, expected[index]);
      if (std::abs(actual[index] - expected[index]) <= tolerance * max_error) continue;
      throw MachineError(fmt::format(
          "{} failed kernel validation: at shape {}×{} and step {}, its {} kernel for rule \"{}\" "
          "returns {} but {} returns {}. Use another device, and please report this",
          device.get_name(), setup.problem.output_count, setup.problem.input_count,
          probe_setups[variant].record_steps[index / trials.count], layout.name,
          linear::Rules::get_names()[setup.problem.rule], actual[index], reference.get_name(),
          expected[index]));
    }
  }
}

}  // namespace learnsim

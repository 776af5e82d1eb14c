// Probes: the short paired runs that check a GPU against the CPU, and single against double
// precision. A model may be discontinuous, so that rounding changes a few trials completely. A run
// therefore fails only if many trials differ.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>
#include <mutex>

#include "host/models/custom/simulation.h"

namespace learnsim {
namespace {

constexpr std::uint64_t kCustomProbeSeed = 0x9876543210;
constexpr std::int64_t kCustomProbeStepCount = 9;
constexpr double kMaxDifferingFraction = 0.25;

// Returns the state's variables, and then the metrics, at the last of `record_steps`.
std::vector<Array> run_short_trials(CustomSetup setup, bool double_precision,
                                    std::vector<std::int64_t> record_steps, std::size_t trial_count,
                                    const Device& device, Progress& progress) {
  setup.double_precision = double_precision;
  setup.record_steps = std::move(record_steps);
  const CustomSetup* const variants[] = {&setup};
  Progress uncounted_progress(&progress);
  std::vector<Records> records =
      simulate_custom(variants, {kCustomProbeSeed, 5, trial_count, trial_count}, device,
                      uncounted_progress, {.max_window_length = 5, .ignores_faults = true});
  std::vector<Array> arrays = std::move(records[0].weights);
  for (Array& array : arrays) array.name = "state." + array.name;
  if (setup.record_steps.back() == 0) return arrays;

  const compiler::Program& program = setup.kernel->get_program();
  const std::vector<double> values = records[0].download();
  std::size_t column = values.size() / trial_count - count_record_columns(program, 1);
  for (const compiler::Declaration& metric : program.metrics) {
    const std::size_t size = compiler::count_elements(metric.shape);
    std::vector<double> elements;
    elements.reserve(trial_count * size);
    for (std::size_t index = 0; index < trial_count * size; ++index)
      elements.push_back(values[(column + index % size) * trial_count + index / size]);
    arrays.push_back({"the metric " + metric.name, {trial_count, size}, std::move(elements)});
    column += size;
  }
  return arrays;
}

std::vector<std::int64_t> list_probe_steps(const CustomSetup& setup) {
  const std::int64_t step_count = std::min(kCustomProbeStepCount, setup.record_steps.back());
  if (step_count <= 2) return {std::max<std::int64_t>(step_count, 1)};
  return {0, 2, step_count};
}

// The root mean square of a − b over one trial. A value that is not finite counts as a large one.
double measure_distance(const Array& a, const Array* b, std::size_t trial) {
  const auto get_element = [&](const Array* array, std::size_t index) {
    const double value = array == nullptr ? 0 : std::get<std::vector<double>>(array->values)[index];
    return std::isfinite(value) ? std::clamp(value, -1e100, 1e100) : 1e100;
  };
  const std::size_t size = std::get<std::vector<double>>(a.values).size() / a.shape[0];
  double sum = 0;
  for (std::size_t index = trial * size; index < (trial + 1) * size; ++index)
    sum += std::pow(get_element(&a, index) - get_element(b, index), 2);
  return std::sqrt(sum / size);
}

std::vector<double> list_distances(const Array& a, const Array* b) {
  std::vector<double> distances(a.shape[0]);
  for (std::size_t trial = 0; trial < distances.size(); ++trial)
    distances[trial] = measure_distance(a, b, trial);
  return distances;
}

double find_median(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

// Judges arrays against those of a reference run.
struct ProbeReference {
  std::vector<Array> expected;
  double relative_tolerance;  // of the change since step 0 if that is known, or else of the value
  double rounding_tolerance;  // of the value, or of the largest array's if that is larger
  // The state at step 0, in the reference run and in the run that is judged. Both may be empty.
  std::vector<Array> expected_initial = {};
  std::vector<Array> actual_initial = {};

  std::vector<double> list_changes(std::size_t index) const {
    return list_distances(expected[index],
                          index < expected_initial.size() ? &expected_initial[index] : nullptr);
  }

  // A value that is 0 but for rounding, such as a residual, is judged on the scale of the others.
  double compute_common_scale() const {
    double scale = 0;
    for (const Array& array : expected)
      scale = std::max(scale, find_median(list_distances(array, nullptr)));
    return std::min(scale, 1.0);
  }

  std::size_t count_differing_trials(const Array& actual, std::size_t index,
                                     double common_scale) const {
    constexpr double kMaxInitialError = 1e-3;
    const std::vector<double> errors = list_distances(expected[index], &actual);
    const std::vector<double> changes = list_changes(index);
    const double typical_change = find_median(changes);
    std::size_t count = 0;
    for (std::size_t trial = 0; trial < errors.size(); ++trial) {
      const double magnitude = measure_distance(expected[index], nullptr, trial);
      const double initial_error =
          index < actual_initial.size()
              ? measure_distance(expected_initial[index], &actual_initial[index], trial)
              : 0;
      count += errors[trial] > relative_tolerance * std::max(changes[trial], typical_change) +
                                   rounding_tolerance * std::max(magnitude, common_scale) +
                                   std::min(4 * initial_error, kMaxInitialError * magnitude);
    }
    return count;
  }

  // Returns a clause that names the first array that differs in too many trials. run_control()
  // repeats the reference run with its sums in another order. An array that this changes too
  // depends on exact ties, and is skipped.
  std::string find_differing_array(const std::vector<Array>& actual,
                                   const std::function<std::vector<Array>()>& run_control) const {
    const double common_scale = compute_common_scale();
    std::vector<Array> control;
    for (std::size_t index = 0; index < expected.size(); ++index) {
      const std::size_t trial_count = expected[index].shape[0];
      const std::size_t count = count_differing_trials(actual[index], index, common_scale);
      if (count <= kMaxDifferingFraction * trial_count) continue;
      if (control.empty()) control = run_control();
      if (count_differing_trials(control[index], index, common_scale) > 0) continue;
      std::vector<double> largest_errors = list_distances(expected[index], &actual[index]);
      std::ranges::sort(largest_errors, std::greater());
      return fmt::format(
          "{} differs in {} of {} short trials, typically by {:.2g} where it {} {:.2g}",
          expected[index].name, count, trial_count, largest_errors[count / 2],
          index < expected_initial.size() ? "changes by" : "is", find_median(list_changes(index)));
    }
    return {};
  }
};

std::int64_t count_state_elements(const CustomSetup& setup) {
  std::int64_t count = 1;
  for (const compiler::Declaration& variable : setup.kernel->get_program().variables)
    count += compiler::count_elements(variable.shape);
  return count;
}

// Returns `preferred_count`, or fewer if the trials would take much time or memory.
std::size_t limit_trial_count(const CustomSetup& setup, std::size_t preferred_count) {
  constexpr double kMaxOperationCount = 1e9;
  constexpr double kMaxElementCount = 1 << 22;
  const double limit =
      std::min(kMaxOperationCount / kCustomProbeStepCount / (setup.kernel->get_step_cost() + 1),
               kMaxElementCount / count_state_elements(setup));
  return static_cast<std::size_t>(std::clamp<double>(limit, 3, preferred_count));
}

CustomSetup select_other_mapping(CustomSetup setup) {
  setup.uses_other_mapping = true;
  return setup;
}

}  // namespace

void probe_custom(const CustomSetup& setup, const Device& device, const Device& reference) {
  constexpr int kMinTrialCount = 17;
  const compiler::Layout& layout = setup.kernel->get_layout(make_target(setup, device));
  const std::size_t trial_count = limit_trial_count(
      setup, std::max(layout.threads_per_block / layout.group_size + 1, kMinTrialCount));
  Progress progress;
  const bool is_double = setup.double_precision;
  const auto run = [&](const CustomSetup& variant, const Device& target) {
    return run_short_trials(variant, is_double, list_probe_steps(setup), trial_count, target,
                            progress);
  };
  const ProbeReference cpu = {run(setup, reference), is_double ? 1e-6 : 1e-2,
                              is_double ? 1e-11 : 1e-5};
  const std::string difference = cpu.find_differing_array(
      run(setup, device), [&] { return run(select_other_mapping(setup), reference); });
  if (difference.empty()) return;
  throw MachineError(
      fmt::format("{} failed kernel validation: compared with {}, {}. Use another device, and "
                  "please report this "
                  "unless the model amplifies rounding errors that much",
                  device.get_name(), reference.get_name(), difference));
}

std::string compare_custom_precisions(const CustomSetup& setup, const Device& device,
                                      Progress& progress) {
  // Large states are checked one variant at a time, to bound the memory.
  constexpr std::int64_t kMaxConcurrentStateSize = 1 << 14;
  static std::mutex mutex;
  std::unique_lock lock(mutex, std::defer_lock);
  if (count_state_elements(setup) > kMaxConcurrentStateSize) lock.lock();

  const std::size_t trial_count = limit_trial_count(setup, 33);
  const std::vector<std::int64_t> steps = list_probe_steps(setup);
  const auto run = [&](const CustomSetup& variant, bool double_precision,
                       const std::vector<std::int64_t>& record_steps) {
    return run_short_trials(variant, double_precision, record_steps, trial_count, device, progress);
  };
  const ProbeReference reference = {run(setup, true, steps), 1e-2,
                                    8 * std::numeric_limits<float>::epsilon(),
                                    run(setup, true, {0}), run(setup, false, {0})};
  return reference.find_differing_array(
      run(setup, false, steps), [&] { return run(select_other_mapping(setup), true, steps); });
}

}  // namespace learnsim

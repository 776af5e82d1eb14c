#include "host/models/network/training_schedule.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>
#include <utility>

#include "host/models/network/record_steps.h"
#include "host/models/network/tasks.h"
#include "host/models/network/weights.h"
#include "kernels/network/core/optimizers.h"
#include "kernels/network/layered/regularizers/joint.h"

namespace learnsim {
namespace {

// More than 1 GiB of weights per trial is almost certainly a configuration error.
constexpr std::size_t kMaxWeightCount = std::size_t{1} << 28;
constexpr std::size_t kMaxTrialBytes = std::size_t{4} << 30;
constexpr std::size_t kMaxJointPoolCount = 16'384;

// Returns one pool of training examples for each class of `task`. `k` is the class index.
std::vector<network::ExamplePool> make_pools(const TaskList::Entry& task, const NetworkSetup& setup,
                                             const PreparedDataset& prepared) {
  const std::vector<std::uint32_t>& starts = prepared.data.training.class_starts;
  std::vector<network::ExamplePool> pools;
  for (std::uint32_t example_count = 0;
       const int k : std::set(task.classes.begin(), task.classes.end())) {
    if (starts[k + 1] == starts[k]) {
      setup.settings.throw_key_error(
          "validation_share",
          fmt::format("it leaves no image of class {} to train on; lower it, or omit the class",
                      prepared.dataset->classes[k]));
    }
    example_count += starts[k + 1] - starts[k];
    pools.push_back({example_count, starts[k], k, task.view});
  }
  return pools;
}

// Returns the single phase of joint training, which combines all tasks.
PhaseSetup join_phases(const NetworkSetup& setup, const TaskList& list,
                       const PreparedDataset& prepared) {
  PhaseSetup joint_phase = setup.phases.front();
  for (const PhaseSetup& phase : std::span(setup.phases).subspan(1)) {
    if (!joint_phase.training_phase.shuffled) joint_phase.length += phase.length;
  }
  std::vector<network::ExamplePool>& pools = joint_phase.training_phase.pools;
  for (const TaskList::Entry& task : list.tasks) {
    const std::vector<network::ExamplePool> task_pools = make_pools(task, setup, prepared);
    const std::int64_t example_count =
        std::int64_t{task_pools.back().end} + (pools.empty() ? 0 : pools.back().end);
    if (example_count > INT32_MAX || pools.size() + task_pools.size() > kMaxJointPoolCount) {
      setup.settings.throw_key_error(
          "joint",
          fmt::format("the tasks together have more than {} classes or {} images; use fewer tasks",
                      kMaxJointPoolCount, INT32_MAX));
    }
    pools = network::merge_pools(std::move(pools), task_pools);
  }
  return joint_phase;
}

class ScheduleBuilder {
 public:
  ScheduleBuilder(const NetworkSetup& setup, const PreparedDataset& prepared, const TaskList& list,
                  TrainingSchedule& schedule)
      : setup_(setup), prepared_(prepared), list_(list), schedule_(schedule) {}

  void add_all_phases() {
    for (const TaskList::Entry& task : list_.tasks) {
      schedule_.tasks.push_back(
          filter_scored_cells(get_cells(make_pools(task, setup_, prepared_))));
    }
    if (setup_.joint) {
      add_phase(join_phases(setup_, list_, prepared_), static_cast<int>(list_.tasks.size()));
      return;
    }
    for (int index = 0, started_count = 0; PhaseSetup phase : setup_.phases) {
      const int task = list_.phase_task_indices[index++];
      started_count = std::max(started_count, task + 1);
      phase.training_phase.pools = make_pools(list_.tasks[task], setup_, prepared_);
      add_phase(std::move(phase), started_count);
    }
  }

 private:
  std::set<int> get_cells(const std::vector<network::ExamplePool>& pools) const {
    std::set<int> cells;
    for (const network::ExamplePool& pool : pools)
      cells.insert(pool.task * prepared_.data.get_class_count() + pool.label);
    return cells;
  }

  std::vector<int> filter_scored_cells(const std::set<int>& cells,
                                       const std::set<int>& excluded = {}) const {
    std::vector<int> list;
    for (const int cell : cells) {
      if (!excluded.contains(cell) && prepared_.get_image_count(cell) > 0) list.push_back(cell);
    }
    return list;
  }

  void add_phase(PhaseSetup phase_setup, int started_count) {
    network::Phase& training = phase_setup.training_phase;
    const std::int64_t start = schedule_.phases.empty() ? 0 : schedule_.phases.back().end;
    const std::int64_t steps_per_epoch =
        ceil_div(std::int64_t{training.pools.back().end}, std::int64_t{training.batch_size});
    const std::int64_t end = start + phase_setup.length * (training.shuffled ? steps_per_epoch : 1);
    if (end > kMaxNetworkSteps) {
      phase_setup.settings.throw_key_error(
          training.shuffled ? "epochs" : "steps",
          fmt::format("the phases add up to more than {} steps; shorten them", kMaxNetworkSteps));
    }
    const std::set<int> cells = get_cells(training.pools);
    ScheduledPhase& phase = schedule_.phases.emplace_back(
        start, end, training.gate_settings.front().keep_fraction, phase_setup.scale_by_usage,
        started_count, start > 0 && !std::ranges::includes(seen_cells_, cells),
        filter_scored_cells(cells), filter_scored_cells(seen_cells_, cells),
        filter_scored_cells(cells, seen_cells_));
    if (phase.new_cells.empty()) phase.new_cells = phase.cells;
    // Without evaluation, no list may grow with the number of tasks.
    const bool has_evaluation = setup_.config.metrics.evaluation;
    if (has_evaluation) seen_cells_.insert(cells.begin(), cells.end());
    if (has_evaluation || setup_.scenario != Scenario::kDomain)
      training.active_outputs = list_.get_active_outputs(started_count);

    training.start_step = static_cast<std::uint32_t>(start);
    training.rate_schedule.step_count = static_cast<std::uint32_t>(end - start);
    if (training.rate_schedule.warmup_step_count > training.rate_schedule.step_count) {
      phase_setup.settings.throw_key_error(
          "warmup_steps",
          fmt::format("the phase has only {} steps; make it at most that", end - start));
    }
    schedule_.config.phases.push_back(std::move(training));
  }

  const NetworkSetup& setup_;
  const PreparedDataset& prepared_;
  const TaskList& list_;
  TrainingSchedule& schedule_;
  std::set<int> seen_cells_;
};

// A float addition has a relative rounding error of up to 6e-8. Returns whether the run needs
// compensated summation, because the accumulated error could exceed 0.1%. That happens only if a
// running sum averages over more than about 10,000 steps, and the run is long enough for the errors
// to accumulate.
bool needs_compensated_sums(const network::TrainingConfig& config, std::int64_t step_count) {
  constexpr std::int64_t kMaxUncompensatedSteps = 100'000;
  constexpr double kMinDecayPerStep = 0.99e-4;
  // Below this learning rate, a typical update is smaller than a weight's rounding error.
  constexpr double kMinAccurateRate = 0.99e-5;
  if (step_count <= kMaxUncompensatedSteps) return false;
  const auto is_slow = [&](double decay) { return decay > 0 && decay < kMinDecayPerStep; };
  const network::OptimizerSettings& optimizer = config.optimizer;
  const bool has_small_updates =
      std::ranges::any_of(config.phases, [&](const network::Phase& phase) {
        // The last tenth of a phase has at most this rate.
        const network::RateSchedule& schedule = phase.rate_schedule;
        const float rate =
            phase.rate * schedule.get_factor(schedule.step_count - schedule.step_count / 10);
        return (rate > 0 && rate < kMinAccurateRate) || is_slow(rate * optimizer.weight_decay);
      });
  return has_small_updates || is_slow(1 - optimizer.beta2) ||
         is_slow(config.value_settings.alpha) || is_slow(1.0 / config.detector.window_steps) ||
         config.penalty.kind == network::PenaltySettings::Kind::kSi ||
         optimizer.kind == network::Optimizers::find_index(network::Adagrad::kName);
}

void choose_summation(const Settings& settings, std::int64_t step_count,
                      network::TrainingConfig& config) {
  config.compensated_sums = settings.is_specified("compensated_sums")
                                ? settings.get_bool("compensated_sums")
                                : needs_compensated_sums(config, step_count);
  config.detector.compensated = config.compensated_sums;
  settings.set_resolved_value("compensated_sums", config.compensated_sums);
}

int count_balanced_classes(const NetworkSetup& setup, const PreparedDataset& prepared) {
  if (prepared.data.evaluation.size() == 0) {
    setup.settings.throw_key_error(
        "class_order",
        R"("random" needs an evaluation example of every trained class, and one has none; omit it from classes)");
  }
  const std::set<std::int64_t>& labels = setup.data.scored_labels;
  return labels.empty() ? prepared.data.get_class_count() : static_cast<int>(labels.size());
}

void check_size(const Settings& settings, const network::TrainingConfig& config) {
  if (config.inputs.padding > 0 && config.inputs.height == 1) {
    settings.throw_key_error(
        "padding",
        "needs single-channel images of shape (count, rows, columns), and these examples are "
        "rows of features; remove it");
  }
  if (static_cast<std::size_t>(config.inputs.get_input_count()) > kMaxImagePixels) {
    settings.throw_key_error(
        "padding", fmt::format("an image would have {} pixels, and the limit is {}; reduce padding",
                               config.inputs.get_input_count(), kMaxImagePixels));
  }
  if (count_weights(config) > kMaxWeightCount) {
    settings.throw_key_error(
        "hidden",
        fmt::format(
            "with images of {} pixels a network would have more than {} weights; use fewer units",
            config.inputs.get_input_count(), kMaxWeightCount));
  }
  if (const std::size_t bytes = network::get_gpu_footprint(config).bytes_per_trial;
      bytes > kMaxTrialBytes) {
    settings.throw_key_error(
        "hidden", fmt::format("with optimizer state and batch a trial would take {:.1f} GiB, and "
                              "the limit is {}; use fewer units, or a smaller batch",
                              static_cast<double>(bytes) / (1 << 30), kMaxTrialBytes >> 30));
  }
}

}  // namespace

TrainingSchedule make_training_schedule(const NetworkSetup& setup,
                                        const PreparedDataset& prepared) {
  const TaskList list = list_tasks(setup, *prepared.dataset);
  TrainingSchedule schedule = {setup.config};
  network::TrainingConfig& config = schedule.config;
  config.inputs.height = prepared.dataset->row_count;
  config.inputs.width = prepared.dataset->column_count;
  config.output_count = list.output_count;
  config.tasks = list.views;
  config.inputs.divisor = prepared.features->divisor;
  config.inputs.real_valued = !prepared.features->train.empty();
  config.inputs.max_feature = prepared.features->max_magnitude;
  if (setup.data.balances_classes)
    config.shuffled_class_count = count_balanced_classes(setup, prepared);
  if (prepared.data.evaluation.size() == 0) {
    setup.settings.throw_key_error("classes",
                                   "the test split has no example of these classes; choose others");
  }
  ScheduleBuilder(setup, prepared, list, schedule).add_all_phases();
  choose_summation(setup.settings, schedule.phases.back().end, config);
  check_size(setup.settings, config);
  schedule.record_steps = choose_record_steps(setup, schedule, prepared);
  return schedule;
}

}  // namespace learnsim

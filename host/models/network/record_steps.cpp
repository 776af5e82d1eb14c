#include "host/models/network/record_steps.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "host/config/record_steps.h"

namespace learnsim {
namespace {

constexpr int kMaxEvenRecordCount = 10;

void add_evenly_spaced_steps(std::set<std::int64_t>& steps, const ScheduledPhase& phase,
                             int count) {
  for (int k = 0; k <= count; ++k)
    steps.insert(phase.start + (phase.end - phase.start) * k / count);
}

// Forgetting takes tens of steps, so the offsets of the records after a switch grow by 12% each up
// to kDenseSteps, and faster after that. If an alarm of the change detector changes the learning
// rate, forgetting can also start when the alarm ends, so the records are dense there too.
std::set<std::int64_t> make_dense_switch_steps(const TrainingSchedule& schedule) {
  constexpr int kDenseSteps = 200;
  std::set<std::int64_t> steps;
  add_evenly_spaced_steps(steps, schedule.phases.front(), kMaxEvenRecordCount);
  const auto add_dense = [&](std::int64_t start, std::int64_t end) {
    double offset = 1;
    while (start + offset < end) {
      steps.insert(start + std::lround(offset));
      offset *= offset < kDenseSteps ? 1.12 : 1.3;
    }
    steps.insert(end);
  };
  const network::DetectorSettings& detector = schedule.config.detector;
  for (const ScheduledPhase& phase : std::span(schedule.phases).subspan(1)) {
    const std::int64_t alarm_end = detector.rate_factor == 1
                                       ? phase.end
                                       : std::min(phase.start + detector.hold_steps, phase.end);
    add_dense(phase.start, alarm_end);
    add_dense(alarm_end, phase.end);
  }
  return steps;
}

// Each phase evaluates at most one image per two training images, but has at least
// `min_record_count` records.
std::set<std::int64_t> make_sparse_phase_steps(const TrainingSchedule& schedule, double image_count,
                                               int min_record_count) {
  std::set<std::int64_t> steps;
  for (std::size_t index = 0; const ScheduledPhase& phase : schedule.phases) {
    const double training_image_count =
        static_cast<double>(phase.end - phase.start) * schedule.config.phases[index++].batch_size;
    const double record_budget = std::min<double>(
        training_image_count / (2 * std::max(image_count, 1.0)), kMaxEvenRecordCount);
    add_evenly_spaced_steps(steps, phase,
                            std::max(static_cast<int>(record_budget), min_record_count));
  }
  return steps;
}

// Without evaluation a record costs little. A task of a scenario still gets only one, so that an
// online metric is its mean over the whole task.
std::set<std::int64_t> make_online_steps(const TrainingSchedule& schedule, Scenario scenario) {
  constexpr int kOnlineRecordCount = 100;
  const auto phase_count = static_cast<int>(schedule.phases.size());
  const bool has_tasks = scenario != Scenario::kNone && phase_count > 1;
  std::set<std::int64_t> steps;
  for (const ScheduledPhase& phase : schedule.phases)
    add_evenly_spaced_steps(steps, phase,
                            has_tasks ? 1 : ceil_div(kOnlineRecordCount, phase_count));
  return steps;
}

}  // namespace

double count_images_per_record(const network::TrainingConfig& config,
                               const PreparedDataset& prepared) {
  if (!config.metrics.evaluation) return 0;
  double image_count = 0;
  for (const network::Task& task : config.tasks) {
    for (int k = 0; const int target : task.targets) {
      image_count += target == network::kNotInTask ? 0 : prepared.get_image_count(k);
      ++k;
    }
  }
  return image_count;
}

std::vector<std::int64_t> choose_record_steps(const NetworkSetup& setup,
                                              const TrainingSchedule& schedule,
                                              const PreparedDataset& prepared) {
  std::set<std::int64_t> steps;
  if (const auto requested =
          get_requested_record_steps(setup.settings, schedule.phases.back().end)) {
    steps.insert(requested->begin(), requested->end());
    // The accuracy matrix needs a record at the end of each phase.
    for (const ScheduledPhase& phase : schedule.phases) {
      if (setup.scenario != Scenario::kNone) steps.insert(phase.end);
    }
  } else if (!setup.config.metrics.evaluation) {
    steps = make_online_steps(schedule, setup.scenario);
  } else if (setup.has_switch_measures()) {
    steps = make_dense_switch_steps(schedule);
  } else {
    // Joint training is plotted with variants that have one record per task.
    int min_record_count = setup.joint ? static_cast<int>(setup.phases.size()) : 1;
    if (setup.scenario == Scenario::kNone) min_record_count = kMaxEvenRecordCount;
    steps = make_sparse_phase_steps(schedule, count_images_per_record(schedule.config, prepared),
                                    min_record_count);
  }
  return {steps.begin(), steps.end()};
}

std::vector<std::string> get_record_step_notes(const TrainingSchedule& schedule) {
  constexpr int kMaxFirstRecordGap = 10;
  for (const ScheduledPhase& phase : schedule.phases) {
    if (phase.old_cells.empty()) continue;
    const auto switch_record = std::ranges::lower_bound(schedule.record_steps, phase.start);
    const char* problem =
        *switch_record != phase.start ? "is not recorded, so forgetting is not measured"
        : switch_record[1] - phase.start > kMaxFirstRecordGap
            ? "is followed by few records, so the measures of forgetting may be far off"
            : nullptr;
    if (problem == nullptr) continue;
    return {
        fmt::format("the switch at step {} {}; without record_every, record_log and record_steps, "
                    "records are dense after each switch",
                    phase.start, problem)};
  }
  return {};
}

}  // namespace learnsim

#include "host/models/network/training_loop.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <ranges>
#include <utility>

#include "host/models/network/training_metrics.h"
#include "host/statistics/summary.h"
#include "kernels/common/assert.h"

namespace learnsim {
namespace {

// Only loading changes the sizes.
template <class... Vectors>
void transfer_sized_vectors(StateArchive& archive, std::size_t size, Vectors&... vectors) {
  if (archive.is_loading()) (vectors.resize(size), ...);
  LEARNSIM_EXPECT(((vectors.size() == size) && ...));
  archive.transfer(vectors...);
}

}  // namespace

TrainingLoop::TrainingLoop(const NetworkSetup& setup,
                           std::span<const TrainingSchedule* const> schedules,
                           std::unique_ptr<network::Trainer> trainer, std::size_t trial_count,
                           std::int64_t max_steps_per_call, Progress& progress)
    : setup_(setup),
      schedules_(schedules),
      schedule_(*schedules.front()),
      trainer_(std::move(trainer)),
      progress_(progress),
      max_steps_per_call_(max_steps_per_call),
      histories_(schedules.size() * trial_count) {}

std::vector<History> TrainingLoop::run(const std::function<void(std::int64_t)>& before_train) {
  before_train_ = before_train;
  for (; phase_ < std::ssize(schedule_.phases); ++phase_) run_phase();
  return std::move(histories_);
}

// After transfer_state() has loaded, this skips what the phase has already done.
void TrainingLoop::run_phase() {
  const bool is_measuring = step_ < get_mechanism_end(phase_);
  if (std::ssize(histories_.front().phases) == phase_) {
    for (History& history : histories_) history.phases.emplace_back();
    if (is_measuring) {
      switch_states_ = trainer_->get_unit_states();
      trainer_->snapshot_weights();
    }
  }
  if (is_measuring) {
    train_until(get_mechanism_end(phase_));
    record_mechanism_measures();
  }
  train_until(schedule_.phases[phase_].end);
  for (std::size_t trial = 0; const network::CusumDetector& detector : trainer_->take_alarms()) {
    histories_[trial++].phases.back().detector = detector;
  }
  if (phase_ + 1 < std::ssize(schedule_.phases))
    trainer_->consolidate_variants(phase_, get_output_scales());
}

std::int64_t TrainingLoop::get_mechanism_end(std::size_t phase_index) const {
  const ScheduledPhase& phase = schedule_.phases[phase_index];
  return phase_index == 0 ? phase.start : std::min(phase.start + setup_.mechanism_steps, phase.end);
}

std::vector<network::OutputScale> TrainingLoop::get_output_scales() const {
  std::vector<network::OutputScale> scales;
  for (const TrainingSchedule* variant : schedules_)
    scales.push_back(variant->phases[phase_].get_output_scale(step_));
  return scales;
}

void TrainingLoop::train_until(std::int64_t end) {
  while (true) {
    const bool has_more_records = record_index_ < schedule_.record_steps.size();
    const std::int64_t next_record =
        has_more_records ? schedule_.record_steps[record_index_] : end + 1;
    if (next_record == step_) {
      if (schedule_.config.metrics.evaluation) record_scores();
      if (schedule_.config.metrics.has_measurements()) record_measurements();
      ++record_index_;
      progress_.advance(0);
      continue;
    }
    const auto step_count =
        static_cast<int>(std::min({end - step_, next_record - step_, max_steps_per_call_}));
    if (step_count == 0) return;
    before_train_(step_);
    trainer_->train(phase_, step_, step_count);
    step_ += step_count;
    progress_.advance(static_cast<double>(step_count * histories_.size()));
  }
}

void TrainingLoop::record_scores() {
  const network::Scores scores = trainer_->evaluate_variants(phase_, get_output_scales());
  const std::size_t cell_count = scores.correct_counts.size() / histories_.size();
  const std::size_t task_count = schedule_.config.tasks.size();
  for (std::size_t trial = 0; trial < histories_.size(); ++trial) {
    const int* correct = &scores.correct_counts[trial * cell_count];
    const double* losses = &scores.loss_sums[trial * task_count];
    const double loss = std::accumulate(losses, losses + task_count, 0.0);
    std::vector<History::Record>& trial_records = histories_[trial].records;
    const bool has_diverged =
        !std::isfinite(loss) || (!trial_records.empty() && trial_records.back().has_diverged());
    trial_records.push_back({{correct, correct + cell_count}, has_diverged ? kInfinity : loss});
  }
}

void TrainingLoop::record_measurements() {
  for (std::size_t trial = 0; const network::Measurements& measurements :
                              trainer_->measure(phase_, step_, get_output_scales())) {
    append_training_metrics(schedule_.config, measurements, histories_[trial++].metric_values);
  }
}

// Records, for each hidden unit, its value at the phase switch, and its usage per step and the norm
// of its weight change since then.
void TrainingLoop::record_mechanism_measures() {
  const network::UnitStates switch_states = std::exchange(switch_states_, {});
  const std::vector<int> counts = trainer_->get_unit_states().usage_counts;
  const std::vector<float> changes = trainer_->get_squared_weight_changes();
  const std::size_t unit_count = schedule_.config.get_hidden_unit_count();
  const auto step_count = static_cast<double>(step_ - schedule_.phases[phase_].start);
  for (std::size_t index = 0; index < counts.size(); ++index) {
    History::PhaseEnd& end = histories_[index / unit_count].phases.back();
    end.values_at_switch.push_back(switch_states.unit_values[index]);
    end.usage.push_back((static_cast<double>(counts[index]) - switch_states.usage_counts[index]) /
                        step_count);
    end.weight_change.push_back(std::sqrt(changes[index]));
  }
}

// The step determines the phase, the record index and every array's size, so no inconsistent
// combination of them can be loaded.
void TrainingLoop::transfer_state(StateArchive& archive, std::size_t cell_count) {
  auto& [setup, schedules, schedule, trainer, progress, max_steps_per_call, before_train, histories,
         switch_states, phase, step, record_index] = *this;
  archive.transfer_in_range(step, 0, schedule.phases.back().end - 1);
  phase =
      static_cast<int>(std::ranges::upper_bound(schedule.phases, step, {}, &ScheduledPhase::end) -
                       schedule.phases.begin());
  record_index =
      std::ranges::upper_bound(schedule.record_steps, step) - schedule.record_steps.begin();

  auto& [unit_values, usage_counts] = switch_states;
  const std::size_t unit_count = step < get_mechanism_end(phase)
                                     ? histories.size() * schedule.config.get_hidden_unit_count()
                                     : 0;
  transfer_sized_vectors(archive, unit_count, unit_values, usage_counts);
  for (History& history : histories) transfer_history(archive, history, cell_count);
  trainer->transfer_state(archive);
}

void TrainingLoop::transfer_history(StateArchive& archive, History& history,
                                    std::size_t cell_count) const {
  auto& [records, phases, metric_values] = history;
  transfer_sized_vectors(archive, record_index_ * list_training_metrics(schedule_.config).size(),
                         metric_values);
  records.resize(schedule_.config.metrics.evaluation ? record_index_ : 0);
  for (auto& [correct, loss] : records) {
    transfer_sized_vectors(archive, cell_count, correct);
    archive.transfer(loss);
  }
  phases.resize(phase_ + 1);
  for (std::size_t index = 0; auto& [detector, values_at_switch, usage, weight_change] : phases) {
    const std::int64_t end = get_mechanism_end(index);
    const bool is_measured = schedule_.phases[index++].start < end && end <= step_;
    archive.transfer(detector);
    transfer_sized_vectors(archive, is_measured ? schedule_.config.get_hidden_unit_count() : 0,
                           values_at_switch, usage, weight_change);
  }
}

}  // namespace learnsim

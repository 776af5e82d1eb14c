#include "host/models/network/recorder.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <optional>
#include <ranges>

#include "host/models/network/forgetting.h"
#include "host/models/network/training_metrics.h"
#include "host/statistics/accumulator.h"
#include "host/statistics/summary.h"

namespace learnsim {
namespace {

constexpr int kRankGroupCount = 10;
constexpr std::string_view kClassAccuracy = "accuracy_class_{}";
constexpr std::string_view kPhaseAccuracy = "accuracy_phase_{}";
constexpr std::string_view kHalfLife = "half_life_phase_{}";

// A column's name as a format string and its arguments, which are formatted only on demand.
struct ColumnName {
  std::string_view format;
  std::int64_t first = 0;
  std::int64_t second = 0;
};

constexpr std::optional<std::int64_t> kNoStep;

struct ColumnTraits {
  MetricDirection direction;
  Ranking ranking;
};

// Diverged trials rank worst. The loss alone is unbounded, and is infinite for them.
constexpr ColumnTraits kLoss = {MetricDirection::kLowerIsBetter, {}};
constexpr ColumnTraits kHigherIsBetter = {MetricDirection::kHigherIsBetter, {Rank::kLowest}};
constexpr ColumnTraits kLowerIsBetter = {MetricDirection::kLowerIsBetter, {Rank::kHighest}};
constexpr ColumnTraits kNotCompared = {MetricDirection::kNotCompared, {Rank::kLowest}};
constexpr ColumnTraits kWeightChange = {MetricDirection::kNotCompared, {Rank::kHighest}};
// A trial that never reaches a given level of accuracy on the new classes has no retained accuracy
// at that level, so it ranks lowest.
constexpr ColumnTraits kAccuracyAtLevel = {MetricDirection::kHigherIsBetter,
                                           {Rank::kLowest, Rank::kLowest}};

// Returns `traits` for a column that counts the steps until an event, censored at the end of
// `phase`.
ColumnTraits make_time_traits(ColumnTraits traits, const ScheduledPhase& phase) {
  traits.ranking.censored_rank = Rank::kHighest;
  traits.ranking.censoring_time = static_cast<double>(phase.end - phase.start);
  return traits;
}

// Wraps `visit` so that a bounded metric gets kDivergedValue if the trial has diverged by `record`.
template <class Visit>
auto mask_if_diverged(const History::Record& record, const Visit& visit) {
  return [&](const ColumnName& name, std::optional<std::int64_t> step, const ColumnTraits& traits,
             double value) {
    const bool is_masked = record.has_diverged() && traits.ranking.diverged_rank != Rank::kNone;
    visit(name, step, traits, is_masked ? kDivergedValue : value);
  };
}

bool has_unequal_tasks(const TrainingSchedule& schedule) {
  return std::ranges::adjacent_find(schedule.tasks, std::not_equal_to(), std::ranges::size) !=
         schedule.tasks.end();
}

}  // namespace

Recorder::Recorder(const NetworkSetup& setup, const PreparedDataset& prepared,
                   const TrainingSchedule& schedule)
    : setup_(setup),
      prepared_(prepared),
      schedule_(schedule),
      training_metrics_(list_training_metrics(schedule.config)),
      loss_image_counts_(schedule.phases.size()),
      has_task_metrics_(
          setup.has_class_accuracies() &&
          (setup.scenario != Scenario::kNone ||
           (setup.phases.size() > 1 && setup.phases.size() <= kMaxEvaluatedTaskCount))),
      is_final_accuracy_pooled_(
          (setup.scenario == Scenario::kNone || setup.scenario == Scenario::kClass) &&
          has_unequal_tasks(schedule)) {
  const network::TrainingConfig& config = schedule.config;
  if (!config.metrics.evaluation) return;
  const int class_count = prepared.data.get_class_count();
  for (int cell = 0; cell < std::ssize(config.tasks) * class_count; ++cell) {
    if (config.tasks[cell / class_count].targets[cell % class_count] == network::kNotInTask)
      continue;
    cells_.push_back(cell);
    cells_by_class_[cell % class_count].push_back(cell);
    for (std::size_t phase = 0; phase < config.phases.size(); ++phase) {
      if (config.phases[phase].active_outputs[cell / class_count].end > 0)
        loss_image_counts_[phase] += prepared.get_image_count(cell);
    }
  }
}

double Recorder::compute_mean_accuracy(const History::Record& record,
                                       std::span<const int> cells) const {
  double sum = 0;
  for (const int cell : cells)
    sum += static_cast<double>(record.correct[cell]) / prepared_.get_image_count(cell);
  return sum / static_cast<double>(cells.size());
}

double Recorder::compute_pooled_accuracy(const History::Record& record,
                                         std::span<const int> cells) const {
  double correct = 0;
  double image_count = 0;
  for (const int cell : cells) {
    correct += record.correct[cell];
    image_count += prepared_.get_image_count(cell);
  }
  return correct / image_count;
}

std::vector<double> Recorder::compute_task_accuracies(const History::Record& record) const {
  std::vector<double> accuracies(schedule_.tasks.size());
  std::ranges::transform(schedule_.tasks, accuracies.begin(), [&](const std::vector<int>& cells) {
    return compute_pooled_accuracy(record, cells);
  });
  return accuracies;
}

template <class Visit>
void Recorder::visit_record(const History::Record& record, std::int64_t step, std::size_t phase,
                            const Visit& visit) const {
  if (setup_.has_class_accuracies())
    visit({"accuracy"}, step, kHigherIsBetter, compute_pooled_accuracy(record, cells_));
  visit({"loss"}, step, kLoss, record.loss / loss_image_counts_[phase]);
  if (!setup_.has_class_accuracies()) return;
  for (const auto& [k, cells] : cells_by_class_) {
    visit({kClassAccuracy, prepared_.dataset->classes[k]}, step, kNotCompared,
          compute_pooled_accuracy(record, cells));
  }
  for (std::int64_t number = 0; const ScheduledPhase& scheduled_phase : schedule_.phases) {
    visit({kPhaseAccuracy, ++number}, step, kHigherIsBetter,
          compute_mean_accuracy(record, scheduled_phase.cells));
  }
  if (!has_task_metrics_) return;
  const std::vector<double> accuracies = compute_task_accuracies(record);
  visit({"accuracy_seen"}, step, kHigherIsBetter,
        compute_nan_mean(std::span(accuracies).first(schedule_.phases[phase].started_task_count)));
  for (std::int64_t number = 0; const double accuracy : accuracies) {
    visit({"accuracy_task_{}", ++number}, step, kHigherIsBetter, accuracy);
  }
}

// All measures except final_accuracy need a record at the end of every phase.
template <class Visit>
void Recorder::visit_transfer(const History& history, const Visit& visit) const {
  const History::Record& last = history.records.back();
  const auto visit_final = mask_if_diverged(last, visit);
  visit_final({"final_accuracy"}, kNoStep, kHigherIsBetter,
              is_final_accuracy_pooled_ ? compute_pooled_accuracy(last, cells_)
                                        : compute_nan_mean(compute_task_accuracies(last)));
  const std::vector<std::int64_t>& steps = schedule_.record_steps;
  std::vector<std::vector<double>> matrix;
  std::vector<const History::Record*> phase_ends;
  for (const ScheduledPhase& phase : schedule_.phases) {
    const auto end = std::ranges::lower_bound(steps, phase.end);
    if (*end != phase.end) return;
    phase_ends.push_back(&history.records[end - steps.begin()]);
    matrix.push_back(compute_task_accuracies(*phase_ends.back()));
  }
  if (matrix.size() > 1) {
    std::vector<std::vector<double>> started_accuracies = matrix;
    for (std::size_t row = 0; row < started_accuracies.size(); ++row)
      started_accuracies[row].resize(schedule_.phases[row].started_task_count);
    const TransferMeasures transfer = compute_transfer(started_accuracies);
    visit_final({"backward_transfer"}, kNoStep, kHigherIsBetter, transfer.backward);
    visit_final({"forgetting_from_first"}, kNoStep, kLowerIsBetter, transfer.from_first);
    visit_final({"forgetting_from_best"}, kNoStep, kLowerIsBetter, transfer.from_best);
  }
  // The single row of joint training is the end of the run, so it is numbered as the last phase and
  // not as phase 1.
  std::int64_t phase = setup_.joint ? std::ssize(setup_.phases) - 1 : 0;
  for (const auto& [row, record] : std::views::zip(matrix, phase_ends)) {
    ++phase;
    const auto visit_row = mask_if_diverged(*record, visit);
    for (std::int64_t task = 0; const double accuracy : row) {
      visit_row({"accuracy_task_{}_after_phase_{}", ++task, phase}, kNoStep, kHigherIsBetter,
                accuracy);
    }
  }
}

// These measures need a record at the switch, at least one after it, and at least one old class.
template <class Visit>
void Recorder::visit_forgetting(const History& history, std::size_t index,
                                const Visit& visit) const {
  const ScheduledPhase& phase = schedule_.phases[index];
  const std::vector<std::int64_t>& steps = schedule_.record_steps;
  std::vector<RetentionPoint> path;
  for (auto step = std::ranges::lower_bound(steps, phase.start);
       step != steps.end() && *step <= phase.end; ++step) {
    const History::Record& record = history.records[step - steps.begin()];
    path.push_back({static_cast<double>(*step - phase.start),
                    compute_mean_accuracy(record, phase.old_cells),
                    compute_mean_accuracy(record, phase.new_cells)});
  }
  if (path.size() < 2 || path[0].elapsed_steps > 0 || phase.old_cells.empty() ||
      phase.cells.empty())
    return;

  const auto number = static_cast<std::int64_t>(index + 1);
  visit({kHalfLife, number}, kNoStep, make_time_traits(kHigherIsBetter, phase),
        compute_half_life(path));
  visit({"learning_delay_phase_{}", number}, kNoStep, make_time_traits(kLowerIsBetter, phase),
        find_new_accuracy_crossing(path, 0.5).elapsed_steps);
  visit({"best_joint_phase_{}", number}, kNoStep, kHigherIsBetter,
        compute_best_joint_accuracy(path));
  for (const int level : kMatchedLevels) {
    visit({"old_at_new_{}_phase_{}", level, number}, kNoStep, kAccuracyAtLevel,
          find_new_accuracy_crossing(path, level / 100.0).old_accuracy);
  }
}

template <class Visit>
void Recorder::visit_switches(const History& history, const Visit& visit) const {
  const std::vector<int>& layer_widths = schedule_.config.hidden_widths;
  double false_alarm_count = 0;
  for (std::size_t index = 0; index < schedule_.phases.size(); ++index) {
    const History::PhaseEnd& end = history.phases[index];
    false_alarm_count += end.detector.alarm_count;
    if (index == 0) continue;
    visit_forgetting(history, index, visit);
    const auto number = static_cast<std::int64_t>(index + 1);
    if (schedule_.phases[index].has_new_class) {
      const bool detected = end.detector.alarm_count > 0;
      false_alarm_count -= detected ? 1 : 0;
      visit({"detection_delay_phase_{}", number}, kNoStep,
            make_time_traits(kLowerIsBetter, schedule_.phases[index]),
            detected
                ? static_cast<double>(end.detector.first_alarm_step - schedule_.phases[index].start)
                : kNoValue);
    }
    const int group_count = std::min(kRankGroupCount, std::ranges::min(layer_widths));
    for (const auto& [format, quantities, traits] :
         {std::tuple{"usage_rank_{}_phase_{}", &end.usage, kNotCompared},
          {"weight_change_rank_{}_phase_{}", &end.weight_change, kWeightChange}}) {
      for (int group = 0; const double mean : compute_means_by_rank(
                              end.values_at_switch, *quantities, layer_widths, group_count)) {
        visit({format, ++group, number}, kNoStep, traits, mean);
      }
    }
  }
  visit({"false_alarms"}, kNoStep, kLowerIsBetter, false_alarm_count);
}

template <class Visit>
void Recorder::visit_columns(const History& history, const Visit& visit) const {
  auto metric_value = history.metric_values.begin();
  for (std::size_t index = 0, phase = 0; const std::int64_t step : schedule_.record_steps) {
    while (schedule_.phases[phase].end < step) ++phase;
    if (schedule_.config.metrics.evaluation) {
      const History::Record& record = history.records[index++];
      visit_record(record, step, phase, mask_if_diverged(record, visit));
    }
    for (const Column& metric : training_metrics_)
      visit(ColumnName{metric.metric}, step, {metric.direction, metric.ranking}, *metric_value++);
  }
  // The last step is the only one that is recorded under every record schedule.
  if (setup_.has_switch_measures()) {
    visit_switches(history, mask_if_diverged(history.records.back(), visit));
  }
  if (has_task_metrics_) visit_transfer(history, visit);
}

std::size_t Recorder::estimate_columns_per_record() const {
  return training_metrics_.size() +
         (setup_.has_class_accuracies() ? prepared_.data.get_class_count() + schedule_.phases.size()
                                        : 0);
}

std::vector<Column> Recorder::get_columns() const {
  const std::size_t unit_count = schedule_.config.get_hidden_unit_count();
  const std::size_t record_count = schedule_.record_steps.size();
  const History empty_history = {
      std::vector(schedule_.config.metrics.evaluation ? record_count : 0,
                  History::Record{std::vector<int>(schedule_.config.tasks.size() *
                                                   prepared_.data.get_class_count()),
                                  0}),
      std::vector(setup_.has_switch_measures() ? schedule_.phases.size() : 0,
                  History::PhaseEnd{{},
                                    std::vector<float>(unit_count),
                                    std::vector<double>(unit_count),
                                    std::vector<double>(unit_count)}),
      std::vector<double>(record_count * training_metrics_.size())};
  std::vector<Column> result;
  std::size_t last_accuracy = 0;
  visit_columns(empty_history, [&](const ColumnName& name, std::optional<std::int64_t> step,
                                   const ColumnTraits& traits, double /*value*/) {
    if (name.format == "accuracy") last_accuracy = result.size();
    Column& column =
        result.emplace_back(fmt::format(fmt::runtime(name.format), name.first, name.second), step,
                            traits.direction, traits.ranking);
    if (name.format == "final_accuracy" && is_final_accuracy_pooled_)
      column.duplicate_of = last_accuracy;
  });
  return result;
}

void Recorder::write_columns(const History& history, double* values, std::size_t stride) const {
  std::size_t column = 0;
  visit_columns(history, [&](const ColumnName& /*name*/, std::optional<std::int64_t> /*step*/,
                             const ColumnTraits& /*traits*/,
                             double value) { values[column++ * stride] = value; });
}

std::string Recorder::find_legacy_conflict(const Statistics& values) const {
  std::map<std::pair<std::string, std::optional<std::int64_t>>, const Accumulator*> stored;
  for (const auto& [index, column] : std::views::enumerate(get_columns())) {
    stored[{column.metric, column.step}] = &values.get_column(index);
    if (column.metric == "loss" && values.get_column(index).compute_moments().diverged_count > 0) {
      return "trials diverged and were counted with an accuracy of 0";
    }
  }
  const auto get_class_accuracy = [&](int k, std::int64_t step) {
    return stored.at({fmt::format(kClassAccuracy, prepared_.dataset->classes[k]), step});
  };
  for (const int k : cells_by_class_ | std::views::keys) {
    if (prepared_.get_image_count(k) == 0 &&
        get_class_accuracy(k, schedule_.record_steps.back())->compute_moments().trial_count > 0) {
      return "accuracy and loss included classes that no phase trains";
    }
  }
  for (const auto& [index, phase] : std::views::enumerate(schedule_.phases)) {
    const auto half_life_entry = stored.find({fmt::format(kHalfLife, index + 1), kNoStep});
    if (half_life_entry == stored.end() ||
        half_life_entry->second->compute_moments().missing_count == 0)
      continue;
    // A trial whose old accuracy is 0 scores 0 on each old class, and on each phase that has only
    // old classes.
    std::vector<const Accumulator*> accuracy_columns;
    accuracy_columns.reserve(phase.old_cells.size());
    for (const int k : phase.old_cells)
      accuracy_columns.push_back(get_class_accuracy(k, phase.start));
    for (const auto& [other_index, other] : std::views::enumerate(schedule_.phases)) {
      if (other.cells.empty() || !std::ranges::includes(phase.old_cells, other.cells)) continue;
      accuracy_columns.push_back(
          stored.at({fmt::format(kPhaseAccuracy, other_index + 1), phase.start}));
    }
    if (std::ranges::all_of(accuracy_columns, [](const Accumulator* accuracy_column) {
          return accuracy_column->get_state().special_counts[statistics::kZero] > 0;
        })) {
      return "censored half-lives were not distinguished from those with an old accuracy of 0";
    }
  }
  return {};
}

}  // namespace learnsim

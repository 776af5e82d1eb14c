#include "host/models/network/figures/measures.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <optional>
#include <utility>

#include "host/base/format.h"
#include "host/results/estimates.h"

namespace learnsim {
namespace {

constexpr std::size_t kMaxShownSwitchCount = 4;
// Names in measures.csv, which docs/networks.md defines. `old_at_new_90` is the accuracy on the old
// classes when that on the new ones reaches 90%, and `best_joint` is the best that both reach at
// once.
constexpr std::array kPerSwitchMeasures = {"half_life", "learning_delay", "old_at_new_90",
                                           "best_joint", "detection_delay"};
constexpr std::array kTaskMeasures = {"final_accuracy", "backward_transfer",
                                      "forgetting_from_first", "forgetting_from_best"};
constexpr const char* kWholeRunMeasure = "false_alarms";

struct MeasureCell {
  std::string text = kMissingValueText;
  std::string detail = {};
  bool has_missing_trials = false;
};

// Returns text such as "2 censored, 1 diverged".
std::string describe_missing_trials(const Summary& summary) {
  std::vector<std::string> parts;
  for (const auto& [count, status] : {std::pair{summary.censored_count, "censored"},
                                      {summary.missing_count - summary.censored_count, "missing"},
                                      {summary.diverged_count, "diverged"}}) {
    if (count > 0) parts.push_back(fmt::format("{} {}", format_count(count), status));
  }
  return fmt::to_string(fmt::join(parts, ", "));
}

// Returns std::nullopt if the variant has no such measure.
using MeasureCellFactory = std::optional<MeasureCell> (*)(const VariantResults&,
                                                          std::string_view measure);

std::optional<MeasureCell> make_mean_cell(const VariantResults& variant, std::string_view measure) {
  const Summary* summary = find_measure(variant, measure);
  if (summary == nullptr) return std::nullopt;
  const bool is_censored = summary->censored_count > 0;
  const Estimate estimate =
      *find_estimate(variant, measure, is_censored ? Statistic::kMedian : Statistic::kMean);
  MeasureCell cell{format_estimate(estimate), describe_missing_trials(*summary), is_censored};
  if (is_censored && !std::isnan(estimate.value)) cell.text.insert(0, "median ");
  return cell;
}

std::optional<MeasureCell> make_difference_cell(const VariantResults& variant,
                                                std::string_view measure) {
  const Comparison* comparison = find_comparison(variant, measure);
  if (comparison == nullptr) return std::nullopt;
  const Summary& difference = comparison->difference;
  MeasureCell cell{
      fmt::format("{}{}", difference.mean > 0 ? "+" : "", format_number(difference.mean)),
      describe_missing_trials(difference), difference.missing_count > 0};
  if (cell.detail.empty() && !std::isnan(comparison->interval.low)) {
    cell.detail = format_interval(comparison->interval);
  }
  return cell;
}

// The change detector (network::CusumDetector) always runs, so its false alarms are shown only if a
// variant has a phase switch or the variants differ in a detect_* key.
bool should_show_false_alarms(const VariantSelection& selection) {
  const auto has_alarms = [](const VariantResults* variant) {
    const Summary* alarms = find_measure(*variant, kWholeRunMeasure);
    return alarms != nullptr && alarms->mean > 0;
  };
  const auto uses_detector = [&](const VariantResults* variant) {
    return variant->phases.size() > 1 ||
           std::ranges::any_of(variant->settings, [&](const auto& setting) {
             return setting.first.starts_with("detect_") &&
                    !std::ranges::contains(selection.variants.front()->settings, setting);
           });
  };
  return std::ranges::any_of(selection.variants, has_alarms) &&
         std::ranges::any_of(selection.variants, uses_detector);
}

// Pairs of a column heading and the name of its measure.
using MeasureHeadings = std::vector<std::pair<std::string, std::string>>;

// Omits rows and columns that have no values. Returns true if any cell has missing trials.
bool add_measure_table(MeasureTables& result, std::string title, const VariantSelection& selection,
                       const MeasureHeadings& headings, MeasureCellFactory make_cell) {
  const auto has_measure = [&](const VariantResults* variant, const std::string& measure) {
    return make_cell(*variant, measure).has_value();
  };
  std::vector<const VariantResults*> rows = selection.variants;
  std::erase_if(rows, [&](const VariantResults* variant) {
    return std::ranges::none_of(
        headings, [&](const auto& entry) { return has_measure(variant, entry.second); });
  });
  if (rows.empty()) return false;

  bool has_missing_trials = false;
  std::vector<TextColumn> columns = {{"variant", false}};
  for (const VariantResults* variant : rows) columns.front().cells.push_back(variant->name);
  for (const auto& heading : headings) {
    if (std::ranges::none_of(
            rows, [&](const auto* variant) { return has_measure(variant, heading.second); }))
      continue;
    TextColumn& column = columns.emplace_back(heading.first);
    for (const VariantResults* variant : rows) {
      const MeasureCell cell = make_cell(*variant, heading.second).value_or(MeasureCell{});
      column.cells.push_back(cell.text);
      column.details.push_back(cell.detail);
      has_missing_trials |= cell.has_missing_trials;
    }
  }
  result.tables.push_back({std::move(title), std::move(columns)});
  return has_missing_trials;
}

MeasureTables make_tables_from_cells(const VariantSelection& selection,
                                     MeasureCellFactory make_cell,
                                     std::string_view note_on_missing) {
  MeasureTables result;
  MeasureHeadings task_headings;
  for (const char* name : kTaskMeasures) task_headings.emplace_back(name, name);
  add_measure_table(result, "Over the tasks", selection, task_headings, make_cell);

  const std::size_t previous_table_count = result.tables.size();
  const PhaseSwitches switches = select_phase_switches(selection.variants);
  bool has_missing_trials = false;
  for (const std::size_t phase : switches.phases) {
    MeasureHeadings headings;
    for (const char* name : kPerSwitchMeasures)
      headings.emplace_back(name, format_phase_measure_name(name, phase));
    has_missing_trials |= add_measure_table(
        result, fmt::format("After the switch to phase {}", phase), selection, headings, make_cell);
  }
  if (has_missing_trials) result.notes.emplace_back(note_on_missing);
  if (!switches.note.empty() && result.tables.size() > previous_table_count)
    result.notes.push_back(switches.note);
  if (should_show_false_alarms(selection)) {
    add_measure_table(result, "Over the whole run", selection,
                      {{kWholeRunMeasure, kWholeRunMeasure}}, make_cell);
  }
  return result;
}

}  // namespace

PhaseSwitches select_phase_switches(std::span<const VariantResults* const> variants) {
  std::size_t phase_count = 1;
  for (const VariantResults* variant : variants)
    phase_count = std::max(phase_count, variant->phases.size());
  PhaseSwitches switches = {select_evenly_spaced_indices(phase_count - 1, kMaxShownSwitchCount),
                            {}};
  for (std::size_t& phase : switches.phases) phase += 2;
  if (switches.phases.size() < phase_count - 1) {
    switches.note = fmt::format("Of the {} switches, this shows those to phases {}.",
                                format_count(phase_count - 1), fmt::join(switches.phases, ", "));
  }
  return switches;
}

std::string format_phase_measure_name(std::string_view name, std::size_t phase) {
  return fmt::format("{}_phase_{}", name, phase);
}

std::optional<int> parse_embedded_number(std::string_view name, std::string_view prefix,
                                         std::string_view suffix) {
  if (!name.starts_with(prefix)) return std::nullopt;
  int number = 0;
  const auto [end, error] = std::from_chars(name.begin() + prefix.size(), name.end(), number);
  if (error != std::errc() || std::string_view(end, name.end()) != suffix) return std::nullopt;
  return number;
}

bool has_scenario(const VariantResults& variant) {
  const auto* scenario = std::get_if<std::string>(find_value(variant.settings, "scenario"));
  return scenario != nullptr && *scenario != "none";
}

std::vector<std::vector<double>> get_accuracy_matrix(const VariantResults& variant) {
  constexpr std::string_view kSeparator = "_after_phase_";
  constexpr int kMaxMatrixSize = 1000;  // bounds memory use if stored results were edited
  std::vector<std::vector<double>> rows;
  std::size_t task_count = 0;
  for (const Measure& measure : variant.measures) {
    const std::string_view name = measure.name;
    const std::size_t separator_offset = std::min(name.find(kSeparator), name.size());
    const int task =
        parse_embedded_number(name.substr(0, separator_offset), "accuracy_task_").value_or(0);
    const int phase = parse_embedded_number(name.substr(separator_offset), kSeparator).value_or(0);
    if (std::min(task, phase) < 1 || std::max(task, phase) > kMaxMatrixSize) continue;
    task_count = std::max<std::size_t>(task_count, task);
    rows.resize(std::max<std::size_t>(rows.size(), phase));
    rows[phase - 1].resize(task_count, kNoValue);
    rows[phase - 1][task - 1] = measure.summary.mean;
  }
  for (std::vector<double>& row : rows) row.resize(task_count, kNoValue);
  return rows;
}

MeasureTables make_measure_tables(const VariantSelection& selection) {
  return make_tables_from_cells(
      selection, make_mean_cell,
      "A censored trial never crossed the level or raised an alarm within the phase. "
      "The mean is then unknown, and the median is given if it is known.");
}

MeasureTables make_difference_tables(const VariantSelection& selection) {
  return make_tables_from_cells(
      selection, make_difference_cell,
      "A difference is unknown if some pairs are missing, as when a trial is censored.");
}

}  // namespace learnsim

#include "host/results/variant_selection.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <ranges>
#include <set>

#include "host/base/format.h"
#include "host/results/estimates.h"
#include "host/statistics/user_verdict.h"

namespace learnsim {
namespace {

std::string format_verdict_counts(const Results& results) {
  std::map<VerdictOutcome, std::size_t> counts;
  for (const VariantResults& variant : results.variants) ++counts[variant.verdict.outcome];
  std::vector<std::string> parts;
  parts.reserve(counts.size());
  for (const auto& [outcome, count] : counts) {
    parts.push_back(fmt::format("{}: {}", to_text(outcome), format_count(count)));
  }
  return fmt::format(" ({})", fmt::join(parts, ", "));
}

std::string describe_splits(const Results& results) {
  std::set<std::string> splits;
  for (const VariantResults& variant : results.variants) {
    if (const Value* split = find_value(variant.settings, "evaluate_on")) {
      splits.insert(sanitize_line(to_text(*split), kMaxQuotationLength));
    }
  }
  if (splits.empty()) return {};
  return fmt::format("Scored on the {} split{}.", fmt::join(splits, " or "),
                     splits.size() > 1 ? ", by each variant’s evaluate_on" : "");
}

std::string describe_divergence(const Results& results) {
  auto diverged_variants = results.variants | std::views::filter(&VariantResults::diverged_count);
  if (diverged_variants.empty()) return {};
  const VariantResults& first = diverged_variants.front();
  const auto other_count = std::ranges::distance(diverged_variants) - 1;
  return fmt::format("{} of {} trials diverged in “{}”{}.", format_count(first.diverged_count),
                     format_count(first.trial_count), sanitize_line(first.name, 40),
                     other_count == 0
                         ? ""
                         : fmt::format(", and some in {} more variant{}", format_count(other_count),
                                       other_count > 1 ? "s" : ""));
}

// Returns all variants, starting with `count` evenly spaced ones.
std::vector<const VariantResults*> sort_spaced_first(const Results& results, std::size_t count) {
  const std::vector<std::size_t> spaced =
      select_evenly_spaced_indices(results.variants.size(), count);
  std::vector<const VariantResults*> variants;
  variants.reserve(results.variants.size());
  for (const VariantResults& variant : results.variants) variants.push_back(&variant);
  std::ranges::stable_partition(variants, [&](const VariantResults* variant) {
    return std::ranges::binary_search(spaced,
                                      static_cast<std::size_t>(variant - results.variants.data()));
  });
  return variants;
}

}  // namespace

const Summary* find_measure(const VariantResults& variant, std::string_view name) {
  const auto match = std::ranges::find(variant.measures, name, &Measure::name);
  return match == variant.measures.end() ? nullptr : &match->summary;
}

const Comparison* find_comparison(const VariantResults& variant, std::string_view name) {
  const auto match = std::ranges::find(variant.comparisons, name, &Comparison::metric);
  return match == variant.comparisons.end() ? nullptr : &*match;
}

const VariantResults& get_baseline(const Results& results) {
  const auto match = std::ranges::find(results.variants, results.compare_to, &VariantResults::name);
  return match == results.variants.end() ? results.variants.front() : *match;
}

std::span<const CurvePoint> get_last_records(const VariantResults& variant) {
  if (variant.curve.empty()) return {};
  return std::ranges::equal_range(variant.curve, variant.curve.back().step, {}, &CurvePoint::step);
}

CurvePoint get_last_record(const VariantResults& variant) {
  const std::span<const CurvePoint> points = get_last_records(variant);
  if (points.empty()) return {};
  if (!variant.user_model) return points.front();
  const std::string& metric = variant.user_model->main_metric;
  const auto point = std::ranges::find(points, metric, &CurvePoint::metric);
  return point == points.end() ? CurvePoint{points.front().step, metric, {}} : *point;
}

std::vector<bool> find_reliable_intervals(const VariantResults& variant) {
  if (!variant.user_model) return find_reliable_intervals(variant.curve);
  return variant.curve | std::views::transform(&CurvePoint::summary) |
         std::views::transform(has_reliable_interval) | std::ranges::to<std::vector>();
}

bool can_rank_variants(const Results& results) {
  return !results.user_model || results.user_model->has_direction(results.user_model->main_metric);
}

std::vector<const VariantResults*> sort_best_first(const Results& results) {
  std::vector<std::pair<double, const VariantResults*>> costs;
  for (const VariantResults& variant : results.variants) {
    const CurvePoint last_record = get_last_record(variant);
    // At an unstable learning rate the sample mean can be far below the exact mean, so rank by the
    // larger of the two.
    const bool is_higher_better =
        variant.user_model
            ? variant.user_model->is_higher_better(last_record.metric)
            : last_record.metric.ends_with("accuracy") || last_record.metric == "alignment";
    const double cost = is_higher_better ? -last_record.summary.mean
                                         : std::fmax(last_record.summary.mean, last_record.theory);
    costs.emplace_back(std::isfinite(last_record.summary.mean) ? cost : HUGE_VAL, &variant);
  }
  std::ranges::sort(costs);
  return costs | std::views::values | std::ranges::to<std::vector>();
}

void add_row(std::vector<TextColumn>& columns, std::vector<std::string> cells) {
  for (std::size_t i = 0; i < columns.size(); ++i)
    columns[i].cells.push_back(std::move(cells.at(i)));
}

void pad_cells(std::vector<std::string>& cells, bool is_right_aligned) {
  const std::size_t width = count_characters(std::ranges::max(cells, {}, count_characters));
  for (std::string& cell : cells)
    cell.insert(is_right_aligned ? 0 : cell.size(), width - count_characters(cell), ' ');
}

void drop_blank_columns(std::vector<TextColumn>& columns) {
  const auto is_blank = [](const TextColumn& column) {
    return std::ranges::count(column.cells, kMissingValueText) == std::ssize(column.cells);
  };
  columns.erase(std::remove_if(columns.begin() + 1, columns.end(), is_blank), columns.end());
}

std::string format_trial_counts(const Results& results) {
  const auto [min_trials_variant, max_trials_variant] =
      std::ranges::minmax_element(results.variants, {}, &VariantResults::trial_count);
  if (min_trials_variant->trial_count == max_trials_variant->trial_count)
    return format_count(max_trials_variant->trial_count);
  return fmt::format("{} to {}", format_count(min_trials_variant->trial_count),
                     format_count(max_trials_variant->trial_count));
}

std::vector<std::string> get_partial_result_notes(const Results& results) {
  std::vector<std::string> notes;
  if (results.is_partial) {
    notes.push_back(fmt::format("Partial result: the run stopped after {} of {} trials.",
                                format_trial_counts(results), format_count(results.trial_count)));
  }
  if (!results.shard.empty()) {
    notes.push_back(fmt::format("Shard {} alone: merge the shards for the whole ensemble.",
                                sanitize_line(results.shard, kMaxQuotationLength)));
  }
  return notes;
}

std::vector<std::string> make_scope_notes(const Results& results) {
  std::vector<std::string> notes = get_partial_result_notes(results);
  notes.push_back(describe_splits(results));
  if (std::ranges::any_of(results.variants, has_coarse_records))
    notes.emplace_back("The records are too far apart to time the threshold; set record_log = 20.");
  if (results.has_legacy_format && !results.variants.front().phases.empty()) {
    notes.emplace_back(
        "Written before format 3: means count diverged trials as accuracy 0 and omit censored "
        "ones.");
  }
  std::erase(notes, "");
  return notes;
}

std::vector<std::string> make_result_notes(const Results& results) {
  std::vector<std::string> notes = make_scope_notes(results);
  if (std::string note = describe_divergence(results); !note.empty())
    notes.push_back(std::move(note));
  return notes;
}

std::vector<std::string> make_run_notes(const Results& results) {
  std::vector<std::string> notes = make_result_notes(results);
  if (results.devices.size() > 1) {
    notes.push_back(
        sanitize_line(fmt::format("The trials ran on different kinds of device, which round "
                                  "differently: {}.",
                                  fmt::join(results.devices, "; "))));
  }
  if (results.target_rel_sem > 0) {
    notes.push_back(fmt::format("target_rel_sem = {} was {} with {} trials.",
                                results.target_rel_sem, results.is_target_met ? "met" : "not met",
                                format_trial_counts(results)));
  }
  return notes;
}

Table flatten_phase_settings(const Table& settings) {
  Table flat_settings;
  for (const auto& [key, value] : settings) {
    const auto* phases = std::get_if<List>(&value);
    const auto is_table = [](const Value& phase) { return std::holds_alternative<Table>(phase); };
    if (key != "phase" || phases == nullptr || !std::ranges::all_of(*phases, is_table)) {
      flat_settings.emplace_back(key, value);
      continue;
    }
    for (std::size_t i = 0; i < phases->size(); ++i) {
      for (const auto& [phase_key, setting] : std::get<Table>((*phases)[i])) {
        flat_settings.emplace_back(fmt::format("phase.{}.{}", i + 1, phase_key), setting);
      }
    }
  }
  return flat_settings;
}

bool is_unstable(const VariantResults& variant) {
  return std::ranges::any_of(variant.constants, [](const auto& constant) {
    const bool* flag = std::get_if<bool>(&constant.second);
    return constant.first == "unstable" && flag != nullptr && *flag;
  });
}

std::string format_mean_and_sem(const Summary& summary) {
  if (!std::isfinite(summary.mean) || std::isnan(summary.sem)) return format_number(summary.mean);
  const int sem_digit_count =
      summary.sem < 99 || summary.sem > 9999 ? 2 : 4;  // prints 402.3, not 4e+02
  return fmt::format("{} ± {}", format_number(summary.mean),
                     format_number(summary.sem, sem_digit_count));
}

std::string format_interval(const Interval& interval) {
  if (std::isnan(interval.low)) return kMissingValueText;
  return fmt::format("{} to {}", format_number(interval.low), format_number(interval.high));
}

std::vector<std::size_t> select_evenly_spaced_indices(std::size_t total_count,
                                                      std::size_t max_count) {
  std::vector<std::size_t> indices(std::min(total_count, max_count));
  for (std::size_t i = 1; i < indices.size(); ++i)
    indices[i] = i * (total_count - 1) / (indices.size() - 1);
  return indices;
}

VariantSelection select_variants(const Results& results, std::size_t max_count) {
  VariantSelection selection;
  for (const VariantResults& variant : results.variants) {
    selection.variants.push_back(&variant);
    selection.has_theory |= variant.verdict.outcome != VerdictOutcome::kNoTheory;
  }
  if (selection.variants.size() <= max_count) return selection;
  const bool is_ranked = can_rank_variants(results);
  selection.variants = is_ranked ? sort_best_first(results) : sort_spaced_first(results, max_count);
  const auto lower_ranked = std::span(selection.variants).subspan(max_count / 2);
  std::ranges::stable_partition(lower_ranked, [](const VariantResults* variant) {
    return variant->verdict.outcome == VerdictOutcome::kDisagrees;
  });
  selection.variants.resize(max_count);
  if (!is_ranked) std::ranges::sort(selection.variants);
  selection.note = fmt::format("Showing {} of {} variants{}, {}{}.", max_count,
                               format_count(results.variants.size()),
                               selection.has_theory ? format_verdict_counts(results) : "",
                               is_ranked ? "the best first" : "evenly spaced",
                               selection.has_theory ? ", with any that disagree" : "");
  return selection;
}

std::vector<TextColumn> make_verdict_columns(const VariantSelection& selection) {
  std::vector<TextColumn> columns = {{"variant", false},   {"trials"},        {"step"},
                                     {"mean ± sem"},       {"95% interval"},  {"theory"},
                                     {"max |z|"},          {"diverged"},      {"survivor mean"},
                                     {"stability", false}, {"verdict", false}};
  const bool has_different_trial_counts =
      std::ranges::any_of(selection.variants, [&](const VariantResults* variant) {
        return variant->trial_count != selection.variants.front()->trial_count;
      });
  for (const VariantResults* variant : selection.variants) {
    const CurvePoint last_record = get_last_record(*variant);
    const Estimate estimate = find_estimate(*variant, last_record.metric).value_or(Estimate());
    const double max_z = variant->verdict.max_z;
    add_row(
        columns,
        {variant->name,
         has_different_trial_counts ? format_count(variant->trial_count) : kMissingValueText,
         variant->curve.empty() ? kMissingValueText : format_count(last_record.step),
         format_mean_and_sem(last_record.summary), format_interval(estimate.interval),
         format_number(last_record.theory),
         max_z < 100 ? fmt::format("{:.2f}", max_z) : format_number(max_z, 3),
         variant->diverged_count > 0 ? format_count(variant->diverged_count) : kMissingValueText,
         std::isnan(last_record.summary.mean) ? format_number(last_record.summary.survivor_mean)
                                              : kMissingValueText,
         is_unstable(*variant) ? "unstable" : kMissingValueText,
         selection.has_theory ? std::string(to_text(variant->verdict.outcome))
                              : kMissingValueText});
    if (!last_record.metric.empty())
      columns[3].heading = fmt::format("mean {} ± sem", last_record.metric);
  }
  drop_blank_columns(columns);
  return columns;
}

}  // namespace learnsim

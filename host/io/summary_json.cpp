#include "host/io/summary_json.h"

#include <algorithm>
#include <istream>
#include <sstream>

#include "host/base/errors.h"
#include "host/io/json_fields.h"
#include "host/io/result_files.h"
#include "host/io/result_tables.h"
#include "host/io/stored_arrays.h"
#include "host/io/value_json.h"
#include "host/results/estimates.h"
#include "host/results/extrapolations.h"

namespace learnsim {
namespace {

Value to_count_value(std::uint64_t number) { return static_cast<std::int64_t>(number); }

Value to_list_value(const auto& items) { return List(items.begin(), items.end()); }

Table to_json_table(const VariantResults& variant, const Measure& measure) {
  const Summary& summary = measure.summary;
  const Interval interval = compute_measure_interval(variant, measure);
  return {{"trials", to_count_value(summary.trial_count)},
          {"missing", to_count_value(summary.missing_count)},
          {"diverged", to_count_value(summary.diverged_count)},
          {"mean", summary.mean},
          {"sem", summary.sem},
          {"ci_low", interval.low},
          {"ci_high", interval.high},
          {"sd", summary.sd},
          {"q05", summary.q05},
          {"median", summary.median},
          {"q95", summary.q95},
          {"survivor_mean", summary.survivor_mean},
          {"censored", to_count_value(summary.censored_count)},
          {"restricted_mean", summary.restricted_mean},
          {"median_ci_low", measure.median_interval.low},
          {"median_ci_high", measure.median_interval.high}};
}

Table to_json_table(const SelectionCriterion& selection) {
  return {{"keys", to_list_value(selection.keys)},
          {"by", selection.quantity},
          {"higher_is_better", selection.is_higher_better},
          {"on", selection.uses_validation_split ? "validation" : "trials"}};
}

Table to_json_table(const PhaseOutline& phase) {
  return {{"start", phase.start_step},
          {"end", phase.end_step},
          {"classes", to_list_value(phase.classes)},
          {"old_classes", to_list_value(phase.old_classes)},
          {"new_classes", to_list_value(phase.new_classes)}};
}

Table to_json_table(const TableFingerprint& fingerprint) {
  return {{"rows", to_count_value(fingerprint.row_count)}, {"checksum", fingerprint.checksum}};
}

Table to_json_table(const VariantResults& variant, const LongListStore& long_lists) {
  double quantile_error = 0;
  for (const CurvePoint& point : variant.curve) {
    quantile_error = std::max(quantile_error, point.summary.quantile_error);
  }
  Value settings = variant.settings;
  Value swept = variant.swept_values;
  long_lists.replace_with_references(settings);
  long_lists.replace_with_references(swept);
  List phases;
  for (const PhaseOutline& phase : variant.phases) phases.emplace_back(to_json_table(phase));
  Table measures;
  for (const Measure& measure : variant.measures) {
    measures.emplace_back(measure.name, to_json_table(variant, measure));
  }

  const Verdict& verdict = variant.verdict;
  Table object = {{"name", variant.name},
                  {"trials", to_count_value(variant.trial_count)},
                  {"saved_trials", to_count_value(variant.saved_trials.size())},
                  {"diverged", to_count_value(variant.diverged_count)}};
  object.append_range(variant.constants);
  object.insert(object.end(), {{"verdict", std::string(to_text(verdict.outcome))},
                               {"verdict_reason", verdict.reason},
                               {"max_z", verdict.max_z},
                               {"z_limit", verdict.z_limit},
                               {"trials_needed", verdict.trials_needed},
                               {"quantile_error", quantile_error}});
  object.emplace_back("settings", std::move(settings));
  object.emplace_back("swept", std::move(swept));
  object.emplace_back("phases", std::move(phases));
  object.emplace_back("measures", std::move(measures));
  object.emplace_back("judged_steps", to_list_value(verdict.judged_steps));
  object.emplace_back("unjudged_steps", to_list_value(verdict.unjudged_steps));
  return object;
}

}  // namespace

std::string format_summary_json(const Results& results, std::span<const std::string> files) {
  const bool is_complete = !results.is_partial && results.shard.empty();
  const std::int64_t legacy_format =
      is_complete ? kLegacyCompleteRunFormat : kLegacyPartialRunFormat;
  const std::int64_t format =
      results.has_interval_columns ? kLatestSummaryFormat : kLastFormatWithoutIntervals;
  const Table experiment = {{"title", results.title},
                            {"description", results.description},
                            {"model", results.model},
                            {"trials", to_count_value(results.trial_count)},
                            {"target_rel_sem", results.target_rel_sem},
                            {"seed", to_count_value(results.seed)},
                            {"compare_to", results.compare_to},
                            {"swept_keys", to_list_value(results.swept_keys)}};
  Table summary = {
      {"format_version", results.has_legacy_format ? legacy_format : format},
      {"program", std::string(kProgramName)},
      {"version", results.version},
      {"experiment", experiment},
      {"partial", results.is_partial},
      {"shard", results.shard.empty() ? Value() : Value(results.shard)},
      {"target_met", results.target_rel_sem > 0 ? Value(results.is_target_met) : Value()},
      {"device", results.device},
      {"devices", to_list_value(results.devices)},
      {"threads", std::int64_t{results.thread_count}},
      {"library_versions", results.library_versions},
      {"data_hashes", results.data_hashes},
      {"seconds", results.seconds},
      {"trial_steps", results.trial_steps},
      {"files", to_list_value(files)},
      {"tables",
       Table{{kCurvesFile, to_json_table(compute_curves_fingerprint(results))},
             {kComparisonsFile, to_json_table(compute_comparisons_fingerprint(results))}}}};
  if (const UserModel* user_model = results.user_model.get()) {
    summary.emplace_back("user_model",
                         Table{{"source", user_model->name},
                               {"main_metric", user_model->main_metric},
                               {"lower_is_better", to_list_value(user_model->lower_is_better)},
                               {"higher_is_better", to_list_value(user_model->higher_is_better)}});
  }
  if (List extrapolations = describe_extrapolations(results); !extrapolations.empty())
    summary.emplace_back("extrapolations", std::move(extrapolations));
  if (!results.selection.keys.empty())
    summary.emplace_back("selection", to_json_table(results.selection));
  const LongListStore long_lists(results);
  List variants;
  variants.reserve(results.variants.size());
  for (const VariantResults& variant : results.variants) {
    variants.emplace_back(to_json_table(variant, long_lists));
  }
  summary.emplace_back("variants", std::move(variants));
  return to_json(std::move(summary));
}

std::vector<std::string> read_listed_files(std::istream& summary) {
  try {
    const Value parsed = value_from_json((std::ostringstream() << summary.rdbuf()).str());
    const JsonField root(parsed);
    if (root["program"].as_string() != kProgramName) return {};
    return root["files"].map_items(&JsonField::as_string);
  } catch (const InputError&) {
    return {};  // Corrupt, or written by another program: list no files, so that none is deleted.
  }
}

}  // namespace learnsim

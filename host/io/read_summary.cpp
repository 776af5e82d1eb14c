#include "host/io/read_summary.h"

#include <algorithm>
#include <array>
#include <set>
#include <utility>

#include "host/io/result_files.h"
#include "host/io/summary_json.h"
#include "host/io/table_layout.h"
#include "host/study/model_registry.h"

namespace learnsim {
namespace {

// Any other key of a variant's JSON object is a constant of the model's analytical theory, and is
// stored in VariantResults::constants.
constexpr auto kVariantKeys = std::to_array<std::string_view>(
    {"name", "trials", "saved_trials", "diverged", "verdict", "verdict_reason", "max_z", "z_limit",
     "trials_needed", "quantile_error", "settings", "swept", "phases", "measures", "judged_steps",
     "unjudged_steps"});

VerdictOutcome read_outcome(const JsonField& field) {
  for (const VerdictOutcome outcome :
       {VerdictOutcome::kAgrees, VerdictOutcome::kDisagrees, VerdictOutcome::kInconclusive}) {
    if (field.as_string() == to_text(outcome)) return outcome;
  }
  field.require(field.as_string() == to_text(VerdictOutcome::kNoTheory),
                "a verdict, such as \"agrees\"");
  return VerdictOutcome::kNoTheory;
}

Verdict read_verdict(const JsonField& variant) {
  Verdict verdict;
  verdict.outcome = read_outcome(variant["verdict"]);
  verdict.reason = variant["verdict_reason"].as_string();
  verdict.judged_steps = variant["judged_steps"].map_items(&JsonField::as_count);
  verdict.unjudged_steps = variant["unjudged_steps"].map_items(&JsonField::as_count);
  verdict.max_z = variant["max_z"].as_double();
  verdict.z_limit = variant["z_limit"].as_double();
  verdict.trials_needed = variant["trials_needed"].as_double();
  variant["judged_steps"].require(std::ranges::is_sorted(verdict.judged_steps), "in order");
  return verdict;
}

Summary read_measure_summary(const JsonField& field, const Results& run) {
  Summary summary;
  summary.trial_count = field["trials"].as_count();
  summary.missing_count = field["missing"].as_count();
  summary.diverged_count = field["diverged"].as_count();
  const auto read_number = [&](const char* key, double& number) {
    number = field[key].as_double();
  };
  visit_moments(summary, read_number);
  if (run.has_legacy_format) return summary;
  summary.survivor_mean = field["survivor_mean"].as_double();
  summary.censored_count = field["censored"].as_count();
  summary.restricted_mean = field["restricted_mean"].as_double();
  return summary;
}

Measure read_measure(const std::string& name, const JsonField& field, const Results& run) {
  Measure measure = {name, read_measure_summary(field, run)};
  if (run.has_interval_columns) {
    measure.median_interval = {field["median_ci_low"].as_double(),
                               field["median_ci_high"].as_double()};
  }
  return measure;
}

SelectionCriterion read_selection(const JsonField& field) {
  return {field["keys"].map_items(&JsonField::as_string), field["by"].as_string(),
          field["higher_is_better"].as_bool(), field["on"].as_string() == "validation"};
}

std::vector<PhaseOutline> read_phases(const JsonField& list) {
  std::int64_t previous_end_step = 0;
  return list.map_items([&](const JsonField& field) {
    PhaseOutline phase;
    phase.start_step = field["start"].as_count();
    phase.end_step = field["end"].as_count();
    field["start"].require(phase.start_step == previous_end_step,
                           "the step at which the previous phase ends");
    field["end"].require(phase.end_step >= phase.start_step, "no less than its start");
    previous_end_step = phase.end_step;
    phase.classes = field["classes"].map_items(&JsonField::as_integer);
    phase.old_classes = field["old_classes"].map_items(&JsonField::as_integer);
    phase.new_classes = field["new_classes"].map_items(&JsonField::as_integer);
    return phase;
  });
}

VariantResults read_variant(const JsonField& field, const Results& run, bool is_v0_1) {
  VariantResults variant;
  variant.name = field["name"].as_string();
  variant.settings = field["settings"].as_table();
  variant.user_model = run.user_model;
  variant.diverged_count = field["diverged"].as_count();
  variant.verdict = read_verdict(field);
  for (const auto& [key, value] : field.as_table()) {
    if (std::ranges::contains(kVariantKeys, key)) continue;
    const bool is_null = std::holds_alternative<std::monostate>(value);
    variant.constants.emplace_back(key, is_null ? Value(kNoValue) : value);
  }
  const JsonField measures = field["measures"];
  for (const auto& entry : measures.as_table()) {
    variant.measures.push_back(read_measure(entry.first, measures.get_member(entry), run));
  }
  variant.trial_count = is_v0_1 ? run.trial_count : field["trials"].as_count();
  if (is_v0_1) return variant;

  variant.swept_values = field["swept"].as_list();
  field["swept"].require(variant.swept_values.size() == run.swept_keys.size(),
                         "as long as experiment.swept_keys");
  variant.phases = read_phases(field["phases"]);
  field["phases"].require(!get_model_type(run.model).has_phases() || !variant.phases.empty(),
                          "at least one phase");
  return variant;
}

Results read_run_metadata(const JsonField& root) {
  Results run;
  const JsonField experiment = root["experiment"];
  run.has_legacy_format = root["format_version"].as_integer() <= kLegacyPartialRunFormat;
  run.has_interval_columns = root["format_version"].as_integer() > kLastFormatWithoutIntervals;
  if (root.has_key("selection")) run.selection = read_selection(root["selection"]);
  run.version = root["version"].as_string();
  run.title = experiment["title"].as_string();
  run.description = experiment["description"].as_string();
  run.model = experiment["model"].as_string();
  run.trial_count = experiment["trials"].as_count();
  run.seed = experiment["seed"].as_integer();
  run.compare_to = experiment["compare_to"].as_string();
  run.swept_keys = experiment["swept_keys"].map_items(&JsonField::as_string);
  if (experiment.has_key("target_rel_sem"))
    run.target_rel_sem = experiment["target_rel_sem"].as_double();
  run.is_target_met = root.has_key("target_met") && root["target_met"].as_bool();
  run.is_partial = root.has_key("partial") && root["partial"].as_bool();
  if (root.has_key("shard")) run.shard = root["shard"].as_string();
  run.device = root["device"].as_string();
  run.devices = root.has_key("devices") ? root["devices"].map_items(&JsonField::as_string)
                                        : std::vector{run.device};
  root["threads"].require(std::in_range<int>(root["threads"].as_count()), "a number of threads");
  run.thread_count = static_cast<int>(root["threads"].as_count());
  if (root.has_key("library_versions")) run.library_versions = root["library_versions"].as_table();
  run.data_hashes = root["data_hashes"].as_table();
  run.seconds = root["seconds"].as_double();
  run.trial_steps = root["trial_steps"].as_double();
  return run;
}

TableFingerprint read_table_fingerprint(const JsonField& field) {
  const std::size_t row_count = field["rows"].as_count();
  return {row_count, field["checksum"].as_count()};
}

}  // namespace

StoredSummary read_summary(const JsonField& root) {
  StoredSummary stored;
  Results& results = stored.results = read_run_metadata(root);
  const bool is_v0_1 = !root.has_key("tables");
  if (!is_v0_1) {
    stored.curves_fingerprint = read_table_fingerprint(root["tables"][kCurvesFile]);
    stored.comparisons_fingerprint = read_table_fingerprint(root["tables"][kComparisonsFile]);
  }
  stored.file_names = root["files"].map_items(&JsonField::as_string);
  if (root.has_key("user_model")) {
    const JsonField field = root["user_model"];
    results.user_model = stored.user_model =
        std::make_shared<UserModel>(field["source"].as_string(), field["main_metric"].as_string(),
                                    field["lower_is_better"].map_items(&JsonField::as_string),
                                    field["higher_is_better"].map_items(&JsonField::as_string));
  }
  std::set<std::string> names;
  results.variants = root["variants"].map_items([&](const JsonField& field) {
    field["name"].require(names.insert(field["name"].as_string()).second,
                          "unique among the variants");
    stored.quantile_errors.push_back(field["quantile_error"].as_double());
    stored.saved_trial_counts.push_back(is_v0_1 ? 0 : field["saved_trials"].as_count());
    return read_variant(field, results, is_v0_1);
  });
  root["experiment"]["compare_to"].require(names.contains(results.compare_to), "a variant's name");
  return stored;
}

}  // namespace learnsim

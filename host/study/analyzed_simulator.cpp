#include "host/study/analyzed_simulator.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <ranges>
#include <utility>

#include "host/base/error_format.h"
#include "host/config/selection.h"
#include "host/results/estimates.h"
#include "host/statistics/first_passage.h"

namespace learnsim {
namespace {

// The key `seed` is below 2^63, so no ensemble has a seed with this bit.
constexpr std::uint64_t kReplicaSeedBit = std::uint64_t{1} << 63;

struct ThresholdColumns {
  Threshold threshold;
  std::vector<std::size_t> indices;  // of the metric's records, by ascending step
};

bool has_known_direction(const Column& column) {
  return column.direction == MetricDirection::kLowerIsBetter ||
         column.direction == MetricDirection::kHigherIsBetter;
}

// Returns the indices of the columns named `name`, which is the value of `key`.
std::vector<std::size_t> find_named_columns(std::span<const Column> columns, std::string_view name,
                                            bool allows_measure, const Settings& settings,
                                            std::string_view key) {
  const auto is_allowed = [&](const Column& column) { return column.step || allows_measure; };
  std::vector<std::size_t> indices;
  for (std::size_t index = 0; index < columns.size(); ++index) {
    if (columns[index].metric == name && is_allowed(columns[index])) indices.push_back(index);
  }
  if (!indices.empty()) return indices;
  std::vector<std::string_view> names;
  for (const Column& column : columns | std::views::filter(is_allowed))
    names.emplace_back(column.metric);
  settings.throw_key_error(
      key, describe_unknown_name(allows_measure ? "metric or measure" : "metric", name,
                                 std::move(names)));
}

ThresholdColumns read_threshold(const Settings& settings, std::span<const Column> columns,
                                std::string_view main_metric) {
  for (const Column& column : columns) {
    if (!std::ranges::contains(kThresholdMeasures, column.metric)) continue;
    settings.throw_key_error(
        "threshold",
        fmt::format("it adds the measure {0}, so rename the model's metric {0}", column.metric));
  }
  ThresholdColumns result;
  const std::optional<double> factor = settings.get_symbol_factor("threshold", "initial");
  result.threshold = {factor ? *factor : settings.get_number("threshold"), factor.has_value()};
  if (!std::isfinite(result.threshold.level))
    settings.throw_key_error("threshold", "must be finite");

  const std::string metric = settings.has_value("threshold_metric")
                                 ? settings.get_string("threshold_metric")
                                 : std::string(main_metric);
  result.indices =
      find_named_columns(columns, metric, /*allows_measure=*/false, settings, "threshold_metric");
  const Column& column = columns[result.indices.front()];
  if (settings.has_value("threshold_direction")) {
    result.threshold.is_rising = settings.get_string("threshold_direction") == "above";
  } else if (has_known_direction(column)) {
    result.threshold.is_rising = column.direction == MetricDirection::kHigherIsBetter;
  } else {
    settings.throw_key_error(
        "threshold_direction",
        fmt::format(R"(it is not known which way {} improves; set this key to "below" or "above")",
                    quote_excerpt(metric)));
  }
  settings.set_resolved_value("threshold_metric", metric);
  settings.set_resolved_value("threshold_direction",
                              result.threshold.is_rising ? "above" : "below");
  return result;
}

// Returns the index among `columns` of the score of a replica.
std::size_t read_score_column(const Settings& settings, std::span<const Column> columns,
                              std::string_view default_name) {
  const std::string name = settings.has_value("select_by") ? settings.get_string("select_by")
                                                           : std::string(default_name);
  settings.set_resolved_value("select_by", name);
  const std::size_t index =
      find_named_columns(columns, name, /*allows_measure=*/true, settings, "select_by").back();
  if (has_known_direction(columns[index])) return index;
  settings.throw_key_error(
      "select_by",
      fmt::format("it is not known which way {} improves; {}", quote_excerpt(name),
                  settings.get_source() ? "list it in lower_is_better or higher_is_better"
                                        : "name another metric"));
}

void copy_column(const Records& records, std::size_t column, std::span<double> destination) {
  const std::size_t offset = column * records.trial_count;
  if (const auto* values = std::get_if<std::vector<double>>(&records.values)) {
    std::ranges::copy(std::span(*values).subspan(offset, destination.size()), destination.begin());
  } else {
    gpu::copy(destination.data(), std::get<gpu::Buffer<double>>(records.values).data() + offset,
              destination.size_bytes());
  }
}

// Keeps the first `kept_column_count` columns of `records` and appends `values`, on their device.
void replace_last_columns(Records& records, std::size_t kept_column_count,
                          std::span<const double> values) {
  const std::size_t kept_size = kept_column_count * records.trial_count;
  if (auto* host_values = std::get_if<std::vector<double>>(&records.values)) {
    host_values->resize(kept_size);
    host_values->reserve(kept_size + values.size());
    host_values->append_range(values);
    return;
  }
  auto& old_buffer = std::get<gpu::Buffer<double>>(records.values);
  gpu::Buffer<double> buffer(kept_size + values.size());
  if (kept_size > 0) gpu::copy(buffer.data(), old_buffer.data(), kept_size * sizeof(double));
  gpu::copy(buffer.data() + kept_size, values.data(), values.size_bytes());
  old_buffer = std::move(buffer);
}

class AnalyzedSimulator final : public Simulator {
 public:
  AnalyzedSimulator(const Simulator& model, const Variant& variant, std::string_view main_metric)
      : model_(model), columns_(model.get_columns()) {
    if (variant.settings.has_value("threshold")) {
      threshold_ = read_threshold(variant.settings, columns_, main_metric);
      add_threshold_columns();
    }
    if (!variant.original_index) return;
    score_column_ =
        read_score_column(variant.settings, columns_, threshold_ ? kStepsToThreshold : main_metric);
    const Column score = columns_[*score_column_];
    columns_ = {{std::string(kSelectionScore), std::nullopt, score.direction, score.ranking}};
  }

  const std::vector<Column>& get_columns() const override { return columns_; }
  std::int64_t get_step_count() const override { return model_.get_step_count(); }

  Workload get_workload(const Device& device) const override {
    constexpr std::size_t kScanValuesPerTrial = 9;
    Workload workload = model_.get_workload(device);
    // The model's records and the analyzed ones exist at the same time.
    workload.bytes_per_trial +=
        (model_.get_columns().size() + kScanValuesPerTrial) * sizeof(double);
    if (!workload.family.empty()) workload.family += score_column_ ? " replica" : " analyzed";
    return workload;
  }

  Records simulate(const TrialRequest& trials, const Device& device,
                   Progress& progress) const override {
    Records records = model_.simulate(make_model_request(trials), device, progress);
    analyze_records(records);
    return records;
  }

  std::vector<Records> simulate_group(std::span<const Simulator* const> variants,
                                      const TrialRequest& trials, const Device& device,
                                      Progress& progress) const override {
    std::vector<const Simulator*> models;
    for (const Simulator* variant : variants) models.push_back(&as_analyzed(variant).model_);
    std::vector<Records> records =
        model_.simulate_group(models, make_model_request(trials), device, progress);
    for (auto [variant, variant_records] : std::views::zip(variants, records))
      as_analyzed(variant).analyze_records(variant_records);
    return records;
  }

  void probe(const Device& device, const Device& reference) const override {
    model_.probe(device, reference);
  }
  std::string get_probe_key() const override { return model_.get_probe_key(); }
  LibraryVersions get_gpu_library_versions() const override {
    return model_.get_gpu_library_versions();
  }
  std::vector<Array> get_weight_arrays() const override {
    return score_column_ ? std::vector<Array>() : model_.get_weight_arrays();
  }

 private:
  static const AnalyzedSimulator& as_analyzed(const Simulator* variant) {
    return dynamic_cast<const AnalyzedSimulator&>(*variant);
  }

  double get_last_step() const {
    return static_cast<double>(*model_.get_columns()[threshold_->indices.back()].step);
  }

  // In the order of kThresholdMeasures. All three are bounded, so they have a diverged_rank.
  void add_threshold_columns() {
    using enum MetricDirection;
    columns_.push_back({std::string(kStepsToThreshold),
                        std::nullopt,
                        kLowerIsBetter,
                        {Rank::kHighest, Rank::kHighest, get_last_step()}});
    columns_.push_back(
        {std::string(kRestrictedStepsToThreshold), std::nullopt, kLowerIsBetter, {Rank::kHighest}});
    columns_.push_back(
        {std::string(kReachedThreshold), std::nullopt, kHigherIsBetter, {Rank::kLowest}});
  }

  TrialRequest make_model_request(TrialRequest trials) const {
    if (!score_column_) return trials;
    trials.seed |= kReplicaSeedBit;
    trials.weight_trial_count = 0;
    return trials;
  }

  // Returns the values of the three threshold columns.
  std::vector<double> compute_threshold_values(const Records& records) const {
    FirstPassageScan scan(threshold_->threshold, records.trial_count);
    std::vector<double> values(records.trial_count);
    for (const std::size_t index : threshold_->indices) {
      if (scan.is_complete()) break;
      copy_column(records, index, values);
      scan.add_record(*model_.get_columns()[index].step, values);
    }
    const std::vector<double>& steps = scan.get_passage_steps();
    const double last_step = get_last_step();
    values = steps;
    for (const double step : steps) values.push_back(std::isnan(step) ? last_step : step);
    for (const double step : steps) values.push_back(std::isnan(step) ? 0 : 1);
    return values;
  }

  void analyze_records(Records& records) const {
    const std::size_t model_column_count = model_.get_columns().size();
    if (threshold_)
      replace_last_columns(records, model_column_count, compute_threshold_values(records));
    if (!score_column_) return;
    std::vector<double> scores(records.trial_count);
    copy_column(records, *score_column_, scores);
    replace_last_columns(records, 0, scores);
  }

  const Simulator& model_;
  std::vector<Column> columns_;
  std::optional<ThresholdColumns> threshold_;
  // Set for a replica. It indexes the model's columns followed by the threshold's.
  std::optional<std::size_t> score_column_;
};

}  // namespace

void mark_threshold_keys_used(const Settings& settings) {
  if (!settings.has_value("threshold")) return;
  for (const char* key : {"threshold", "threshold_metric", "threshold_direction"})
    settings.mark_used(key);
}

std::unique_ptr<Simulator> make_analyzed_simulator(const Simulator& model, const Variant& variant,
                                                   std::string_view main_metric) {
  if (!variant.settings.has_value("threshold") && !variant.original_index) return nullptr;
  return std::make_unique<AnalyzedSimulator>(model, variant, main_metric);
}

SelectionCriterion describe_replica(const Experiment& experiment, const Variant& replica,
                                    const Column& score) {
  const Table settings = replica.settings.get_resolved_values();
  const Value* split = find_value(settings, kEvaluationKey);
  return {experiment.selected_keys, to_text(*find_value(settings, "select_by")),
          score.direction == MetricDirection::kHigherIsBetter,
          split != nullptr && *split == Value(kValidationSplit)};
}

}  // namespace learnsim

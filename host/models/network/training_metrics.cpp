#include "host/models/network/training_metrics.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <ranges>
#include <string>

#include "host/base/error_format.h"
#include "host/statistics/summary.h"

namespace learnsim {
namespace {

using network::LayerMeasurements;
using network::MetricSettings;

constexpr std::array<std::pair<std::string_view, bool MetricSettings::*>, 6> kMetricFlags = {{
    {"evaluation", &MetricSettings::evaluation},
    {"online_accuracy", &MetricSettings::online_accuracy},
    {"online_loss", &MetricSettings::online_loss},
    {"weight_norm", &MetricSettings::weight_norm},
    {"dead_units", &MetricSettings::dead_units},
    {"alignment", &MetricSettings::alignment},
}};

// Returns kNoValue in place of 0/0, whose NaN could have the bits of kDivergedValue.
double divide_or_omit(double numerator, double denominator) {
  return denominator > 0 && std::isfinite(denominator) ? numerator / denominator : kNoValue;
}

// Defines the metrics and their order: calls visit(name, layer, direction, diverged_rank, value).
// `layer` is an index into measurements.layers, or -1 for the whole network.
template <class Visit>
void visit_training_metrics(const network::TrainingConfig& config,
                            const network::Measurements& measurements, const Visit& visit) {
  using enum MetricDirection;
  const network::OnlineScores& online = measurements.online_scores;
  const auto example_count = static_cast<double>(online.example_count);
  if (config.metrics.online_accuracy) {
    visit("online_accuracy", -1, kHigherIsBetter, Rank::kLowest,
          divide_or_omit(static_cast<double>(online.correct_count), example_count));
  }
  if (config.metrics.online_loss) {
    visit("online_loss", -1, kLowerIsBetter, Rank::kNone,
          divide_or_omit(online.loss_sum, example_count));
  }

  // compute_value(sums) serves one layer, and all of them together.
  const auto visit_layers = [&](std::string_view name, MetricDirection direction, Rank rank,
                                std::size_t layer_count, const auto& compute_value) {
    LayerMeasurements total;
    for (const LayerMeasurements& layer : measurements.layers) total += layer;
    visit(name, -1, direction, rank, compute_value(total));
    for (std::size_t layer = 0; layer_count > 1 && layer < layer_count; ++layer)
      visit(name, static_cast<int>(layer), kNotCompared, rank,
            compute_value(measurements.layers[layer]));
  };
  const std::size_t hidden_layer_count = config.hidden_widths.size();
  if (config.metrics.weight_norm) {
    visit_layers("weight_norm", kUnspecified, Rank::kNone, hidden_layer_count + 1,
                 [](const LayerMeasurements& sums) { return std::sqrt(sums.squared_weight_norm); });
  }
  if (config.metrics.dead_units) {
    visit_layers("dead_units", kLowerIsBetter, Rank::kHighest, hidden_layer_count,
                 [](const LayerMeasurements& sums) {
                   return divide_or_omit(sums.dead_unit_count, sums.hidden_unit_count);
                 });
  }
  if (config.metrics.alignment) {
    visit_layers("alignment", kHigherIsBetter, Rank::kLowest, hidden_layer_count + 1,
                 [](const LayerMeasurements& sums) {
                   return divide_or_omit(
                       sums.estimate_dot_gradient,
                       std::sqrt(sums.squared_estimate_norm * sums.squared_gradient_norm));
                 });
  }
}

}  // namespace

std::vector<Key> make_metric_keys() {
  return {{.name = "metrics",
           .type = KeyType::kStringList,
           .default_value = List{std::string(kMetricFlags.front().first)},
           .help = "What to record: any of `evaluation` (accuracy and loss on the evaluation "
                   "images), `online_accuracy`, `online_loss`, `weight_norm`, `dead_units` and "
                   "`alignment`."}};
}

MetricSettings read_metric_settings(const Settings& settings) {
  const auto known_names = kMetricFlags | std::views::keys | std::ranges::to<std::vector>();
  const std::string default_hint = "choose from " + join_names(known_names, "and");
  const std::vector<std::string> names = settings.get_string_list("metrics");
  if (names.empty()) settings.throw_key_error("metrics", "the list is empty; " + default_hint);
  MetricSettings metrics = {.evaluation = false};
  for (const std::string& name : names) {
    const auto match = std::ranges::find(known_names, name);
    if (match == known_names.end()) {
      settings.throw_key_error("metrics",
                               fmt::format("{} is unknown; {}", quote_excerpt(name),
                                           name == "accuracy" || name == "loss"
                                               ? R"("evaluation" records accuracy and loss)"
                                               : suggest_name(name, known_names, default_hint)));
    }
    metrics.*kMetricFlags[match - known_names.begin()].second = true;
  }
  return metrics;
}

std::vector<Column> list_training_metrics(const network::TrainingConfig& config) {
  const auto hidden_layer_count = std::ssize(config.hidden_widths);
  std::vector<Column> columns;
  visit_training_metrics(config, {.layers = std::vector<LayerMeasurements>(hidden_layer_count + 1)},
                         [&](std::string_view name, int layer, MetricDirection direction,
                             Rank diverged_rank, double /*value*/) {
                           Column& column = columns.emplace_back(std::string(name), std::nullopt,
                                                                 direction, Ranking{diverged_rank});
                           if (layer < 0) return;
                           column.metric += layer < hidden_layer_count
                                                ? fmt::format("_layer_{}", layer + 1)
                                                : "_layer_out";
                         });
  return columns;
}

void append_training_metrics(const network::TrainingConfig& config,
                             const network::Measurements& measurements,
                             std::vector<double>& values) {
  // Weights within range can still overflow the logits of a deep network.
  const bool has_diverged =
      measurements.has_diverged || !std::isfinite(measurements.online_scores.loss_sum);
  visit_training_metrics(config, measurements,
                         [&](std::string_view /*name*/, int /*layer*/,
                             MetricDirection /*direction*/, Rank diverged_rank, double value) {
                           const double diverged_value =
                               diverged_rank == Rank::kNone ? kInfinity : kDivergedValue;
                           values.push_back(has_diverged ? diverged_value : value);
                         });
}

}  // namespace learnsim

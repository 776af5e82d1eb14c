#include "host/models/network/figures/metric_figure.h"

#include <algorithm>
#include <string>

#include "host/models/network/figures/figure_elements.h"
#include "host/models/network/figures/measures.h"
#include "host/results/variant_selection.h"

namespace learnsim {
namespace {

struct MetricDescription {
  SweepQuantity quantity;
  const char* caption;
};

std::vector<MetricDescription> describe_metrics() {
  return {
      {{"loss", {"loss", AxisSpacing::kLog}},
       "The loss is the mean over the evaluation examples. "},
      {{"online_accuracy", make_accuracy_axis("online accuracy")},
       "Online accuracy scores each training example before it is learnt, and is the mean since "
       "the previous record. "},
      {{"online_loss", {"online loss", AxisSpacing::kLog}},
       "Online loss is that of each training example before it is learnt, as the mean since the "
       "previous record. "},
      {{"dead_units", {.label = "dead units (share)", .included_values = {0}, .bounds = {0, 1}}},
       "A hidden unit is dead if its activation is flat on a whole sample of the phase’s "
       "examples. "},
      {{"weight_norm", {.label = "weight norm", .included_values = {0}, .bounds = {.low = 0}}},
       "The weight norm is Euclidean, over all layers and without the biases. "},
      {{"alignment", {.label = "alignment (cosine)", .included_values = {0}, .bounds = {-1, 1}}},
       "Alignment is the cosine between the rule’s gradient and the exact one. "},
  };
}

bool records_metric(const VariantResults& variant, std::string_view metric) {
  return std::ranges::contains(get_last_records(variant), metric, &CurvePoint::metric);
}

// The other figures have the loss of a classifier.
bool should_plot_metric(const VariantResults& variant, std::string_view metric) {
  return records_metric(variant, metric) && (metric != "loss" || !has_accuracy(variant));
}

// Whether each task of a scenario has exactly one record, at its end.
bool has_one_record_per_task(const VariantResults* variant) {
  const std::size_t record_count = variant->curve.size() / get_last_records(*variant).size();
  return has_scenario(*variant) && variant->phases.size() > 1 &&
         record_count == variant->phases.size() + 1 && variant->curve.front().step == 0;
}

}  // namespace

bool has_accuracy(const VariantResults& variant) { return records_metric(variant, "accuracy"); }

std::vector<SweepQuantity> list_recorded_metrics(const Results& results) {
  std::vector<SweepQuantity> quantities;
  for (const auto& [quantity, caption] : describe_metrics()) {
    if (std::ranges::any_of(results.variants, [&](const VariantResults& variant) {
          return should_plot_metric(variant, quantity.name);
        }))
      quantities.push_back(quantity);
  }
  return quantities;
}

Figure make_metrics_figure(const Results& results, const PlottedVariants& plotted) {
  Figure figure = make_empty_figure("metrics", plotted);
  const bool is_by_task = std::ranges::all_of(plotted.variants, [](const VariantResults* variant) {
    return !variant->curve.empty() && has_one_record_per_task(variant);
  });
  const Axis x = is_by_task ? Axis{"task", AxisSpacing::kInteger} : make_step_axis(plotted);
  for (const auto& [quantity, caption] : describe_metrics()) {
    Panel panel = {.x = x, .y = quantity.axis, .height = 150};
    for (Style style = 0; style < std::ssize(plotted.variants); ++style) {
      const VariantResults& variant = *plotted.variants[style];
      if (!should_plot_metric(variant, quantity.name)) continue;
      Points points = get_curve_in_range(variant, quantity.name, 0, variant.phases.back().end_step);
      for (std::size_t task = 0; is_by_task && task < points.size(); ++task)
        points[task].x = static_cast<double>(task);
      VariantPlotter(figure, variant, style).draw_curve(panel, points);
    }
    if (panel.series.empty()) continue;
    figure.panels.push_back(std::move(panel));
    figure.caption += caption;
  }
  figure.column_count =
      figure.panels.size() == 3 ? 1 : std::clamp<std::size_t>(figure.panels.size(), 1, 2);
  figure.caption += describe_confidence_bands(results);
  return figure;
}

}  // namespace learnsim

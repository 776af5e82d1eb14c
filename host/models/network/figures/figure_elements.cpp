#include "host/models/network/figures/figure_elements.h"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>
#include <span>

#include "host/models/network/figures/measures.h"
#include "host/plot/figure_parts.h"

namespace learnsim {
namespace {

constexpr std::string_view kMeanLabel = "mean";
constexpr std::string_view kIntervalLabel = "its 95% interval";

}  // namespace

Points get_curve_in_range(const VariantResults& variant, std::string_view metric,
                          std::int64_t first_step, std::int64_t last_step) {
  Points points;
  const std::vector<bool> reliable = find_reliable_intervals(variant.curve);
  for (const auto& [index, point] : std::views::enumerate(variant.curve)) {
    if (point.step < first_step || point.step > last_step || point.metric != metric) continue;
    points.push_back(make_mean_point(static_cast<double>(point.step - first_step), point.summary,
                                     reliable[index]));
  }
  return points;
}

std::map<std::int64_t, Points> get_numbered_curves(const VariantResults& variant,
                                                   std::string_view prefix, std::int64_t first_step,
                                                   std::int64_t last_step) {
  std::map<std::int64_t, Points> curves;
  for (const CurvePoint& point : variant.curve) {
    const auto number = parse_embedded_number(point.metric, prefix);
    if (point.step < first_step || point.step > last_step || !number) continue;
    curves[*number].push_back(make_mean_point(static_cast<double>(point.step - first_step),
                                              point.summary, /*has_interval=*/false));
  }
  return curves;
}

void VariantPlotter::draw_curve(Panel& panel, const Points& points) const {
  add_series(figure_, panel, {Mark::kMarker, style_, points}, kMeanLabel);
  draw_line_and_band(panel, points);
  if (const auto first_diverged = std::ranges::find_if(points, &Point::has_diverged);
      first_diverged != points.end()) {
    add_divergence_marks(figure_, panel, {*first_diverged}, style_);
  }
}

void VariantPlotter::draw_measures(Panel& panel,
                                   const std::vector<std::pair<double, Summary>>& summaries) const {
  Points all_points, complete_points, incomplete_points, medians;
  for (const auto& [x, summary] : summaries) {
    all_points.push_back(make_mean_point(x, summary));
    if (summary.censored_count > 0) {
      medians.push_back({x, summary.median});
    } else {
      (summary.missing_count > 0 ? incomplete_points : complete_points)
          .push_back(all_points.back());
    }
  }
  add_series(
      figure_, panel,
      {.mark = Mark::kMarker, .style = style_, .points = complete_points, .is_subsampled = false},
      kMeanLabel);
  draw_line_and_band(panel, all_points);
  add_series(figure_, panel,
             {.mark = Mark::kHollowMarker,
              .style = style_,
              .points = incomplete_points,
              .is_subsampled = false},
             "mean of only the trials that have a value");
  add_series(
      figure_, panel,
      {.mark = Mark::kHollowMarker, .style = style_, .points = medians, .is_subsampled = false},
      kCensoredMedianLabel);
}

void VariantPlotter::draw_line_and_band(Panel& panel, const Points& points) const {
  if (points.empty()) return;
  add_variant_to_legend(figure_, variant_, style_);
  add_series(figure_, panel, {Mark::kBand, style_, points}, kIntervalLabel);
  if (points.size() > 1) panel.series.push_back({Mark::kLine, style_, points});
}

std::string describe_confidence_bands(const Results& results) {
  return fmt::format(
      "Bands, which may be thinner than the lines, are 95% intervals of the mean over {} trials.",
      format_trial_counts(results));
}

Figure make_small_multiples_figure(std::string name, const PlottedVariants& plotted) {
  Figure figure = make_empty_figure(std::move(name), plotted);
  figure.legend.pop_back();
  figure.share_y = true;
  const std::size_t variant_count = plotted.variants.size();
  figure.column_count = variant_count == 4 ? 2 : std::clamp<std::size_t>(variant_count, 1, 3);
  return figure;
}

Panel make_accuracy_panel(const Figure& figure, const VariantResults& variant, Axis x) {
  return {.title = format_variant_label(variant),
          .x = std::move(x),
          .y = make_accuracy_axis("accuracy", {0, 1}),
          .height = figure.column_count == 1 ? 200.0 : 130.0};
}

void add_switch_guides(Panel& panel, const VariantResults& variant) {
  for (const PhaseOutline& phase : std::span(variant.phases).subspan(1)) {
    panel.guides.push_back({.x = static_cast<double>(phase.start_step), .mark = Mark::kDashedLine});
  }
}

void add_switch_legend_entry(Figure& figure) {
  if (std::ranges::all_of(figure.panels, [](const Panel& panel) { return panel.guides.empty(); }))
    return;
  figure.legend.back().push_back({"switch", {Mark::kDashedLine}});
}

}  // namespace learnsim

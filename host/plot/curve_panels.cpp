// Builds the panels that plot a metric, its z-scores or its paired differences against the step.
#include "host/plot/curve_panels.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace learnsim {
namespace {

constexpr double kResidualPanelHeight = 76;

bool has_values(const Points& points) {
  return std::ranges::any_of(points, [](const Point& point) { return !std::isnan(point.y); });
}

// A variant with unbounded growth would flatten the other curves, so it does not set the y range
// unless all of `variants` grow without bound.
bool should_set_y_range(const std::vector<const VariantResults*>& variants,
                        const VariantResults* variant) {
  return !has_unbounded_growth(*variant) ||
         std::ranges::all_of(
             variants, [](const VariantResults* other) { return has_unbounded_growth(*other); });
}

void add_learning_curve(Figure& figure, Panel& panel, const VariantResults& variant, Style style,
                        bool affects_y_range, bool labels_missing_theory) {
  const std::vector<CurvePoint>& curve = variant.curve;
  const auto map_curve = [&](auto to_point) {
    return transform_to_points(curve, [&](const CurvePoint& point) {
      return to_point(static_cast<double>(point.step), point);
    });
  };
  const Points mean = map_curve([](double step_value, const CurvePoint& point) {
    return Point{step_value, point.summary.mean};
  });
  const Points theory = map_curve(
      [](double step_value, const CurvePoint& point) { return Point{step_value, point.theory}; });
  const Points quantile_band = map_curve([](double step_value, const CurvePoint& point) {
    return Point{.x = step_value, .low = point.summary.q05, .high = point.summary.q95};
  });
  add_series(figure, panel, {Mark::kMarker, style, mean, affects_y_range}, "simulated mean");
  add_series(figure, panel, {Mark::kBand, style, quantile_band, affects_y_range},
             "5–95% of trials");
  add_series(figure, panel, {Mark::kLine, style, theory, affects_y_range},
             get_theory_label(variant));
  if (!has_values(theory) && labels_missing_theory) {
    add_series(figure, panel, {Mark::kDashedLine, style, mean, affects_y_range},
               "simulated, with no theory");
  } else if (!has_values(theory) && has_values(mean)) {
    panel.series.push_back({Mark::kThinLine, style, mean, affects_y_range});
  }
  add_first_divergence_mark(figure, panel, variant, style);
  if (panel.y.spacing != AxisSpacing::kLog) return;
  add_series(figure, panel,
             {Mark::kArrowDown, style,
              find_first_point(curve, [](const Summary& summary) { return summary.mean == 0; })},
             "mean reached 0");
  if (!affects_y_range && !curve.empty()) {
    panel.y.included_values.push_back(kMaxVisibleGrowthFactor * mean.front().y);
    // With a decaying gain the error can recover and end below the other curves, so keep its
    // minimum in range.
    panel.y.included_values.push_back(std::ranges::min(mean, {}, &Point::y).y);
  }
}

// A record is "judged" if it counts toward the verdict on whether the simulation agrees with the
// theory.
void add_residuals(Figure& figure, Panel& panel, const VariantResults& variant, Style style) {
  Series judged{Mark::kDot, style};
  // With no exact deviation, an unjudged z-score may be arbitrarily large.
  Series unjudged{Mark::kHollowDot, style, {}, /*sets_y_range=*/!variant.user_model};
  for (const CurvePoint& point : variant.curve) {
    (point.is_judged ? judged : unjudged)
        .points.push_back({static_cast<double>(point.step), point.z});
  }
  add_series(figure, panel, std::move(judged), "judged");
  add_series(figure, panel, std::move(unjudged), "not judged");
}

// Draws dashed lines at ±z_limit, the largest z-score that the verdict accepts. The limit depends
// on the number of judged steps, so it can differ between variants.
void add_z_limit_guides(Figure& figure, Panel& panel, const PlottedVariants& plotted) {
  std::vector<Guide> limits;
  for (Style style = 0; const VariantResults* variant : plotted.variants) {
    const Guide limit{.y = variant->verdict.z_limit, .mark = Mark::kDashedLine, .style = style++};
    if (!std::isfinite(limit.y)) continue;
    const auto matching_guide = std::ranges::find(limits, limit.y, &Guide::y);
    if (matching_guide == limits.end()) {
      limits.push_back(limit);
    } else {
      matching_guide->style = kNeutralStyle;
    }
  }
  for (Guide limit : limits) {
    panel.y.included_values.insert(panel.y.included_values.end(), {-1.2 * limit.y, 1.2 * limit.y});
    panel.guides.push_back(limit);
    limit.y = -limit.y;
    panel.guides.push_back(limit);
  }
  if (!limits.empty()) add_mark_to_legend(figure, Mark::kDashedLine, "verdict's limit");
}

Panel make_residual_panel(const PlottedVariants& plotted, std::string label) {
  return {.x = make_step_axis(plotted),
          .y = {std::move(label)},
          .height = kResidualPanelHeight,
          .guides = {{.y = 0}}};
}

// Calls add_variant(variant, style, differences, theory, affects_y_range) for each drawn variant
// that has paired differences.
void for_each_compared_variant(const PlottedVariants& plotted, const auto& add_variant) {
  std::vector<const VariantResults*> compared_variants = plotted.variants;
  std::erase_if(compared_variants,
                [](const VariantResults* other) { return other->comparisons.empty(); });
  for (Style style = 0; style < std::ssize(plotted.variants); ++style) {
    const VariantResults* variant = plotted.variants[style];
    Points simulated, exact;
    for (const Comparison& comparison : variant->comparisons) {
      if (!comparison.step) continue;
      const auto step_value = static_cast<double>(*comparison.step);
      simulated.push_back({step_value, comparison.difference.mean, comparison.interval.low,
                           comparison.interval.high});
      exact.push_back({step_value, comparison.theory});
    }
    if (simulated.empty()) continue;
    add_variant(*variant, style, simulated, exact, should_set_y_range(compared_variants, variant));
  }
}

}  // namespace

const char* get_theory_label(const VariantResults& variant) {
  return variant.user_model ? kUserTheoryLabel : kTheoryLabel;
}

Panel make_curve_panel(Figure& figure, const PlottedVariants& plotted, Axis y_axis) {
  Panel panel{.x = make_step_axis(plotted), .y = std::move(y_axis), .height = kMainPanelHeight};
  for (Style style = 0; const VariantResults* variant : plotted.variants) {
    add_variant_to_legend(figure, *variant, style);
    add_learning_curve(figure, panel, *variant, style++,
                       should_set_y_range(plotted.variants, variant), plotted.has_diagnostics);
  }
  return panel;
}

Panel make_z_score_panel(Figure& figure, const PlottedVariants& plotted) {
  Panel panel = make_residual_panel(plotted, "residual z");
  if (!plotted.has_diagnostics) return panel;
  for (Style style = 0; const VariantResults* variant : plotted.variants) {
    add_residuals(figure, panel, *variant, style++);
  }
  if (!panel.series.empty()) add_z_limit_guides(figure, panel, plotted);
  return panel;
}

Panel make_difference_panel(Figure& figure, const PlottedVariants& plotted, std::string label) {
  Panel panel = make_residual_panel(plotted, std::move(label));
  panel.height = kMainPanelHeight;
  for_each_compared_variant(plotted, [&](const VariantResults& variant, Style style,
                                         const Points& simulated, const Points& exact,
                                         bool affects_y_range) {
    add_variant_to_legend(figure, variant, style);
    add_series(figure, panel, {Mark::kMarker, style, simulated, affects_y_range}, "simulated mean");
    add_series(figure, panel, {Mark::kErrorBar, style, simulated, affects_y_range}, "95% interval");
    add_series(figure, panel, {Mark::kLine, style, exact, affects_y_range},
               get_theory_label(variant));
  });
  return panel;
}

Panel make_difference_residual_panel(Figure& figure, const PlottedVariants& plotted,
                                     std::string label) {
  Panel panel = make_residual_panel(plotted, std::move(label));
  if (!plotted.has_diagnostics) return panel;
  for_each_compared_variant(
      plotted, [&](const VariantResults& /*variant*/, Style style, Points residuals,
                   const Points& exact, bool affects_y_range) {
        if (!affects_y_range) return;
        for (std::size_t index = 0; Point& point : residuals) {
          const double theory = exact[index++].y;
          point = {point.x, point.y - theory, point.low - theory, point.high - theory};
        }
        add_series(figure, panel, {Mark::kDot, style, residuals}, "residual");
        add_series(figure, panel, {Mark::kBand, style, residuals}, "its 95% interval");
      });
  return panel;
}

}  // namespace learnsim

// Helpers that the figures of all models share.
#pragma once

#include <algorithm>
#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "host/plot/figure.h"
#include "host/results/results.h"

namespace learnsim {

// The variants to draw, at most one per style. A variant's index in `variants` is its Style, so it
// looks the same in every figure.
struct PlottedVariants {
  std::vector<const VariantResults*> variants;
  std::string note;             // describes the selection; empty if all variants are drawn
  bool has_diagnostics = true;  // whether to draw residuals from the theory
};

// The maximum length of a variant's name within a label or a caption.
inline constexpr std::size_t kMaxVariantNameLength = 60;

template <typename Item, typename ToPoint>
Points transform_to_points(const std::vector<Item>& items, ToPoint to_point) {
  Points points(items.size());
  std::ranges::transform(items, points.begin(), to_point);
  return points;
}

template <typename Predicate>
Points find_first_point(const std::vector<CurvePoint>& curve, Predicate predicate) {
  const auto match = std::ranges::find_if(curve, predicate, &CurvePoint::summary);
  if (match == curve.end()) return {};
  return {{static_cast<double>(match->step), match->summary.mean}};
}

// The mean of `summary` at `x`, with its 95% confidence interval if `has_interval`.
Point make_mean_point(double x, const Summary& summary, bool has_interval = true);

// Returns a figure without panels, with a shared x axis and two legend groups: one for variants and
// one for marks.
Figure make_empty_figure(std::string name, const PlottedVariants& plotted);

void add_variant_to_legend(Figure& figure, const VariantResults& variant, Style style);

// Adds `series` to `panel` unless all its points are blank, and adds `legend_label` to the legend's
// last group if it is not there yet.
void add_series(Figure& figure, Panel& panel, Series series, std::string_view legend_label);

void add_mark_to_legend(Figure& figure, Mark mark, std::string_view legend_label);
bool has_legend_label(const Figure& figure, std::string_view legend_label);

// Whether `variant` is unstable, has diverged trials, or has an error that grows steeply and ends
// above its initial value.
bool has_unbounded_growth(const VariantResults& variant);
// For a variant with unbounded growth, the y range extends to at most this multiple of the
// variant's initial value.
inline constexpr double kMaxVisibleGrowthFactor = 1000;

inline constexpr std::string_view kCensoredMedianLabel = "median, as some trials are censored";

// Draws an arrow on the edge of `panel` at the x coordinate of each of `points`.
void add_divergence_marks(Figure& figure, Panel& panel, Points points, Style style);

// The variant's name, followed by the number of diverged trials if there are any.
std::string format_variant_label(const VariantResults& variant);

void add_first_divergence_mark(Figure& figure, Panel& panel, const VariantResults& variant,
                               Style style);

Axis make_step_axis(const PlottedVariants& plotted);
Axis make_steps_after_switch_axis();

}  // namespace learnsim

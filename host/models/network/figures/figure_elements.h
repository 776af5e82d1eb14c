// Helpers that the network model's figures share.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "host/plot/figure_parts.h"

namespace learnsim {

inline constexpr std::string_view kClassMetricPrefix = "accuracy_class_";

// The means and intervals of `metric` from `first_step` to `last_step` inclusive. x counts the
// steps since `first_step`.
Points get_curve_in_range(const VariantResults& variant, std::string_view metric,
                          std::int64_t first_step, std::int64_t last_step);

// The means of each metric whose name is `prefix` followed by a number, keyed by that number. x
// counts the steps since `first_step`.
std::map<std::int64_t, Points> get_numbered_curves(const VariantResults& variant,
                                                   std::string_view prefix, std::int64_t first_step,
                                                   std::int64_t last_step);

// Draws a variant's means as a line with markers, over the band of their intervals.
class VariantPlotter {
 public:
  VariantPlotter(Figure& figure, const VariantResults& variant, Style style)
      : figure_(figure), variant_(variant), style_(style) {}

  void draw_curve(Panel& panel, const Points& points) const;
  // Draws a marker at every point. If some trials are censored (the measured event did not occur
  // within the phase), the marker is hollow and shows the median.
  void draw_measures(Panel& panel, const std::vector<std::pair<double, Summary>>& summaries) const;

 private:
  void draw_line_and_band(Panel& panel, const Points& points) const;

  Figure& figure_;
  const VariantResults& variant_;
  Style style_;
};

std::string describe_confidence_bands(const Results& results);

// make_small_multiples_figure() returns an empty figure laid out for one accuracy panel per
// variant, and make_accuracy_panel() returns one such panel.
Figure make_small_multiples_figure(std::string name, const PlottedVariants& plotted);
Panel make_accuracy_panel(const Figure& figure, const VariantResults& variant, Axis x);

// add_switch_guides() draws a dashed line at the start of each phase after the first.
// add_switch_legend_entry() adds the legend entry if any panel has such a line.
void add_switch_guides(Panel& panel, const VariantResults& variant);
void add_switch_legend_entry(Figure& figure);

}  // namespace learnsim

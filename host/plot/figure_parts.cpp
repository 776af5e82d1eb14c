#include "host/plot/figure_parts.h"

#include <fmt/format.h>

#include <cmath>
#include <iterator>
#include <ranges>
#include <span>
#include <utility>

#include "host/base/format.h"
#include "host/results/variant_selection.h"

namespace learnsim {
namespace {

constexpr double kMinGrowthFactor = 100;

// A user's metric may have any sign, and may rightly rise steeply from nearly 0 to order 1.
bool has_exploding_user_metric(const VariantResults& variant) {
  constexpr double kMinMagnitude = 1000;
  const std::span<const CurvePoint> last_points = get_last_records(variant);
  if (last_points.empty()) return false;
  const auto get_magnitude = [](const CurvePoint& point) {
    return std::fmax(std::abs(point.summary.mean), point.summary.sd);
  };
  const std::span<const CurvePoint> first_half(
      variant.curve.begin(),
      std::ranges::upper_bound(variant.curve, last_points[0].step / 2, {}, &CurvePoint::step));
  if (first_half.size() < last_points.size()) return false;
  for (const auto& [middle, last] :
       std::views::zip(first_half.last(last_points.size()), last_points)) {
    if (middle.metric == last.metric && get_magnitude(middle) > 0 &&
        get_magnitude(last) > std::max(kMinMagnitude, kMinGrowthFactor * get_magnitude(middle)))
      return true;
  }
  return false;
}

}  // namespace

Point make_mean_point(double x, const Summary& summary, bool has_interval) {
  const Interval interval = has_interval ? compute_confidence_interval(summary) : Interval();
  return {x, summary.mean, interval.low, interval.high, summary.diverged_count > 0};
}

Figure make_empty_figure(std::string name, const PlottedVariants& plotted) {
  return {.name = std::move(name), .share_x = true, .legend = {{}, {}}, .notes = {plotted.note}};
}

void add_variant_to_legend(Figure& figure, const VariantResults& variant, Style style) {
  std::vector<LegendEntry>& variant_entries = figure.legend.front();
  const auto position = std::ranges::lower_bound(variant_entries, style, {}, &LegendEntry::style);
  if (position != variant_entries.end() && position->style == style) return;
  variant_entries.insert(position,
                         {variant.phases.empty() ? variant.name : format_variant_label(variant),
                          {Mark::kLine, Mark::kMarker},
                          style});
}

void add_series(Figure& figure, Panel& panel, Series series, std::string_view legend_label) {
  const auto is_blank = [&](const Point& point) {
    if (series.mark == Mark::kArrowUp || series.mark == Mark::kArrowDown) return false;
    const bool is_interval = series.mark == Mark::kBand || series.mark == Mark::kErrorBar;
    return std::isnan(is_interval ? point.low : point.y);
  };
  if (std::ranges::all_of(series.points, is_blank)) return;
  add_mark_to_legend(figure, series.mark, legend_label);
  panel.series.push_back(std::move(series));
}

void add_mark_to_legend(Figure& figure, Mark mark, std::string_view legend_label) {
  if (!has_legend_label(figure, legend_label))
    figure.legend.back().push_back({std::string(legend_label), {mark}});
}

bool has_legend_label(const Figure& figure, std::string_view legend_label) {
  return std::ranges::contains(figure.legend.back(), legend_label, &LegendEntry::label);
}

// The curve itself is checked too: with reward noise, the error grows without bound as σ (the
// standard deviation of the perturbation) decays to 0, even at a stable learning rate.
bool has_unbounded_growth(const VariantResults& variant) {
  if (variant.diverged_count > 0 || is_unstable(variant)) return true;
  const std::vector<CurvePoint>& curve = variant.curve;
  if (variant.user_model) return has_exploding_user_metric(variant);
  if (curve.empty() || curve.back().metric != "error") return false;
  const auto second_half =
      std::ranges::upper_bound(curve, curve.back().step / 2, {}, &CurvePoint::step);
  const double midpoint_mean =
      second_half == curve.begin() ? 0 : std::prev(second_half)->summary.mean;
  return midpoint_mean > 0 &&
         curve.back().summary.mean >
             std::max(curve.front().summary.mean, kMinGrowthFactor * midpoint_mean);
}

void add_first_divergence_mark(Figure& figure, Panel& panel, const VariantResults& variant,
                               Style style) {
  const auto has_diverged_trials = [](const Summary& summary) {
    return summary.diverged_count > 0;
  };
  add_series(figure, panel,
             {Mark::kArrowUp, style, find_first_point(variant.curve, has_diverged_trials)},
             "first trials diverged");
}

void add_divergence_marks(Figure& figure, Panel& panel, Points points, Style style) {
  // On an accuracy axis, a mark at the top would be mistaken for the best result.
  const bool is_accuracy = panel.y.bounds.low == 0 && panel.y.bounds.high == 1;
  add_series(figure, panel,
             {is_accuracy ? Mark::kArrowDown : Mark::kArrowUp, style, std::move(points),
              /*sets_y_range=*/false, /*is_subsampled=*/false},
             is_accuracy ? "trials diverged: no mean accuracy" : "trials diverged");
}

std::string format_variant_label(const VariantResults& variant) {
  if (variant.diverged_count == 0) return variant.name;
  return fmt::format("{} ({} diverged)", variant.name, format_count(variant.diverged_count));
}

// Uses a log axis if the records of every variant are concentrated in the early steps.
Axis make_step_axis(const PlottedVariants& plotted) {
  const bool is_log_spaced =
      std::ranges::all_of(plotted.variants, [](const VariantResults* variant) {
        const std::vector<CurvePoint>& curve = variant->curve;
        return find_value(variant->settings, "record_log") != nullptr ||
               (curve.size() >= 5 && curve[curve.size() / 2].step < curve.back().step / 10);
      });
  return {"step t", is_log_spaced ? AxisSpacing::kLogFromZero : AxisSpacing::kInteger};
}

Axis make_steps_after_switch_axis() {
  return {"steps after the switch", AxisSpacing::kLogFromZero};
}

}  // namespace learnsim

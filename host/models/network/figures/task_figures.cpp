#include "host/models/network/figures/task_figures.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <ranges>

#include "host/base/format.h"
#include "host/models/network/figures/figure_elements.h"
#include "host/models/network/figures/measures.h"
#include "host/plot/figure_parts.h"

namespace learnsim {
namespace {

// Draws the mean and confidence interval of `summary` horizontally, at y = `row`.
void add_horizontal_interval(Figure& figure, Panel& panel, double row, Style style,
                             const Summary* summary) {
  if (summary == nullptr || std::isnan(summary->mean)) return;
  const Interval interval = compute_confidence_interval(*summary);
  add_series(figure, panel, {Mark::kMarker, style, {{summary->mean, row}}}, "mean");
  if (std::isnan(interval.low)) return;
  add_series(figure, panel, {Mark::kLine, style, {{interval.low, row}, {interval.high, row}}},
             "its 95% interval");
}

Figure make_methods_figure(const Results& results, const PlottedVariants& plotted) {
  constexpr std::size_t kMaxRowLabelLength = 24;
  Figure figure = make_empty_figure("methods", plotted);
  if (plotted.variants.size() < 2) return figure;
  figure.legend.pop_back();
  figure.share_x = false;
  figure.share_y = true;
  const auto row_count = static_cast<double>(plotted.variants.size());
  Axis name_axis = {.included_values = {-0.4, row_count - 0.6}};
  for (const VariantResults* variant : plotted.variants | std::views::reverse) {
    name_axis.categories.push_back(
        sanitize_line(format_variant_label(*variant), kMaxRowLabelLength));
  }
  const auto make_panel = [&](std::string label) {
    return Panel{.x = {std::move(label)}, .y = name_axis, .height = 22 * row_count + 10};
  };
  figure.panels = {
      make_panel("final accuracy"),
      make_panel("difference from " + sanitize_line(results.compare_to, kMaxRowLabelLength)),
      make_panel("forgetting from best")};
  figure.panels[0].x.bounds = {0, 1};
  figure.panels[2].x.bounds = {-1, 1};
  figure.panels[1].guides = {{.x = 0}};
  figure.panels[1].x.included_values = {0};
  for (Style style = 0; const VariantResults* variant : plotted.variants) {
    const double row = row_count - 1 - style;
    const Comparison* comparison = find_comparison(*variant, "final_accuracy");
    add_horizontal_interval(figure, figure.panels[0], row, style,
                            find_measure(*variant, "final_accuracy"));
    add_horizontal_interval(figure, figure.panels[1], row, style,
                            comparison == nullptr ? nullptr : &comparison->difference);
    add_horizontal_interval(figure, figure.panels[2], row, style++,
                            find_measure(*variant, "forgetting_from_best"));
  }
  std::erase_if(figure.panels, [](const Panel& candidate) { return candidate.series.empty(); });
  figure.column_count = std::max<std::size_t>(figure.panels.size(), 1);
  figure.caption = fmt::format(
      "The final accuracy over the tasks, its difference from that of “{}”, paired by "
      "trial, and how far the earlier tasks have fallen from their best. Lines, which may be "
      "shorter than the markers, are 95% intervals of the mean over {} trials.",
      sanitize_line(results.compare_to, kMaxVariantNameLength), format_trial_counts(results));
  return figure;
}

Figure make_accuracy_seen_figure(const Results& results, const PlottedVariants& plotted) {
  Figure figure = make_empty_figure("accuracy_seen", plotted);
  Panel panel = {.x = make_step_axis(plotted),
                 .y = make_accuracy_axis("mean accuracy of the tasks so far"),
                 .height = 200};
  for (Style style = 0; const VariantResults* variant : plotted.variants) {
    // Step 0 would stretch the axis down to chance-level accuracy.
    Points points =
        get_curve_in_range(*variant, "accuracy_seen", 0, variant->phases.back().end_step);
    std::erase_if(points, [](const Point& point) { return point.x == 0; });
    VariantPlotter(figure, *variant, style++).draw_curve(panel, points);
  }
  if (panel.series.empty()) return figure;
  panel.x.included_values = {0};
  add_switch_guides(panel, *std::ranges::max(plotted.variants, {}, [](const auto* variant) {
                      return variant->phases.size();
                    }));
  figure.panels = {std::move(panel)};
  add_switch_legend_entry(figure);
  figure.caption =
      "The unweighted mean accuracy over the tasks whose training has begun. A record "
      "at a switch belongs to the phase that ends there. " +
      describe_confidence_bands(results);
  return figure;
}

Figure make_task_accuracy_figure(const Results& results, const PlottedVariants& plotted) {
  Figure figure = make_small_multiples_figure("task_accuracy", plotted);
  std::vector<std::map<std::int64_t, Points>> curves;
  std::size_t task_count = 0;
  for (const VariantResults* variant : plotted.variants) {
    curves.push_back(
        get_numbered_curves(*variant, "accuracy_task_", 0, variant->phases.back().end_step));
    task_count = std::max(task_count, curves.back().size());
  }
  const std::vector<std::size_t> shown_tasks =
      select_evenly_spaced_indices(task_count, kStyleCount);
  for (Style style = 0; const std::size_t task : shown_tasks) {
    figure.legend.front().push_back({fmt::format("task {}", task + 1), {Mark::kLine}, style++});
  }
  if (shown_tasks.size() < task_count)
    figure.notes.push_back(
        fmt::format("Shows {} of the {} tasks.", shown_tasks.size(), task_count));
  for (std::size_t index = 0; const VariantResults* variant : plotted.variants) {
    std::map<std::int64_t, Points>& variant_curves = curves[index++];
    if (variant_curves.empty()) continue;
    Panel& panel =
        figure.panels.emplace_back(make_accuracy_panel(figure, *variant, make_step_axis(plotted)));
    for (Style style = 0; const std::size_t task : shown_tasks) {
      panel.series.push_back(
          {Mark::kLine, style++, variant_curves[static_cast<std::int64_t>(task) + 1]});
    }
    add_switch_guides(panel, *variant);
  }
  add_switch_legend_entry(figure);
  figure.caption = fmt::format(
      "Accuracy on each task, before, during and after its training, as the mean of {} trials. "
      "Lines join the records.",
      format_trial_counts(results));
  return figure;
}

// The edges of `cell_count` cells centered at 0, 1, 2 and so on.
std::vector<double> make_unit_cell_edges(std::size_t cell_count) {
  std::vector<double> edges(cell_count + 1);
  std::iota(edges.begin(), edges.end(), -0.5);
  return edges;
}

Figure make_accuracy_matrix_figure(const Results& results, const PlottedVariants& plotted) {
  Figure figure = make_small_multiples_figure("accuracy_matrix", plotted);
  figure.legend.clear();
  std::vector<std::vector<std::vector<double>>> matrix_by_variant;
  std::size_t phase_count = 0;
  std::size_t task_count = 0;
  for (const VariantResults* variant : plotted.variants) {
    const auto& rows = matrix_by_variant.emplace_back(get_accuracy_matrix(*variant));
    phase_count = std::max(phase_count, rows.size());
    if (!rows.empty()) task_count = std::max(task_count, rows.front().size());
  }
  Axis x = {"task"};
  Axis y = {"after phase"};
  for (std::size_t task = 1; task <= task_count; ++task)
    x.categories.push_back(std::to_string(task));
  for (std::size_t phase = phase_count; phase > 0; --phase)
    y.categories.push_back(std::to_string(phase));
  for (std::size_t index = 0; const VariantResults* variant : plotted.variants) {
    std::vector<std::vector<double>>& rows = matrix_by_variant[index++];
    if (rows.empty()) continue;
    Panel& panel = figure.panels.emplace_back(make_accuracy_panel(figure, *variant, x));
    panel.y = y;
    panel.heat_map = {make_unit_cell_edges(task_count), make_unit_cell_edges(phase_count)};
    rows.resize(phase_count);
    for (std::vector<double>& row : rows | std::views::reverse) {
      row.resize(task_count, kNoValue);
      panel.heat_map.values.append_range(row);
    }
  }
  // The color stops are denser near 1, where the methods differ.
  figure.color_bar = {
      {"accuracy"},
      {{0, 0x440154}, {0.5, 0x3b528b}, {0.8, 0x21918c}, {0.93, 0x5ec962}, {1, 0xfde725}}};
  figure.caption = fmt::format(
      "The accuracy on each task at the end of each phase, as the mean of {} trials. A column, "
      "read "
      "downwards from the diagonal, shows a task being forgotten. Joint training has only the last "
      "row.",
      format_trial_counts(results));
  return figure;
}

}  // namespace

std::vector<Figure> make_task_figures(const Results& results, const PlottedVariants& plotted) {
  return {make_methods_figure(results, plotted), make_accuracy_seen_figure(results, plotted),
          make_task_accuracy_figure(results, plotted),
          make_accuracy_matrix_figure(results, plotted)};
}

}  // namespace learnsim

#include "host/models/network/figures/network_figures.h"

#include <fmt/format.h>

#include <algorithm>
#include <functional>
#include <iterator>
#include <map>
#include <set>

#include "host/base/format.h"
#include "host/models/network/figures/class_figures.h"
#include "host/models/network/figures/figure_elements.h"
#include "host/models/network/figures/measures.h"
#include "host/models/network/figures/metric_figure.h"
#include "host/models/network/figures/task_figures.h"
#include "host/plot/figure_parts.h"

namespace learnsim {
namespace {

constexpr double kSingleRowPanelHeight = 165;
constexpr double kMultiRowPanelHeight = 115;

// Returns the mean accuracy over `classes` during `phase`. Per-trial averages are recorded only for
// each phase's set of classes, so any other set of `classes` has no confidence interval.
Points get_mean_class_accuracy(const std::vector<std::int64_t>& classes,
                               const VariantResults& variant, const PhaseOutline& phase) {
  const auto matching_phase = std::ranges::find(variant.phases, classes, &PhaseOutline::classes);
  if (matching_phase != variant.phases.end()) {
    return get_curve_in_range(
        variant, format_phase_measure_name("accuracy", matching_phase - variant.phases.begin() + 1),
        phase.start_step, phase.end_step);
  }
  std::map<std::int64_t, Points> curves =
      get_numbered_curves(variant, kClassMetricPrefix, phase.start_step, phase.end_step);
  std::map<double, Point> sums;
  for (const std::int64_t label : classes) {
    for (const Point& point : curves[label]) {
      const auto [sum, is_new] = sums.emplace(point.x, point);
      if (!is_new) sum->second.y += point.y;
    }
  }
  Points means;
  for (const auto& [step, sum] : sums) {
    means.push_back({.x = step, .y = sum.y / classes.size(), .has_diverged = sum.has_diverged});
  }
  return means;
}

// Returns the measures named "<stem>_<N>_phase_<phase>", each paired with its integer N.
std::vector<std::pair<int, const Measure*>> find_numbered_measures(const VariantResults& variant,
                                                                   std::string_view stem,
                                                                   std::size_t phase) {
  const std::string prefix = fmt::format("{}_", stem);
  const std::string suffix = format_phase_measure_name("", phase);
  std::vector<std::pair<int, const Measure*>> matches;
  for (const Measure& measure : variant.measures) {
    if (const auto number = parse_embedded_number(measure.name, prefix, suffix))
      matches.emplace_back(*number, &measure);
  }
  return matches;
}

// Makes one row of panels per phase switch by copying `panel_templates`, and fills it by calling
// draw(plotter, variant, phase, row) for each variant that has that phase. Empty rows are omitted.
template <typename Draw>
Figure make_per_switch_figure(std::string name, const PlottedVariants& plotted,
                              const std::vector<Panel>& panel_templates, Draw draw) {
  const PhaseSwitches switches = select_phase_switches(plotted.variants);
  const bool has_multiple_rows = switches.phases.size() > 1;
  Figure figure = make_empty_figure(std::move(name), plotted);
  figure.column_count = panel_templates.size();
  figure.notes.push_back(switches.note);
  for (const std::size_t phase : switches.phases) {
    std::vector<Panel> row = panel_templates;
    for (Panel& panel : row) {
      panel.height = has_multiple_rows ? kMultiRowPanelHeight : kSingleRowPanelHeight;
      if (has_multiple_rows) panel.title = fmt::format("switch to phase {}", phase);
    }
    for (Style style = 0; style < std::ssize(plotted.variants); ++style) {
      const VariantResults& variant = *plotted.variants[style];
      if (phase <= variant.phases.size())
        draw(VariantPlotter(figure, variant, style), variant, phase, row);
    }
    if (std::ranges::all_of(row, [](const Panel& panel) { return panel.series.empty(); })) continue;
    figure.panels.append_range(row);
  }
  return figure;
}

Figure make_accuracy_and_loss_figure(const Results& results, const PlottedVariants& plotted) {
  Figure figure = make_empty_figure("learning_curves", plotted);
  figure.column_count = 2;
  Panel accuracy{.x = make_step_axis(plotted),
                 .y = make_accuracy_axis("accuracy"),
                 .height = kSingleRowPanelHeight};
  Panel loss{.x = make_step_axis(plotted),
             .y = {"loss", AxisSpacing::kLog},
             .height = kSingleRowPanelHeight};
  for (Style style = 0; const VariantResults* variant : plotted.variants) {
    const VariantPlotter plotter(figure, *variant, style++);
    plotter.draw_curve(
        accuracy, get_curve_in_range(*variant, "accuracy", 0, variant->phases.back().end_step));
    plotter.draw_curve(loss,
                       get_curve_in_range(*variant, "loss", 0, variant->phases.back().end_step));
  }
  figure.panels = {std::move(accuracy), std::move(loss)};
  figure.caption = "Accuracy and mean loss on the evaluation images of the trained classes. " +
                   describe_confidence_bands(results);
  return figure;
}

Figure make_after_switch_figure(const Results& results, const PlottedVariants& plotted) {
  const auto make_panel = [](const char* label) {
    return Panel{.x = make_steps_after_switch_axis(), .y = make_accuracy_axis(label, {0, 1})};
  };
  Figure figure = make_per_switch_figure(
      "after_switch", plotted, {make_panel("old accuracy"), make_panel("new accuracy")},
      [](const VariantPlotter& plotter, const VariantResults& variant, std::size_t number,
         std::vector<Panel>& row) {
        const PhaseOutline& phase = variant.phases[number - 1];
        const auto& old_classes =
            phase.old_classes.empty() ? variant.phases[0].classes : phase.old_classes;
        plotter.draw_curve(row[0], get_mean_class_accuracy(old_classes, variant, phase));
        plotter.draw_curve(row[1], get_mean_class_accuracy(phase.new_classes, variant, phase));
      });
  figure.caption =
      "The mean accuracy over the old classes, which are no longer trained on (if there are none, "
      "over those of phase 1), and over the new ones. The axis is logarithmic in 1 + steps. " +
      describe_confidence_bands(results) +
      " A curve has one only if its classes are those of a phase.";
  return figure;
}

// Plots the accuracy on the old classes against the accuracy reached on the new classes.
Figure make_old_against_new_figure(const Results& results, const PlottedVariants& plotted) {
  const Axis matched_accuracy_axis = {"new accuracy, matched within each trial"};
  const std::string baseline_name = sanitize_line(results.compare_to, kMaxVariantNameLength);
  std::vector<Panel> panel_templates = {
      {.x = matched_accuracy_axis, .y = make_accuracy_axis("old accuracy")}};
  const bool has_comparisons = results.variants.size() > 1;
  if (has_comparisons) {
    panel_templates.push_back({.x = matched_accuracy_axis,
                               .y = {"difference from " + baseline_name},
                               .guides = {{.y = 0}}});
  }
  std::vector<std::string> missing_notes;
  Figure figure = make_per_switch_figure(
      "old_against_new", plotted, panel_templates,
      [&](const VariantPlotter& plotter, const VariantResults& variant, std::size_t phase,
          std::vector<Panel>& row) {
        std::vector<std::pair<double, Summary>> means, differences;
        std::string missing_note;
        for (const auto& [percent, measure] :
             find_numbered_measures(variant, "old_at_new", phase)) {
          means.emplace_back(percent / 100.0, measure->summary);
          if (const Comparison* comparison = find_comparison(variant, measure->name)) {
            differences.emplace_back(percent / 100.0, comparison->difference);
          }
          if (measure->summary.missing_count == 0) continue;
          missing_note += fmt::format("{}{} at {}%", missing_note.empty() ? "" : ", ",
                                      format_count(measure->summary.missing_count), percent);
        }
        plotter.draw_measures(row.front(), means);
        plotter.draw_measures(row.back(), differences);
        if (missing_note.empty()) return;
        missing_notes.push_back(fmt::format("“{}” in phase {}, {}",
                                            sanitize_line(variant.name, kMaxVariantNameLength),
                                            phase, missing_note));
      });
  figure.caption =
      "The old accuracy that a trial has left when its new accuracy first reaches each level, "
      "which takes the speed of learning out of the comparison. ";
  if (has_comparisons) {
    figure.caption += fmt::format(
        "On the right is each variant less “{}”, paired by trial: above 0, it keeps more. ",
        baseline_name);
  }
  figure.caption += describe_confidence_bands(results);
  if (missing_notes.empty()) {
    figure.caption += " Every trial reached every level.";
  } else {
    figure.caption +=
        fmt::format(" Trials that never reached a level: {}.", fmt::join(missing_notes, "; "));
    figure.notes.emplace_back(
        "Some trials never reached a level. It has no difference, and no marker if half did not.");
  }
  return figure;
}

// The number of steps after a phase switch over which the hidden units' usage and weight change
// were measured: the key mechanism_steps, or the length of `phase` if that is shorter.
std::int64_t get_mechanism_step_count(const VariantResults& variant, const PhaseOutline& phase) {
  const auto* steps = std::get_if<std::int64_t>(find_value(variant.settings, "mechanism_steps"));
  return std::min(steps == nullptr ? INT64_MAX : *steps, phase.end_step - phase.start_step);
}

// Plots the hidden units' usage (the fraction of steps in which dropout kept them) and weight
// change after each phase switch, against their rank by the value that the dropout rule assigns.
Figure make_mechanism_figure(const Results& results, const PlottedVariants& plotted) {
  const Axis rank_axis = {"decile of the units’ value V at the switch (1 = highest)",
                          AxisSpacing::kInteger};
  std::set<std::int64_t> step_counts;
  Figure figure = make_per_switch_figure(
      "mechanism", plotted,
      {{.x = rank_axis,
        .y = {.label = "usage (share of steps)", .included_values = {0, 1}, .bounds = {0, 1}}},
       {.x = rank_axis,
        .y = {.label = "weight change (norm)", .included_values = {0}, .bounds = {.low = 0}}}},
      [&](const VariantPlotter& plotter, const VariantResults& variant, std::size_t phase,
          std::vector<Panel>& row) {
        for (std::size_t column = 0; const char* stem : {"usage_rank", "weight_change_rank"}) {
          std::vector<std::pair<double, Summary>> means;
          for (const auto& [decile, measure] : find_numbered_measures(variant, stem, phase)) {
            means.emplace_back(decile, measure->summary);
          }
          plotter.draw_measures(row[column++], means);
        }
        if (has_scenario(variant)) return;
        step_counts.insert(get_mechanism_step_count(variant, variant.phases[phase - 1]));
      });
  const std::string window_text =
      fmt::format("the first {} steps after the switch", fmt::join(step_counts, " or "));
  figure.notes.push_back(fmt::format("Over {}.", window_text));
  figure.caption = fmt::format(
      "The hidden units, ranked by their value V at the switch: how often they were kept (left) "
      "and "
      "how far their weights moved (right) in {}. A gate that protects valuable units lowers both "
      "curves at the left. With fewer than ten units, each is its own group. {}",
      window_text, describe_confidence_bands(results));
  return figure;
}

std::vector<Figure> make_accuracy_figures(const Results& results, const PlottedVariants& plotted) {
  const auto is_true_of_any_variant = [&](auto predicate) {
    return std::ranges::any_of(plotted.variants, [&](const auto* variant) {
      return has_accuracy(*variant) && predicate(*variant);
    });
  };
  // With only two phases and no scenario, the task figures would repeat the switch figures.
  std::vector<Figure> figures;
  if (is_true_of_any_variant(
          [](const auto& variant) { return has_scenario(variant) || variant.phases.size() > 2; }))
    figures = make_task_figures(results, plotted);
  if (!is_true_of_any_variant(std::not_fn(has_scenario))) return figures;
  if (is_true_of_any_variant([](const auto& variant) { return variant.phases.size() == 1; }))
    figures.push_back(make_accuracy_and_loss_figure(results, plotted));
  std::ranges::move(make_class_figures(results, plotted), std::back_inserter(figures));
  figures.push_back(make_after_switch_figure(results, plotted));
  figures.push_back(make_old_against_new_figure(results, plotted));
  figures.push_back(make_mechanism_figure(results, plotted));
  return figures;
}

}  // namespace

std::vector<Figure> make_network_figures(const Results& results, const PlottedVariants& plotted) {
  std::vector<Figure> figures = make_accuracy_figures(results, plotted);
  figures.insert(figures.begin() + (figures.empty() ? 0 : 1),
                 make_metrics_figure(results, plotted));
  return figures;
}

}  // namespace learnsim

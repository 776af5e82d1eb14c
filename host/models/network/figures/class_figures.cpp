#include "host/models/network/figures/class_figures.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>

#include "host/models/network/figures/figure_elements.h"
#include "host/models/network/figures/measures.h"
#include "host/plot/figure_parts.h"

namespace learnsim {
namespace {

constexpr std::size_t kMaxLabeledClassCount = 12;

// The first style for classes that a phase introduces. It is red, which contrasts best with the
// gray curves.
constexpr Style kFirstHighlightStyle = 1;

// Maps each class that is first trained in one of `phases` to that phase's highlight style.
std::map<std::int64_t, Style> assign_highlight_styles(const VariantResults& variant,
                                                      std::span<const std::size_t> phases) {
  std::map<std::int64_t, Style> styles;
  std::set<std::int64_t> trained_classes;
  for (std::size_t phase_number = 1; phase_number <= variant.phases.size(); ++phase_number) {
    const auto position = std::ranges::find(phases, phase_number);
    for (const std::int64_t label : variant.phases[phase_number - 1].classes) {
      if (!trained_classes.insert(label).second || position == phases.end()) continue;
      styles[label] = kFirstHighlightStyle + static_cast<Style>(position - phases.begin());
    }
  }
  return styles;
}

void add_class_curves(Figure& figure, Panel& panel, const VariantResults& variant,
                      std::int64_t first_step, std::int64_t last_step,
                      std::span<const std::size_t> phases) {
  const std::map<std::int64_t, Style> styles = assign_highlight_styles(variant, phases);
  const std::map<std::int64_t, Points> curves =
      get_numbered_curves(variant, kClassMetricPrefix, first_step, last_step);
  std::vector<LegendEntry>& legend_entries = figure.legend.front();
  for (const auto& [label, points] : curves) {
    Series series{Mark::kThinLine, kNeutralStyle, points};
    if (curves.size() <= kMaxLabeledClassCount) series.label = std::to_string(label);
    std::string legend_label = phases.empty() ? "one class" : "other classes";
    if (const auto match = styles.find(label); match != styles.end()) {
      series.mark = Mark::kLine;
      series.style = match->second;
      legend_label = fmt::format("new in phase {}", phases[series.style - kFirstHighlightStyle]);
    }
    const auto position =
        std::ranges::lower_bound(legend_entries, series.style, {}, &LegendEntry::style);
    if (position == legend_entries.end() || position->style != series.style) {
      legend_entries.insert(position, {legend_label, {series.mark}, series.style});
    }
    panel.series.push_back(std::move(series));
  }
}

Figure make_class_accuracy_figure(const Results& results, const PlottedVariants& plotted,
                                  const PhaseSwitches& switches) {
  Figure figure = make_small_multiples_figure("class_accuracy", plotted);
  figure.notes.push_back(switches.note);
  for (const VariantResults* variant : plotted.variants) {
    Panel panel = make_accuracy_panel(figure, *variant, make_step_axis(plotted));
    add_class_curves(figure, panel, *variant, 0, variant->phases.back().end_step, switches.phases);
    add_switch_guides(panel, *variant);
    figure.panels.push_back(std::move(panel));
  }
  add_switch_legend_entry(figure);
  figure.caption = fmt::format(
      "Accuracy on each class, as the mean of {} trials. A number on a curve is its class.",
      format_trial_counts(results));
  return figure;
}

Figure make_first_switch_class_figure(const PlottedVariants& plotted) {
  constexpr std::size_t kSecondPhase[] = {2};
  Figure figure = make_small_multiples_figure("class_accuracy_after_switch", plotted);
  for (const VariantResults* variant : plotted.variants) {
    if (variant->phases.size() < 2) continue;
    Panel panel = make_accuracy_panel(figure, *variant, make_steps_after_switch_axis());
    panel.x.label += " to phase 2";
    add_class_curves(figure, panel, *variant, variant->phases[1].start_step,
                     variant->phases[1].end_step, kSecondPhase);
    if (!panel.series.empty()) figure.panels.push_back(std::move(panel));
  }
  figure.caption =
      "The mean accuracy on each class during phase 2. The axis is logarithmic in 1 + steps, so "
      "that it begins at the switch.";
  return figure;
}

}  // namespace

std::vector<Figure> make_class_figures(const Results& results, const PlottedVariants& plotted) {
  return {make_class_accuracy_figure(results, plotted, select_phase_switches(plotted.variants)),
          make_first_switch_class_figure(plotted)};
}

}  // namespace learnsim

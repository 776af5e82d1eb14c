#include "host/models/linear/figures.h"

#include <fmt/format.h>

#include "host/base/format.h"
#include "host/plot/curve_panels.h"
#include "host/results/variant_selection.h"

namespace learnsim {
namespace {

Figure make_learning_curves_figure(const Results& results, const PlottedVariants& plotted) {
  Figure figure = make_empty_figure("learning_curves", plotted);
  figure.panels.push_back(
      make_curve_panel(figure, plotted, {"generalisation error E", AxisSpacing::kLog}));
  figure.caption = fmt::format(
      "Learning curves. Markers show the mean error of {} trials at some of the recorded steps, "
      "and bands run from the 5% to the 95% quantile of single trials.",
      format_trial_counts(results));

  Panel residuals = make_z_score_panel(figure, plotted);
  if (residuals.series.empty()) return figure;
  figure.panels.push_back(std::move(residuals));
  figure.caption += fmt::format(" Solid lines are the exact mean. Below, {}", kZScoreCaption);
  return figure;
}

Figure make_paired_difference_figure(const Results& results, const PlottedVariants& plotted) {
  Figure figure = make_empty_figure("paired_difference", plotted);
  const std::string baseline_name = sanitize_line(results.compare_to, kMaxVariantNameLength);
  Panel differences =
      make_difference_panel(figure, plotted, fmt::format("ΔE against {}", baseline_name));
  Panel residuals = make_difference_residual_panel(figure, plotted, "ΔE − theory");
  figure.caption = fmt::format(
      "Paired difference ΔE: the error of “{}” less that of each variant, on the same draws. It "
      "is positive where the variant does better. Bars, which may be smaller than the markers, "
      "are 95% confidence intervals of the mean over {} trials.",
      baseline_name, format_trial_counts(results));
  if (!differences.series.empty()) figure.panels.push_back(std::move(differences));
  if (residuals.series.empty()) return figure;
  figure.panels.push_back(std::move(residuals));
  figure.caption +=
      " Lines are the exact theory. Below is the simulation less the theory, whose interval "
      "should hold 0 at about 19 steps in 20. There is no interval where tails are too heavy for "
      "so few trials.";
  return figure;
}

}  // namespace

std::vector<Figure> make_linear_figures(const Results& results, const PlottedVariants& plotted) {
  std::vector<Figure> figures;
  figures.push_back(make_learning_curves_figure(results, plotted));
  figures.push_back(make_paired_difference_figure(results, plotted));
  return figures;
}

}  // namespace learnsim

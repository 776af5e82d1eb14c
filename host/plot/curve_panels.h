// Panels of one metric against the step. The curves and comparisons of the variants in `plotted`
// must have only that metric. Each function adds its marks to the legend of `figure`.
#pragma once

#include <string>

#include "host/plot/figure_parts.h"

namespace learnsim {

inline constexpr double kMainPanelHeight = 200;
inline constexpr const char* kTheoryLabel = "exact theory";
inline constexpr const char* kUserTheoryLabel = "theory";  // which need not be exact
inline constexpr const char* kZScoreCaption =
    "z is the simulated mean less the theory's, in standard errors; where records crowd, the "
    "extremes and a sample are drawn. A filled point beyond the dashed limit disagrees with the "
    "theory, and hollow points were not judged.";

const char* get_theory_label(const VariantResults& variant);

// The means, the bands of quantiles and the theory.
Panel make_curve_panel(Figure& figure, const PlottedVariants& plotted, Axis y_axis);

// Each record's z-score: the simulated mean minus the exact mean, in standard errors. It has no
// series if there is no theory, or without PlottedVariants::has_diagnostics.
Panel make_z_score_panel(Figure& figure, const PlottedVariants& plotted);

// The paired differences from the baseline, and their theory.
Panel make_difference_panel(Figure& figure, const PlottedVariants& plotted, std::string label);

// The paired differences minus their theory. It has no series in the same two cases.
Panel make_difference_residual_panel(Figure& figure, const PlottedVariants& plotted,
                                     std::string label);

}  // namespace learnsim

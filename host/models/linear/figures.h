// The linear model's figures: the learning curves of the error E, and the paired difference ΔE,
// which is the baseline variant's error minus another variant's in the same trial.
#pragma once

#include <vector>

#include "host/plot/figure_parts.h"

namespace learnsim {

std::vector<Figure> make_linear_figures(const Results& results, const PlottedVariants& plotted);

}  // namespace learnsim

// Figures of a network's accuracy on every class, with a panel for each variant.
#pragma once

#include <vector>

#include "host/plot/figure_parts.h"

namespace learnsim {

// Returns one figure over all steps, and one of the steps after the first phase switch.
std::vector<Figure> make_class_figures(const Results& results, const PlottedVariants& plotted);

}  // namespace learnsim

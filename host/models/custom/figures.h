// The figures of a custom model, whose metrics may have any name, sign and range.
#pragma once

#include <vector>

#include "host/plot/figure_parts.h"
#include "host/plot/sweep_figures.h"

namespace learnsim {

std::vector<SweepQuantity> list_custom_sweep_quantities(const Results& results);

std::vector<Figure> make_custom_figures(const Results& results, const PlottedVariants& plotted);

}  // namespace learnsim

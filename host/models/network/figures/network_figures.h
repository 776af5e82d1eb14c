// The figures that compare a network's variants, with one row of panels per phase switch (the start
// of a training phase after the first).
#pragma once

#include <vector>

#include "host/plot/figure_parts.h"

namespace learnsim {

// Also returns the class figures and the task figures that apply.
std::vector<Figure> make_network_figures(const Results& results, const PlottedVariants& plotted);

}  // namespace learnsim

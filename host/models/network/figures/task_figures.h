// The figures of continual learning over a sequence of tasks.
#pragma once

#include <vector>

#include "host/plot/figure_parts.h"

namespace learnsim {

// Returns the comparison of methods, the mean accuracy over the tasks started so far, the accuracy
// per task, and the accuracy matrix.
std::vector<Figure> make_task_figures(const Results& results, const PlottedVariants& plotted);

}  // namespace learnsim

// The figure of the metrics that the key `metrics` adds, and of the loss in regression.
#pragma once

#include <vector>

#include "host/plot/figure_parts.h"
#include "host/plot/sweep_figures.h"

namespace learnsim {

// Whether the variant records the accuracy on the evaluation images.
bool has_accuracy(const VariantResults& variant);

// Those of the figure's metrics that any variant records. Each axis label names the metric.
std::vector<SweepQuantity> list_recorded_metrics(const Results& results);

// Has a panel for each of those.
Figure make_metrics_figure(const Results& results, const PlottedVariants& plotted);

}  // namespace learnsim

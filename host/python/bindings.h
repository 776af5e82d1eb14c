// The bindings of the extension module learnsim._core. python/learnsim/_core.pyi declares their
// types.
#pragma once

#include "host/plot/figure.h"
#include "host/python/values.h"

namespace learnsim::python {

void register_error_translator();
void bind_results(nb::module_& module);
void bind_runs(nb::module_& module);

// Converts `figure` to nested dicts and lists for learnsim/_plot.py, including each axis's limits
// and each series' color and marker.
nb::dict figure_to_dict(const Figure& figure);

}  // namespace learnsim::python

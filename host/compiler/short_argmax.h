// Replaces the tracer's two reductions for `argmax` or `argmin` of a short vector by a tournament
// of scalar comparisons, which has fewer instructions and a lower latency.
#pragma once

#include "host/compiler/program.h"

namespace learnsim::compiler {

void lower_short_argmax(Program& program);

}  // namespace learnsim::compiler

// Writes the implicit parts of a program as instructions.
#pragma once

#include "host/compiler/builder.h"

namespace learnsim::compiler {

// Moves every `output` to `record`. A metric of `step` becomes a compensated sum, which `record`
// divides by its `time`: the number of steps since the previous record.
void lower_metrics(Program& program);

// Makes all outputs NaN from the first record at which the state or a metric is not finite.
void add_divergence_test(Program& program);

// Returns a scalar that is 0 if every element of `value` is finite, and NaN otherwise.
int compute_divergence_marker(Builder& builder, int value);

// Starts `init` by zeroing the persistent variables, and each function by zeroing its temporaries.
void add_initial_stores(Program& program);

}  // namespace learnsim::compiler

// Replaces per-trial indexing of short vectors by comparisons and selections. SIMD lanes then need
// no gather or scatter, and a GPU thread can keep the vector in registers.
#pragma once

#include "host/compiler/program.h"

namespace learnsim::compiler {

// Beyond `max_selection_size` elements, the target's gathers and scatters are faster.
void lower_small_indexing(Program& program, std::int64_t max_selection_size);

}  // namespace learnsim::compiler

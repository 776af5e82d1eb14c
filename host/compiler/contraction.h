// Decides which products may be rounded differently from NumPy's: reordered, fused with an
// addition, or computed with a reciprocal.
//
// Elsewhere that would break identities that models rely on, such as sqrt(m2 - m * m) being 0 after
// one sample, or x / x.max() being at most 1.
#pragma once

#include "host/compiler/graph.h"

namespace learnsim::compiler {

// Sets Node::is_relaxed, which allows such rounding, for each node that only feeds sums, or
// increments of a variable.
void mark_relaxed_nodes(Graph& graph);

}  // namespace learnsim::compiler

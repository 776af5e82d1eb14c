// Decides which nodes are fused into the loops of their consumers.
// The others are materialized: stored in a buffer or a local variable.
#pragma once

#include <vector>

#include "host/compiler/graph.h"

namespace learnsim::compiler {

// Sets Node::is_materialized, Node::fused_size and Node::accesses.
void choose_materialized_nodes(Graph& graph);

// Returns the reads that computing or reading all elements of node `id` makes, in row-major order.
std::vector<Access> list_element_accesses(const Graph& graph, int id);

// Returns the position that a `scatter` writes, in the symbols of an Access.
Affine get_scatter_position(const Node& scatter, const Shape& loop_shape);

}  // namespace learnsim::compiler

// Orders the materialized nodes, assigns their buffers, and joins their loops.
// A materialized node is stored in a buffer or a local variable; a fused node is computed inside
// the loops that read it.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "host/compiler/graph.h"

namespace learnsim::compiler {

// The memory of an array in one trial, or of a scalar variable between launches.
struct Buffer {
  Type type = Type::kReal;
  std::int64_t size = 0;
  bool is_varying = true;
  int draw = -1;  // the `draw` node that owns it, if any
  bool is_used = false;
};

// One loop nest or scalar assignment. Several nodes share one if they have the same shape, and each
// element depends only on the same element of the others. Only the first may be a reduction.
struct Statement {
  std::vector<int> nodes;
};

struct Schedule {
  Graph graph;
  std::vector<Buffer> buffers;    // buffer i belongs to variable i, and the rest are temporary
  std::vector<int> node_buffers;  // by node; -1 for a scalar or a fused node
  // By node: whether only its own statement reads it, so that it need not be written.
  std::vector<bool> is_kept_in_register;
  std::array<std::vector<Statement>, kSectionCount> sections;

  const Node& get_node(int id) const { return graph.nodes[id]; }
  bool is_variable(int buffer) const { return buffer < std::ssize(graph.variables); }
};

// Whether `node` writes each element of an array once, in any order, with no reduction.
bool is_array_map(const Node& node);

// Whether a map of this shape reads exactly the element that it is computing.
bool is_identity_access(const Graph& graph, const Access& access, const Shape& loop_shape);

Schedule make_schedule(Graph graph);

}  // namespace learnsim::compiler

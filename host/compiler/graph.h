// A lowered program as one dataflow graph, with the decision of which values are stored.
//
// Control instructions divide each function into segments. Within a segment, every `load` reads the
// value from the segment's start, and every `store` takes effect at its end.
#pragma once

#include <vector>

#include "host/compiler/affine.h"
#include "host/compiler/program.h"

namespace learnsim::compiler {

// The prologue computes the values that are the same at every step, before the loop over steps.
enum class Section { kInit, kPrologue, kStep, kRecord };
inline constexpr int kSectionCount = 4;

// In an Access, this symbol stands for every index that is computed at run time.
inline constexpr int kDynamicSymbol = kMaxRank;

// A read of a stored value. In `position`, symbol k is the reader's loop counter for axis k.
struct Access {
  int node;
  Affine position;
  bool is_index = false;  // the value that is read is used as an index
};

struct Node : Instruction {
  Section section = Section::kInit;
  int segment = 0;
  std::vector<int> consumers = {};
  bool is_varying = false;  // whether it may differ between trials
  bool is_relaxed = false;  // whether its rounding may differ from NumPy's (contraction.h)
  // A materialized node is computed once, into a local variable or a buffer. Any other node is
  // fused: its consumers compute the elements that they need.
  bool is_materialized = false;
  int fused_size = 1;  // the number of nodes that computing an element evaluates
  // The reads of a materialized node, through the nodes fused into it, except of a scatter's base.
  std::vector<Access> accesses = {};
};

struct Graph {
  std::vector<Declaration> variables;
  std::vector<Node> nodes;  // every argument precedes its consumers

  // The range of the loop counters that compute `node`. A reduction's own axes come first.
  const Shape& get_loop_shape(const Node& node) const;
};

// The elementwise function that returns its argument, which gives a value a buffer of its own.
inline constexpr std::string_view kCopyFunction = "copy";

bool is_control(Op op);

// `program` has been through the passes of lowering.h.
Graph build_graph(const Program& program);

}  // namespace learnsim::compiler

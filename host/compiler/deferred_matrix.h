// A matrix of the state whose low-rank updates are stored apart from it, and applied later.
#pragma once

#include "host/compiler/builder.h"

namespace learnsim::compiler {

// The variables of W = scale × base + leftᵀ right.
struct DeferredMatrix {
  int base;
  int scale;
  int left;
  int right;

  int compute_value(Builder& builder) const;
  // Makes `value` the base, with no pending update.
  void reset(Builder& builder, int value) const;
};

// Adds the variables that replace `variable` in `step`, for updates of a total rank of `max_rank`.
// Extends `init` to set them, and `record` to update `variable` whenever its value is needed.
DeferredMatrix defer_matrix(Program& program, int variable, std::int64_t max_rank);

}  // namespace learnsim::compiler

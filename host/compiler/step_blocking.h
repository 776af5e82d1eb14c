// Turns the passes that each step makes over a large matrix into matrix products over a block of
// steps, which read the matrix once.
//
// Within a block, a matrix with low-rank updates is kept as W = s W₀ + Aᵀ B, where each step adds
// rows to A and B, so that W x = s W₀ x + Aᵀ (B x). If x does not depend on the state that steps
// update, then W₀ x is computed for the whole block at its start.
#pragma once

#include "host/compiler/program.h"

namespace learnsim::compiler {

inline constexpr std::int64_t kBlockStepCount = 8;

// How a block's vectors x are stored for their product with W₀. As columns, they let a CPU put the
// steps in SIMD lanes, which halves the traffic from its L2 cache.
enum class BlockOrder { kRows, kColumns };

// Runs between lower_metrics() and add_divergence_test().
void block_steps(Program& program, BlockOrder order);

}  // namespace learnsim::compiler

// Launches the fused engine's kernel that takes a block's steps (see block_state.h).
#pragma once

#include <cstdint>

#include "kernels/network/fused/cuda/memory_plan.h"

namespace learnsim::network {

// The pointers are to GPU memory.
struct StepParams {
  StepMemoryLayout memory;
  const StepConfig* variants;
  const std::uint32_t* quad_map;  // the result of map_compact_arena()
};

void launch_step_kernel(const BlockParams& block, const StepParams& params, int thread_count);

}  // namespace learnsim::network

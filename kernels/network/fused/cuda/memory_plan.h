// The sizes and offsets of the memory that the fused GPU engine needs besides a trial's arena. They
// depend only on the training configuration.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "kernels/network/fused/cuda/block_state.h"

namespace learnsim::network {

// The step kernel's registers allow this many warps on a multiprocessor, if it works in shared
// memory.
inline constexpr int kResidentStepWarpCount = 12;
inline constexpr int kMaxStepThreadCount = 256;
// The shared memory that the step kernel needs in any case.
inline constexpr std::size_t kMaxFixedStepBytes = 1536;

// The step kernel's working memory, which starts with a compact arena (layered/layout.h). It is in
// shared memory if that is large enough, and otherwise in the block state.
struct StepMemoryLayout {
  StepLayout arena;
  ArenaOffset<StateFactors> factors;  // this and the next are for BlockedFirstLayer
  ArenaOffset<float> pending;
  ArenaOffset<float> scratch;  // for StepBackend
  std::size_t byte_count;
};

struct MemoryPlan {
  explicit MemoryPlan(const TrainingConfig& config);

  BlockStateLayout block_state = {};
  StepMemoryLayout step_memory = {};
  int step_thread_count;
};

inline constexpr std::uint32_t kUnmappedQuad = UINT32_MAX;

// For each 16 bytes of the compact arena of `config`, returns the index of the same 16 bytes in an
// arena with `layout`, or kUnmappedQuad for padding.
std::vector<std::uint32_t> map_compact_arena(const TrainingConfig& config,
                                             const ArenaLayout& layout);

}  // namespace learnsim::network

// Which networks the GPU evaluates in one fused kernel (cuda/fused_evaluation.cu), and the memory
// that it needs.
#pragma once

#include <cstddef>

#include "kernels/network/core/image_tiles.h"
#include "kernels/network/core/training_config.h"

namespace learnsim::network {

// A thread block's workspace holds two matrices with a row for each image of a tile. Layer l writes
// its outputs to matrix l % 2. The workspace is in shared memory if it fits, and otherwise in
// global memory, where it should stay in the L2 cache.
struct EvaluationPlan {
  // The limits on the workspaces in global memory. One is sized so that they can fill a GPU.
  static constexpr std::size_t kMaxWorkspaceBytes = std::size_t{1} << 20;
  static constexpr int kMaxWorkspaceCount = 256;
  // A launch evaluates as many networks as have this many tiles in total, and at least one.
  static constexpr int kMaxTilesPerLaunch = 1 << 19;

  explicit EvaluationPlan(const TrainingConfig& config);

  static bool can_implement(const TrainingConfig& config);

  // Both strides, in floats, avoid conflicts between the banks of shared memory.
  static LEARNSIM_INLINE int get_hidden_stride(int unit_count) {
    return round_up(unit_count, 8) | 8;
  }
  static LEARNSIM_INLINE int get_logit_stride(int active_count) { return active_count | 1; }

  std::size_t get_workspace_bytes() const {
    return sizeof(float) * ImageTile::kMaxSize * (max_strides[0] + max_strides[1]);
  }

  int max_strides[2] = {};  // [matrix]
};

// An upper bound on the GPU memory of the fused evaluation, which is 0 if it cannot implement
// `config`.
std::size_t estimate_evaluation_bytes(const TrainingConfig& config, const TrainingData& data);

}  // namespace learnsim::network

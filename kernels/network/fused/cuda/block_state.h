// The memory through which the fused engine's three kernels exchange a block of steps.
//
// fused/architecture.h has the algebra of plain SGD. With momentum and weight decay, a step is
// still linear in the first layer's weights W, their momenta M, and its loss gradient δ_s x_sᵀ.
// After any number of steps from the start of a block, therefore,
//   W′ = W + f_W W + f_M M + Σ_s f_s δ_s x_sᵀ,      M′ = g_W W + g_M M + Σ_s g_s δ_s x_sᵀ,
// with scalar factors f and g. W and M are the "states" 0 and 1. The bias is the weight of an input
// that is always 1. For each block, in order:
//
//   prepare_block       (gram.cuh) draws the examples, and computes the Gram matrix x_s·x_t;
//   update_and_project  (weight_pass.cuh) applies the previous block to W and M, and computes the
//                       projections W x_t and M x_t;
//   run_steps           (step_kernel.cu) takes the steps, and so computes δ, f and g.
#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/network/layered/cuda/arenas.h"
#include "kernels/network/layered/step_config.h"

namespace learnsim::network {

inline constexpr int kStepsPerGpuBlock = 128;
// The size of a tensor-core tile in every dimension. Within a block, steps come in tiles too.
inline constexpr int kTileSize = 16;
inline constexpr int kStepTileCount = kStepsPerGpuBlock / kTileSize;
inline constexpr int kMaxStateCount = 2;
static_assert(Trainer::kStepMultiple % kStepsPerGpuBlock == 0);
static_assert(kFloatsPerCacheLine % kTileSize == 0);

// The factors f or g.
struct alignas(16) StateFactors {
  float per_weight;
  float per_momentum;
  float padding[2];
  float per_gradient[kStepsPerGpuBlock];  // [step]
};

// Returns the index of x_s·x_t in BlockHeader::gram, where s is not in a later tile than t. Each
// tile of t has a matrix [s][t % kTileSize].
LEARNSIM_INLINE constexpr int get_gram_index(int s, int t) {
  const int tile = t / kTileSize;
  return (tile * (tile + 1) / 2 * kTileSize + s) * kTileSize + t % kTileSize;
}

// The part of a network's block state whose size is fixed.
struct alignas(32) BlockHeader {
  // [parity][step]: the bytes of x, aligned and padded with zeros to a tile. The entries
  // after a block's last step repeat it.
  const std::uint8_t* images[2][kStepsPerGpuBlock];
  BatchExample examples[kStepsPerGpuBlock];
  float rates[kStepsPerGpuBlock];
  StateFactors factors[kMaxStateCount];
  float gram[get_gram_index(0, kStepsPerGpuBlock)];
};

// The arrays that follow the header in a network's block state.
struct BlockStateLayout {
  int state_count;
  ArenaMatrix signals;         // [state][step][unit]: the projections; δ_t replaces W x_t
  ArenaMatrix max_magnitudes;  // [state][unit]: over the unit's inputs, at the block's start
  // What BlockHeader::images points to. It is 0 if the dataset's images can be used as they are.
  ArenaOffset<std::uint8_t> staged_images;
  ArenaOffset<std::byte> step_memory;  // see StepMemoryLayout; 0 if that fits on every GPU
  std::ptrdiff_t byte_count;
};

// The argument that the three kernels share.
struct BlockParams {
  GpuArenas arenas;
  InputLoadParams inputs;               // of the first layer, in `arenas`
  ParameterStateOffsets state_offsets;  // in `arenas`
  std::byte* states;                    // [network]
  BlockStateLayout layout;

  std::uint32_t first_step;
  int step_count = 0;
  int previous_step_count = 0;
  int parity = 0;  // alternates between consecutive blocks

  // Returns a view through which the offsets of `layout` can be accessed.
  LEARNSIM_INLINE TrialArena get_state(unsigned network) const {
    return {states + network * layout.byte_count, 0, 0};
  }
  LEARNSIM_INLINE BlockHeader& get_header(unsigned network) const {
    return *get_state(network)[ArenaOffset<BlockHeader>()];
  }
};

}  // namespace learnsim::network

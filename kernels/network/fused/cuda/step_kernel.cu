// The fused engine's kernel that takes a block's steps, with one thread block per network. It runs
// the layered engine's own training step, which this translation unit compiles as device code.
#define LEARNSIM_STEP_ON_DEVICE

#include "kernels/network/fused/cuda/step_kernel.h"

#include "kernels/network/fused/cuda/step_backend.cuh"
#include "kernels/network/layered/batch_pass.h"

namespace learnsim::network {
namespace {

struct alignas(16) StepSharedStorage {
  BlockedFirstLayer::Triangle triangle;
  StepConfig config;
  BatchExample examples[kTileSize];  // of the current tile of steps
  WarpGate gates[kMaxHiddenLayerCount];
};
static_assert(sizeof(StepSharedStorage) <= kMaxFixedStepBytes);

template <class T>
__device__ __forceinline__ void copy_words(const T* source, T* destination, int count = 1) {
  for_each_own_index(count * static_cast<int>(sizeof(T) / sizeof(std::uint32_t)), [&](int word) {
    reinterpret_cast<std::uint32_t*>(destination)[word] =
        reinterpret_cast<const std::uint32_t*>(source)[word];
  });
}

template <bool kIsLoad>
__device__ __forceinline__ void copy_arena(const StepParams& params, const TrialArena& trial,
                                           const TrialArena& compact) {
  const std::uint32_t* __restrict__ quad_map = params.quad_map;
  uint4* __restrict__ quads = trial[ArenaOffset<uint4>()];
  uint4* __restrict__ compact_quads = compact[ArenaOffset<uint4>()];
  const auto quad_count = static_cast<int>(params.memory.arena.byte_count / sizeof(uint4));
#pragma unroll 4
  for (int index = threadIdx.x; index < quad_count; index += get_thread_count()) {
    const std::uint32_t quad = quad_map[index];
    if constexpr (kIsLoad) {
      compact_quads[index] = quad != kUnmappedQuad ? quads[quad] : uint4{};
    } else {
      if (quad != kUnmappedQuad) quads[quad] = compact_quads[index];
    }
  }
}

// Both instantiations do the same arithmetic.
template <bool kUsesSharedMemory>
__global__ void __launch_bounds__(kUsesSharedMemory ? kResidentStepWarpCount* gpu::kWarpSize
                                                    : kMaxStepThreadCount,
                                  1) run_steps(const __grid_constant__ BlockParams block,
                                               const __grid_constant__ StepParams params) {
  StepSharedStorage& shared = *gpu::get_shared_memory<StepSharedStorage>();
  const StepLayout& layout = params.memory.arena;
  const TrialArena trial = block.arenas.get_trial(blockIdx.x);
  const TrialArena compact = {kUsesSharedMemory
                                  ? reinterpret_cast<std::byte*>(&shared + 1)
                                  : block.get_state(blockIdx.x)[block.layout.step_memory],
                              trial.seed, trial.trial_index};
  BlockedFirstLayer first_layer(block, shared.config, shared.triangle,
                                compact[params.memory.factors], compact[params.memory.pending]);
  StepBackend backend(compact, first_layer, shared.gates, compact[params.memory.scratch]);

  copy_arena<true>(params, trial, compact);
  copy_words(&params.variants[block.arenas.get_variant(blockIdx.x)], &shared.config);
  if (threadIdx.x < kMaxHiddenLayerCount) shared.gates[threadIdx.x] = {};
  first_layer.start_block();
  __syncthreads();

#pragma unroll 1
  for (int t = 0; t < block.step_count; ++t) {
    if (t % kTileSize == 0) {
      copy_words(&block.get_header(blockIdx.x).examples[t], shared.examples, kTileSize);
      first_layer.start_tile(t, compact[params.memory.scratch]);
      __syncthreads();
    }
    copy_words(&shared.examples[t % kTileSize], compact[layout.examples]);
    __syncthreads();
    backend.select_step(t);
    BatchPass<StepBackend>(backend, shared.config, layout, block.inputs.features, /*row_count=*/1)
        .run_training_step(block.first_step + t);
  }

  if (first_layer.finish_block(*compact[layout.diverged] != 0)) *compact[layout.diverged] = 1;
  __syncthreads();
  copy_arena<false>(params, trial, compact);
}

}  // namespace

void launch_step_kernel(const BlockParams& block, const StepParams& params, int thread_count) {
  const std::size_t all_bytes = sizeof(StepSharedStorage) + params.memory.byte_count;
  const bool uses_shared_memory = block.layout.step_memory.offset == 0 ||
                                  all_bytes <= gpu::get_selected_device().shared_memory_bytes;
  gpu::launch(uses_shared_memory ? run_steps<true> : run_steps<false>,
              {block.arenas.get_network_count(), static_cast<unsigned>(thread_count),
               uses_shared_memory ? all_bytes : sizeof(StepSharedStorage)},
              block, params);
}

}  // namespace learnsim::network

// The fused GPU engine, which launches three kernels for each block of steps (see block_state.h).
#include <algorithm>
#include <cstdint>
#include <memory>

#include "kernels/network/fused/cuda/gram.cuh"
#include "kernels/network/fused/cuda/step_kernel.h"
#include "kernels/network/fused/cuda/weight_pass.cuh"
#include "kernels/network/layered/factory.h"

namespace learnsim::network {
namespace {

template <int kStateCount>
void launch_weight_pass(const BlockParams& block) {
  using Pass = WeightPass<kStateCount, false>;
  gpu::launch(
      block.state_offsets.residual != 0 ? update_and_project<kStateCount, true>
                                        : update_and_project<kStateCount, false>,
      {block.arenas.get_network_count(), Pass::kThreadCount, sizeof(typename Pass::SharedStorage),
       static_cast<unsigned>(ceil_div(block.inputs.layer.unit_count, Pass::kUnitsPerThreadBlock))},
      block);
}

class FusedGpuTrainer final : public GpuBlockTrainer {
 public:
  FusedGpuTrainer(const TrainingConfig& config, const ArenaLayout& layout, int network_count)
      : layout_(layout),
        plan_(config),
        block_states_(plan_.block_state.byte_count * network_count),
        quad_map_(map_compact_arena(config, layout)) {}

  static std::unique_ptr<GpuBlockTrainer> create(const TrainingConfig& config,
                                                 const ArenaLayout& layout, int network_count) {
    return std::make_unique<FusedGpuTrainer>(config, layout, network_count);
  }

  void train(const GpuArenas& arenas, const StepRequest& request,
             const PollCallback& poll) override {
    const gpu::Buffer<StepConfig> variants(request.variants);
    const StepParams step_params = {plan_.step_memory, variants.data(), quad_map_.data()};
    BlockParams block = {
        .arenas = arenas,
        .inputs = make_input_params(request.variants.front(), layout_, request.features, false),
        .state_offsets = layout_.state_offsets,
        .states = block_states_.data(),
        .layout = plan_.block_state,
        .first_step = request.first_step};
    // The last iteration has no steps, and only applies the block before it.
    for (int remaining_count = request.step_count;; remaining_count -= block.step_count) {
      block.first_step += block.step_count;
      block.parity ^= 1;
      block.previous_step_count = block.step_count;
      block.step_count = std::min(remaining_count, kStepsPerGpuBlock);
      if (block.step_count > 0) {
        gpu::launch(prepare_block,
                    {arenas.get_network_count(), GramKernel::kThreadCount,
                     sizeof(GramKernel::SharedStorage)},
                    block, request.draw_op);
      }
      block.layout.state_count == 1 ? launch_weight_pass<1>(block) : launch_weight_pass<2>(block);
      if (block.step_count == 0) break;
      launch_step_kernel(block, step_params, plan_.step_thread_count);
      poll();
    }
    gpu::synchronize();
  }

 private:
  const ArenaLayout& layout_;
  MemoryPlan plan_;
  gpu::Buffer<std::byte> block_states_;
  gpu::Buffer<std::uint32_t> quad_map_;
};

}  // namespace

std::unique_ptr<Trainer> make_gpu_trainer(std::span<const TrainingConfig> variants,
                                          const TrainingData& data, std::uint64_t seed,
                                          std::uint32_t first_trial, int trial_count) {
  const bool is_fused = select_gpu_engine(variants.front()) == Engine::kFused;
  return make_layered_gpu_trainer(variants, data, seed, first_trial, trial_count,
                                  is_fused ? FusedGpuTrainer::create : nullptr);
}

}  // namespace learnsim::network

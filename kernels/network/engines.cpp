// Selects the engine for a training configuration, and estimates its GPU memory.
#include <algorithm>

#include "kernels/common/assert.h"
#include "kernels/network/core/gates.h"
#include "kernels/network/core/losses.h"
#include "kernels/network/core/optimizers.h"
#include "kernels/network/fused/architecture.h"
#include "kernels/network/fused/cuda/memory_plan.h"
#include "kernels/network/layered/estimators.h"
#include "kernels/network/layered/evaluation_plan.h"
#include "kernels/network/layered/factory.h"
#include "kernels/network/layered/layout.h"

namespace learnsim::network {
namespace {

// Registry::visit() would do nothing for an invalid index, and the engines index by layer and task.
void check_preconditions(const TrainingConfig& config) {
  LEARNSIM_EXPECT(Activations::is_valid_index(config.activation));
  LEARNSIM_EXPECT(Losses::is_valid_index(config.loss));
  LEARNSIM_EXPECT(Optimizers::is_valid_index(config.optimizer.kind));
  LEARNSIM_EXPECT(get_estimator_traits(config.estimator).uses_perturbation ==
                  (config.perturbation.sigma > 0));
  for (const Phase& phase : config.phases) {
    LEARNSIM_EXPECT(Gates::is_valid_index(phase.gate));
    LEARNSIM_EXPECT(phase.gate_settings.size() == config.hidden_widths.size());
    LEARNSIM_EXPECT(phase.active_outputs.size() == config.tasks.size() ||
                    (phase.active_outputs.empty() && !config.metrics.evaluation));
    LEARNSIM_EXPECT(!phase.pools.empty() && phase.batch_size > 0);
  }
  LEARNSIM_EXPECT(LayeredEngine::can_implement(config));
}

}  // namespace

Engine select_cpu_engine(const TrainingConfig& config) {
  check_preconditions(config);
  if (FusedCpuEngine::can_implement(config)) return Engine::kFused;
  return HybridEngine::can_implement(config) &&
                 !get_estimator_traits(config.estimator).accesses_first_layer_weights
             ? Engine::kHybrid
             : Engine::kLayered;
}

Engine select_gpu_engine(const TrainingConfig& config) {
  check_preconditions(config);
  return FusedGpuEngine::can_implement(config) &&
                 !get_estimator_traits(config.estimator).accesses_first_layer_weights
             ? Engine::kFused
             : Engine::kLayered;
}

int choose_gpu_evaluation_batch_size(const TrainingConfig& config, bool is_fused) {
  const bool has_batches = config.metrics.dead_units || !EvaluationPlan::can_implement(config);
  return is_fused && !has_batches ? 1 : kGpuEvaluationBatchSize;
}

GpuFootprint get_gpu_footprint(const TrainingConfig& config) {
  const bool is_fused = select_gpu_engine(config) == Engine::kFused;
  const ArenaLayout layout(config, choose_gpu_evaluation_batch_size(config, is_fused));
  // Each group of trials also needs a gradient buffer.
  const std::size_t bytes = layout.byte_count + sizeof(float) * layout.parameter_count;
  if (!is_fused) return {bytes, get_gpu_group_size(layout)};
  return {bytes + MemoryPlan(config).block_state.byte_count, get_gpu_group_size(layout)};
}

std::size_t estimate_fixed_gpu_bytes(const TrainingConfig& config, const TrainingData& data) {
  std::size_t bytes = std::size_t{64} << 20;  // the workspace of a cuBLAS handle
  for (const ExampleSet* examples : {&data.training, &data.evaluation}) {
    bytes += examples->bytes.size_bytes() + examples->values.size_bytes() +
             examples->targets.size_bytes() + std::span(examples->order).size_bytes();
  }
  return bytes + estimate_evaluation_bytes(config, data);
}

}  // namespace learnsim::network

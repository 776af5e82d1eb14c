// The interface of the fused GPU engine, which replaces the layered engine's training steps and
// shares the rest of its trainer. fused/cuda/ implements it.
#pragma once

#include <cstdint>
#include <memory>
#include <span>

#include "kernels/network/layered/cuda/arenas.h"
#include "kernels/network/layered/sampling_ops.h"
#include "kernels/network/layered/step_config.h"

namespace learnsim::network {

// The steps of one Trainer::train() call.
struct StepRequest {
  std::span<const StepConfig> variants;
  DrawBatch draw_op;  // DrawBatch::select_step() completes it
  FeaturePointers features;
  std::uint32_t first_step;
  int step_count;
};

class GpuBlockTrainer {
 public:
  virtual ~GpuBlockTrainer() = default;

  // Returns when the steps are complete. All state that outlasts the call is then in `arenas`.
  virtual void train(const GpuArenas& arenas, const StepRequest& request,
                     const PollCallback& poll) = 0;
};

// `config` is that of any of the variants.
using GpuBlockTrainerFactory = std::unique_ptr<GpuBlockTrainer> (*)(const TrainingConfig& config,
                                                                    const ArenaLayout& layout,
                                                                    int network_count);

}  // namespace learnsim::network

// The features that the layered engine implements, and its factory for each device. core/trainer.h
// declares the factories that select an engine.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <span>

#include "kernels/network/core/features.h"
#include "kernels/network/core/trainer.h"
#include "kernels/network/layered/cpu/blocked_layer.h"
#include "kernels/network/layered/cuda/block_trainer.h"

namespace learnsim::network {

struct LayeredEngine {
  static constexpr std::array kImplementedFeatures = {
      TrainingFeature::kMultipleHiddenLayers,
      TrainingFeature::kUniformBiases,
      TrainingFeature::kRealValuedInputs,
      TrainingFeature::kInputPadding,
      TrainingFeature::kInputStandardization,
      TrainingFeature::kLargeInputMean,
      TrainingFeature::kMultipleTasks,
      TrainingFeature::kPermutedPixels,
      TrainingFeature::kRemappedTargets,
      TrainingFeature::kInactiveOutputs,
      TrainingFeature::kMinibatches,
      TrainingFeature::kEpochs,
      TrainingFeature::kDropout,
      TrainingFeature::kNonDefaultEstimator,
      TrainingFeature::kNonDefaultOptimizer,
      TrainingFeature::kMomentum,
      TrainingFeature::kWeightDecay,
      TrainingFeature::kCompensatedSums,
      TrainingFeature::kReplay,
      TrainingFeature::kPenalty,
      TrainingFeature::kContextGating,
      TrainingFeature::kRegression,
      TrainingFeature::kShuffledClasses,
  };

  static bool can_implement(const TrainingConfig& config) {
    return requires_only(config, kImplementedFeatures);
  }
};

// If `first_layer` is not null, it trains the first layer. That is the hybrid engine, whose
// features fused/architecture.h lists.
std::unique_ptr<Trainer> make_layered_cpu_trainer(
    Isa isa, const TrainingConfig& config, const TrainingData& data, std::uint64_t seed,
    std::uint32_t trial, const NetworkState* network, const PollCallback& poll = [] {},
    std::unique_ptr<BlockedLayer> first_layer = nullptr);

// The rows that a GPU trainer's arenas need for evaluation. `is_fused` refers to its training.
int choose_gpu_evaluation_batch_size(const TrainingConfig& config, bool is_fused);

// If `make_block_trainer` is not null, its result takes the training steps. That is the fused
// engine.
std::unique_ptr<Trainer> make_layered_gpu_trainer(
    std::span<const TrainingConfig> variants, const TrainingData& data, std::uint64_t seed,
    std::uint32_t first_trial, int trial_count,
    GpuBlockTrainerFactory make_block_trainer = nullptr);

inline std::unique_ptr<Trainer> make_layered_gpu_trainer(const TrainingConfig& config,
                                                         const TrainingData& data,
                                                         std::uint64_t seed,
                                                         std::uint32_t first_trial,
                                                         int trial_count) {
  return make_layered_gpu_trainer(std::span(&config, 1), data, seed, first_trial, trial_count);
}

}  // namespace learnsim::network

// The features that the fused engine implements on each device, and its view of a TrainingConfig.
//
// The time of a single step is dominated by loading the first layer's weights W, so the CPU and the
// GPU both process steps in blocks. With W fixed at its value at the start of the block, x_s the
// input vector of step s, and c_s the negative learning rate times the hidden deltas (∂loss/∂a) of
// step s, the pre-activations of step t are
//   a_t = W x_t + Σ_{s<t} (x_s·x_t) c_s,   and at the end of the block   W += Σ c_s x_sᵀ.
#pragma once

#include <array>
#include <cstdint>
#include <numeric>
#include <vector>

#include "kernels/common/assert.h"
#include "kernels/network/core/features.h"
#include "kernels/network/core/trainer.h"

namespace learnsim::network {

struct FusedCpuEngine {
  static constexpr std::array kImplementedFeatures = {
      TrainingFeature::kInputStandardization,
      TrainingFeature::kDropout,
      TrainingFeature::kMomentum,
      TrainingFeature::kWeightDecay,
  };

  static bool can_implement(const TrainingConfig& config) {
    return requires_only(config, kImplementedFeatures);
  }
};

// The layered engine with the fused engine's first layer. It runs only on the CPU.
struct HybridEngine {
  static constexpr std::array kImplementedFeatures = {
      TrainingFeature::kMultipleHiddenLayers,
      TrainingFeature::kUniformBiases,
      TrainingFeature::kInputPadding,
      TrainingFeature::kInputStandardization,
      TrainingFeature::kMultipleTasks,
      TrainingFeature::kPermutedPixels,
      TrainingFeature::kRemappedTargets,
      TrainingFeature::kInactiveOutputs,
      TrainingFeature::kEpochs,
      TrainingFeature::kDropout,
      TrainingFeature::kNonDefaultEstimator,
      TrainingFeature::kMomentum,
      TrainingFeature::kWeightDecay,
      TrainingFeature::kCompensatedSums,
      TrainingFeature::kContextGating,
      TrainingFeature::kRegression,
      TrainingFeature::kShuffledClasses,
  };

  static bool can_implement(const TrainingConfig& config) {
    return requires_only(config, kImplementedFeatures);
  }
};

// The layered trainer with blocked kernels in place of its steps, as fused/cuda/block_state.h
// describes. It implements the hybrid engine's features, for networks that are not too large.
struct FusedGpuEngine {
  // The Gram matrix of the images' bytes must fit in 32-bit integers.
  static constexpr int kMaxInputCount = 1 << 15;
  // One thread block reads a trial's layers after the first three times a step. With more weights
  // than a cache holds, the layered engine is faster, because it uses the whole GPU for that.
  static constexpr std::int64_t kMaxUpperWeightCount = 1 << 18;

  static bool can_implement(const TrainingConfig& config) {
    const std::vector<int>& widths = config.hidden_widths;
    const std::int64_t upper_weight_count =
        std::inner_product(widths.begin() + 1, widths.end(), widths.begin(),
                           std::int64_t{widths.back()} * config.output_count);
    // The context masks are kept with those weights.
    const std::int64_t mask_count = config.context_unit_counts.empty()
                                        ? 0
                                        : std::ssize(config.tasks) * config.get_hidden_unit_count();
    return HybridEngine::can_implement(config) &&
           upper_weight_count + mask_count <= kMaxUpperWeightCount &&
           config.inputs.get_input_count() <= kMaxInputCount;
  }
};

// A network's weights are one matrix with a column for each hidden unit. It has a row for each
// pixel, then one for the hidden biases, then one for each class.
struct Architecture {
  int pixel_count;
  int unit_count;
  int class_count;
  int activation;
  int loss;
  ValueSettings value_settings;
  DetectorSettings detector;
  int divisor;  // an input is its byte divided by this
  InitializationSettings initialization;

  LEARNSIM_INLINE int get_row_count() const { return pixel_count + 1 + class_count; }

  LEARNSIM_INLINE float compute_initial_weight(int row, float uniform) const {
    if (row == pixel_count) return 0;
    return row < pixel_count ? initialization.compute_weight(pixel_count, unit_count, uniform)
                             : initialization.compute_weight(unit_count, class_count, uniform);
  }
};

inline Architecture make_architecture(const TrainingConfig& config) {
  LEARNSIM_EXPECT(FusedCpuEngine::can_implement(config));
  return {config.inputs.get_input_count(),
          config.hidden_widths.front(),
          config.output_count,
          config.activation,
          config.loss,
          config.value_settings,
          config.detector,
          config.inputs.divisor,
          config.initialization};
}

// The hyperparameters of one phase.
struct PhaseParams {
  float rate;
  // The dropout rule, as an index into Gates.
  int gate;
  GateSettings gate_settings;
};

inline PhaseParams make_phase_params(const Phase& phase) {
  return {phase.rate, phase.gate, phase.gate_settings.front()};
}

}  // namespace learnsim::network

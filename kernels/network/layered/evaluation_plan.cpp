#include "kernels/network/layered/evaluation_plan.h"

#include <algorithm>
#include <array>

#include "kernels/network/core/features.h"

namespace learnsim::network {

EvaluationPlan::EvaluationPlan(const TrainingConfig& config) {
  int matrix = 0;
  for (const int unit_count : config.hidden_widths) {
    max_strides[matrix] = std::max(max_strides[matrix], get_hidden_stride(unit_count));
    matrix = 1 - matrix;
  }
  for (const Phase& phase : config.phases) {
    for (const OutputRange& range : phase.active_outputs)
      max_strides[matrix] =
          std::max(max_strides[matrix], get_logit_stride(range.end - range.first));
  }
}

bool EvaluationPlan::can_implement(const TrainingConfig& config) {
  // The kernel multiplies bytes, and adds the contribution of the inputs' mean separately.
  static constexpr std::array kImplementedFeatures = {
      TrainingFeature::kMultipleHiddenLayers,
      TrainingFeature::kUniformBiases,
      TrainingFeature::kInputPadding,
      TrainingFeature::kInputStandardization,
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
  };
  return requires_only(config, kImplementedFeatures) &&
         EvaluationPlan(config).get_workspace_bytes() <= kMaxWorkspaceBytes;
}

std::size_t estimate_evaluation_bytes(const TrainingConfig& config, const TrainingData& data) {
  if (!EvaluationPlan::can_implement(config)) return 0;
  constexpr std::size_t kMaxBytesPerTile = 64;  // for its description and its loss
  const std::size_t tile_count =
      config.tasks.size() * (data.evaluation.size() / ImageTile::kMaxSize + data.get_class_count());
  return estimate_image_tile_bytes(data.evaluation, data.pixel_count) +
         EvaluationPlan::kMaxWorkspaceCount * EvaluationPlan(config).get_workspace_bytes() +
         sizeof(double) * EvaluationPlan::kMaxTilesPerLaunch + kMaxBytesPerTile * tile_count;
}

}  // namespace learnsim::network

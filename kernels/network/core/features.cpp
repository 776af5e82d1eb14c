// Classifies the fields of a training configuration. The structured bindings below name every
// field, so a new field does not compile until it is added here. Either make it require a
// TrainingFeature, or implement it in every engine.
#include "kernels/network/core/features.h"

#include <algorithm>
#include <cmath>
#include <ranges>
#include <vector>

#include "kernels/common/assert.h"

namespace learnsim::network {
namespace {

using FeatureList = std::vector<TrainingFeature>;

void add_input_features(const InputConfig& inputs, FeatureList& features) {
  // Every engine implements height, width, divisor and max_feature.
  const auto& [height, width, padding, mean, stddev, divisor, real_valued, max_feature] = inputs;
  if (padding != 0) features.push_back(TrainingFeature::kInputPadding);
  if (inputs.is_standardized()) features.push_back(TrainingFeature::kInputStandardization);
  if (std::abs(mean) > kMaxInputMeanInStddevs * stddev)
    features.push_back(TrainingFeature::kLargeInputMean);
  if (real_valued) features.push_back(TrainingFeature::kRealValuedInputs);
}

void add_task_features(const Task& task, int output_count, FeatureList& features) {
  const auto& [targets, permuted] = task;
  if (!std::ranges::equal(targets, std::views::iota(0, output_count))) {
    features.push_back(TrainingFeature::kRemappedTargets);
  }
  if (permuted) features.push_back(TrainingFeature::kPermutedPixels);
}

void add_phase_features(const Phase& phase, int output_count, FeatureList& features) {
  // Every engine implements start_step, rate, rate_schedule and pools. gate_settings only
  // configures the gate (the dropout rule).
  const auto& [start_step, rate, gate, gate_settings, pools, active_outputs, batch_size, shuffled,
               rate_schedule] = phase;
  if (gate != 0) features.push_back(TrainingFeature::kDropout);
  for (const auto& [first, end] : active_outputs) {
    if (first != 0 || end != output_count) features.push_back(TrainingFeature::kInactiveOutputs);
  }
  if (batch_size != 1) features.push_back(TrainingFeature::kMinibatches);
  if (shuffled) features.push_back(TrainingFeature::kEpochs);
}

void add_optimizer_features(const OptimizerSettings& optimizer, FeatureList& features) {
  // beta1, beta2 and epsilon only configure the non-default optimizers.
  const auto& [kind, momentum, beta1, beta2, epsilon, weight_decay] = optimizer;
  if (kind != 0) features.push_back(TrainingFeature::kNonDefaultOptimizer);
  if (momentum != 0) features.push_back(TrainingFeature::kMomentum);
  if (weight_decay != 0) features.push_back(TrainingFeature::kWeightDecay);
}

// The list may contain duplicates.
FeatureList find_required_features(const TrainingConfig& config) {
  // Every engine implements activation, loss, value_settings, detector, initialization and metrics.
  // tensor_cores allows TF32 but does not require it, and perturbation only configures the gradient
  // estimator.
  const auto& [inputs, hidden_widths, output_count, activation, loss, uniform_biases, tensor_cores,
               compensated_sums, value_settings, detector, optimizer, estimator, perturbation,
               replay, penalty, context_unit_counts, tasks, phases, initialization, metrics,
               regression, shuffled_class_count] = config;
  LEARNSIM_EXPECT(!hidden_widths.empty() && !tasks.empty());

  FeatureList features;
  add_input_features(inputs, features);
  add_optimizer_features(optimizer, features);
  for (const Task& task : tasks) add_task_features(task, output_count, features);
  for (const Phase& phase : phases) add_phase_features(phase, output_count, features);
  if (hidden_widths.size() > 1) features.push_back(TrainingFeature::kMultipleHiddenLayers);
  if (uniform_biases) features.push_back(TrainingFeature::kUniformBiases);
  if (compensated_sums) features.push_back(TrainingFeature::kCompensatedSums);
  if (estimator != 0) features.push_back(TrainingFeature::kNonDefaultEstimator);
  if (replay.capacity != 0) features.push_back(TrainingFeature::kReplay);
  if (penalty.kind != PenaltySettings::Kind::kNone) features.push_back(TrainingFeature::kPenalty);
  if (!context_unit_counts.empty()) features.push_back(TrainingFeature::kContextGating);
  if (tasks.size() > 1) features.push_back(TrainingFeature::kMultipleTasks);
  if (regression) features.push_back(TrainingFeature::kRegression);
  if (shuffled_class_count != 0) features.push_back(TrainingFeature::kShuffledClasses);
  return features;
}

}  // namespace

bool requires_only(const TrainingConfig& config, std::span<const TrainingFeature> implemented) {
  return std::ranges::all_of(find_required_features(config), [&](TrainingFeature feature) {
    return std::ranges::contains(implemented, feature);
  });
}

}  // namespace learnsim::network

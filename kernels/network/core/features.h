// The optional features of a training configuration. Each engine lists those that it implements,
// so a configuration is routed to an engine that implements all of its features, or is rejected.
#pragma once

#include <span>

#include "kernels/network/core/training_config.h"

namespace learnsim::network {

// An engine that processes steps in blocks computes the mean's contribution separately, and the
// rounding error of that cancellation grows as (mean / stddev)².
inline constexpr float kMaxInputMeanInStddevs = 8;

// Without any of these, a network has one hidden layer and one task with an output per class, and
// is trained by backpropagation and vanilla SGD on one example, with 8-bit pixels, per step.
enum class TrainingFeature {
  kMultipleHiddenLayers,
  kUniformBiases,
  kRealValuedInputs,
  kInputPadding,
  kInputStandardization,  // a mean other than 0, or a standard deviation other than 1
  kLargeInputMean,        // |mean| exceeds kMaxInputMeanInStddevs standard deviations
  kMultipleTasks,
  kPermutedPixels,
  kRemappedTargets,  // the target of some class k is not output k
  kInactiveOutputs,
  kMinibatches,
  kEpochs,
  kDropout,
  kNonDefaultEstimator,
  kNonDefaultOptimizer,
  kMomentum,
  kWeightDecay,
  kCompensatedSums,
  kReplay,
  kPenalty,
  kContextGating,
  kRegression,
  kShuffledClasses,
};

// Whether every feature that `config` requires is in `implemented`.
bool requires_only(const TrainingConfig& config, std::span<const TrainingFeature> implemented);

}  // namespace learnsim::network

// What Trainer::measure() reports about a network's training. training_config.h defines the parts
// of a step, the activation function f and the pre-activation a.
#pragma once

#include <vector>

#include "kernels/common/macros.h"

namespace learnsim::network {

// What the host will ask of a trainer. No choice here changes the training.
struct MetricSettings {
  bool evaluation = true;  // whether it may call Trainer::evaluate()
  bool online_accuracy = false;
  bool online_loss = false;
  bool weight_norm = false;
  bool dead_units = false;
  bool alignment = false;

  LEARNSIM_INLINE bool has_online_scores() const { return online_accuracy || online_loss; }
  bool has_layer_measurements() const { return weight_norm || dead_units || alignment; }
  bool has_measurements() const { return has_online_scores() || has_layer_measurements(); }

  bool operator==(const MetricSettings&) const = default;
};

// Sums over training examples, from the forward pass of the step that learns each, and so with its
// dropout mask. Replayed examples do not count.
struct OnlineScores {
  double example_count = 0;
  double correct_count = 0;  // examples whose target logit exceeds every other active logit
  double loss_sum = 0;

  LEARNSIM_INLINE void add_example(bool is_correct, float loss) {
    example_count += 1;
    correct_count += is_correct ? 1 : 0;
    loss_sum += loss;
  }
};

// A measurement at step t uses the batches that steps t to t + kMeasuredBatchCount − 1 would draw
// from the phase with replacement, without replay. The weights stay as they are.
inline constexpr int kMeasuredBatchCount = 16;

// For dead units each batch has kDeadUnitBatchSize examples, and the network is in evaluation mode.
// A unit is dead if it is masked or f′(a) ≤ kMaxDeadDerivative, for every example.
inline constexpr int kDeadUnitBatchSize = 128;
inline constexpr float kMaxDeadDerivative = 0.01F;

// A sum is 0 unless MetricSettings selects its metric.
struct LayerMeasurements {
  double squared_weight_norm = 0;  // without the biases
  double hidden_unit_count = 0;
  double dead_unit_count = 0;

  // For alignment, each batch has the phase's size and runs parts 2 to 4 of its step. These are
  // sums over the batches and over the layer's weights and biases, of products of the estimator's
  // gradient and the exact one. Each gradient is a sum over its batch.
  double estimate_dot_gradient = 0;
  double squared_estimate_norm = 0;
  double squared_gradient_norm = 0;

  void operator+=(const LayerMeasurements& other) {
    squared_weight_norm += other.squared_weight_norm;
    hidden_unit_count += other.hidden_unit_count;
    dead_unit_count += other.dead_unit_count;
    estimate_dot_gradient += other.estimate_dot_gradient;
    squared_estimate_norm += other.squared_estimate_norm;
    squared_gradient_norm += other.squared_gradient_norm;
  }
};

// The measurements of one trial.
struct Measurements {
  OnlineScores online_scores = {};  // since the previous measurement
  bool has_diverged = false;
  // The hidden layers and then the output layer, if MetricSettings::has_layer_measurements().
  std::vector<LayerMeasurements> layers = {};
};

}  // namespace learnsim::network

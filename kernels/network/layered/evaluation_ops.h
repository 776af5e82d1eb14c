// The ops (per-element functions) that evaluate and measure a network. backend.h describes the
// kinds of op.
#pragma once

#include "kernels/network/layered/training_ops.h"

namespace learnsim::network {

// A 1D op with one item per unit.
struct SetOutputScales {
  Layer layer;
  OutputScale scale;

  template <class Math>
  LEARNSIM_INLINE void run(const TrialArena& trial, int unit) const {
    trial[layer.step_mask][unit] = scale.get_factor(trial[layer.usage_counts][unit]);
  }
};

// A 1D op with one item per example.
template <class Loss>
struct ScoreExamples {
  Layer layer;
  ArenaOffset<BatchExample> examples;
  ScoreWriter score_writer;

  template <class Math>
  LEARNSIM_INLINE void run(const TrialArena& trial, int row) const {
    const LogitSummary summary = compute_loss_terms<Math, Loss>(
        trial[examples][row], trial.get_element(layer.pre_activations, row),
        trial.get_element(layer.deltas, row));
    score_writer.write<Loss>(trial, row, summary);
  }
};

// A 1D op with a single item. It accumulates the scores of a batch of examples of one class.
struct AccumulateScores {
  ArenaOffset<float> losses;
  ArenaOffset<int> is_correct;
  int row_count;
  ArenaOffset<double> loss_sums;
  int task;
  ArenaOffset<int> correct_counts;
  int count_index;
  ArenaOffset<int> diverged;

  template <class Math>
  LEARNSIM_INLINE void run(const TrialArena& trial, int /*item*/) const {
    double sum = 0;
    int correct_count = 0;
    for (int row = 0; row < row_count; ++row) {
      sum += trial[losses][row];
      correct_count += trial[is_correct][row];
    }
    // Weights within range can still overflow the logits of a deep network.
    if (!(sum < INFINITY)) *trial[diverged] = 1;
    trial[loss_sums][task] += sum;
    trial[correct_counts][count_index] += correct_count;
  }
};

// A 1D op with one item per array element.
template <class T>
struct ClearArray {
  ArenaOffset<T> array;

  template <class Math>
  LEARNSIM_INLINE void run(const TrialArena& trial, int item) const {
    trial[array][item] = {};
  }
};

// A 1D op with a single item.
struct ClearAlarms {
  ArenaOffset<CusumDetector> detector;

  template <class Math>
  LEARNSIM_INLINE void run(const TrialArena& trial, int /*item*/) const {
    trial[detector]->alarm_count = 0;
  }
};

// A 2D op that copies a layer's weights to the state variable at `state_offset`.
struct CopyWeights {
  ArenaMatrix weights;
  std::ptrdiff_t state_offset;

  template <class Math>
  LEARNSIM_INLINE void run(const TrialArena& trial, int row, int column) const {
    float* weight = trial.get_element(weights, row, column);
    Math::store_floats(Math::load_floats(weight), weight + state_offset);
  }
};

// A 1D op with one item per unit. In the last hidden layer, the sum includes the unit's weights to
// the outputs.
struct SumSquaredWeightChange {
  Layer layer;
  ArenaMatrix output_weights;
  int output_count;  // 0 unless `layer` is the last hidden layer
  std::ptrdiff_t snapshot_offset;
  ArenaOffset<float> squared_changes;
  int first_unit;

  template <class Math>
  LEARNSIM_INLINE void run(const TrialArena& trial, int unit) const {
    float sum = 0;
    for (int row = 0; row <= layer.bias_index; ++row)
      sum += get_squared_change(trial.get_element(layer.weights, row, unit));
    for (int k = 0; k < output_count; ++k)
      sum += get_squared_change(trial.get_element(output_weights, unit, k));
    trial[squared_changes][first_unit + unit] = sum;
  }

  LEARNSIM_INLINE float get_squared_change(const float* weight) const {
    return (*weight - weight[snapshot_offset]) * (*weight - weight[snapshot_offset]);
  }
};

}  // namespace learnsim::network

// The memory layout of one trial in the layered engine: a single zero-initialized arena, with the
// same structure on every device.
// training_config.h defines the symbols: pre-activation a, unit output h, delta δ, error norm E,
// perturbation noise z, and the penalty's Ω, θ* and ω.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "kernels/network/core/trainer.h"

namespace learnsim::network {

inline constexpr int kFloatsPerCacheLine = 16;  // floats in a cache line, and in the widest vector

// The location of an array within the arena.
template <class T>
struct ArenaOffset {
  std::ptrdiff_t offset = 0;  // in bytes
};

// A row-major matrix. Each row is aligned to a cache line, and its padding stays 0, except in the
// masks.
struct ArenaMatrix {
  ArenaOffset<float> origin;
  std::ptrdiff_t stride = 0;
};

struct TrialArena {
  std::byte* base;
  std::uint64_t seed;
  std::uint32_t trial_index;

  template <class T>
  LEARNSIM_INLINE T* operator[](ArenaOffset<T> arena_offset) const {
    return reinterpret_cast<T*>(base + arena_offset.offset);
  }
  LEARNSIM_INLINE float* get_element(const ArenaMatrix& matrix, int row, int column = 0) const {
    return (*this)[matrix.origin] + row * matrix.stride + column;
  }
  LEARNSIM_INLINE Stream get_stream(StreamId stream_id, int layer = 0) const {
    return {seed, trial_index, get_layer_stream_id(stream_id, layer)};
  }
};

// A gate (dropout rule) that depends only on independently sampled noise has one mask per example.
// The others have one per step.
LEARNSIM_INLINE constexpr bool has_per_example_masks(unsigned requirements) {
  return (requirements & ~kNeedsKeepFraction) == kNeedsNoise;
}

// The example in one row of the batch.
struct BatchExample {
  std::uint32_t image_index;
  int target;
  int task;
  OutputRange active_outputs;
};

// A hidden layer or the output layer. The bias is the weight of an extra input that is always 1.
struct Layer {
  int index;
  int fan_in;
  int bias_index;  // the index of the bias input, which follows the other inputs' padding
  int unit_count;
  ArenaMatrix weights;               // [input][unit]
  ArenaOffset<WeightMargin> margin;  // the distance of the weights from the divergence limit

  // The following matrices have a row for each example.
  ArenaMatrix inputs;
  ArenaMatrix pre_activations;  // a; in the backward pass, ∂loss/∂(gated output)
  ArenaMatrix
      deltas;  // δ; in a hidden layer, initially the activation's derivative times the masks

  // The gradient estimator's scratch buffers, allocated only if its traits request them.
  ArenaMatrix unit_scratch;    // [example][unit], with an extra column for the bias input
  ArenaMatrix weight_scratch;  // the same shape as `weights`, or [output][unit]

  // The remaining members are for hidden layers only.
  ArenaMatrix outputs;           // h; aliases pre_activations, unless the estimator needs those
  ArenaMatrix gated_outputs;     // h times the dropout mask; aliases the next layer's inputs
  ArenaMatrix context_masks;     // [task][unit], 1 or 0
  ArenaMatrix masks;             // [example][unit], 1 or 0; allocated only for per-example masks
  ArenaOffset<float> step_mask;  // the step's mask, or example 0's; in evaluation, the output scale
  ArenaOffset<float> unit_values;        // the gate's running estimate of each unit's importance
  std::ptrdiff_t value_residual_offset;  // in floats, from a unit value to its Kahan residual
  ArenaOffset<int> usage_counts;
  ArenaOffset<float> value_credits;  // [example]: the next layer's Σ|δ| over the norm of the output
                                     // error, which updates unit_values
};

// Consecutive layers. Like LayerList, it is usable in device code, which std::span is not.
struct LayerRange {
  const Layer* first;
  const Layer* past_last;

  LEARNSIM_INLINE const Layer* begin() const { return first; }
  LEARNSIM_INLINE const Layer* end() const { return past_last; }
  LEARNSIM_INLINE const Layer& back() const { return past_last[-1]; }
};

// The hidden layers, followed by the output layer.
struct LayerList {
  int count;
  Layer entries[kMaxHiddenLayerCount + 1];

  LEARNSIM_INLINE std::size_t size() const { return count; }
  LEARNSIM_INLINE const Layer* data() const { return entries; }
  LEARNSIM_INLINE const Layer* begin() const { return entries; }
  LEARNSIM_INLINE const Layer* end() const { return entries + count; }
  LEARNSIM_INLINE const Layer& front() const { return entries[0]; }
  LEARNSIM_INLINE const Layer& back() const { return entries[count - 1]; }
  LEARNSIM_INLINE const Layer& operator[](std::ptrdiff_t index) const { return entries[index]; }
};

// The offset in floats from a weight to each of its state variables, or 0 if the configuration does
// not use that variable.
struct ParameterStateOffsets {
  // m and v are the optimizer's first and second moments (OptimizerSettings).
  std::ptrdiff_t m;
  std::ptrdiff_t v;
  std::ptrdiff_t importance;     // Ω
  std::ptrdiff_t anchor;         // θ*
  std::ptrdiff_t path_integral;  // ω
  std::ptrdiff_t residual;       // from the weight, or any variable above, to its Kahan residual
  std::ptrdiff_t snapshot;       // to the weight as it was at the last snapshot_weights()
};

// The number of sums that Trainer::measure() computes for each layer.
inline constexpr int kMeasuredSumsPerLayer = 5;

// The location of every array. It is plain data, so a kernel can take it as a parameter.
struct StepLayout {
  int max_row_count;  // the largest batch, in training or evaluation
  LayerList layers;
  std::ptrdiff_t
      parameter_count;  // the floats of all padded weights, which come first in the arena
  ParameterStateOffsets state_offsets = {};

  ArenaOffset<int> pixel_to_input;  // [task][stored pixel]: its input index
  ArenaOffset<BatchExample> examples;
  ArenaOffset<float> scaled_squared_errors;  // [example]: (E × kErrorScale)²
  ArenaOffset<float>
      example_scalars;              // [example]: its loss in evaluation; δ / z in node perturbation
  ArenaOffset<int> is_correct;      // [example]
  ArenaOffset<float> batch_scalar;  // in weight perturbation, the sum of example_scalars
  ArenaOffset<OnlineScores> online_scores;
  ArenaOffset<CusumDetector> detector;
  ArenaOffset<float> rate;

  ArenaOffset<int> correct_counts;            // [task][class]
  ArenaOffset<double> loss_sums;              // [task]
  ArenaOffset<int> diverged;                  // set permanently to 1 when the trial diverges
  ArenaOffset<float> squared_weight_changes;  // [unit]

  std::ptrdiff_t byte_count = 0;
};

// An array of the arena, as rows of 32-bit words.
struct ArenaArray {
  ArenaMatrix matrix;
  int row_count;
};

// A compact arena is the fused GPU engine's working copy of a trial, which has to fit in shared
// memory. It has room for one example, pads its rows to 16 bytes instead of a cache line, and omits
// the first layer's weights and inputs, and what only measurements use.
enum class ArenaKind { kFull, kCompact };

struct ArenaLayout : StepLayout {
  // Evaluation processes at most `evaluation_batch_size` examples per batch.
  ArenaLayout(const TrainingConfig& config, int evaluation_batch_size,
              ArenaKind kind = ArenaKind::kFull);

  bool has_first_layer_access = false;  // EstimatorTraits::accesses_first_layer_weights

  // A training step does not use the following arrays.
  ArenaOffset<std::uint32_t> class_order;  // the shuffle of TrainingConfig::shuffled_class_count
  ArenaMatrix measured_terms;              // [layer][weight row or unit]
  ArenaOffset<double> measured_sums;       // [layer][sum]
  // For alignment: the offsets in floats from a weight to its estimated and its exact gradient.
  std::ptrdiff_t estimate_offset = 0;
  std::ptrdiff_t gradient_offset = 0;

  // Every array. An index means the same array in both kinds of arena; an omitted one is empty.
  std::vector<ArenaArray> arrays;

 private:
  template <class T>
  ArenaOffset<T> allocate(std::ptrdiff_t count);
  ArenaMatrix allocate(int row_count, int column_count);
  std::ptrdiff_t duplicate_arrays(std::size_t array_count, bool is_omitted = false);

  int alignment_;  // in floats
};

// The offsets of the variables in NetworkState::parameter_state.
std::vector<std::ptrdiff_t> get_state_offsets(const ArenaLayout& layout);
// Reorders the weights, or one of their state variables, from the arena's order to that of
// NetworkState: the weights, followed by the output biases.
std::vector<float> to_canonical_order(const ArenaLayout& layout,
                                      const std::vector<float>& arena_weights);
void write_network_state(const ArenaLayout& layout, const NetworkState& network,
                         const TrialArena& trial);

// The maximum number of examples per evaluation batch on a GPU.
inline constexpr int kGpuEvaluationBatchSize = 256;
// The number of trials in each cuBLAS call, which does not depend on the trial count.
int get_gpu_group_size(const ArenaLayout& layout);

}  // namespace learnsim::network

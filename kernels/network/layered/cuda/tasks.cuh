// The tasks that run the layered engine's ops (per-element functions; see layered/backend.h) on a
// GPU, and the ops that only the GPU needs. A "gate" is a dropout rule, and a "quad" is four
// consecutive floats.
//
// A task is the device code of one back-end call. The kernel (task_kernel.cuh) calls
// task.run(trial, item) for each item, on kThreadsPerItem threads: one, a warp or a whole block.
#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/cuda/blas.h"
#include "kernels/cuda/reductions.cuh"
#include "kernels/network/core/cuda_gate.cuh"
#include "kernels/network/layered/backend.h"
#include "kernels/network/layered/cuda/vector_math.cuh"

namespace learnsim::network {

inline constexpr int kOpThreadsPerBlock = 256;
inline constexpr int kOpWarpsPerBlock = kOpThreadsPerBlock / gpu::kWarpSize;

__device__ __forceinline__ int get_lane_index() { return threadIdx.x % gpu::kWarpSize; }

// The row and the first column of the four matrix elements that one thread processes.
struct QuadPosition {
  __device__ __forceinline__ QuadPosition(int index, int column_count)
      : row(index / ceil_div(column_count, kQuadSize)),
        column(index % ceil_div(column_count, kQuadSize) * kQuadSize) {}

  int row;
  int column;
};

// Runs a 1D op.
template <class Op>
struct ItemTask {
  static constexpr int kThreadsPerItem = 1;

  Op op;

  __device__ __forceinline__ void run(const TrialArena& trial, int item) const {
    op.template run<OpMath>(trial, item);
  }
};

// Runs a 2D op, with one item per quad.
template <class Op>
struct MatrixTask {
  static constexpr int kThreadsPerItem = 1;

  Op op;
  int column_count;

  __device__ __forceinline__ void run(const TrialArena& trial, int item) const {
    const QuadPosition position(item, column_count);
    op.template run<FloatsMath>(trial, position.row, position.column);
  }
};

// Runs a reduction op, with one item per row.
template <class Op>
struct ReductionTask {
  static constexpr int kThreadsPerItem = gpu::kWarpSize;

  Op op;
  int column_count;

  __device__ __forceinline__ void run(const TrialArena& trial, int row) const {
    Floats sums;
    for (int column = kQuadSize * get_lane_index(); column < column_count;
         column += kQuadSize * gpu::kWarpSize) {
      sums += op.template compute_term<FloatsMath>(trial, row, column);
    }
    const float sum = gpu::warp_reduce_sum(sums.sum());
    if (get_lane_index() == 0) op.finish_row(trial, row, sum);
  }
};

// Runs an update op, with one item per quad of weights. `gradients` holds the weight gradients that
// cuBLAS computed for the launch's networks.
template <class Op>
struct UpdateFromGemmTask {
  static constexpr int kThreadsPerItem = 1;

  Op op;
  ArenaMatrix weights;
  int unit_count;
  gpu::StridedBatch gradients;

  __device__ __forceinline__ void run(const TrialArena& trial, int item) const {
    const auto [input, unit] = QuadPosition(item, unit_count);
    op.template run<FloatsMath>(
        trial, trial.get_element(weights, input, unit),
        FloatsMath::load_floats(gradients.data + blockIdx.x * gradients.batch_stride +
                                input * gradients.row_stride + unit));
  }
};

// Like UpdateFromGemmTask, but for small batches, where computing the gradient is cheaper than
// loading it. With `skip_zero_gradients`, four weights whose gradients are all 0 are not accessed.
template <class Op>
struct SmallBatchUpdateTask {
  static constexpr int kThreadsPerItem = 1;

  Op op;
  Layer layer;
  int row_count;
  bool skip_zero_gradients;

  __device__ __forceinline__ void run(const TrialArena& trial, int item) const {
    const auto [input, unit] = QuadPosition(item, layer.unit_count);
    Floats sum;
#pragma unroll 1
    for (int row = 0; row < row_count; ++row) {
      sum += *trial.get_element(layer.inputs, row, input) *
             FloatsMath::load_floats(trial.get_element(layer.deltas, row, unit));
    }
    if (skip_zero_gradients && sum.is_zero()) return;
    op.template run<FloatsMath>(trial, trial.get_element(layer.weights, input, unit), sum);
  }
};

// Scales a layer's deltas so that inputsᵀ × deltas is the weight change of a vanilla SGD step.
template <class Op>
struct ScaleDeltas {
  Op update;
  ArenaMatrix deltas;

  template <class Math>
  __device__ __forceinline__ void run(const TrialArena& trial, int row, int column) const {
    float* delta = trial.get_element(deltas, row, column);
    Math::store_floats(update.get_sgd_factor(trial) * Math::load_floats(delta), delta);
  }
};

// Returns the largest magnitude in the first `row_count` rows, or NaN if they contain one. All
// threads of the block must call it.
__device__ __forceinline__ float find_block_max(const TrialArena& trial, const ArenaMatrix& matrix,
                                                int row_count) {
  const float* values = trial.get_element(matrix, 0);
  std::int32_t bits = 0;
#pragma unroll 4
  for (std::ptrdiff_t index = std::ptrdiff_t{kQuadSize} * threadIdx.x;
       index < row_count * matrix.stride; index += std::ptrdiff_t{kQuadSize} * kOpThreadsPerBlock) {
    const Floats quad = FloatsMath::load_floats(values + index);
#pragma unroll
    for (int k = 0; k < kQuadSize; ++k) bits = max(bits, to_magnitude_bits(quad.values[k]));
  }
  bits = gpu::warp_reduce(bits, [](int a, int b) { return max(a, b); });
  std::int32_t* warp_maxima = gpu::get_shared_memory<std::int32_t>();
  __syncthreads();
  if (get_lane_index() == 0) warp_maxima[threadIdx.x / gpu::kWarpSize] = bits;
  __syncthreads();
  for (int warp = 0; warp < kOpWarpsPerBlock; ++warp) bits = max(bits, warp_maxima[warp]);
  return from_magnitude_bits(bits);
}

// A single item. Runs after cuBLAS has added inputsᵀ × deltas to the weights, and sets `diverged`
// if a weight is out of range.
struct CheckSgdStepTask {
  static constexpr int kThreadsPerItem = kOpThreadsPerBlock;
  static constexpr std::size_t kSharedBytes = kOpWarpsPerBlock * sizeof(std::int32_t);

  Layer layer;
  int row_count;
  float max_first_input;
  ArenaOffset<int> diverged;

  __device__ __forceinline__ void run(const TrialArena& trial, int /*item*/) const {
    if (*trial[diverged] != 0) return;
    WeightMargin margin = *trial[layer.margin];
    const float max_input =
        layer.index == 0 ? max_first_input : find_block_max(trial, layer.inputs, row_count);
    const bool out_of_range = margin.check_step(
        static_cast<float>(row_count) * max_input * find_block_max(trial, layer.deltas, row_count),
        [&] { return find_block_max(trial, layer.weights, layer.bias_index + 1); });
    if (threadIdx.x != 0) return;
    *trial[layer.margin] = margin;
    if (out_of_range) *trial[diverged] = 1;
  }
};

// A single item. Shared memory holds the WarpGate in the first kGateWordCount words, followed by
// one word per unit.
template <class Gate>
struct GateTask {
  static constexpr int kThreadsPerItem = gpu::kWarpSize;
  static constexpr int kGateWordCount = kQuadSize;
  static_assert(sizeof(WarpGate) <= kGateWordCount * sizeof(std::int32_t));

  MaskParams params;

  std::size_t get_shared_bytes() const {
    return (kGateWordCount + round_up(params.layer.unit_count, gpu::kWarpSize)) *
           sizeof(std::int32_t);
  }

  __device__ __forceinline__ void run(const TrialArena& trial, int /*item*/) const {
    const Layer& layer = params.layer;
    WarpGate& gate = *gpu::get_shared_memory<WarpGate>();
    std::int32_t* keep_mask = gpu::get_shared_memory<std::int32_t>() + kGateWordCount;
    if (get_lane_index() == 0) gate = {};
    __syncwarp();
    gate.compute_mask<Gate>(trial.get_stream(params.stream_id, layer.index), params.settings,
                            params.step, trial[layer.unit_values], trial[layer.usage_counts],
                            keep_mask);
    for (int unit = get_lane_index(); unit < layer.unit_count; unit += gpu::kWarpSize) {
      trial[params.mask][unit] = static_cast<float>(keep_mask[unit]);
    }
  }
};

// One item per example.
struct LoadImagesTask {
  static constexpr int kThreadsPerItem = gpu::kWarpSize;

  InputLoadParams params;

  __device__ __forceinline__ void run(const TrialArena& trial, int row) const {
    const std::ptrdiff_t pixel_count = std::ptrdiff_t{params.inputs.height} * params.inputs.width;
    const BatchExample example = trial[params.examples][row];
    const int* __restrict__ input_indices =
        trial[params.pixel_to_input] + example.task * pixel_count;
    float* __restrict__ inputs = trial.get_element(params.layer.inputs, row);
    if (pixel_count < params.layer.fan_in) {
      for (int index = get_lane_index(); index < params.layer.fan_in; index += gpu::kWarpSize) {
        inputs[index] = params.normalization.apply(0);
      }
      __syncwarp();
    }
    const auto load = [&](const auto* __restrict__ features) {
#pragma unroll 4
      for (int index = get_lane_index(); index < pixel_count; index += gpu::kWarpSize) {
        inputs[input_indices[index]] =
            params.normalization.apply(static_cast<float>(features[index]));
      }
    };
    params.inputs.real_valued ? load(params.features.values + example.image_index * pixel_count)
                              : load(params.features.bytes + example.image_index * pixel_count);
  }
};

// Base of the ops that have one item per four units of each example.
struct DrawQuads {
  Layer layer;
  std::uint32_t step;

  LEARNSIM_INLINE int get_quad_count() const { return ceil_div(layer.unit_count, kQuadSize); }
};

struct DrawUniforms : DrawQuads {
  template <class Math>
  __device__ __forceinline__ void run(const TrialArena& trial, int item) const {
    reinterpret_cast<Quad*>(
        trial.get_element(layer.masks, item / get_quad_count()))[item % get_quad_count()] =
        draw_uniform_quad(trial.get_stream(StreamId::kGate, layer.index), step, item);
  }
};

struct DrawNormals : DrawQuads {
  template <class Math>
  __device__ __forceinline__ void run(const TrialArena& trial, int item) const {
    const int row = item / get_quad_count();
    const int end = kQuadSize * row * get_quad_count() + layer.unit_count;
    reinterpret_cast<Quad*>(trial.get_element(layer.deltas, row))[item % get_quad_count()] =
        gpu::generate_normal_block<float>(trial.get_stream(StreamId::kPerturbation, layer.index),
                                          step, item, end);
  }
};

// For row_count <= kMaxSmallBatchRows the product is bound by weight loads, so SmallBatchForward
// and SmallBatchBackward skip weights whose input, or masked activation derivative, is 0.
// SmallBatchForward has one item per (example, unit) pair.
struct SmallBatchForward {
  Layer layer;
  ArenaMatrix from;
  ArenaMatrix to;

  template <class Math>
  __device__ __forceinline__ void run(const TrialArena& trial, int item) const {
    constexpr int kLoadsInFlight = kFloatsPerCacheLine;
    const int row = item / layer.unit_count;
    const int unit = item % layer.unit_count;
    const float* inputs = trial.get_element(from, row);
    float sum =
        inputs[layer.bias_index] * *trial.get_element(layer.weights, layer.bias_index, unit);
    for (int first = 0; first < layer.bias_index; first += kLoadsInFlight) {
      const auto input_chunk =
          *reinterpret_cast<const gpu::PackedArray<float, kLoadsInFlight>*>(inputs + first);
      float weights[kLoadsInFlight];
#pragma unroll
      for (int k = 0; k < kLoadsInFlight; ++k) {
        weights[k] =
            input_chunk.values[k] != 0 ? *trial.get_element(layer.weights, first + k, unit) : 0;
      }
#pragma unroll
      for (int k = 0; k < kLoadsInFlight; ++k) sum += input_chunk.values[k] * weights[k];
    }
    *trial.get_element(to, row, unit) = sum;
  }
};

// A reduction over the layer's units, with one row per (example, input) pair.
struct SmallBatchBackward {
  Layer layer;
  ArenaMatrix derivatives;
  ArenaMatrix sums;

  template <class Math>
  __device__ __forceinline__ Floats compute_term(const TrialArena& trial, int pair_index,
                                                 int unit) const {
    const int row = pair_index / layer.fan_in;
    const int input = pair_index % layer.fan_in;
    if (*trial.get_element(derivatives, row, input) == 0) return 0;
    return Math::load_floats(trial.get_element(layer.deltas, row, unit)) *
           Math::load_floats(trial.get_element(layer.weights, input, unit));
  }
  __device__ __forceinline__ void finish_row(const TrialArena& trial, int pair_index,
                                             float sum) const {
    *trial.get_element(sums, pair_index / layer.fan_in, pair_index % layer.fan_in) = sum;
  }
};

// A 1D op with one item per 32-bit word. It copies each network's `source` to `words`,
// contiguously.
struct GatherWords {
  ArenaOffset<std::uint32_t> source;
  std::size_t word_count;
  std::uint32_t* words;

  template <class Math>
  __device__ __forceinline__ void run(const TrialArena& trial, int item) const {
    words[blockIdx.x * word_count + item] = trial[source][item];
  }
};

}  // namespace learnsim::network

// The kernels of the fused evaluation. A thread block takes one tile of images through all the
// layers of one network, a slice of units at a time. A tile's result does not depend on the grid.
#pragma once

#include <cmath>
#include <cstdint>

#include "kernels/cuda/reductions.cuh"
#include "kernels/network/core/cuda_math.cuh"
#include "kernels/network/layered/cuda/arenas.h"
#include "kernels/network/layered/cuda/fused_evaluation.h"
#include "kernels/network/layered/cuda/slice_product.cuh"
#include "kernels/network/layered/training_ops.h"

// Offsets within a tile are small, and 64-bit products would cost registers.
// NOLINTBEGIN(bugprone-implicit-widening-of-multiplication-result)
namespace learnsim::network {

// The start of the block's shared memory. The workspace follows, if it fits.
struct EvaluationStorage {
  StagedChunks staged;
  float biases[kWideSliceWidth];
  float unit_factors[kWideSliceWidth];  // the output scale times the context mask
  double reduction_scratch[2 * ImageTile::kMaxGroupCount];
};

// The state of one thread while its block evaluates a tile.
class TileEvaluation {
 public:
  __device__ __forceinline__ TileEvaluation(const EvaluationParams& params, const TrialArena& trial,
                                            const TaskTile& task_tile)
      : params_(params),
        trial_(trial),
        tile_(task_tile),
        storage_(*gpu::get_shared_memory<EvaluationStorage>()) {}

  __device__ __forceinline__ void compute_logits() {
    for (int index = 0; index < params_.layer_count; ++index) {
      const Layer& layer = params_.layers[index];
      // Weights are loaded in aligned groups of four.
      int unit = is_output(layer) ? tile_.active_outputs.first / 4 * 4 : 0;
      const int end = is_output(layer) ? tile_.active_outputs.end : layer.unit_count;
      float max_magnitudes[kRowsPerLane] = {};
      for (; end - unit > kNarrowSliceWidth; unit += kWideSliceWidth)
        compute_slice<kWideSliceWidth>(layer, unit, min(end - unit, kWideSliceWidth),
                                       max_magnitudes);
      if (unit < end) compute_slice<kNarrowSliceWidth>(layer, unit, end - unit, max_magnitudes);
#pragma unroll
      for (int r = 0; r < kRowsPerLane; ++r) {
        const float peak =
            gpu::warp_reduce<1, 4>(max_magnitudes[r], [](float a, float b) { return fmaxf(a, b); });
        row_scales_[r] = gpu::get_half_scale(peak).factor;
        has_overflow_ |= peak == INFINITY;
      }
    }
    __syncwarp();
  }

  // Adds the tile's correct images to the arena's count, and writes its total loss.
  __device__ __forceinline__ void score_logits(double* loss) const {
    double sums[2] = {has_overflow_ ? INFINITY : 0, 0};  // the loss and the correct count
    if (static_cast<int>(threadIdx.x) < tile_.images.image_count) {
      const int active_count = tile_.active_outputs.end - tile_.active_outputs.first;
      const BatchExample example = {
          0, tile_.target - tile_.active_outputs.first, tile_.task, {0, active_count}};
      float* logits = get_warp_matrix(params_.layer_count - 1) +
                      get_lane() * EvaluationPlan::get_logit_stride(active_count);
      Losses::visit(params_.loss, [&]<class Loss>(Loss) {
        const LogitSummary summary = compute_loss_terms<GpuMath, Loss>(example, logits, logits);
        sums[0] += compute_loss<Loss>(summary.terms, summary.target_logit, summary.max_other_logit);
        sums[1] = summary.target_logit > summary.max_other_logit ? 1 : 0;
      });
    }
    for (double& sum : sums) sum = gpu::warp_reduce_sum(sum);
    gpu::threadblock_reduce_sum(sums, ImageTile::kMaxGroupCount, storage_.reduction_scratch);
    if (threadIdx.x != 0) return;
    *loss = sums[0];
    atomicAdd(
        trial_[params_.correct_counts] + tile_.task * params_.class_count + tile_.images.label,
        static_cast<int>(sums[1]));
  }

 private:
  static __device__ __forceinline__ int get_lane() { return threadIdx.x % gpu::kWarpSize; }
  static __device__ __forceinline__ int get_warp() { return threadIdx.x / gpu::kWarpSize; }

  __device__ __forceinline__ bool is_output(const Layer& layer) const {
    return layer.index + 1 == params_.layer_count;
  }

  // The warp's rows of the outputs of layer `layer_index`.
  __device__ __forceinline__ float* get_warp_matrix(int layer_index) const {
    const int (&strides)[2] = params_.plan.max_strides;
    const std::ptrdiff_t group_size = ImageTile::kGroupSize * (strides[0] + strides[1]);
    float* workspace =
        params_.workspaces == nullptr
            ? reinterpret_cast<float*>(&storage_ + 1)
            : params_.workspaces + group_size * ImageTile::kMaxGroupCount * blockIdx.x;
    return workspace + get_warp() * group_size +
           layer_index % 2 * ImageTile::kGroupSize * strides[0];
  }

  // Computes `unit_count` units from `first_unit`. `max_magnitudes` has the largest magnitude of a
  // hidden layer's outputs in each of the lane's rows.
  template <int kWidth>
  __device__ __forceinline__ void compute_slice(const Layer& layer, int first_unit, int unit_count,
                                                float (&max_magnitudes)[kRowsPerLane]) const {
    __syncthreads();  // the previous slice no longer needs `storage_`
    stage_unit_constants(layer, first_unit, unit_count);
    const WeightSlice slice = {trial_.get_element(layer.weights, 0, first_unit),
                               layer.weights.stride, unit_count};
    const bool has_rows = get_warp() < tile_.images.get_group_count();
    SliceSums<kWidth> sums = {};
    if (layer.index == 0) {
      const PixelInputs inputs(
          tile_.images, params_.pixel_indices, params_.image_bytes,
          trial_[params_.pixel_to_input] + std::ptrdiff_t{tile_.task} * params_.pixel_count);
      threadblock_multiply_slice<kWidth>(sums, inputs, slice, has_rows, storage_.staged);
    } else {
      const int stride = EvaluationPlan::get_hidden_stride(layer.fan_in);
      const HiddenInputs inputs = {
          ceil_div(layer.fan_in, ImageTile::kChunkSize), layer.fan_in,
          get_warp_matrix(layer.index - 1) + get_lane() / 4 * stride + get_lane() % 4 * 2, stride,
          row_scales_};
      threadblock_multiply_slice<kWidth>(sums, inputs, slice, has_rows, storage_.staged);
    }
    if (!has_rows) return;

    float scales[kRowsPerLane];
#pragma unroll
    for (int r = 0; r < kRowsPerLane; ++r)
      scales[r] = layer.index == 0 ? params_.pixel_scale : 1 / row_scales_[r];
    for_each_pair<kWidth>(sums, kWidth, [&](int r, int column, float& first, float& second) {
      const float2 biases = *reinterpret_cast<const float2*>(storage_.biases + column);
      first = first * scales[r] + biases.x;
      second = second * scales[r] + biases.y;
    });
    if (is_output(layer)) return store_logits<kWidth>(sums, layer, first_unit, unit_count);
    Activations::visit(params_.activation, [&]<class Activation>(Activation) {
      for_each_pair<kWidth>(sums, kWidth, [](int, int, float& first, float& second) {
        first = Activation::template compute_output<GpuMath>(first);
        second = Activation::template compute_output<GpuMath>(second);
      });
    });
    const int stride = EvaluationPlan::get_hidden_stride(layer.unit_count);
    float* outputs = get_warp_matrix(layer.index) + get_lane() / 4 * stride + first_unit;
    for_each_pair<kWidth>(sums, unit_count, [&](int r, int column, float first, float second) {
      const float2 factors = *reinterpret_cast<const float2*>(storage_.unit_factors + column);
      const float2 pair = {first * factors.x, second * factors.y};
      max_magnitudes[r] = fmaxf(max_magnitudes[r], fmaxf(fabsf(pair.x), fabsf(pair.y)));
      *reinterpret_cast<float2*>(outputs + 8 * r * stride + column) = pair;
    });
  }

  // The constants of padding units are 0.
  __device__ __forceinline__ void stage_unit_constants(const Layer& layer, int first_unit,
                                                       int unit_count) const {
    const int column = threadIdx.x;
    if (column >= kWideSliceWidth) return;
    const int unit = first_unit + column;
    const float* biases = layer.index == 0 ? trial_[params_.first_layer_biases]
                                           : trial_.get_element(layer.weights, layer.bias_index);
    storage_.biases[column] = column < unit_count ? biases[unit] : 0;
    storage_.unit_factors[column] =
        column < unit_count && !is_output(layer)
            ? trial_[layer.step_mask][unit] *
                  *trial_.get_element(layer.context_masks, tile_.task, unit)
            : 0;
  }

  template <int kWidth>
  __device__ __forceinline__ void store_logits(SliceSums<kWidth>& sums, const Layer& layer,
                                               int first_unit, int unit_count) const {
    const OutputRange active = tile_.active_outputs;
    const int stride = EvaluationPlan::get_logit_stride(active.end - active.first);
    float* logits = get_warp_matrix(layer.index) + get_lane() / 4 * stride;
    const auto store = [&](int r, int unit, float logit) {
      if (active.first <= unit && unit < active.end)
        logits[8 * r * stride + unit - active.first] = logit;
    };
    for_each_pair<kWidth>(sums, unit_count, [&](int r, int column, float first, float second) {
      store(r, first_unit + column, first);
      store(r, first_unit + column + 1, second);
    });
  }

  // Calls body(r, column, first, second) for the lane's pairs of adjacent sums, in its row r, up to
  // `column_count` rounded up to kMmaColumns.
  template <int kWidth, class Body>
  static __device__ __forceinline__ void for_each_pair(SliceSums<kWidth>& sums, int column_count,
                                                       const Body& body) {
#pragma unroll
    for (int n = 0; n < kWidth / kMmaColumns; ++n) {
      if (n * kMmaColumns >= column_count) break;
#pragma unroll
      for (int r = 0; r < kRowsPerLane; ++r) {
        body(r, n * kMmaColumns + get_lane() % 4 * 2, sums[r / 2][n][r % 2 * 2],
             sums[r / 2][n][r % 2 * 2 + 1]);
      }
    }
  }

  const EvaluationParams& params_;
  const TrialArena trial_;
  const TaskTile& tile_;
  EvaluationStorage& storage_;
  // The powers of two that take the previous layer's outputs into the range of halves.
  float row_scales_[kRowsPerLane] = {};
  bool has_overflow_ = false;
};

// The networks of one launch.
struct NetworkRange {
  GpuArenas arenas;
  unsigned first;
  unsigned count;

  __device__ __forceinline__ TrialArena get_trial(unsigned index) const {
    return arenas.get_trial(first + index);
  }
};

// `tile_losses` is [network][tile]. Neighboring blocks share a network's weights in the L2 cache.
__global__ void __launch_bounds__(kEvaluationThreadCount, 1)
    evaluate_tiles(const __grid_constant__ EvaluationParams params, NetworkRange networks,
                   double* tile_losses) {
  for (unsigned index = blockIdx.x; index < networks.count * params.tile_count;
       index += gridDim.x) {
    TileEvaluation evaluation(params, networks.get_trial(index / params.tile_count),
                              params.tiles[index % params.tile_count]);
    evaluation.compute_logits();
    evaluation.score_logits(tile_losses + index);
  }
}

// Adds the contribution of blank pixels to the biases, with one thread per unit and network.
__global__ void compute_first_layer_biases(const __grid_constant__ EvaluationParams params,
                                           NetworkRange networks, float zero_pixel_input) {
  const Layer& layer = params.layers[0];
  const unsigned index = blockIdx.x * blockDim.x + threadIdx.x;
  if (index / layer.unit_count >= networks.count) return;
  const TrialArena trial = networks.get_trial(index / layer.unit_count);
  const int unit = index % layer.unit_count;
  double sum = 0;
#pragma unroll 16
  for (int input = 0; input < layer.fan_in; ++input)
    sum += *trial.get_element(layer.weights, input, unit);
  trial[params.first_layer_biases][unit] = static_cast<float>(
      *trial.get_element(layer.weights, layer.bias_index, unit) + zero_pixel_input * sum);
}

// Sums each task's tiles in order, with one thread per tile and network.
__global__ void sum_tile_losses(const __grid_constant__ EvaluationParams params,
                                NetworkRange networks, const double* tile_losses) {
  const unsigned index = blockIdx.x * blockDim.x + threadIdx.x;
  if (index / params.tile_count >= networks.count) return;
  const TaskTile& tile = params.tiles[index % params.tile_count];
  if (tile.summed_count == 0) return;
  double sum = 0;
  for (int i = 0; i < tile.summed_count; ++i) sum += tile_losses[index + i];
  const TrialArena trial = networks.get_trial(index / params.tile_count);
  trial[params.loss_sums][tile.task] += sum;
  if (!(sum < INFINITY)) *trial[params.diverged] = 1;
}

}  // namespace learnsim::network
// NOLINTEND(bugprone-implicit-widening-of-multiplication-result)

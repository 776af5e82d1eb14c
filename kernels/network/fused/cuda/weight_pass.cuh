// The fused engine's pass over the first layer's weights, which applies one block of steps and
// projects the inputs of the next. block_state.h defines the symbols.
//
// Both products run on tensor cores. A byte is exact in half precision. The other factor is scaled
// by a power of two and split into two halves, which keeps 22 bits at any magnitude. Tensor cores
// truncate their sums, so they accumulate only short chains, and never into W.
#pragma once

#include <cstdint>

#include "kernels/network/fused/cuda/block_state.h"
#include "kernels/network/fused/cuda/warp_tiles.cuh"

// Offsets within a trial fit in 32 bits, which are faster.
// NOLINTBEGIN(bugprone-implicit-widening-of-multiplication-result)
namespace learnsim::network {

// A warp takes a tile of 16 rows through all the inputs, and a lane has two rows of it. These are
// the weights of two adjacent units or, with momentum, the weights and the momenta of one unit.
template <int kStateCount, bool kIsCompensated>
class WeightPass : WarpTiles {
 public:
  static constexpr int kThreadCount = 2 * kStepsPerGpuBlock;
  static constexpr int kUnitsPerWarp = kTileSize / kStateCount;
  static constexpr int kUnitsPerThreadBlock = kThreadCount / gpu::kWarpSize * kUnitsPerWarp;
  static constexpr int kTilesPerStage = 2;

  // A stage holds consecutive inputs of every step, as halves. The padding avoids bank conflicts.
  struct alignas(16) Stage {
    using Rows = std::uint16_t[kStepsPerGpuBlock][kTilesPerStage * kTileSize + 8];
    Rows previous;
    Rows next;
  };
  struct SharedStorage {
    Stage stages[2];
  };

  __device__ __forceinline__ explicit WeightPass(const BlockParams& block)
      : block_(block),
        layer_(block.inputs.layer),
        unit_(blockIdx.y * kUnitsPerThreadBlock + threadIdx.x / gpu::kWarpSize * kUnitsPerWarp +
              get_lane() / 4 * (kRowCount / kStateCount)),
        weights_(block.arenas.get_trial(blockIdx.x).get_element(layer_.weights, 0, unit_)) {}

  __device__ __forceinline__ void run() {
    const BlockHeader& header = block_.get_header(blockIdx.x);
    const int tile_count = layer_.bias_index / kTileSize;
    // The other warps only help to stage the inputs.
    const bool is_active_warp = unit_ / kUnitsPerWarp * kUnitsPerWarp < layer_.unit_count;

    // Each thread stages one tile of one step, from both blocks.
    const int staged_step = threadIdx.x / kTilesPerStage;
    const int staged_tile = threadIdx.x % kTilesPerStage;
    const auto* previous_image = reinterpret_cast<const uint4*>(
        has_update() ? header.images[1 - block_.parity][staged_step] : nullptr);
    const auto* next_image = reinterpret_cast<const uint4*>(
        has_projection() ? header.images[block_.parity][staged_step] : nullptr);
    uint4 previous_bytes = {};
    uint4 next_bytes = {};
    const auto prefetch_bytes = [&](int first_tile) {
      if (first_tile + staged_tile >= tile_count) return;
      if (has_update()) previous_bytes = __ldg(previous_image + first_tile + staged_tile);
      if (has_projection()) next_bytes = __ldg(next_image + first_tile + staged_tile);
    };
    prefetch_bytes(0);

    Tile prefetched[kTilesPerStage];
#pragma unroll
    for (int tile = 0; tile < kTilesPerStage; ++tile) prefetched[tile] = load_tile(tile, 0);
    if (is_active_warp && has_update()) load_gradients(header);

#pragma unroll 1
    for (int first_tile = 0; first_tile < tile_count; first_tile += kTilesPerStage) {
      // The stages alternate, so one barrier also separates these writes from the earlier reads.
      Stage& stage =
          gpu::get_shared_memory<SharedStorage>()->stages[first_tile / kTilesPerStage % 2];
      store_halves(previous_bytes, &stage.previous[staged_step][staged_tile * kTileSize]);
      store_halves(next_bytes, &stage.next[staged_step][staged_tile * kTileSize]);
      prefetch_bytes(first_tile + kTilesPerStage);
      __syncthreads();
#pragma unroll
      for (int index = 0; index < kTilesPerStage; ++index) {
        const int tile = first_tile + index;
        if (!is_active_warp || tile >= tile_count) break;
        Tile values = prefetched[index];
        prefetched[index] = load_tile(tile + kTilesPerStage, 0);
        if (has_update()) update_tile(stage.previous, index * kTileSize, tile, values);
        if (has_projection()) project_tile(stage.next, index * kTileSize, values);
      }
    }
    if (is_active_warp) finish_pass();
  }

 private:
  __device__ __forceinline__ bool has_update() const { return block_.previous_step_count > 0; }
  __device__ __forceinline__ bool has_projection() const { return block_.step_count > 0; }
  __device__ __forceinline__ bool has_units() const { return unit_ < block_.layout.signals.stride; }

  // With momentum, the second row is `state_offset` floats after the first.
  static __device__ __forceinline__ Pair load_pair(const float* first,
                                                   std::ptrdiff_t state_offset) {
    if constexpr (kStateCount == 2) return {{first[0], first[state_offset]}};
    return *reinterpret_cast<const Pair*>(first);
  }
  static __device__ __forceinline__ void store_pair(Pair pair, float* first,
                                                    std::ptrdiff_t state_offset) {
    if constexpr (kStateCount == 2) {
      first[0] = pair.values[0];
      first[state_offset] = pair.values[1];
    } else {
      *reinterpret_cast<Pair*>(first) = pair;
    }
  }

  __device__ __forceinline__ float* get_weights(int input) const {
    return weights_ + input * static_cast<int>(layer_.weights.stride);
  }

  // Loads the values that are `offset` floats after the weights, or zeros beyond the last tile.
  __device__ __forceinline__ Tile load_tile(int tile, std::ptrdiff_t offset) const {
    Tile values = {};
    if (!has_units() || tile * kTileSize >= layer_.bias_index) return values;
#pragma unroll
    for (int k = 0; k < kColumnCount; ++k) {
      values.columns[k] =
          load_pair(get_weights(tile * kTileSize + get_column(k)) + offset, block_.state_offsets.m);
    }
    return values;
  }

  // Computes the previous block's f_s δ_s, and g_s δ_s with momentum. Their columns are the steps.
  __device__ __forceinline__ void load_gradients(const BlockHeader& header) {
    const float* deltas = block_.get_state(blockIdx.x).get_element(block_.layout.signals, 0, unit_);
    Tile tiles[kStepTileCount] = {};
    float max_magnitudes[kRowCount] = {};
#pragma unroll
    for (int index = 0; index < kStepTileCount * kColumnCount; ++index) {
      const int step = index / kColumnCount * kTileSize + get_column(index % kColumnCount);
      Pair& pair = tiles[index / kColumnCount].columns[index % kColumnCount];
      if (has_units() && step < block_.previous_step_count)
        pair = load_pair(deltas + step * static_cast<int>(block_.layout.signals.stride), 0);
#pragma unroll
      for (int row = 0; row < kRowCount; ++row) {
        pair.values[row] *= header.factors[row % kStateCount].per_gradient[step];
        max_magnitudes[row] = fmaxf(max_magnitudes[row], fabsf(pair.values[row]));
        gradient_sums_.values[row] += pair.values[row];
      }
    }
    gpu::HalfScale scales[kRowCount];
#pragma unroll
    for (int row = 0; row < kRowCount; ++row) {
      scales[row] = gpu::get_half_scale(reduce_row_max(max_magnitudes[row]));
      inverse_gradient_scales_.values[row] = scales[row].inverse;
      gradient_sums_.values[row] = reduce_row_sum(gradient_sums_.values[row]);
      per_weight_.values[row] = header.factors[row % kStateCount].per_weight;
      per_momentum_.values[row] = header.factors[row % kStateCount].per_momentum;
    }
#pragma unroll
    for (int tile = 0; tile < kStepTileCount; ++tile)
      gradients_[tile] = split_tile(tiles[tile], scales);
  }

  // Returns `old` after the block, whose gradients contribute `changes`. It updates `residuals` if
  // the sums are compensated.
  __device__ __forceinline__ Pair apply_block(const Pair& old, Pair changes,
                                              Pair& residuals) const {
#pragma unroll
    for (int row = 0; row < kRowCount; ++row) {
      float& value = changes.values[row];
      value += per_weight_.values[row] * old.values[kStateCount == 1 ? row : 0];
      if constexpr (kStateCount == 2) value += per_momentum_.values[row] * old.values[1];
      if (row % kStateCount != 0) continue;
      value = kIsCompensated ? add_compensated(old.values[row], value, residuals.values[row])
                             : old.values[row] + value;
    }
    return changes;
  }

  __device__ __forceinline__ void store_weights(int input, const Pair& values,
                                                const Pair& residuals) const {
    if (!has_units()) return;
    store_pair(values, get_weights(input), block_.state_offsets.m);
    if (!kIsCompensated) return;
    store_pair(residuals, get_weights(input) + block_.state_offsets.residual,
               block_.state_offsets.m);
  }

  __device__ __forceinline__ void update_tile(const typename Stage::Rows& inputs, int first_column,
                                              int tile, Tile& values) const {
    Tile residuals = {};
    if constexpr (kIsCompensated) residuals = load_tile(tile, block_.state_offsets.residual);
    float high_sums[2][4] = {};
    float low_sums[2][4] = {};
    for_each_step_tile(block_.previous_step_count, [&](int step_tile) {
      std::uint32_t b[4];
      gpu::load_transposed_tiles(b, &inputs[step_tile * kTileSize + get_lane() % kTileSize]
                                           [first_column + get_lane() / kTileSize * 8]);
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        const Fragments& a = gradients_[step_tile];
        gpu::multiply_halves(high_sums[half], a.high, b[2 * half], b[2 * half + 1]);
        gpu::multiply_halves(low_sums[half], a.low, b[2 * half], b[2 * half + 1]);
      }
    });
#pragma unroll
    for (int k = 0; k < kColumnCount; ++k) {
      const int input = tile * kTileSize + get_column(k);
      const float offset = input < layer_.fan_in ? block_.inputs.normalization.offset : 0;
      Pair changes;
#pragma unroll
      for (int row = 0; row < kRowCount; ++row) {
        const int i = 2 * row + k % 2;
        changes.values[row] = (high_sums[k / 2][i] + low_sums[k / 2][i]) *
                                  inverse_gradient_scales_.values[row] *
                                  block_.inputs.normalization.scale +
                              offset * gradient_sums_.values[row];
      }
      values.columns[k] = apply_block(values.columns[k], changes, residuals.columns[k]);
      store_weights(input, values.columns[k], residuals.columns[k]);
    }
  }

  __device__ __forceinline__ void project_tile(const typename Stage::Rows& inputs, int first_column,
                                               const Tile& values) {
    gpu::HalfScale scales[kRowCount];
#pragma unroll
    for (int row = 0; row < kRowCount; ++row) {
      float max_magnitude = 0;
#pragma unroll
      for (const Pair& column : values.columns) {
        max_magnitude = fmaxf(max_magnitude, fabsf(column.values[row]));
        weight_sums_.values[row] += column.values[row];
      }
      max_magnitude = reduce_row_max(max_magnitude);
      max_magnitudes_.values[row] = fmaxf(max_magnitudes_.values[row], max_magnitude);
      scales[row] = gpu::get_half_scale(max_magnitude);
    }
    const Fragments a = split_tile(values, scales);
    for_each_step_tile(block_.step_count, [&](int step_tile) {
      std::uint32_t b[4];
      gpu::load_tiles(b, &inputs[step_tile * kTileSize + get_lane() % 8 + get_lane() / 16 * 8]
                                [first_column + get_lane() / 8 % 2 * 8]);
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        float sums[4] = {};
        gpu::multiply_halves(sums, a.low, b[2 * half], b[2 * half + 1]);
        gpu::multiply_halves(sums, a.high, b[2 * half], b[2 * half + 1]);
#pragma unroll
        for (int i = 0; i < 4; ++i) {
          projections_[step_tile].columns[2 * half + i % 2].values[i / 2] +=
              sums[i] * scales[i / 2].inverse;
        }
      }
    });
  }

  // Updates the biases, and stores the projections.
  __device__ __forceinline__ void finish_pass() {
    const int bias_index = layer_.bias_index;
    const ParameterStateOffsets& offsets = block_.state_offsets;
    Pair biases = {};
    Pair residuals = {};
    if (has_units()) biases = load_pair(get_weights(bias_index), offsets.m);
    if (has_update()) {
      if (kIsCompensated && has_units())
        residuals = load_pair(get_weights(bias_index) + offsets.residual, offsets.m);
      biases = apply_block(biases, gradient_sums_, residuals);
      __syncwarp();  // four lanes read each bias
      if (get_column(0) == 0) store_weights(bias_index, biases, residuals);
    }
    if (!has_projection()) return;

    Pair constants;
#pragma unroll
    for (int row = 0; row < kRowCount; ++row) {
      constants.values[row] = biases.values[row] + block_.inputs.normalization.offset *
                                                       reduce_row_sum(weight_sums_.values[row]);
      max_magnitudes_.values[row] = fmaxf(max_magnitudes_.values[row], fabsf(biases.values[row]));
    }
    if (!has_units()) return;
    const TrialArena state = block_.get_state(blockIdx.x);
    if (get_column(0) == 0) {
      store_pair(max_magnitudes_, state.get_element(block_.layout.max_magnitudes, 0, unit_),
                 block_.layout.max_magnitudes.stride);
    }
    for_each_step_tile(block_.step_count, [&](int step_tile) {
#pragma unroll
      for (int k = 0; k < kColumnCount; ++k) {
        Pair pair = projections_[step_tile].columns[k];
#pragma unroll
        for (int row = 0; row < kRowCount; ++row)
          pair.values[row] =
              pair.values[row] * block_.inputs.normalization.scale + constants.values[row];
        store_pair(
            pair,
            state.get_element(block_.layout.signals, step_tile * kTileSize + get_column(k), unit_),
            kStepsPerGpuBlock * block_.layout.signals.stride);
      }
    });
  }

  const BlockParams& block_;
  const Layer& layer_;
  int unit_;  // of the lane's first row
  float* weights_;

  // The block that is applied.
  Fragments gradients_[kStepTileCount] = {};
  Pair inverse_gradient_scales_ = {};
  Pair gradient_sums_ = {};
  Pair per_weight_ = {};
  Pair per_momentum_ = {};

  // The block that is projected. The projections are of the bytes, not yet of the inputs.
  Tile projections_[kStepTileCount] = {};
  Pair weight_sums_ = {};
  Pair max_magnitudes_ = {};
};

// blockIdx.x is the network, and blockIdx.y selects its units.
template <int kStateCount, bool kIsCompensated>
__global__ void __launch_bounds__(WeightPass<kStateCount, kIsCompensated>::kThreadCount, 1)
    update_and_project(const __grid_constant__ BlockParams block) {
  WeightPass<kStateCount, kIsCompensated>(block).run();
}

}  // namespace learnsim::network
// NOLINTEND(bugprone-implicit-widening-of-multiplication-result)

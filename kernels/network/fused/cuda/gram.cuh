// The fused engine's kernel that draws a block's examples and computes their Gram matrix x_s·x_t.
// block_state.h gives the context. The products of the bytes are exact integers, and an input is
// an affine function of its byte.
#pragma once

#include <cstdint>

#include "kernels/cuda/tensor_cores.cuh"
#include "kernels/network/fused/cuda/block_state.h"
#include "kernels/network/layered/cuda/vector_math.cuh"
#include "kernels/network/layered/sampling_ops.h"

// Offsets within a trial fit in 32 bits, which are faster.
// NOLINTBEGIN(bugprone-implicit-widening-of-multiplication-result)
namespace learnsim::network {

// One thread block per network, and one warp per square panel on or above the matrix's diagonal.
class GramKernel {
 public:
  static constexpr int kPanelSize = 2 * kTileSize;
  static constexpr int kPanelsPerSide = kStepsPerGpuBlock / kPanelSize;
  static constexpr int kWarpCount = kPanelsPerSide * (kPanelsPerSide + 1) / 2;
  static constexpr int kThreadCount = kWarpCount * gpu::kWarpSize;
  static constexpr int kStagingBufferSize = 1024;

  struct SharedStorage {
    uint4 staging_buffers[kWarpCount][kStagingBufferSize / sizeof(uint4)];
    unsigned byte_sums[kStepsPerGpuBlock];  // [step]
  };

  __device__ __forceinline__ explicit GramKernel(const BlockParams& block)
      : block_(block), inputs_(block.inputs), header_(block.get_header(blockIdx.x)) {}

  __device__ __forceinline__ void run(DrawBatch draw_op) const {
    const TrialArena trial = block_.arenas.get_trial(blockIdx.x);
    if (const int t = threadIdx.x; t < kStepsPerGpuBlock) {
      const int source_step = min(t, block_.step_count - 1);
      draw_op.select_step(block_.first_step + source_step);
      header_.examples[t] =
          draw_op.to_batch_example(trial, draw_op.sample_example<OpMath>(trial, 0));
      header_.images[block_.parity][t] =
          is_staged() ? get_staged_image(source_step) : get_stored_image(header_.examples[t]);
    }
    __syncthreads();
    if (is_staged()) {
      for (int t = get_warp(); t < block_.step_count; t += kWarpCount) stage_image(trial, t);
      __syncthreads();
    }
    if (threadIdx.x < kStepsPerGpuBlock) {
      gpu::get_shared_memory<SharedStorage>()->byte_sums[threadIdx.x] =
          inputs_.normalization.offset != 0 ? sum_bytes(threadIdx.x) : 0;
    }
    __syncthreads();
    int row = get_warp();
    int column = 0;
    while (row > column) row -= ++column;
    if (column * kPanelSize < block_.step_count)
      compute_panel(row * kPanelSize, column * kPanelSize);
  }

 private:
  using Words = gpu::PackedArray<std::uint32_t, 4>;  // the bytes of one tile of an image

  static __device__ __forceinline__ int get_warp() { return threadIdx.x / gpu::kWarpSize; }
  static __device__ __forceinline__ int get_lane() { return threadIdx.x % gpu::kWarpSize; }

  __device__ __forceinline__ bool is_staged() const {
    return block_.layout.staged_images.offset != 0;
  }
  __device__ __forceinline__ int get_pixel_count() const {
    return inputs_.inputs.height * inputs_.inputs.width;
  }
  __device__ __forceinline__ const std::uint8_t* get_stored_image(
      const BatchExample& example) const {
    return inputs_.features.bytes + std::ptrdiff_t{example.image_index} * get_pixel_count();
  }
  __device__ __forceinline__ std::uint8_t* get_staged_image(int t) const {
    return block_.get_state(blockIdx.x)[block_.layout.staged_images] +
           (block_.parity * kStepsPerGpuBlock + t) * inputs_.layer.bias_index;
  }

  // Pads and permutes an image. The bytes are scattered in shared memory, which is faster.
  __device__ __forceinline__ void stage_image(const TrialArena& trial, int t) const {
    const BatchExample example = header_.examples[t];
    const std::uint8_t* __restrict__ pixels = get_stored_image(example);
    const int* __restrict__ input_indices =
        trial[inputs_.pixel_to_input] + std::ptrdiff_t{example.task} * get_pixel_count();
    uint4* buffer = gpu::get_shared_memory<SharedStorage>()->staging_buffers[get_warp()];
    for (int first = 0; first < inputs_.layer.bias_index; first += kStagingBufferSize) {
      const int word_count = min(kStagingBufferSize, inputs_.layer.bias_index - first) /
                             static_cast<int>(sizeof(uint4));
#pragma unroll 1
      for (int word = get_lane(); word < word_count; word += gpu::kWarpSize) buffer[word] = {};
      __syncwarp();
#pragma unroll 8
      for (int pixel = get_lane(); pixel < get_pixel_count(); pixel += gpu::kWarpSize) {
        const unsigned index = input_indices[pixel] - first;
        const std::uint8_t value = pixels[pixel];
        if (index < kStagingBufferSize) reinterpret_cast<std::uint8_t*>(buffer)[index] = value;
      }
      __syncwarp();
#pragma unroll 1
      for (int word = get_lane(); word < word_count; word += gpu::kWarpSize)
        reinterpret_cast<uint4*>(get_staged_image(t) + first)[word] = buffer[word];
    }
  }

  __device__ __forceinline__ unsigned sum_bytes(int t) const {
    const auto* tiles = reinterpret_cast<const Words*>(header_.images[block_.parity][t]);
    unsigned sum = 0;
#pragma unroll 8
    for (int tile = 0; tile < inputs_.layer.bias_index / kTileSize; ++tile) {
      const Words words = tiles[tile];
      for (const std::uint32_t word : words.values) sum = __dp4a(word, 0x01010101U, sum);
    }
    return sum;
  }

  // A sum does not depend on the order of its terms, so each lane loads 16 consecutive bytes of an
  // image, and uses them as its part of two fragments.
  __device__ __forceinline__ void compute_panel(int first_s, int first_t) const {
    constexpr int kRowsPerLane = kPanelSize / 8;
    const int row = get_lane() / 4;
    const int quad_lane = get_lane() % 4;
    const std::uint8_t* images[2][kRowsPerLane];
#pragma unroll
    for (int k = 0; k < kRowsPerLane; ++k) {
      images[0][k] = header_.images[block_.parity][first_s + 8 * k + row];
      images[1][k] = header_.images[block_.parity][first_t + 8 * k + row];
    }
    const float scale = inputs_.normalization.scale;
    const float offset = inputs_.normalization.offset;

    int products[2][kRowsPerLane][4] = {};
#pragma unroll 1
    for (int first = 0; first < inputs_.layer.bias_index; first += 4 * kTileSize) {
      const int input = first + quad_lane * kTileSize;
      Words words[2][kRowsPerLane] = {};
#pragma unroll
      for (int k = 0; k < 2 * kRowsPerLane; ++k) {
        if (input < inputs_.layer.bias_index) {
          words[k % 2][k / 2] = *reinterpret_cast<const Words*>(images[k % 2][k / 2] + input);
        }
      }
#pragma unroll
      for (int word = 0; word < 4; word += 2) {
#pragma unroll
        for (int m = 0; m < 2; ++m) {
          const auto& upper = words[0][2 * m].values;
          const auto& lower = words[0][2 * m + 1].values;
          const std::uint32_t a[4] = {upper[word], lower[word], upper[word + 1], lower[word + 1]};
#pragma unroll
          for (int n = 0; n < kRowsPerLane; ++n) {
            gpu::multiply_bytes(products[m][n], a, words[1][n].values[word],
                                words[1][n].values[word + 1]);
          }
        }
      }
    }

    const unsigned* byte_sums = gpu::get_shared_memory<SharedStorage>()->byte_sums;
    const float constant = 1 + static_cast<float>(inputs_.layer.fan_in) * offset * offset;
#pragma unroll
    for (int n = 0; n < kRowsPerLane; ++n) {
      const int t = first_t + 8 * n + 2 * quad_lane;
#pragma unroll
      for (int k = 0; k < kRowsPerLane; ++k) {
        const int s = first_s + 8 * k + row;
        const auto get_entry = [&](int i) {
          const int product = products[k / 2][n][k % 2 * 2 + i];
          return scale * (scale * static_cast<float>(product) +
                          offset * static_cast<float>(byte_sums[s] + byte_sums[t + i])) +
                 constant;
        };
        if (s / kTileSize > t / kTileSize) continue;
        *reinterpret_cast<float2*>(&header_.gram[get_gram_index(s, t)]) = {get_entry(0),
                                                                           get_entry(1)};
      }
    }
  }

  const BlockParams& block_;
  const InputLoadParams& inputs_;
  BlockHeader& header_;
};

__global__ void __launch_bounds__(GramKernel::kThreadCount, 2)
    prepare_block(const __grid_constant__ BlockParams block, DrawBatch draw_op) {
  GramKernel(block).run(draw_op);
}

}  // namespace learnsim::network
// NOLINTEND(bugprone-implicit-widening-of-multiplication-result)

// How a warp of the pass over the weights (weight_pass.cuh) holds a tile of floats, and converts
// its operands to half precision. kernels/cuda/tensor_cores.cuh describes the fragments.
#pragma once

#include <cstdint>

#include "kernels/cuda/reductions.cuh"
#include "kernels/cuda/tensor_cores.cuh"
#include "kernels/network/fused/cuda/block_state.h"
#include "kernels/random/normal.cuh"

namespace learnsim::network {

struct WarpTiles {
  static constexpr int kRowCount = 2;
  static constexpr int kColumnCount = 4;

  // A lane's two rows, in one column.
  using Pair = gpu::PackedArray<float, kRowCount>;
  // A lane's part of 16 rows × 16 columns. get_column() gives the indices.
  struct Tile {
    Pair columns[kColumnCount];
  };
  // The two half-precision terms of a Tile.
  struct Fragments {
    std::uint32_t high[4];
    std::uint32_t low[4];
  };

  static __device__ __forceinline__ int get_lane() { return threadIdx.x % gpu::kWarpSize; }
  static __device__ __forceinline__ int get_column(int k) {
    return get_lane() % 4 * 2 + k % 2 + k / 2 * 8;
  }
  // Both combine the four lanes that have the same rows.
  static __device__ __forceinline__ float reduce_row_sum(float value) {
    return gpu::warp_reduce_sum<1, 4>(value);
  }
  static __device__ __forceinline__ float reduce_row_max(float value) {
    return gpu::warp_reduce<1, 4>(value, [](float a, float b) { return fmaxf(a, b); });
  }

  static __device__ __forceinline__ void store_halves(uint4 bytes, std::uint16_t* destination) {
    const auto convert = [](std::uint32_t first_word, std::uint32_t second_word) {
      const uint2 first = gpu::convert_bytes_to_halves(first_word);
      const uint2 second = gpu::convert_bytes_to_halves(second_word);
      return make_uint4(first.x, first.y, second.x, second.y);
    };
    reinterpret_cast<uint4*>(destination)[0] = convert(bytes.x, bytes.y);
    reinterpret_cast<uint4*>(destination)[1] = convert(bytes.z, bytes.w);
  }

  static __device__ __forceinline__ Fragments
  split_tile(const Tile& tile, const gpu::HalfScale (&scales)[kRowCount]) {
    Fragments fragments;
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const int row = i % kRowCount;
      const gpu::HalfTerms terms =
          gpu::split_halves(tile.columns[i - row].values[row] * scales[row].factor,
                            tile.columns[i - row + 1].values[row] * scales[row].factor);
      fragments.high[i] = terms.high;
      fragments.low[i] = terms.low;
    }
    return fragments;
  }

  // Calls body(tile) for the first tile of steps and, if `step_count` exceeds it, for all the
  // others. A branch for each tile would prevent their instructions from overlapping.
  template <class Body>
  static __device__ __forceinline__ void for_each_step_tile(int step_count, const Body& body) {
    body(0);
    if (step_count <= kTileSize) return;
#pragma unroll
    for (int tile = 1; tile < kStepTileCount; ++tile) body(tile);
  }
};

}  // namespace learnsim::network

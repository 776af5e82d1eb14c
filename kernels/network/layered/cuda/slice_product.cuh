// The product of a tile of images, or of their hidden outputs, with a slice of a layer's units, on
// tensor cores. Each warp accumulates 32 rows in registers, and the thread block streams the
// weights through shared memory.
//
// A weight w is split in two halves, high + low / kLowTermFactor. That covers every weight of a
// network that has not diverged to 22 bits, or to within 2⁻³⁶, with no pass to find a scale.
#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/cuda/tensor_cores.cuh"
#include "kernels/network/core/image_tiles.h"

// Offsets within a tile are small, and 64-bit products would cost registers.
// NOLINTBEGIN(bugprone-implicit-widening-of-multiplication-result)
namespace learnsim::network {

inline constexpr int kEvaluationThreadCount = ImageTile::kMaxGroupCount * gpu::kWarpSize;
// The shape of one tensor-core product, and the number of them along a warp's rows and a chunk.
inline constexpr int kMmaRows = 16;
inline constexpr int kMmaColumns = 8;
inline constexpr int kMmaDepth = 16;
inline constexpr int kMmasPerGroup = ImageTile::kGroupSize / kMmaRows;
inline constexpr int kMmasPerChunk = ImageTile::kChunkSize / kMmaDepth;
// A lane has a part of the rows lane / 4 + 8 r of its warp, for r below this.
inline constexpr int kRowsPerLane = 2 * kMmasPerGroup;

// The two widths of a slice, in units. The wide one is as much as the registers hold.
inline constexpr int kWideSliceWidth = 104;
inline constexpr int kNarrowSliceWidth = 32;
inline constexpr float kLowTermFactor = 2048;

// The weights from one input. The padding makes 8 consecutive rows use different banks.
struct alignas(16) StagedRow {
  __half terms[2][kWideSliceWidth];
  __half padding[kMmaColumns];
};
using StagedChunks = StagedRow[2][ImageTile::kChunkSize];  // double-buffered

inline constexpr int kThreadsPerStagedRow = kEvaluationThreadCount / ImageTile::kChunkSize;

// The row of a chunk that the calling thread stages. A half-warp takes rows r and r + 4, whose
// stores use different banks.
__device__ __forceinline__ int get_staged_row() {
  const int index = threadIdx.x / kThreadsPerStagedRow;
  return index / 8 * 8 + index % 2 * 4 + index % 8 / 2;
}

// A warp's inputs for one step of kMmaDepth, as A fragments.
struct InputFragments {
  std::uint32_t high[kMmasPerGroup][4];
  std::uint32_t low[kMmasPerGroup][4];
};

// The first layer's inputs, which are exact in one term. Like HiddenInputs, it iterates over
// chunks: fetch_chunk() starts the loads of the next one, and returns the weight row that the
// thread stages.
class PixelInputs {
 public:
  static constexpr bool kHasLowTerms = false;
  struct Chunk {
    uint4 bytes[kMmasPerChunk];
  };

  __device__ __forceinline__ PixelInputs(const ImageTile& tile, const int* pixel_indices,
                                         const std::uint8_t* bytes, const int* pixel_to_input)
      : chunk_count(tile.chunk_count),
        pixel_indices_(pixel_indices + tile.first_pixel + get_staged_row()),
        pixel_to_input_(pixel_to_input) {
    // A warp without images loads those of the last group, and ignores them.
    const std::ptrdiff_t group = min(threadIdx.x / gpu::kWarpSize, tile.get_group_count() - 1);
    fragments_ = reinterpret_cast<const uint4*>(bytes + tile.first_byte) +
                 group * chunk_count * kMmasPerChunk * gpu::kWarpSize +
                 threadIdx.x % gpu::kWarpSize;
    next_row_ = __ldg(pixel_to_input_ + load_pixel_index(0));
    next_pixel_ = load_pixel_index(1);
  }

  // The pixel index and the row index are loaded ahead, so that no load waits for another.
  __device__ __forceinline__ int fetch_chunk(int index, Chunk& chunk) {
#pragma unroll
    for (int step = 0; step < kMmasPerChunk; ++step)
      chunk.bytes[step] = __ldg(fragments_ + (index * kMmasPerChunk + step) * gpu::kWarpSize);
    const int row = next_row_;
    next_row_ = __ldg(pixel_to_input_ + next_pixel_);
    next_pixel_ = load_pixel_index(index + 2);
    return row;
  }

  __device__ __forceinline__ InputFragments make_fragments(const Chunk& chunk, int step) const {
    const uint4 bytes = chunk.bytes[step];
    const std::uint32_t words[] = {bytes.x, bytes.y, bytes.z, bytes.w};
    InputFragments fragments = {};
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const uint2 halves = gpu::convert_bytes_to_halves(words[i]);
      fragments.high[i / 2][i % 2 * 2] = halves.x;
      fragments.high[i / 2][i % 2 * 2 + 1] = halves.y;
    }
    return fragments;
  }

  const int chunk_count;

 private:
  __device__ __forceinline__ int load_pixel_index(int chunk) const {
    return __ldg(pixel_indices_ + min(chunk, chunk_count - 1) * ImageTile::kChunkSize);
  }

  const int* pixel_indices_;
  const int* pixel_to_input_;
  const uint4* fragments_;
  int next_row_;
  int next_pixel_;
};

// A later layer's inputs, which are floats of any magnitude. Each row is scaled, and split in two.
struct HiddenInputs {
  static constexpr bool kHasLowTerms = true;
  struct Chunk {
    int first_column;
  };

  // Returns −1 beyond the last input.
  __device__ __forceinline__ int fetch_chunk(int index, Chunk& chunk) const {
    chunk.first_column = index * ImageTile::kChunkSize;
    const int row = chunk.first_column + get_staged_row();
    return row < input_count ? row : -1;
  }

  __device__ __forceinline__ InputFragments make_fragments(const Chunk& chunk, int step) const {
    InputFragments fragments;
#pragma unroll
    for (int side = 0; side < 2; ++side) {
      const int column = chunk.first_column + step * kMmaDepth + side * kMmaColumns;
#pragma unroll
      for (int r = 0; r < kRowsPerLane; ++r) {
        float2 pair = {};
        if (column < input_count)
          pair = *reinterpret_cast<const float2*>(lane_inputs + 8 * r * stride + column);
        const gpu::HalfTerms terms =
            gpu::split_halves(pair.x * row_factors[r], pair.y * row_factors[r]);
        fragments.high[r / 2][2 * side + r % 2] = terms.high;
        fragments.low[r / 2][2 * side + r % 2] = terms.low;
      }
    }
    return fragments;
  }

  int chunk_count;
  int input_count;           // the rows are padded with zeros to a multiple of kMmaColumns
  const float* lane_inputs;  // row lane / 4 and column 2 (lane % 4) of the warp's matrix
  int stride;
  const float (&row_factors)[kRowsPerLane];
};

// The weights of a slice's units, as [input][unit], aligned and padded to 16 bytes.
struct WeightSlice {
  const float* weights;
  std::ptrdiff_t stride;
  int unit_count;
};

// The calling thread's share of a chunk of weights, on its way to shared memory.
template <int kWidth>
class WeightStager {
 public:
  // A negative `row` gives zeros.
  __device__ __forceinline__ void load(const WeightSlice& slice, int row) {
    const float* weights = slice.weights + max(row, 0) * slice.stride;
#pragma unroll
    for (int i = 0; i < kQuadCount; ++i) {
      quads_[i] = {};
      if (row >= 0 && get_unit(i) < slice.unit_count)
        quads_[i] = __ldg(reinterpret_cast<const float4*>(weights + get_unit(i)));
    }
  }

  __device__ __forceinline__ void store(StagedRow& row) const {
#pragma unroll
    for (int i = 0; i < kQuadCount; ++i) {
      if (get_unit(i) >= kWidth) continue;
      const gpu::HalfTerms first = gpu::split_halves(quads_[i].x, quads_[i].y, kLowTermFactor);
      const gpu::HalfTerms second = gpu::split_halves(quads_[i].z, quads_[i].w, kLowTermFactor);
      *reinterpret_cast<uint2*>(&row.terms[0][get_unit(i)]) = {first.high, second.high};
      *reinterpret_cast<uint2*>(&row.terms[1][get_unit(i)]) = {first.low, second.low};
    }
  }

 private:
  static constexpr int kQuadCount = ceil_div(kWidth, 4 * kThreadsPerStagedRow);

  static __device__ __forceinline__ int get_unit(int quad) {
    return 4 * (quad * kThreadsPerStagedRow + static_cast<int>(threadIdx.x % kThreadsPerStagedRow));
  }

  float4 quads_[kQuadCount];
};

template <int kWidth>
using SliceSums = float[kMmasPerGroup][kWidth / kMmaColumns][4];

// Adds the product of `inputs` with kMmaDepth staged rows to `sums`.
template <int kWidth, bool kHasLowTerms>
__device__ __forceinline__ void warp_multiply_step(SliceSums<kWidth>& sums,
                                                   const InputFragments& inputs,
                                                   const StagedRow* rows, int unit_count) {
  std::uint32_t reduced[kMmasPerGroup][4];  // the operand for the weights' low terms
#pragma unroll
  for (int i = 0; i < kMmasPerGroup * 4; ++i)
    reduced[i / 4][i % 4] = gpu::scale_halves(inputs.high[i / 4][i % 4], 1 / kLowTermFactor);
  const int lane = threadIdx.x % gpu::kWarpSize;
  const __half* lane_row = rows[lane % kMmaDepth].terms[lane / kMmaDepth];
#pragma unroll
  for (int n = 0; n < kWidth / kMmaColumns; ++n) {
    // A branch would keep a wide slice's loads from overlapping its products.
    if (kWidth == kNarrowSliceWidth && n * kMmaColumns >= unit_count) break;
    std::uint32_t weights[4];  // the high terms, and then the low terms
    gpu::load_transposed_tiles(weights, lane_row + n * kMmaColumns);
#pragma unroll
    for (int m = 0; m < kMmasPerGroup; ++m) {
      gpu::multiply_halves(sums[m][n], reduced[m], weights[2], weights[3]);
      if (kHasLowTerms) gpu::multiply_halves(sums[m][n], inputs.low[m], weights[0], weights[1]);
      gpu::multiply_halves(sums[m][n], inputs.high[m], weights[0], weights[1]);
    }
  }
}

// Adds inputs × slice to `sums`, in the warps for which `has_rows`. All the threads of the block
// must call it, and must synchronize before they call it again.
template <int kWidth, class Inputs>
__device__ __forceinline__ void threadblock_multiply_slice(SliceSums<kWidth>& sums, Inputs inputs,
                                                           const WeightSlice& slice, bool has_rows,
                                                           StagedChunks& staged) {
  WeightStager<kWidth> stager;
  typename Inputs::Chunk next_chunk;
  stager.load(slice, inputs.fetch_chunk(0, next_chunk));
#pragma unroll 1
  for (int index = 0; index < inputs.chunk_count; ++index) {
    StagedRow* const rows = staged[index % 2];
    stager.store(rows[get_staged_row()]);
    const typename Inputs::Chunk chunk = next_chunk;
    if (index + 1 < inputs.chunk_count)
      stager.load(slice, inputs.fetch_chunk(index + 1, next_chunk));
    __syncthreads();
    if (!has_rows) continue;
#pragma unroll
    for (int step = 0; step < kMmasPerChunk; ++step) {
      warp_multiply_step<kWidth, Inputs::kHasLowTerms>(sums, inputs.make_fragments(chunk, step),
                                                       rows + step * kMmaDepth, slice.unit_count);
    }
  }
}

}  // namespace learnsim::network
// NOLINTEND(bugprone-implicit-widening-of-multiplication-result)

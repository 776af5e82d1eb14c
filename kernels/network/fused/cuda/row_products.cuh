// The products of one example with a matrix [row][unit], by all the threads of a thread block.
// The caller must synchronize the block before it reads a result.
#pragma once

#include "kernels/cuda/launch.cuh"
#include "kernels/network/core/divergence.h"
#include "kernels/network/layered/cuda/vector_math.cuh"

// Offsets within a trial fit in 32 bits, which are faster.
// NOLINTBEGIN(bugprone-implicit-widening-of-multiplication-result)
namespace learnsim::network {

// A matrix whose rows are aligned and padded with zeros to a quad: four consecutive floats.
struct QuadMatrix {
  float* values;
  int stride;
  int row_count;
  int quad_count;

  __device__ __forceinline__ float* get_quad(int row, int quad) const {
    return values + row * stride + quad * kQuadSize;
  }
};

__device__ __forceinline__ int get_thread_count() { return static_cast<int>(blockDim.x); }

__device__ __forceinline__ Floats load_quad(const float* values, int quad) {
  return FloatsMath::load_floats(values + quad * kQuadSize);
}

// Calls body(index) for this thread's share of the indices below `count`.
template <class Body>
__device__ __forceinline__ void for_each_own_index(int count, const Body& body) {
#pragma unroll 1
  for (int index = threadIdx.x; index < count; index += get_thread_count()) body(index);
}

// Divides the threads into groups that each span a row of a matrix, and take every group_count-th
// row. A row that has more quads than there are threads has one group.
struct RowGroups {
  __device__ __forceinline__ explicit RowGroups(int quad_count) {
    // Integer division takes several times as many instructions. The ½ absorbs the rounding error.
    const float inverse = __fdividef(1, static_cast<float>(quad_count));
    group_count = max(1, static_cast<int>((static_cast<float>(blockDim.x) + 0.5F) * inverse));
    group = static_cast<int>((static_cast<float>(threadIdx.x) + 0.5F) * inverse);
    first_quad = group < group_count ? threadIdx.x - group * quad_count : quad_count;
  }

  int group_count;
  int group;
  int first_quad;  // beyond the row for a thread that is in no group
};

// sums = inputs × matrix. `scratch` has a quad for each thread.
__device__ __forceinline__ void multiply_row(const float* inputs, const QuadMatrix& matrix,
                                             float* sums, float* scratch) {
  const RowGroups groups(matrix.quad_count);
  const int width = matrix.quad_count * kQuadSize;
  float* partial_sums = groups.group_count == 1 ? sums : scratch + groups.group * width;
#pragma unroll 1
  for (int quad = groups.first_quad; quad < matrix.quad_count; quad += get_thread_count()) {
    Floats sum;
#pragma unroll 4
    for (int row = groups.group; row < matrix.row_count; row += groups.group_count)
      sum += inputs[row] * FloatsMath::load_floats(matrix.get_quad(row, quad));
    FloatsMath::store_floats(sum, partial_sums + quad * kQuadSize);
  }
  if (groups.group_count == 1) return;
  __syncthreads();
  for_each_own_index(width, [&](int unit) {
    float sum = 0;
#pragma unroll 4
    for (int group = 0; group < groups.group_count; ++group) sum += scratch[group * width + unit];
    sums[unit] = sum;
  });
}

// sums = deltas × matrixᵀ. A thread takes whole rows, several at once to share the loads of
// `deltas`.
__device__ __forceinline__ void multiply_row_transposed(const float* deltas,
                                                        const QuadMatrix& matrix, float* sums) {
  constexpr int kRowsPerIteration = 4;
  const int step = get_thread_count();
#pragma unroll 1
  for (int first = threadIdx.x; first < matrix.row_count; first += kRowsPerIteration * step) {
    Floats row_sums[kRowsPerIteration];
#pragma unroll 1
    for (int quad = 0; quad < matrix.quad_count; ++quad) {
      const Floats delta = load_quad(deltas, quad);
#pragma unroll
      for (int k = 0; k < kRowsPerIteration; ++k) {
        if (first + k * step < matrix.row_count)
          row_sums[k] += delta * FloatsMath::load_floats(matrix.get_quad(first + k * step, quad));
      }
    }
#pragma unroll
    for (int k = 0; k < kRowsPerIteration; ++k) {
      if (first + k * step < matrix.row_count) sums[first + k * step] = row_sums[k].sum();
    }
  }
}

// matrix += factor × inputsᵀ × deltas. Returns whether this thread's results are within kMaxWeight.
__device__ __forceinline__ bool add_outer_product(const QuadMatrix& matrix, const float* inputs,
                                                  const float* deltas, float factor) {
  // The compiler cannot move a load above a store, so this loads several rows first.
  constexpr int kRowsPerIteration = 4;
  const RowGroups groups(matrix.quad_count);
  const int step = groups.group_count;
  bool is_in_range = true;
#pragma unroll 1
  for (int quad = groups.first_quad; quad < matrix.quad_count; quad += get_thread_count()) {
    const Floats change = factor * load_quad(deltas, quad);
#pragma unroll 1
    for (int first = groups.group; first < matrix.row_count; first += kRowsPerIteration * step) {
      float* addresses[kRowsPerIteration];
      Floats sums[kRowsPerIteration];
#pragma unroll
      for (int k = 0; k < kRowsPerIteration; ++k) {
        // Beyond the matrix, storing the first row's result again is cheaper than a branch.
        const int row = first + k * step < matrix.row_count ? first + k * step : first;
        addresses[k] = matrix.get_quad(row, quad);
        sums[k] = FloatsMath::load_floats(addresses[k]) + inputs[row] * change;
      }
#pragma unroll
      for (int k = 0; k < kRowsPerIteration; ++k) {
        FloatsMath::store_floats(sums[k], addresses[k]);
#pragma unroll
        for (const float sum : sums[k].values) is_in_range &= !is_out_of_range(sum);
      }
    }
  }
  return is_in_range;
}

// Calls body(address, gradient) for each quad of the matrix, with its quad of inputsᵀ × deltas.
template <class Body>
__device__ __forceinline__ void for_each_quad(const QuadMatrix& matrix, const float* inputs,
                                              const float* deltas, const Body& body) {
  const RowGroups groups(matrix.quad_count);
#pragma unroll 1
  for (int quad = groups.first_quad; quad < matrix.quad_count; quad += get_thread_count()) {
    const Floats delta = load_quad(deltas, quad);
#pragma unroll 1
    for (int row = groups.group; row < matrix.row_count; row += groups.group_count)
      body(matrix.get_quad(row, quad), inputs[row] * delta);
  }
}

}  // namespace learnsim::network
// NOLINTEND(bugprone-implicit-widening-of-multiplication-result)

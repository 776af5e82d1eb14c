// The two ways for the register kernel to know its RegisterShape. Each provides get(), the storage
// of a thread's tile of D (the weight error), the sizes of local arrays, and unroll counts.
#pragma once

#include "kernels/cuda/thread_block.cuh"
#include "kernels/linear/cuda/register_shape.h"

namespace learnsim::linear {

// The shape is a constant, so loops over a tile unroll completely and its arrays are registers.
template <class Rule, int kOutputCount, int kInputCount, unsigned kNoiseFeatures, int kThreadRows,
          int kThreadColumns>
struct ExactShape {
  static LEARNSIM_INLINE constexpr RegisterShape get() {
    constexpr RegisterShape kShape =
        make_register_shape({0, kOutputCount, kInputCount, kNoiseFeatures}, Rule::kPerturbs,
                            Rule::kSums, kThreadRows, kThreadColumns);
    return kShape;
  }

  static constexpr bool kIsExact = true;
  static constexpr int kMaxThreadsPerBlock = get().threads_per_block;
  static constexpr int kOuterUnrollCount = kMaxDimension;
  static constexpr int kInnerUnrollCount = kMaxDimension;
  template <class Real>
  static constexpr int kMaxTileRows = get().tile_rows;
  template <class Real>
  static constexpr int kMaxTileColumns = get().tile_columns;
  template <class Real>
  static constexpr int kMaxPerturbedEntries = get().tile_rows * get().tile_columns;

  template <class Real>
  struct Tile {
    Real entries[kMaxPerturbedEntries<Real>];

    __device__ __forceinline__ Tile(const ExactShape& /*shape*/, Real* /*state*/) {}
    __device__ __forceinline__ Real& operator[](int index) { return entries[index]; }
  };
};

// The shape is an argument. The tiles are in shared memory, after the rest of its contents, or else
// are updated in place in global memory.
struct RuntimeShape {
  RegisterShape value;
  bool has_shared_tiles;

  LEARNSIM_INLINE RegisterShape get() const { return value; }

  static constexpr bool kIsExact = false;
  static constexpr int kMaxThreadsPerBlock = kMaxThreadsPerTrial;
  static constexpr int kOuterUnrollCount = 1;
  static constexpr int kInnerUnrollCount = 4;
  template <class Real>
  static constexpr int kMaxTileRows = kMaxTileSideBytes / sizeof(Real);
  template <class Real>
  static constexpr int kMaxTileColumns = kMaxTileRows<Real>;
  template <class Real>
  static constexpr int kMaxPerturbedEntries = 2 * kMaxTileRows<Real>;

  template <class Real>
  struct Tile {
    Real* entries;
    int stride;

    // `state` is the thread's first entry in global memory.
    __device__ __forceinline__ Tile(const RuntimeShape& shape, Real* state)
        : entries(shape.has_shared_tiles ? gpu::get_shared_memory<Real>() +
                                               shape.value.shared_element_count + threadIdx.x
                                         : state),
          stride(shape.value.threads_per_block) {}
    // NOLINTNEXTLINE(bugprone-implicit-widening-of-multiplication-result): 32 bits are faster
    __device__ __forceinline__ Real& operator[](int index) { return entries[index * stride]; }
  };
};

}  // namespace learnsim::linear

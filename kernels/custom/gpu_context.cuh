// What generated CUDA code needs from its launch: its trial's thread group, memory, random numbers,
// records and faults.
// A record is the metrics at one step, and a fault is an index that is out of range.
#pragma once

#include "kernels/cuda/thread_block.cuh"
#include "kernels/custom/scalar_operations.h"
#include "kernels/random/box_muller.cuh"
#include "kernels/random/philox.cuh"
#include "kernels/random/uniform.h"

#define LEARNSIM_ENTRY(name) \
  extern "C" __global__ void __launch_bounds__(LEARNSIM_BLOCK_SIZE) name(const Launch launch)
// Code that only some of a warp's trials reach must use `group_context` as its `context`.
#define LEARNSIM_DEFINE_CONTEXT()                                            \
  const unsigned running_mask = get_running_mask(launch);                    \
  if (get_trial_offset() >= launch.trial_count) return;                      \
  const Context context = make_context(launch, running_mask);                \
  [[maybe_unused]] const Context group_context = restrict_to_group(context); \
  const Index thread = context.thread

namespace learnsim::custom {

using Index = int;
inline constexpr int kGroupSize = LEARNSIM_GROUP_SIZE;
using gpu::kWarpSize;

struct Context {
  unsigned long long seed;
  unsigned trial;
  Index thread;        // within the group
  unsigned warp_mask;  // the threads of this warp that synchronize together
  const double* parameters;
  double* records;
  Int record_stride;
  char* memory;
  char* shared;
  unsigned long long* fault;
};

LEARNSIM_FUNCTION int get_trial_offset() {
  return blockIdx.x * (LEARNSIM_BLOCK_SIZE / kGroupSize) + threadIdx.x / kGroupSize;
}

// Returns the threads of this warp that have a trial. A barrier or shuffle whose mask is the same
// throughout the warp needs no test for divergence, which takes five instructions. A group of one
// thread does not use the mask.
LEARNSIM_FUNCTION unsigned get_running_mask(const Launch& launch) {
  if constexpr (kGroupSize == 1 || kGroupSize >= kWarpSize)
    return gpu::kFullWarpMask;
  else
    return __ballot_sync(gpu::kFullWarpMask, get_trial_offset() < launch.trial_count);
}

LEARNSIM_FUNCTION Context restrict_to_group(Context context) {
  constexpr int kGroupThreadsPerWarp = kGroupSize < kWarpSize ? kGroupSize : kWarpSize;
  const unsigned first_lane = threadIdx.x % kWarpSize / kGroupThreadsPerWarp * kGroupThreadsPerWarp;
  context.warp_mask = gpu::kFullWarpMask >> (kWarpSize - kGroupThreadsPerWarp) << first_lane;
  return context;
}

LEARNSIM_FUNCTION Context make_context(const Launch& launch, unsigned warp_mask) {
  char* const shared = gpu::get_shared_memory<char>();
  const int offset = get_trial_offset();
  const Int slot = static_cast<Int>(blockIdx.y) * launch.trial_count + offset;
  const VariantLaunch variant = launch.variants[blockIdx.y];
  return {launch.seed,
          launch.first_trial + offset,
          static_cast<Index>(threadIdx.x % kGroupSize),
          warp_mask,
          variant.parameters,
          variant.records + offset,
          launch.record_stride,
          launch.memory + slot * LEARNSIM_MEMORY_BYTES,
          shared + threadIdx.x / kGroupSize * LEARNSIM_SHARED_BYTES,
          launch.faults + slot};
}

template <class T>
LEARNSIM_FUNCTION T* get_memory(const Context& context, Int offset) {
  return reinterpret_cast<T*>(context.memory + offset);
}
template <class T>
LEARNSIM_FUNCTION T* get_shared(const Context& context, Index offset) {
  return reinterpret_cast<T*>(context.shared + offset);
}

// A group of more than one warp is a whole block.
LEARNSIM_FUNCTION void synchronize_group(const Context& context) {
  kGroupSize > kWarpSize ? __syncthreads() : __syncwarp(context.warp_mask);
}

// Combines the values of two threads. Returns whether both get the same bits, which a maximum of 0
// and −0 would not give. The sign and payload of a NaN may still differ.
template <class T, class Function>
LEARNSIM_FUNCTION bool combine_pair(T& value, T other, Function function) {
  value = function(value, other);
  return false;
}
// These intrinsics are never fused with a multiplication that computed `value`.
LEARNSIM_FUNCTION bool combine_pair(Real& value, Real other, reducer_add) {
  value = sizeof(Real) == sizeof(float) ? __fadd_rn(value, other) : __dadd_rn(value, other);
  return true;
}

// Combines the values of `kReducedThreadCount` consecutive threads, which all get the same bits.
// Above one warp, the start of the group's shared memory holds the partial results.
template <int kReducedThreadCount, class T, class Function>
LEARNSIM_FUNCTION T reduce_threads(const Context& context, T value, Function function) {
  constexpr int kShuffleWidth = kReducedThreadCount < kWarpSize ? kReducedThreadCount : kWarpSize;
  bool is_symmetric = true;
#pragma unroll
  for (int distance = kShuffleWidth / 2; distance > 0; distance /= 2) {
    is_symmetric = combine_pair(
        value, __shfl_xor_sync(context.warp_mask, value, distance, kShuffleWidth), function);
  }
  if constexpr (kReducedThreadCount <= kWarpSize) {
    return is_symmetric ? value : __shfl_sync(context.warp_mask, value, 0, kShuffleWidth);
  } else {
    T* const partial_results = get_shared<T>(context, 0);
    if (context.thread % kWarpSize == 0) partial_results[context.thread / kWarpSize] = value;
    __syncthreads();
    value = partial_results[0];
#pragma unroll
    for (int warp = 1; warp < kReducedThreadCount / kWarpSize; ++warp)
      value = function(value, partial_results[warp]);
    __syncthreads();
    return value;
  }
}

template <bool kIsRestoring, class T>
LEARNSIM_FUNCTION void transfer_scalar(const Context& context, T& value, T* memory) {
  if (kIsRestoring) {
    value = *memory;
  } else if (context.thread == 0) {
    *memory = value;
  }
}

// Copies `values` to `memory`, or back if `kIsRestoring`. Thread i copies rows i, i + kGroupSize
// and so on. If `kIsLocal`, then `values` has only this thread's rows.
template <bool kIsRestoring, bool kIsLocal, int kRowCount, int kRowSize, class T>
LEARNSIM_FUNCTION void transfer_rows(const Context& context, T* values, T* memory) {
  constexpr int kElementsPerThread = (kRowCount + kGroupSize - 1) / kGroupSize * kRowSize;
#pragma unroll(kIsLocal ? kElementsPerThread : 1)
  for (int index = 0; index < kElementsPerThread; ++index) {
    const int row = context.thread + index / kRowSize * kGroupSize;
    if (row >= kRowCount) continue;
    // Constant offsets from one pointer need no registers.
    const int offset = index / kRowSize * kGroupSize * kRowSize + index % kRowSize;
    T& stored = (memory + context.thread * kRowSize)[offset];
    T& value = values[kIsLocal ? index : context.thread * kRowSize + offset];
    kIsRestoring ? value = stored : stored = value;
  }
}

LEARNSIM_FUNCTION uint4 generate_words(const Context& context, unsigned stream, unsigned step,
                                       unsigned block) {
  return gpu::compute_philox({block, context.trial, stream, step}, context.seed);
}

template <Distribution kDistribution, class T>
LEARNSIM_FUNCTION void convert_words(unsigned a, unsigned b, T* values) {
  if constexpr (kDistribution == Distribution::kNormal) {
    gpu::box_muller(static_cast<int>(a), static_cast<int>(b), values[0], values[1]);
  } else if constexpr (kDistribution == Distribution::kUniform) {
    values[0] = to_uniform<T>(a);
    values[1] = to_uniform<T>(b);
  } else {
    values[0] = a;
    values[1] = b;
  }
}

// Writes the first `kCount` numbers of a Philox block.
template <Distribution kDistribution, int kCount, class T>
LEARNSIM_FUNCTION void draw_block(const Context& context, unsigned stream, Int step, Index block,
                                  T* destination) {
  const uint4 words = generate_words(context, stream, static_cast<unsigned>(step), block);
  T values[4];
  convert_words<kDistribution>(words.x, words.y, values);
  convert_words<kDistribution>(words.z, words.w, values + 2);
#pragma unroll
  for (int k = 0; k < kCount; ++k) destination[k] = values[k];
}

// A draw of one or two numbers, for which consecutive steps share a Philox block.
template <Distribution kDistribution, int kSize, class T>
LEARNSIM_FUNCTION void draw_packed(const Context& context, unsigned stream, Int step,
                                   T* destination) {
  constexpr unsigned kStepsPerBlock = 4 / kSize;
  const uint4 words =
      generate_words(context, stream, static_cast<unsigned>(step) / kStepsPerBlock, 0);
  const unsigned position = static_cast<unsigned>(step) % kStepsPerBlock * kSize;
  T values[2];
  convert_words<kDistribution>(position < 2 ? words.x : words.z, position < 2 ? words.y : words.w,
                               values);
  destination[0] = position % 2 == 0 ? values[0] : values[1];
  if (kSize == 2) destination[1] = values[1];
}

LEARNSIM_FUNCTION void write_record(const Context& context, Int column, Real value) {
  context.records[column * context.record_stride] = to_record(value);
}

LEARNSIM_FUNCTION void report_fault(const Context& context, Mask is_fault, Int index,
                                    IndexCheck check) {
  if (is_fault != 0) atomicMax(context.fault, encode_fault(index, check));
}

}  // namespace learnsim::custom

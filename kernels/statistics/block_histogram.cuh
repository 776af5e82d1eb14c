// A thread block's histogram of regular (finite, nonzero) values: a hash table in shared memory,
// with linear probing.
#pragma once

#include <cstdint>

#include "kernels/cuda/launch.cuh"
#include "kernels/statistics/bucket.h"

namespace learnsim::statistics {

// The shift is the number of low bits that a bucket's key ignores.
// Coarsens its buckets by the same rule as the host's Histogram, so its shift never exceeds that of
// a histogram of more values. Every thread of the block constructs one, with equal arguments.
class BlockHistogram {
 public:
  // The limit on the values that the block adds between two calls of synchronize().
  static constexpr unsigned kMaxTileSize = 1024;
  static constexpr int kMaxSlotBits = 12;

  struct Slot {
    std::uint32_t key;  // 0 if the slot is empty
    std::uint32_t count;
  };
  struct Counters {
    std::uint32_t occupied_slot_count;
    std::uint32_t output_count;
  };

  // `counters` and the 2^slot_bits `slots` are zeroed shared memory. There are two slots per value,
  // or 2^kMaxSlotBits. `output` has one element per value.
  __device__ BlockHistogram(Counters* counters, Slot* slots, int slot_bits, std::uint64_t* output,
                            int shift)
      : counters_(counters), slots_(slots), output_(output), slot_bits_(slot_bits), shift_(shift) {}

  __device__ int get_shift() const { return shift_; }

  __device__ void add(double value) { add_to_bucket(get_bucket(value, shift_), 1); }

  // A block-wide barrier, after which the table has capacity for another tile.
  __device__ void synchronize() {
    std::uint32_t bucket_count = count_occupied_slots();
    while (bucket_count > kMaxBucketCount && shift_ < kMaxShift) {
      ++shift_;
      rehash(bucket_count);
      bucket_count = count_occupied_slots();
    }
    is_full_ = bucket_count > kMaxLoad;
  }

  // Appends the buckets to `output`, as key << 32 | count, and empties the table.
  __device__ void drain() {
    for (unsigned index = threadIdx.x; index < 1U << slot_bits_; index += blockDim.x) {
      if (slots_[index].key != 0) append_output(slots_[index].key, slots_[index].count);
      slots_[index] = {};
    }
  }

 private:
  static constexpr unsigned kMaxLoad = (1U << kMaxSlotBits) / 2;
  // A probe must end at an empty slot. Only a table at kMaxShift may become full, since rehash()
  // overwrites `output`.
  static_assert(kMaxLoad + kMaxTileSize < 1U << kMaxSlotBits);
  static_assert(kMaxBucketCount <= kMaxLoad);

  // A full table accepts no new key, so the count of such a key goes directly to `output`.
  __device__ void add_to_bucket(std::uint32_t key, std::uint32_t count) {
    constexpr std::uint32_t kFibonacciMultiplier = 0x9e3779b1U;
    unsigned index = (key >> shift_) * kFibonacciMultiplier >> (32 - slot_bits_);
    for (;; index = (index + 1) & ((1U << slot_bits_) - 1)) {
      const std::uint32_t slot_key =
          is_full_ ? slots_[index].key : atomicCAS(&slots_[index].key, 0U, key);
      if (slot_key == key) break;
      if (slot_key != 0) continue;
      if (is_full_) return append_output(key, count);
      atomicAdd(&counters_->occupied_slot_count, 1U);
      break;
    }
    atomicAdd(&slots_[index].count, count);
  }

  __device__ void append_output(std::uint32_t key, std::uint32_t count) {
    output_[atomicAdd(&counters_->output_count, 1U)] = std::uint64_t{key} << 32 | count;
  }

  __device__ std::uint32_t count_occupied_slots() const {
    __syncthreads();
    const std::uint32_t count = counters_->occupied_slot_count;
    __syncthreads();
    return count;
  }

  // Inserts the `bucket_count` buckets again at the current shift, with `output` as scratch memory.
  __device__ void rehash(std::uint32_t bucket_count) {
    drain();
    if (threadIdx.x == 0) counters_->occupied_slot_count = 0;
    __syncthreads();
    if (threadIdx.x == 0) counters_->output_count = 0;
    for (unsigned index = threadIdx.x; index < bucket_count; index += blockDim.x) {
      const std::uint64_t bucket = output_[index];
      add_to_bucket(coarsen_bucket(static_cast<std::uint32_t>(bucket >> 32), shift_),
                    static_cast<std::uint32_t>(bucket));
    }
  }

  Counters* counters_;
  Slot* slots_;
  std::uint64_t* output_;
  int slot_bits_;
  int shift_;
  bool is_full_ = false;
};

}  // namespace learnsim::statistics

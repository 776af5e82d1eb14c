// Indexing, sampling and shuffling of a phase's training examples.
#pragma once

#include <cstdint>

#include "kernels/common/macros.h"
#include "kernels/random/stream.h"

namespace learnsim::network {

// The training examples of one class of one task. An example's sample index is its index in the
// concatenation of its phase's pools.
struct ExamplePool {
  std::uint32_t end;  // the total example count of this pool and the preceding pools
  std::uint32_t first_example;
  int label;  // the class index
  int task = 0;
};

struct SampledExample {
  std::uint32_t example;
  int label;
  int task;
};

LEARNSIM_INLINE SampledExample find_example(const ExamplePool* pools, int pool_count,
                                            std::uint32_t sample_index) {
  int pool = 0;
  for (int width = pool_count; width > 1; width -= width / 2) {
    if (pools[pool + width / 2 - 1].end <= sample_index) pool += width / 2;
  }
  return {pools[pool].first_example + sample_index - (pool == 0 ? 0 : pools[pool - 1].end),
          pools[pool].label, pools[pool].task};
}

// Maps a random word to a uniformly distributed index in [0, index_count).
LEARNSIM_INLINE std::uint32_t draw_index(std::uint32_t index_count, std::uint32_t word) {
  return static_cast<std::uint32_t>(std::uint64_t{word} * index_count >> 32);
}

LEARNSIM_INLINE SampledExample draw_example(const ExamplePool* pools, int pool_count,
                                            std::uint32_t word) {
  return find_example(pools, pool_count, draw_index(pools[pool_count - 1].end, word));
}

// A random permutation of 0 to size − 1 that needs no table: a Feistel network on the next even
// number of bits, applied repeatedly until the result is in range (cycle walking). "The shuffle of
// a stream at a step" uses words 0 to 7 of that stream and step as its keys.
struct Shuffle {
  static constexpr int kRoundCount = 8;

  std::uint32_t size;
  std::uint32_t keys[kRoundCount];

  LEARNSIM_INLINE std::uint32_t operator()(std::uint32_t index) const {
    int half_bit_count = 3;  // with fewer bits, permutations would be far from uniform
    while (std::uint64_t{1} << 2 * half_bit_count < size) ++half_bit_count;
    const std::uint32_t mask = (1U << half_bit_count) - 1;
    do {
      for (const std::uint32_t key : keys) {
        const std::uint32_t low = index & mask;
        index = low << half_bit_count | ((index >> half_bit_count ^ mix_bits(low ^ key)) & mask);
      }
    } while (index >= size);
    return index;
  }

  // The finalizer of MurmurHash3.
  static LEARNSIM_INLINE std::uint32_t mix_bits(std::uint32_t word) {
    word = (word ^ word >> 16) * 0x85ebca6bU;
    word = (word ^ word >> 13) * 0xc2b2ae35U;
    return word ^ word >> 16;
  }
};

}  // namespace learnsim::network

// Reduces columns of records on the GPU, so that only counts and sums are copied to the host.
// bucket.h defines buckets, bands and regular values.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>

#include "kernels/statistics/bucket.h"

namespace learnsim::statistics {

// The values are minuend[i], or compute_difference(minuend[i], subtrahend[i]) if `subtrahend` is
// not null.
struct Column {
  const double* minuend = nullptr;
  const double* subtrahend = nullptr;
  int shift = 0;  // the minimum shift of the buckets; see get_bucket()
};

// A chunk is a range of at most this many consecutive values of a column.
inline constexpr std::size_t kMaxChunkSize = 65536;

// The sums over a chunk's regular values in one band, in that band's units. Each is an integer of
// 32-bit words, least significant first.
struct BandSums {
  std::uint32_t band;
  std::uint32_t sum[3];  // two's complement
  std::uint32_t sum_of_squares[5];
};

struct ChunkSummary {
  double min;  // of the regular values; greater than `max` if there is none
  double max;
  std::uint32_t special_counts[kSpecialBucketCount];
  // At least Column::shift, and greater only if the chunk has more than kMaxBucketCount buckets at
  // every smaller shift.
  int shift;
  std::uint32_t bucket_count;
  std::uint32_t band_count;
};

struct ReducedChunk {
  ChunkSummary summary;
  // Each is key << 32 | count. They are unordered, and a key may occur more than once.
  std::span<std::uint64_t> buckets;
  std::span<const BandSums> bands;
};

using ChunkCallback = std::function<void(std::size_t column_index, const ReducedChunk& chunk)>;

// Reads each value once, and calls `add_chunk` for every chunk of every column. The columns point
// to GPU memory, and have `trial_count` values each.
void reduce_columns(std::span<const Column> columns, std::size_t trial_count,
                    const ChunkCallback& add_chunk);

}  // namespace learnsim::statistics

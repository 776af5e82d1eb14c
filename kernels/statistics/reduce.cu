// Implements reduce.h with one thread block per chunk. All atomics are on integers, so the counts
// and sums do not depend on the order of the threads.
#include "kernels/statistics/reduce.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <vector>

#include "kernels/cuda/launch.cuh"
#include "kernels/cuda/reductions.cuh"
#include "kernels/statistics/block_histogram.cuh"

namespace learnsim::statistics {
namespace {

constexpr unsigned kMaxThreadsPerBlock = 256;
constexpr unsigned kValuesPerThread = BlockHistogram::kMaxTileSize / kMaxThreadsPerBlock;
// Bounds the GPU memory that holds the output of one launch.
constexpr std::size_t kMaxOutputBytes = std::size_t{256} << 20;

// The squares have 120 bits, and a thread sums them in 128 bits.
static_assert(kMaxChunkSize / kMaxThreadsPerBlock <= 256);

struct ReduceParams {
  const Column* columns;
  std::size_t trial_count;
  std::size_t chunks_per_column;
  std::size_t first_chunk_index;
  unsigned chunk_size;  // of every chunk but the last of a column
  unsigned max_band_count;
  int slot_bits;
  // The output. Each block has a row of 1, `chunk_size` and `max_band_count` elements.
  ChunkSummary* summaries;
  std::uint64_t* buckets;
  BandSums* bands;
};

// The histogram's slots follow this in shared memory.
struct SharedState {
  double warp_mins[kMaxThreadsPerBlock / gpu::kWarpSize];
  double warp_maxes[kMaxThreadsPerBlock / gpu::kWarpSize];
  ChunkSummary summary;
  BlockHistogram::Counters counters;
  BandSums bands[kBandCount];
};

// Adds `term` to a multiword integer, modulo its width. Each addition forwards its own carry, so
// the total is exact for any interleaving. Shared memory has native atomic additions only for 32
// bits.
template <int kWordCount, class Integer128>
__device__ void atomic_add_multiword(std::uint32_t (&words)[kWordCount], Integer128 term) {
  std::uint64_t carry = 0;
#pragma unroll
  for (int index = 0; index < kWordCount; ++index, term >>= 32) {
    carry += static_cast<std::uint32_t>(term);
    const auto addend = static_cast<std::uint32_t>(carry);
    if (addend != 0) carry += atomicAdd(&words[index], addend);
    carry >>= 32;
  }
}

// One thread's sums for the band that it saw last. They stay in registers until the band changes.
class BandCache {
 public:
  __device__ void add(int band, std::int64_t units, BandSums* bands) {
    if (band != band_) flush(bands);
    band_ = band;
    sum_ += units;
    sum_of_squares_ += static_cast<Uint128>(Int128{units} * units);
  }

  __device__ void flush(BandSums* bands) {
    if (sum_of_squares_ == 0) return;
    atomic_add_multiword(bands[band_].sum, sum_);
    atomic_add_multiword(bands[band_].sum_of_squares, sum_of_squares_);
    sum_ = 0;
    sum_of_squares_ = 0;
  }

 private:
  Int128 sum_ = 0;
  Uint128 sum_of_squares_ = 0;
  int band_ = 0;
};

// One thread's sums, minimum and maximum of regular values. Most columns lie in two adjacent bands,
// so there is a cache for even bands and one for odd bands.
class ThreadMoments {
 public:
  __device__ void add(double value, SharedState& shared) {
    min_ = fmin(min_, value);
    max_ = fmax(max_, value);
    const int band = get_band(value);
    if (band % 2 == 0) {
      even_band_.add(band, to_band_units(value), shared.bands);
    } else {
      odd_band_.add(band, to_band_units(value), shared.bands);
    }
  }

  // Every thread of the block must call it.
  __device__ void flush(SharedState& shared) {
    even_band_.flush(shared.bands);
    odd_band_.flush(shared.bands);
    const double warp_min = gpu::warp_reduce(min_, [](double a, double b) { return fmin(a, b); });
    const double warp_max = gpu::warp_reduce(max_, [](double a, double b) { return fmax(a, b); });
    if (threadIdx.x % gpu::kWarpSize == 0) {
      shared.warp_mins[threadIdx.x / gpu::kWarpSize] = warp_min;
      shared.warp_maxes[threadIdx.x / gpu::kWarpSize] = warp_max;
    }
  }

 private:
  BandCache even_band_;
  BandCache odd_band_;
  double min_ = HUGE_VAL;
  double max_ = -HUGE_VAL;
};

LEARNSIM_INLINE std::size_t get_shared_bytes(int slot_bits) {
  return sizeof(SharedState) + (sizeof(BlockHistogram::Slot) << slot_bits);
}

__device__ double load_value(const Column& column, std::size_t trial) {
  const double minuend = column.minuend[trial];
  return column.subtrahend == nullptr ? minuend
                                      : compute_difference(minuend, column.subtrahend[trial]);
}

// Copies the bands that have a value to `output`, in any order.
__device__ void store_bands(SharedState& shared, BandSums* output) {
  for (unsigned band = threadIdx.x; band < kBandCount; band += blockDim.x) {
    BandSums& sums = shared.bands[band];
    std::uint32_t set_bits = 0;
    for (const std::uint32_t word : sums.sum_of_squares) set_bits |= word;
    if (set_bits == 0) continue;
    sums.band = band;
    output[atomicAdd(&shared.summary.band_count, 1U)] = sums;
  }
}

__device__ ChunkSummary get_summary(const SharedState& shared, int shift) {
  ChunkSummary summary = shared.summary;
  summary.min = HUGE_VAL;
  summary.max = -HUGE_VAL;
  for (unsigned warp = 0; warp < blockDim.x / gpu::kWarpSize; ++warp) {
    summary.min = fmin(summary.min, shared.warp_mins[warp]);
    summary.max = fmax(summary.max, shared.warp_maxes[warp]);
  }
  summary.shift = shift;
  summary.bucket_count = shared.counters.output_count;
  return summary;
}

__global__ void __launch_bounds__(kMaxThreadsPerBlock) reduce_chunks(const ReduceParams params) {
  const std::size_t row = blockIdx.x;
  const std::size_t chunk_index = params.first_chunk_index + row;
  const Column column = params.columns[chunk_index / params.chunks_per_column];
  const std::size_t first_trial = chunk_index % params.chunks_per_column * params.chunk_size;
  const auto value_count =
      static_cast<unsigned>(min(params.trial_count - first_trial, std::size_t{params.chunk_size}));

  auto* const shared_words = gpu::get_shared_memory<std::uint32_t>();
  const auto word_count = static_cast<unsigned>(get_shared_bytes(params.slot_bits) / 4);
  for (unsigned i = threadIdx.x; i < word_count; i += blockDim.x) shared_words[i] = 0;
  __syncthreads();
  SharedState& shared = *gpu::get_shared_memory<SharedState>();
  BlockHistogram histogram(&shared.counters, reinterpret_cast<BlockHistogram::Slot*>(&shared + 1),
                           params.slot_bits, params.buckets + row * params.chunk_size,
                           column.shift);

  ThreadMoments moments;
  for (unsigned tile = 0; tile < value_count; tile += kValuesPerThread * blockDim.x) {
    // All loads of a tile are issued before the first value is used.
    double values[kValuesPerThread];
#pragma unroll
    for (unsigned k = 0; k < kValuesPerThread; ++k) {
      const unsigned index = tile + k * blockDim.x + threadIdx.x;
      values[k] = index < value_count ? load_value(column, first_trial + index) : 0;
    }
#pragma unroll
    for (unsigned k = 0; k < kValuesPerThread; ++k) {
      if (is_regular(values[k])) {
        histogram.add(values[k]);
        moments.add(values[k], shared);
      } else if (tile + k * blockDim.x + threadIdx.x < value_count) {
        atomicAdd(&shared.summary.special_counts[get_bucket(values[k], 0)], 1U);
      }
    }
    histogram.synchronize();
  }

  moments.flush(shared);
  histogram.drain();
  __syncthreads();
  store_bands(shared, params.bands + row * params.max_band_count);
  __syncthreads();
  if (threadIdx.x == 0) params.summaries[row] = get_summary(shared, histogram.get_shift());
}

// A host copy of one of the kernel's outputs, without the unused end of the rows.
template <class T>
class DownloadedRows {
 public:
  // `length` is the member of ChunkSummary that counts the used elements of a row.
  DownloadedRows(const gpu::Buffer<T>& rows, std::span<const ChunkSummary> summaries,
                 std::uint32_t ChunkSummary::* length) {
    for (const ChunkSummary& summary : summaries) {
      pitch_ = std::max<std::size_t>(pitch_, summary.*length);
    }
    if (pitch_ == 0) return;
    elements_.resize(pitch_ * summaries.size());
    gpu::copy_rows(elements_.data(), rows.data(), rows.size() / summaries.size() * sizeof(T),
                   pitch_ * sizeof(T), summaries.size());
  }

  T* get_row(std::size_t row) { return elements_.data() + row * pitch_; }

 private:
  std::vector<T> elements_;
  std::size_t pitch_ = 0;
};

// Reduces `chunk_count` chunks, from params.first_chunk_index, in one launch.
void reduce_chunk_range(ReduceParams params, std::size_t chunk_count,
                        const ChunkCallback& add_chunk) {
  const gpu::Buffer<ChunkSummary> device_summaries(chunk_count);
  const gpu::Buffer<std::uint64_t> device_buckets(chunk_count * params.chunk_size);
  const gpu::Buffer<BandSums> device_bands(chunk_count * params.max_band_count);
  params.summaries = device_summaries.data();
  params.buckets = device_buckets.data();
  params.bands = device_bands.data();
  const unsigned thread_count = std::clamp<unsigned>(
      std::bit_ceil(params.chunk_size) / kValuesPerThread, gpu::kWarpSize, kMaxThreadsPerBlock);
  gpu::launch(
      reduce_chunks,
      {static_cast<unsigned>(chunk_count), thread_count, get_shared_bytes(params.slot_bits)},
      params);

  const std::vector<ChunkSummary> summaries = device_summaries.download();
  DownloadedRows<std::uint64_t> buckets(device_buckets, summaries, &ChunkSummary::bucket_count);
  DownloadedRows<BandSums> bands(device_bands, summaries, &ChunkSummary::band_count);
  for (std::size_t row = 0; row < chunk_count; ++row) {
    const ChunkSummary& summary = summaries[row];
    add_chunk((params.first_chunk_index + row) / params.chunks_per_column,
              {summary,
               {buckets.get_row(row), summary.bucket_count},
               {bands.get_row(row), summary.band_count}});
  }
}

}  // namespace

void reduce_columns(std::span<const Column> columns, std::size_t trial_count,
                    const ChunkCallback& add_chunk) {
  if (columns.empty() || trial_count == 0) return;
  const gpu::Buffer<Column> device_columns(columns);
  ReduceParams params = {};
  params.columns = device_columns.data();
  params.trial_count = trial_count;
  params.chunks_per_column = (trial_count + kMaxChunkSize - 1) / kMaxChunkSize;
  params.chunk_size = static_cast<unsigned>(std::min(trial_count, kMaxChunkSize));
  params.max_band_count = std::min<unsigned>(params.chunk_size, kBandCount);
  params.slot_bits = std::min(static_cast<int>(std::bit_width(2 * params.chunk_size - 1)),
                              BlockHistogram::kMaxSlotBits);

  const std::size_t chunk_count = columns.size() * params.chunks_per_column;
  const std::size_t chunks_per_launch =
      kMaxOutputBytes / (sizeof(ChunkSummary) + params.chunk_size * sizeof(std::uint64_t) +
                         params.max_band_count * sizeof(BandSums));
  for (; params.first_chunk_index < chunk_count; params.first_chunk_index += chunks_per_launch) {
    reduce_chunk_range(params, std::min(chunks_per_launch, chunk_count - params.first_chunk_index),
                       add_chunk);
  }
}

}  // namespace learnsim::statistics

// Adds samples to an Accumulator. summary.cpp computes the statistics.
// kernels/statistics/bucket.h defines regular (finite, nonzero) values, bucket keys, and bands
// (ranges of eight consecutive exponents).
#include "host/statistics/accumulator.h"

#include <algorithm>
#include <numeric>
#include <utility>

namespace learnsim {
namespace {

using statistics::Int128;
using statistics::kBandWidth;
using statistics::Uint128;

// The sum of kMaxBlockValueCount squares of 120 bits fits in 128 bits.
constexpr std::size_t kMaxBlockValueCount = 256;

// Returns the integer of at most four `words`, least significant first.
Uint128 join_words(std::span<const std::uint32_t> words) {
  Uint128 integer = 0;
  for (std::size_t i = 0; i < words.size(); ++i) integer |= Uint128{words[i]} << 32 * i;
  return integer;
}

}  // namespace

Accumulator::Accumulator(State state)
    : special_counts_(state.special_counts),
      min_(state.min),
      max_(state.max),
      sum_(state.sum),
      sum_of_squares_(state.sum_of_squares),
      histogram_(std::move(state.buckets), state.histogram_shift) {
  for (const Histogram::Bucket& bucket : histogram_.get_buckets()) regular_count_ += bucket.count;
}

std::uint64_t Accumulator::get_count() const {
  return std::accumulate(special_counts_.begin(), special_counts_.end(), regular_count_);
}

void Accumulator::add(std::span<const double> values) {
  for (std::size_t first = 0; first < values.size(); first += kMaxBlockValueCount) {
    add_block(values.subspan(first, std::min(kMaxBlockValueCount, values.size() - first)));
  }
}

// Sums each exponent band in 128-bit integers first, to minimize arbitrary-precision additions.
void Accumulator::add_block(std::span<const double> values) {
  std::array<std::uint32_t, kMaxBlockValueCount> keys;
  std::size_t count = 0;
  double min = min_;
  double max = max_;
  int first_band = statistics::kBandCount;
  int last_band = -1;
  for (const double value : values) {
    if (!statistics::is_regular(value)) [[unlikely]] {
      ++special_counts_[statistics::get_bucket(value, 0)];
      continue;
    }
    keys[count++] = statistics::get_bucket(value, 0);
    min = std::min(min, value);
    max = std::max(max, value);
    first_band = std::min(first_band, statistics::get_band(value));
    last_band = std::max(last_band, statistics::get_band(value));
  }
  regular_count_ += count;
  min_ = min;
  max_ = max;
  histogram_.add(std::span(keys).first(count));

  struct BandSums {
    Int128 sum;
    Uint128 squares;
  };
  std::array<BandSums, statistics::kBandCount> bands;
  for (int band = first_band; band <= last_band; ++band) bands[band] = {};
  for (const double value : values) {
    if (!statistics::is_regular(value)) [[unlikely]]
      continue;
    const Int128 scaled_value = statistics::to_band_units(value);
    BandSums& band = bands[statistics::get_band(value)];
    band.sum += scaled_value;
    band.squares += static_cast<Uint128>(scaled_value * scaled_value);
  }
  for (int band = first_band; band <= last_band; ++band) {
    if (bands[band].squares == 0) continue;
    sum_.add(bands[band].sum, kBandWidth * band);
    sum_of_squares_.add(bands[band].squares, 2 * kBandWidth * band);
  }
}

void Accumulator::add(const statistics::ReducedChunk& chunk) {
  for (std::size_t i = 0; i < special_counts_.size(); ++i)
    special_counts_[i] += chunk.summary.special_counts[i];
  for (const std::uint64_t bucket : chunk.buckets)
    regular_count_ += static_cast<std::uint32_t>(bucket);
  min_ = std::min(min_, chunk.summary.min);
  max_ = std::max(max_, chunk.summary.max);
  histogram_.add(chunk.buckets, chunk.summary.shift);
  for (const auto& [band, sum, squares] : chunk.bands) {
    const int exponent = kBandWidth * static_cast<int>(band);
    // The arithmetic right shift extends the sign of the sum's top word.
    sum_.add(static_cast<Int128>(join_words(sum) << 32) >> 32, exponent);
    sum_of_squares_.add(join_words(std::span(squares).first(2)), 2 * exponent);
    sum_of_squares_.add(join_words(std::span(squares).subspan(2)), 2 * exponent + 64);
  }
}

void Accumulator::merge(const Accumulator& other) {
  for (std::size_t i = 0; i < special_counts_.size(); ++i)
    special_counts_[i] += other.special_counts_[i];
  regular_count_ += other.regular_count_;
  min_ = std::min(min_, other.min_);
  max_ = std::max(max_, other.max_);
  sum_.merge(other.sum_);
  sum_of_squares_.merge(other.sum_of_squares_);
  histogram_.merge(other.histogram_);
}

}  // namespace learnsim

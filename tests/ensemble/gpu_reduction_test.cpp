// Compares the complete state of an Accumulator after a reduction on the GPU with its state after
// the host has added the same values.
#include <gtest/gtest.h>

#include <bit>
#include <cfloat>
#include <cmath>
#include <cstdint>
#include <random>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "host/statistics/accumulator.h"
#include "host/statistics/records.h"
#include "kernels/statistics/reduce.h"
#include "tests/support/gpu.h"

namespace learnsim {
namespace {

using statistics::kMaxChunkSize;

auto get_comparable_state(const Accumulator& accumulator) {
  const Accumulator::State state = accumulator.get_state();
  std::vector<std::pair<std::uint32_t, std::uint64_t>> buckets;
  buckets.reserve(state.buckets.size());
  for (const Histogram::Bucket bucket : state.buckets)
    buckets.emplace_back(+bucket.key, +bucket.count);
  const auto to_tuple = [](const ExactSum::Digits& digits) {
    return std::tuple(digits.is_negative, digits.first, digits.words);
  };
  return std::tuple(accumulator.get_count(), state.special_counts, state.min, state.max,
                    to_tuple(state.sum), to_tuple(state.sum_of_squares), state.histogram_shift,
                    buckets);
}

// Returns a sample whose scale, spread, signs, repetitions and special values are all random.
std::vector<double> generate_random_column(std::size_t size, std::mt19937_64& random) {
  const std::vector<double> special_values = {
      0.0, -0.0, HUGE_VAL, -HUGE_VAL, kDivergedValue, kUndefinedValue, NAN, DBL_MAX, -DBL_TRUE_MIN};
  const std::uint64_t base_bits = random();
  const std::uint64_t varying_bits = ~std::uint64_t{0} >> (1 + random() % 34);
  const std::uint64_t sign_mask = random() % 2 == 0 ? statistics::kSignBit : 0;
  const std::uint64_t special_percent = random() % 3 == 0 ? random() % 101 : 0;
  const std::uint64_t repeat_percent = random() % 3 == 0 ? random() % 101 : 0;
  std::vector<double> values(size);
  for (std::size_t i = 0; i < size; ++i) {
    values[i] = std::bit_cast<double>(base_bits ^ (random() & (varying_bits | sign_mask)));
    if (i > 0 && random() % 100 < repeat_percent) values[i] = values[random() % i];
    if (random() % 100 < special_percent)
      values[i] = special_values[random() % special_values.size()];
  }
  return values;
}

// Adds `values` to `accumulator` through the GPU, and returns the number of buckets downloaded.
std::size_t add_on_gpu(Accumulator& accumulator, const std::vector<double>& values) {
  const gpu::Buffer<double> buffer(values);
  const statistics::Column column = {buffer.data(), nullptr, accumulator.get_shift()};
  std::size_t bucket_count = 0;
  statistics::reduce_columns({&column, 1}, values.size(),
                             [&](std::size_t, const statistics::ReducedChunk& chunk) {
                               bucket_count += chunk.buckets.size();
                               accumulator.add(chunk);
                             });
  return bucket_count;
}

void expect_gpu_matches_host(const std::vector<double>& values) {
  Accumulator expected;
  Accumulator actual;
  expected.add(values);
  add_on_gpu(actual, values);
  EXPECT_EQ(get_comparable_state(actual), get_comparable_state(expected));
}

class GpuStatistics : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override { select_test_gpu(); }
};
INSTANTIATE_TEST_SUITE_P(Devices, GpuStatistics, testing::Values("cuda"),
                         [](const auto& device) { return device.param; });

TEST_P(GpuStatistics, MatchesTheHostForRandomColumnsInTwoBatches) {
  for (int seed = 0; seed < 150; ++seed) {
    std::mt19937_64 random(seed);
    const std::size_t size = 1 + random() % (std::size_t{2} << random() % 18);
    const std::vector<double> values = generate_random_column(size, random);
    const auto split = values.begin() + static_cast<std::ptrdiff_t>(random() % size);
    Accumulator expected;
    Accumulator actual;
    expected.add(values);
    add_on_gpu(actual, {values.begin(), split});
    add_on_gpu(actual, {split, values.end()});
    ASSERT_EQ(get_comparable_state(actual), get_comparable_state(expected)) << "seed " << seed;
  }
}

TEST_P(GpuStatistics, SumsFullChunksOfTheLargestIntegersWithoutOverflow) {
  for (const double value : {DBL_MAX, std::nextafter(2.0, 0.0), std::nextafter(-2.0, 0.0)})
    expect_gpu_matches_host(std::vector(kMaxChunkSize + 1, value));
}

TEST_P(GpuStatistics, CoarsensAtTheSameBucketCountAsTheHost) {
  for (const int bucket_count : {1024, 1025}) {
    std::vector<double> values(5000);
    for (int i = 0; double& value : values) value = 1 + std::ldexp(i++ % bucket_count, -20);
    expect_gpu_matches_host(values);
  }
}

TEST_P(GpuStatistics, DownloadsAtMost1024BucketsForAChunkOfNormalValues) {
  std::mt19937_64 random(1);
  std::normal_distribution<double> normal(10, 1);
  std::vector<double> values(kMaxChunkSize);
  for (double& value : values) value = normal(random);
  Accumulator accumulator;
  EXPECT_LE(add_on_gpu(accumulator, values), 1024);
}

// The output of 600 chunks exceeds the memory limit of one launch. Each column has a full chunk and
// a chunk of one value.
TEST_P(GpuStatistics, SplitsALargeInputAcrossLaunches) {
  constexpr std::size_t kColumnCount = 300;
  constexpr std::size_t kTrialCount = kMaxChunkSize + 1;
  std::vector<double> values(kTrialCount + kColumnCount);
  for (std::size_t i = 0; i < kColumnCount; ++i) values[kMaxChunkSize + i] = 1.0 + i;
  const gpu::Buffer<double> buffer(values);
  std::vector<statistics::Column> columns(kColumnCount);
  for (std::size_t k = 0; k < kColumnCount; ++k) columns[k].minuend = buffer.data() + k;
  std::vector<Accumulator> actual(kColumnCount);
  statistics::reduce_columns(
      columns, kTrialCount,
      [&](std::size_t k, const statistics::ReducedChunk& chunk) { actual.at(k).add(chunk); });
  for (std::size_t k = 0; k < kColumnCount; ++k) {
    Accumulator expected;
    expected.add(std::span(values).subspan(k, kTrialCount));
    ASSERT_EQ(get_comparable_state(actual[k]), get_comparable_state(expected)) << "column " << k;
  }
}

}  // namespace
}  // namespace learnsim

#include "host/statistics/statistics.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cfloat>
#include <cmath>
#include <numbers>
#include <random>
#include <stdexcept>
#include <thread>
#include <vector>

#include "host/statistics/accumulator.h"
#include "tests/support/gpu.h"

namespace learnsim {
namespace {

using Values = std::vector<double>;
constexpr double kInf = std::numeric_limits<double>::infinity();

Summary summarize(const Values& values) {
  Accumulator accumulator;
  accumulator.add(values);
  return accumulator.compute_summary();
}

auto to_summary_bits(const Summary& summary) {
  return std::bit_cast<std::array<std::uint64_t, sizeof(Summary) / 8>>(summary);
}

// The distributions of generate_sample(). The last two include non-finite values.
constexpr int kFiniteDistributionCount = 9;
constexpr int kDistributionCount = 11;

Values generate_sample(int distribution, std::size_t size, std::uint64_t seed) {
  std::mt19937_64 random(seed * kDistributionCount + distribution);
  std::normal_distribution<double> normal;
  const auto draw = [&]() -> double {
    const double z = normal(random);
    switch (distribution) {
      case 0:
        return z;
      case 1:
        return std::exp(0.3 * z);
      case 2:
        return -std::exp(20 * z);
      case 3:
        return 1e300 * (3 + z);
      case 4:
        return 1e-300 * z;
      case 5:
        return std::round(9700 + 30 * z) / 10000;
      case 6:
        return z < 0.5 && z > -1 ? 0.0 * z : z;
      case 7:
        return std::ldexp(z, static_cast<int>(random() % 2100) - 1080);
      case 8:
        return 1e-312 * z;
      case 9:
        return z > 1 ? kNoValue : z;
      default:
        return z > 1.5 ? kInf : z < -2 ? -kInf : z;
    }
  };
  Values values(size);
  std::generate(values.begin(), values.end(), draw);
  return values;
}

void expect_matches_reference(Values values) {
  const Summary summary = summarize(values);
  const auto n = static_cast<long double>(values.size());
  long double mean = 0;
  long double scale = 0;
  long double variance = 0;
  for (const double value : values) {
    mean += value / n;
    scale += std::abs(value) / n;
  }
  for (const double value : values) variance += (value - mean) * (value - mean) / (n - 1);
  const auto expect_close = [](double actual, long double expected, long double tolerance) {
    EXPECT_LE(std::abs(actual - expected), tolerance + DBL_TRUE_MIN) << actual << ", " << expected;
  };
  EXPECT_EQ(summary.trial_count, values.size());
  expect_close(summary.mean, mean, 1e-15 * scale);
  expect_close(summary.sd, std::sqrt(variance), 1e-15 * std::sqrt(variance));
  expect_close(summary.sem, std::sqrt(variance / n), 1e-15 * std::sqrt(variance / n));

  EXPECT_LT(summary.quantile_error, values.size() <= 1024 ? 1e-6 : 0.01);
  std::sort(values.begin(), values.end());
  for (const auto& [actual, level] :
       {std::pair{summary.q05, 0.05L}, {summary.median, 0.5L}, {summary.q95, 0.95L}}) {
    const auto rank = static_cast<std::size_t>(level * (n - 1));
    const long double below = values[rank];
    const long double above = values[rank + 1];
    const auto size = std::max<long double>({std::abs(below), std::abs(above), DBL_MIN});
    expect_close(actual, below + (above - below) * (level * (n - 1) - rank),
                 summary.quantile_error * size);
  }
}

TEST(Accumulator, MatchesTheSortedSample) {
  for (int distribution = 0; distribution < kFiniteDistributionCount; ++distribution) {
    for (const std::size_t size : {2, 3, 64, 257, 1024, 1025, 5000, 20001}) {
      SCOPED_TRACE(testing::Message() << "distribution " << distribution << ", size " << size);
      expect_matches_reference(generate_sample(distribution, size, size));
    }
  }
}

TEST(Accumulator, KeepsItsErrorBoundAtTheEdgeOfACoarseBucket) {
  for (const double repeated_value : {1.0, std::nextafter(1 + 1.0 / 64, 0.0)}) {
    Values values(100000, repeated_value);
    for (int i = 0; i < 2000; ++i) values.push_back(std::pow(1.1, i - 1000));
    const Summary summary = summarize(values);
    EXPECT_NEAR(summary.q05, repeated_value, 0.01);
    EXPECT_NEAR(summary.q95, repeated_value, 0.01);
  }
}

TEST(Accumulator, CoarsensOnlyBeyond1024Buckets) {
  Values values;
  for (int i = 0; i < 1024; ++i) values.insert(values.end(), 3, 1 + std::ldexp(i, -20));
  EXPECT_EQ(summarize(values).quantile_error, std::ldexp(1, -20));
  values.push_back(2);
  EXPECT_EQ(summarize(values).quantile_error, std::ldexp(1, -19));
}

TEST(Accumulator, SumsWithoutRounding) {
  EXPECT_EQ(summarize({1e300, 3e-300, -1e300}).mean, 3e-300 / 3);
  EXPECT_EQ(summarize({1e15, 1e15 + 1, 1e15 + 2}).sd, 1);
  EXPECT_EQ(summarize({DBL_TRUE_MIN, 3 * DBL_TRUE_MIN, 5 * DBL_TRUE_MIN}).sd, 2 * DBL_TRUE_MIN);
  for (const double value : {0.1, -DBL_MAX, DBL_MAX, DBL_MIN, DBL_TRUE_MIN, 0.0}) {
    const Summary summary = summarize(Values(1000, value));
    EXPECT_EQ(summary.mean, value);
    EXPECT_EQ(summary.median, value);
    EXPECT_EQ(summary.sd, 0);
  }
}

TEST(Accumulator, MedianIsExactForShortDecimalsAndZero) {
  for (const double value : {0.5, 0.9731, 1.0, -0.25, 0.0, 12345.0, 3e-200}) {
    EXPECT_EQ(summarize({-1e9, value, value, value, 1e9}).median, value);
  }
  EXPECT_EQ(summarize(generate_sample(6, 50000, 1)).median, 0);
}

TEST(Accumulator, CountsMissingValuesAndNeedsTwoForAStddev) {
  const Summary none = summarize({kNoValue, -kNoValue});
  EXPECT_EQ(to_summary_bits(none), to_summary_bits({.missing_count = 2}));
  const Summary one = summarize({kNoValue, 7});
  EXPECT_EQ(one.trial_count, 1);
  EXPECT_EQ(one.missing_count, 1);
  EXPECT_EQ((Values{one.mean, one.q05, one.median, one.q95}), Values(4, 7));
  EXPECT_TRUE(std::isnan(one.sd) && std::isnan(one.sem));
}

TEST(Accumulator, IncludesInfiniteValuesInQuantiles) {
  const Summary positive = summarize({1, kInf, 2, 0, kInf});
  EXPECT_EQ(positive.trial_count, 5);
  EXPECT_EQ(positive.diverged_count, 2);
  EXPECT_EQ((Values{positive.mean, positive.sem, positive.sd, positive.q95}), Values(4, kInf));
  EXPECT_EQ(positive.median, 2);
  EXPECT_DOUBLE_EQ(positive.q05, 0.2);
  EXPECT_EQ(summarize({-kInf, 1}).mean, -kInf);
  const Summary both = summarize({kInf, -3, -kInf});
  EXPECT_TRUE(std::isnan(both.mean));
  EXPECT_EQ((Values{both.q05, both.median, both.q95}), (Values{-kInf, -3, kInf}));
}

TEST(Accumulator, IsTheSameForAnySplitAndOrder) {
  for (int seed = 0; seed < 10 * kDistributionCount; ++seed) {
    std::mt19937 random(seed);
    Values values = generate_sample(seed % kDistributionCount, 1 + random() % 12000, seed);
    const Summary expected = summarize(values);
    if (seed % 2 == 0) {
      std::shuffle(values.begin(), values.end(), random);
    } else {
      std::ranges::sort(values, {}, [](double x) { return std::bit_cast<std::uint64_t>(x); });
    }
    std::vector<Accumulator> parts(1 + random() % 6);
    for (std::span<const double> remaining = values; !remaining.empty();) {
      const std::size_t size =
          std::min<std::size_t>(remaining.size(), random() % (2 << random() % 12));
      parts[random() % parts.size()].add(remaining.first(size));
      remaining = remaining.subspan(size);
    }
    for (; parts.size() > 1; parts.pop_back()) {
      parts[random() % (parts.size() - 1)].merge(parts.back());
    }
    EXPECT_EQ(to_summary_bits(parts[0].compute_summary()), to_summary_bits(expected))
        << "seed " << seed;
  }
}

TEST(ConfidenceInterval, FollowsStudentsT) {
  // Student's t distribution is the Cauchy distribution for one degree of freedom, and approaches
  // the normal distribution for very many.
  const Interval two = compute_confidence_interval({.trial_count = 2, .mean = 5, .sem = 2});
  EXPECT_NEAR(two.high, 5 + 2 * std::tan(0.475 * std::numbers::pi), 1e-12);
  EXPECT_NEAR(two.low + two.high, 10, 1e-12);
  const Interval many =
      compute_confidence_interval({.trial_count = 1000000000, .mean = 0, .sem = 1});
  EXPECT_NEAR(std::erf(many.high / std::numbers::sqrt2), 0.95, 1e-8);
  EXPECT_TRUE(std::isnan(compute_confidence_interval(summarize({1})).low));
  EXPECT_TRUE(std::isnan(compute_confidence_interval(summarize({1, kInf})).high));
}

void add_to_statistics(Statistics& statistics, const Records& records) {
  StatisticsUpdate update;
  update.add_records(statistics, records);
  update.reduce();
  update.commit();
}

void add_differences(Statistics& statistics, const Records& baseline, const Records& variant,
                     const std::vector<Statistics::ColumnPair>& pairs) {
  StatisticsUpdate update;
  update.add_differences(statistics, baseline, variant, pairs);
  update.reduce();
  update.commit();
}

class StatisticsOnDevice : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override { select_device(); }

  static void select_device() {
    if (GetParam() == "cuda") select_test_gpu();
  }

  static Records make_records(const std::vector<Values>& columns, std::size_t first,
                              std::size_t last) {
    Values values;
    for (const Values& column : columns) {
      values.insert(values.end(), column.begin() + first, column.begin() + last);
    }
    if (GetParam() == "cpu") return {last - first, std::move(values)};
    return {last - first, gpu::Buffer<double>(values)};
  }

  static std::vector<Values> sample_all_distributions(std::size_t trials, std::uint64_t seed) {
    std::vector<Values> columns(kDistributionCount);
    for (int distribution = 0; distribution < kDistributionCount; ++distribution) {
      columns[distribution] = generate_sample(distribution, trials, seed);
    }
    return columns;
  }
};
INSTANTIATE_TEST_SUITE_P(Devices, StatisticsOnDevice, testing::Values("cpu", "cuda"),
                         [](const auto& device) { return device.param; });

TEST_P(StatisticsOnDevice, SummaryIsIndependentOfBatchSizes) {
  const std::vector<std::vector<std::size_t>> splits = {
      {0, 1}, {0, 0, 128}, {0, 9001}, {0, 3, 100, 1500, 1501, 1700, 8000, 8200}};
  for (const auto& boundaries : splits) {
    const std::vector<Values> columns = sample_all_distributions(boundaries.back(), 1);
    Statistics statistics(kDistributionCount);
    for (std::size_t i = boundaries.size() - 1; i > 0; --i) {
      add_to_statistics(statistics, make_records(columns, boundaries[i - 1], boundaries[i]));
    }
    for (int k = 0; k < kDistributionCount; ++k) {
      EXPECT_EQ(to_summary_bits(statistics.compute_summary(k)),
                to_summary_bits(summarize(columns[k])))
          << "column " << k << " of " << boundaries.back() << " trials";
    }
  }
}

TEST_P(StatisticsOnDevice, SupportsConcurrentUpdates) {
  const std::vector<Values> columns = sample_all_distributions(8000, 2);
  Statistics statistics(kDistributionCount);
  std::vector<std::thread> threads;
  for (std::size_t start = 0; start < 400; start += 100) {
    threads.emplace_back([&, start] {
      select_device();
      for (std::size_t first = start; first < 8000; first += 400) {
        add_to_statistics(statistics, make_records(columns, first, first + 100));
      }
    });
  }
  for (std::thread& thread : threads) thread.join();
  for (int k = 0; k < kDistributionCount; ++k) {
    EXPECT_EQ(to_summary_bits(statistics.compute_summary(k)),
              to_summary_bits(summarize(columns[k])))
        << "column " << k;
  }
}

TEST_P(StatisticsOnDevice, DifferencesArePositiveWhereTheVariantIsBetter) {
  constexpr std::size_t kSampleSize = 5000;
  const std::vector<Values> baseline = sample_all_distributions(kSampleSize, 3);
  const std::vector<Values> variant = sample_all_distributions(kSampleSize, 4);
  const std::vector<Statistics::ColumnPair> pairs = {
      {1, 0, true}, {5, 5, false}, {9, 10, true}, {8, 8, false}, {7, 2, true}};
  Statistics statistics(pairs.size());
  add_differences(statistics, make_records(baseline, 0, kSampleSize),
                  make_records(variant, 0, kSampleSize), pairs);
  for (std::size_t k = 0; k < pairs.size(); ++k) {
    Values differences(kSampleSize);
    for (std::size_t i = 0; i < kSampleSize; ++i) {
      const double from = baseline[pairs[k].baseline][i];
      const double to = variant[pairs[k].variant][i];
      differences[i] = pairs[k].lower_is_better ? from - to : to - from;
      if (std::isnan(differences[i]) && (std::isinf(from) || std::isinf(to)))
        differences[i] = kDivergedValue;
    }
    EXPECT_EQ(to_summary_bits(statistics.compute_summary(k)),
              to_summary_bits(summarize(differences)))
        << "pair " << k;
  }
}

TEST_P(StatisticsOnDevice, DifferenceOfInfinitiesCountsAsDivergedAndHasNoMean) {
  Statistics statistics(1);
  add_differences(statistics, make_records({{kInf, 2, kNoValue, kInf}}, 0, 4),
                  make_records({{kInf, 1, kInf, 0}}, 0, 4), {{0, 0, true}});
  EXPECT_EQ(
      to_summary_bits(statistics.compute_summary(0)),
      to_summary_bits(
          {.trial_count = 4, .diverged_count = 3, .sem = kInf, .sd = kInf, .survivor_mean = 1}));
}

// The expected median comes from sorting the values, with -infinity for each diverged trial and
// +infinity for each censored trial (one whose event never occurred).
TEST_P(StatisticsOnDevice, MatchesSortedSampleWithDivergedAndCensoredTrials) {
  constexpr Ranking kTimeToEventRanking = {Rank::kLowest, Rank::kHighest, 100};
  std::mt19937 random(7);
  for (int round = 0; round < 40; ++round) {
    std::vector<double> values;
    std::vector<double> finite(1 + random() % 30);
    std::ranges::generate(finite, [&] { return random() % 100; });
    const std::size_t diverged = round % 2 * (random() % 4);
    const std::size_t censored = round / 2 % 2 * (random() % 9);
    values.append_range(finite);
    values.insert(values.end(), diverged, kDivergedValue);
    values.insert(values.end(), censored, kNoValue);
    values.push_back(kUndefinedValue);
    std::ranges::shuffle(values, random);
    Statistics statistics(1);
    add_to_statistics(statistics, make_records({values}, 0, values.size()));
    const Summary summary = statistics.compute_summary(0, kTimeToEventRanking);

    std::vector<double> sorted = finite;
    sorted.insert(sorted.end(), diverged, -kInf);
    sorted.insert(sorted.end(), censored, kInf);
    std::ranges::sort(sorted);
    const double sum = std::ranges::fold_left(finite, 0.0, std::plus());
    const auto expect_value = [](double actual, bool is_known, double expected) {
      EXPECT_EQ(std::isnan(actual), !is_known);
      if (is_known) {
        EXPECT_NEAR(actual, expected, 1e-9);
      }
    };
    const double median = (sorted[(sorted.size() - 1) / 2] + sorted[sorted.size() / 2]) / 2;
    EXPECT_EQ(std::tuple(summary.diverged_count, summary.censored_count, summary.missing_count),
              std::tuple(diverged, censored, censored + 1));
    expect_value(summary.median, std::isfinite(median), median);
    expect_value(summary.mean, diverged + censored == 0, sum / finite.size());
    expect_value(summary.survivor_mean, censored == 0, sum / finite.size());
    expect_value(summary.restricted_mean, diverged == 0, (sum + 100 * censored) / sorted.size());
  }
}

TEST_P(StatisticsOnDevice, RejectsRecordsOfAnotherShape) {
  const Records two = make_records({{1, 2}}, 0, 2);
  Statistics two_columns(2);
  Statistics one_column(1);
  EXPECT_THROW(add_to_statistics(two_columns, two), std::invalid_argument);
  EXPECT_THROW(add_differences(one_column, two, make_records({{1}}, 0, 1), {{0, 0, true}}),
               std::invalid_argument);
}

}  // namespace
}  // namespace learnsim

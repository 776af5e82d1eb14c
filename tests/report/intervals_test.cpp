// Tests first-passage steps against a direct scan, and intervals against known distributions.
#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>
#include <random>

#include "host/results/estimates.h"
#include "host/statistics/accumulator.h"
#include "host/statistics/binomial.h"
#include "host/statistics/first_passage.h"
#include "host/statistics/records.h"

namespace learnsim {
namespace {

using testing::FieldsAre;
using testing::IsNan;

// The curve has a record every 10 steps.
double find_passage_step(Threshold threshold, const std::vector<double>& curve) {
  FirstPassageScan scan(threshold, 1);
  for (std::int64_t record = 0; const double& value : curve)
    scan.add_record(10 * record++, std::span(&value, 1));
  return scan.get_passage_steps().front();
}

double compute_binomial_probability(int success_count, int trial_count, double probability) {
  return std::exp(std::lgamma(trial_count + 1) - std::lgamma(success_count + 1) -
                  std::lgamma(trial_count - success_count + 1)) *
         std::pow(probability, success_count) *
         std::pow(1 - probability, trial_count - success_count);
}

TEST(FirstPassage, InterpolatesAndRoundsUp) {
  EXPECT_EQ(find_passage_step({.level = 3}, {8, 4, 0, 9}), 13);
  EXPECT_EQ(find_passage_step({.level = 4}, {8, 4, 0}), 10);
  EXPECT_EQ(find_passage_step({.level = 9}, {8, 4}), 0);
  EXPECT_EQ(find_passage_step({.level = 6, .is_rising = true}, {0, 4, 8}), 15);
  EXPECT_EQ(find_passage_step({.level = 0.25, .is_relative = true}, {kNoValue, 8, kNoValue, 0}),
            25);
}

TEST(FirstPassage, CountsOnlyACrossingBeforeDivergence) {
  EXPECT_THAT(find_passage_step({.level = 3}, {8, 4, 5}), IsNan());
  EXPECT_THAT(find_passage_step({.level = 3}, {8, kDivergedValue, 0}), IsNan());
  EXPECT_THAT(find_passage_step({.level = 9, .is_rising = true}, {8, kInfinity}), IsNan());
  EXPECT_EQ(find_passage_step({.level = 4}, {8, 4, kInfinity}), 10);
}

TEST(FirstPassage, IsExactIfEveryStepIsRecorded) {
  constexpr std::size_t kTrialCount = 200;
  std::mt19937 random(1);
  FirstPassageScan scan({.level = -3}, kTrialCount);
  std::vector<double> walks(kTrialCount);
  std::vector<double> expected(kTrialCount, kNoValue);
  for (int step = 0; step < 40; ++step) {
    for (std::size_t trial = 0; trial < kTrialCount; ++trial) {
      walks[trial] += std::normal_distribution<>()(random);
      if (walks[trial] <= -3 && std::isnan(expected[trial])) expected[trial] = step;
    }
    scan.add_record(step, walks);
  }
  EXPECT_THAT(scan.get_passage_steps(),
              testing::Pointwise(testing::NanSensitiveDoubleEq(), expected));
  EXPECT_FALSE(scan.is_complete());
}

TEST(BinomialIntervals, ProportionIsCoveredAtLeast95PercentOfTheTime) {
  for (const int trial_count : {1, 5, 16, 50}) {
    std::vector<Interval> intervals;
    for (int count = 0; count <= trial_count; ++count)
      intervals.push_back(compute_proportion_interval(count, trial_count));
    EXPECT_NEAR(intervals.back().low, std::pow(0.025, 1.0 / trial_count), 1e-12);
    for (int percent = 1; percent < 100; ++percent) {
      const double probability = percent / 100.0;
      double coverage = 0;
      for (int count = 0; count <= trial_count; ++count) {
        if (intervals[count].low <= probability && probability <= intervals[count].high)
          coverage += compute_binomial_probability(count, trial_count, probability);
      }
      EXPECT_GE(coverage, 0.95) << trial_count << " trials at " << probability;
    }
  }
}

TEST(BinomialIntervals, MedianRankIsTheLargestThatCovers) {
  for (int trial_count = 0; trial_count < 300; ++trial_count) {
    int rank = 0;
    for (double tail = 0; (tail += compute_binomial_probability(rank, trial_count, 0.5)) <= 0.025;)
      ++rank;
    EXPECT_EQ(find_median_interval_rank(trial_count), rank) << trial_count;
  }
  EXPECT_NEAR(find_median_interval_rank(4'000'000'000), 2e9 - 1.959964 * std::sqrt(1e9), 2);
}

// The times are exponential, with the median 100 log 2. The second limit censors 45% of them.
TEST(MedianInterval, CoversTheMedianOfCensoredTimes) {
  constexpr int kSampleCount = 1000;
  std::mt19937 random(2);
  for (const double censoring_time : {1e9, 80.0, 50.0}) {
    int covered_count = 0;
    for (int sample = 0; sample < kSampleCount; ++sample) {
      std::vector<double> times(17);
      for (double& time : times) {
        time = std::exponential_distribution<>(0.01)(random);
        if (time > censoring_time) time = kNoValue;
      }
      Accumulator accumulator;
      accumulator.add(times);
      const Interval interval =
          accumulator.compute_median_interval({Rank::kHighest, Rank::kHighest, censoring_time});
      covered_count += interval.low <= 100 * std::log(2) && 100 * std::log(2) <= interval.high;
    }
    // With 17 trials the exact coverage is 95.1%, which censoring can only raise.
    EXPECT_GE(covered_count, 951 - 4 * 7) << censoring_time;
    if (censoring_time == 1e9) {
      EXPECT_LE(covered_count, 951 + 4 * 7);
    }
  }
}

TEST(MedianInterval, ContainsTheExactOrderStatisticsOfALargeSample) {
  std::mt19937 random(3);
  std::vector<double> values(20'000);
  for (double& value : values) value = std::lognormal_distribution<>()(random);
  Accumulator accumulator;
  accumulator.add(values);
  std::ranges::sort(values);
  const std::size_t rank = find_median_interval_rank(values.size());
  const Interval interval = accumulator.compute_median_interval();
  EXPECT_LE(interval.low, values[rank - 1]);
  EXPECT_GE(interval.high, values[values.size() - rank]);
  EXPECT_LT(interval.high / interval.low, 1.1);
}

TEST(MedianInterval, NeedsSixTrials) {
  Accumulator accumulator;
  accumulator.add(std::vector<double>{3, 1, 4, 1, 5});
  EXPECT_THAT(accumulator.compute_median_interval(), FieldsAre(IsNan(), IsNan()));
  accumulator.add(std::vector<double>{9});
  EXPECT_THAT(accumulator.compute_median_interval(), FieldsAre(1, 9));
}

TEST(EstimateText, HasDigitsThatSuitTheInterval) {
  EXPECT_EQ(format_estimate({0.372149, {0.35811, 0.38617}}), "0.372 [0.358, 0.386]");
  EXPECT_EQ(format_estimate({3.72149e-5, {3.5811e-5, 3.8617e-5}}), "3.72 [3.58, 3.86] × 1e-5");
  EXPECT_EQ(format_estimate({12345.6, {11911.1, 12780.1}}), "12350 [11910, 12780]");
  EXPECT_EQ(format_estimate({12, {10, 13}}), "12 [10, 13]");
  EXPECT_EQ(format_estimate({1, {0.794, 1}}), "1.00 [0.79, 1.00]");
  EXPECT_EQ(format_estimate({-0.0004, {-0.5, 0.5}}), "0.00 [-0.50, 0.50]");
  EXPECT_EQ(format_estimate({812, {640, kInfinity}}), "812 [640, ∞]");
  EXPECT_EQ(format_estimate({.value = 1234, .interval = {640, kInfinity}, .is_lower_bound = true}),
            "> 1234 [640, ∞]");
  EXPECT_EQ(format_estimate({kNoValue, {640, kInfinity}}), "? [640, ∞]");
  EXPECT_EQ(format_estimate({0.37215, {}, {.mean = 0.37215, .sem = 0.0123}}), "0.372 (sem 0.012)");
  EXPECT_EQ(format_estimate({kInfinity}), "∞");
  EXPECT_EQ(format_estimate({}), "-");
}

}  // namespace
}  // namespace learnsim

// Tests the verdict: whether an ensemble's mean curve agrees with the exact theory. docs/theory.md
// states the rule. A record is judged only if the relative standard error of its mean is below 5%.
#include "host/statistics/verdict.h"

#include <gtest/gtest.h>

#include <cmath>
#include <limits>
#include <random>

namespace learnsim {
namespace {

constexpr double kInf = std::numeric_limits<double>::infinity();
using Steps = std::vector<std::int64_t>;

struct Record {
  double mean = 1;
  double stddev = 0.1;
  double theory = 1;
  double theory_stddev = 0.1;
};

// Returns a curve with `records` at steps 0, 10, 20 and so on.
std::vector<CurvePoint> make_curve(std::uint64_t trial_count, const std::vector<Record>& records) {
  std::vector<CurvePoint> curve;
  for (const Record& record : records) {
    const auto step = static_cast<std::int64_t>(10 * curve.size());
    const Summary summary{.trial_count = trial_count, .mean = record.mean, .sd = record.stddev};
    curve.push_back({step, "error", summary, record.theory, record.theory_stddev});
  }
  return curve;
}

Verdict compute_test_verdict(std::uint64_t trial_count, const std::vector<Record>& records) {
  auto curve = make_curve(trial_count, records);
  return compute_verdict(curve);
}

testing::AssertionResult has_outcome_and_reason(const Verdict& verdict, VerdictOutcome outcome,
                                                std::string_view text) {
  if (verdict.outcome == outcome && verdict.reason.find(text) != std::string::npos) {
    return testing::AssertionSuccess();
  }
  return testing::AssertionFailure() << to_text(verdict.outcome) << ": " << verdict.reason;
}

// Samples independent records, the worst case for false positives, from a log-normal distribution
// with mean 1.
class LogNormalSampler {
 public:
  explicit LogNormalSampler(unsigned seed) : engine_(seed) {}

  std::vector<Record> draw_ensemble(int record_count, int trial_count, double stddev) {
    const double log_variance = std::log1p(stddev * stddev);
    std::lognormal_distribution draw(-log_variance / 2, std::sqrt(log_variance));
    std::vector<Record> records;
    for (int record = 0; record < record_count; ++record) {
      double sum = 0;
      double squares = 0;
      for (int trial = 0; trial < trial_count; ++trial) {
        const double value = draw(engine_);
        sum += value;
        squares += value * value;
      }
      records.push_back({sum / trial_count,
                         std::sqrt((squares - sum * sum / trial_count) / (trial_count - 1)), 1,
                         stddev});
    }
    return records;
  }

 private:
  std::mt19937 engine_;
};

TEST(Verdict, ZScoreUsesTheLargerOfSampleAndExactStddev) {
  auto curve = make_curve(100, {{1.02, 0.1, 1, 0.2}, {0.96, 0.2, 1, 0.1}});
  const Verdict verdict = compute_verdict(curve);
  EXPECT_NEAR(curve[0].z, 1, 1e-12);
  EXPECT_NEAR(curve[1].z, -2, 1e-12);
  EXPECT_NEAR(verdict.max_z, 2, 1e-12);
  EXPECT_TRUE(has_outcome_and_reason(verdict, VerdictOutcome::kAgrees, "steps 0 to 10"));
  EXPECT_TRUE(std::isnan(verdict.trials_needed));
}

TEST(Verdict, CorrectsForMultipleComparisons) {
  EXPECT_NEAR(compute_test_verdict(100, {{}}).z_limit, 3.2905, 1e-4);
  std::vector<Record> records(100);
  EXPECT_NEAR(compute_test_verdict(100, records).z_limit, 4.4172, 1e-4);
  for (const double sign : {-1, 1}) {
    records[7].mean = 1 + sign * 0.044;
    EXPECT_EQ(compute_test_verdict(100, records).outcome, VerdictOutcome::kAgrees);
    records[7].mean = 1 + sign * 0.045;
    EXPECT_TRUE(has_outcome_and_reason(compute_test_verdict(100, records),
                                       VerdictOutcome::kDisagrees, "at step 70"));
  }
}

TEST(Verdict, ReportsJudgedStepsAndRequiredTrials) {
  const Record wide{1, 0.1, 1, 3.1};
  const Verdict verdict = compute_test_verdict(100, {{}, {}, wide, {}, {1, 2, 1, 0.1}});
  EXPECT_TRUE(
      has_outcome_and_reason(verdict, VerdictOutcome::kInconclusive, "steps 0 to 10 and 30 "));
  EXPECT_TRUE(has_outcome_and_reason(verdict, VerdictOutcome::kInconclusive,
                                     "about 5800 trials"));  // 1.5 (3.1 / 5%)²
  EXPECT_EQ(verdict.judged_steps, (Steps{0, 10, 30}));
  EXPECT_EQ(verdict.unjudged_steps, (Steps{20, 40}));
  EXPECT_EQ(compute_test_verdict(5800, {{}, wide}).outcome, VerdictOutcome::kAgrees);
  EXPECT_TRUE(
      has_outcome_and_reason(compute_test_verdict(100, {{}, wide, {}, wide, {}, wide, {}, {}}),
                             VerdictOutcome::kInconclusive, "steps 0, 20, 40 and 2 more"));
  for (const double stddev : {1e9, 1e200, kInf}) {
    EXPECT_TRUE(has_outcome_and_reason(compute_test_verdict(100, {{}, {1e-5, 1e-6, 1, stddev}}),
                                       VerdictOutcome::kInconclusive, "no feasible ensemble"));
  }
}

TEST(Verdict, StepIsJudgedOnlyIfAllItsMetricsAre) {
  auto curve = make_curve(100, {{}, {}, {1, 5, 1, 5}});
  curve[2].step = 10;
  const Verdict verdict = compute_verdict(curve);
  EXPECT_EQ(verdict.judged_steps, Steps{0});
  EXPECT_EQ(verdict.unjudged_steps, Steps{10});
}

TEST(Verdict, RejectsMeansBeyondAnyTailBound) {
  EXPECT_EQ(compute_test_verdict(100, {{}, {1900, 1e4, 1, 50}}).outcome,
            VerdictOutcome::kInconclusive);
  EXPECT_TRUE(has_outcome_and_reason(compute_test_verdict(100, {{}, {2100, 1e4, 1, 50}}),
                                     VerdictOutcome::kDisagrees, "tail"));
  EXPECT_TRUE(has_outcome_and_reason(compute_test_verdict(100, {{}, {kInf, kNoValue}}),
                                     VerdictOutcome::kDisagrees, "diverged"));
  EXPECT_EQ(compute_test_verdict(100, {{}, {1e-200, 0, 1e-300, 0}}).outcome,
            VerdictOutcome::kDisagrees);
  EXPECT_EQ(compute_test_verdict(100, {{}, {1e-200, 0, 0, 0}}).outcome, VerdictOutcome::kDisagrees);
}

TEST(Verdict, ExcludesRecordsOutsideDoubleRange) {
  const Record zero{0, 0, 0, 0};
  const Record overflowed{kInf, kNoValue, kInf, kInf};
  EXPECT_TRUE(has_outcome_and_reason(compute_test_verdict(100, {zero, {}, {0, 0, 1e-310, 1e-310}}),
                                     VerdictOutcome::kAgrees, "2 records are set aside"));
  EXPECT_TRUE(has_outcome_and_reason(compute_test_verdict(100, {{}, {}, overflowed}),
                                     VerdictOutcome::kAgrees, "range of a double"));
  EXPECT_TRUE(has_outcome_and_reason(compute_test_verdict(100, {{}, overflowed}),
                                     VerdictOutcome::kInconclusive, "Only step 0"));
  EXPECT_TRUE(has_outcome_and_reason(compute_test_verdict(100, {zero}),
                                     VerdictOutcome::kInconclusive, "No step"));
}

TEST(Verdict, HandlesDegenerateEnsembles) {
  const Record single_trial{1.01, kNoValue, 1, 0.01};
  EXPECT_EQ(compute_test_verdict(1, {single_trial, single_trial}).outcome, VerdictOutcome::kAgrees);
  EXPECT_EQ(compute_test_verdict(1, {single_trial, {1.1, kNoValue}}).outcome,
            VerdictOutcome::kInconclusive);
  EXPECT_EQ(compute_test_verdict(1, {single_trial, {1.1, kNoValue, 1, kNoValue}}).outcome,
            VerdictOutcome::kInconclusive);
  EXPECT_EQ(compute_test_verdict(9, {{}, {1 + 1e-7, 0, 1, 0}}).outcome, VerdictOutcome::kAgrees);
  EXPECT_EQ(compute_test_verdict(9, {{}, {1.001, 0, 1, 0}}).outcome, VerdictOutcome::kDisagrees);
  EXPECT_EQ(compute_test_verdict(9, {{}, {0, 0}}).outcome, VerdictOutcome::kDisagrees);
  EXPECT_EQ(compute_test_verdict(9, {{}, {}, {kNoValue, kNoValue}}).outcome,
            VerdictOutcome::kInconclusive);
  EXPECT_EQ(compute_test_verdict(0, {{}, {}}).outcome, VerdictOutcome::kInconclusive);
  EXPECT_EQ(compute_test_verdict(9, {{1, 0.1, kNoValue, kNoValue}}).outcome,
            VerdictOutcome::kNoTheory);
  EXPECT_EQ(to_text(compute_test_verdict(9, {}).outcome), "no theory");
}

TEST(Verdict, UsesSampleStddevIfExactStddevIsUnknown) {
  const std::vector<Record> records{{1.01, 0.1, 1, kNoValue}, {0.8, 0.4, 1, kNoValue}};
  auto curve = make_curve(400, records);
  EXPECT_EQ(compute_verdict(curve).outcome, VerdictOutcome::kDisagrees);
  EXPECT_NEAR(curve[0].z, 2, 1e-12);
  EXPECT_NEAR(curve[1].z, -8, 1e-12);
  EXPECT_EQ(compute_test_verdict(199, records).outcome, VerdictOutcome::kInconclusive);
}

TEST(Verdict, LowMeanAfterHeavyTailsIsInconclusiveButHighMeanDisagrees) {
  const Record light_tailed{1, 0.1, 1, kNoValue};
  const Record heavy_tailed{1, 1.5, 1, kNoValue};  // judged at 1,000 trials, but with a skew of 7.9
  const Record low{0.9, 0.1, 1, kNoValue};
  const Record high{1.1, 0.1, 1, kNoValue};
  EXPECT_EQ(compute_test_verdict(1000, {light_tailed, light_tailed, low}).outcome,
            VerdictOutcome::kDisagrees);
  EXPECT_EQ(compute_test_verdict(1000, {light_tailed, heavy_tailed, light_tailed}).outcome,
            VerdictOutcome::kAgrees);
  EXPECT_EQ(compute_test_verdict(1000, {light_tailed, heavy_tailed, light_tailed, high}).outcome,
            VerdictOutcome::kDisagrees);
  const Verdict tolerated =
      compute_test_verdict(1000, {light_tailed, heavy_tailed, light_tailed, low});
  EXPECT_TRUE(has_outcome_and_reason(tolerated, VerdictOutcome::kInconclusive,
                                     "rare trials may have been missed"));
  EXPECT_EQ(tolerated.unjudged_steps, Steps{30});
  EXPECT_EQ(
      compute_test_verdict(tolerated.trials_needed, {light_tailed, heavy_tailed, light_tailed, low})
          .outcome,
      VerdictOutcome::kDisagrees);

  // With a skew of 0.301, the limit on the z-score of 3.48 widens to 3.60 below the theory, and not
  // above it.
  const auto compute_outcome = [&](double z) {
    const double mean = 1 + z * 0.1 / std::sqrt(1000);
    return compute_test_verdict(1000,
                                {light_tailed, {mean, 0.1 * std::min(mean, 1.0), 1, kNoValue}})
        .outcome;
  };
  EXPECT_EQ(compute_outcome(3.55), VerdictOutcome::kDisagrees);
  EXPECT_EQ(compute_outcome(-3.55), VerdictOutcome::kInconclusive);
  EXPECT_EQ(compute_outcome(-3.65), VerdictOutcome::kDisagrees);

  // Heavy tails can also appear only in the quantiles, or develop between recorded steps.
  auto wide = make_curve(1000, {light_tailed, low});
  wide[0].summary.median = 0.1;
  wide[0].summary.q95 = 1.2;
  EXPECT_EQ(compute_verdict(wide).outcome, VerdictOutcome::kInconclusive);
  EXPECT_EQ(find_reliable_intervals(wide), (std::vector{false, false}));
  auto late = make_curve(1000, {light_tailed, low});
  late[0].step = 5;
  EXPECT_EQ(compute_verdict(late).outcome, VerdictOutcome::kInconclusive);
  EXPECT_EQ(compute_test_verdict(1000, {light_tailed, {0.5e-9, 0.3e-9, 1e-9, kNoValue}}).outcome,
            VerdictOutcome::kInconclusive);
}

// Skew is largest when the relative standard error is just below the 5% threshold. At a false
// positive rate of 0.1%, the probability of more than 7 false positives in 1,500 runs is 2 in
// 10,000.
TEST(Verdict, HasLowFalsePositiveRate) {
  LogNormalSampler sampler(1);
  for (const int trial_count : {1, 4, 30, 200}) {
    int false_positive_count = 0;
    for (int run = 0; run < 1500; ++run) {
      const auto records = sampler.draw_ensemble(10, trial_count, 0.048 * std::sqrt(trial_count));
      false_positive_count +=
          compute_test_verdict(trial_count, records).outcome == VerdictOutcome::kDisagrees;
    }
    EXPECT_LE(false_positive_count, 7) << trial_count << " trials";
  }
}

TEST(Verdict, DetectsASmallErrorInALargeEnsemble) {
  LogNormalSampler sampler(2);
  auto records = sampler.draw_ensemble(10, 20'000, 0.25);
  EXPECT_EQ(compute_test_verdict(20'000, records).outcome, VerdictOutcome::kAgrees);
  for (Record& record : records) record.theory *= 1.01;
  EXPECT_EQ(compute_test_verdict(20'000, records).outcome, VerdictOutcome::kDisagrees);
}

TEST(Verdict, IsInconclusiveForHeavyTails) {
  LogNormalSampler sampler(3);
  for (int run = 0; run < 100; ++run) {
    auto records = sampler.draw_ensemble(10, 256, 4.5e4);
    EXPECT_EQ(compute_test_verdict(256, records).outcome, VerdictOutcome::kInconclusive);
    for (Record& record : records) record.theory_stddev = kNoValue;
    EXPECT_EQ(compute_test_verdict(256, records).outcome, VerdictOutcome::kInconclusive);
  }
}

TEST(Intervals, NeedTrialsInProportionToTheSquaredSkew) {
  const auto is_reliable = [](std::uint64_t trial_count, double theory_stddev) {
    auto curve = make_curve(trial_count, {{1, 0.1, 1, theory_stddev}, {1, 0.1, 1, theory_stddev}});
    curve[1].step = 100;
    compute_verdict(curve);
    return static_cast<bool>(find_reliable_intervals(curve)[1]);
  };
  // An interval at step 100 needs (10 × skew + 2.5)² trials. An sd/mean of 0.1 gives a skew of
  // 0.301, so it needs 30.4 trials. An sd/mean of 1 gives a skew of 4, so it needs 1806.3.
  EXPECT_FALSE(is_reliable(30, 0.1));
  EXPECT_TRUE(is_reliable(31, 0.1));
  EXPECT_FALSE(is_reliable(1806, 1));
  EXPECT_TRUE(is_reliable(1807, 1));
  EXPECT_FALSE(is_reliable(5, kNoValue));
  EXPECT_TRUE(is_reliable(31, kNoValue));
}

}  // namespace
}  // namespace learnsim

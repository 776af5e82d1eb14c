// Compares complete linear ensembles with the exact theory.
// docs/theory.md defines the symbols: E is the generalization error, σ the standard deviation of
// the perturbation, τ the time constant of the mean error, and K and B the coefficients of its
// recurrence. A verdict states whether an ensemble agrees with the theory.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cmath>
#include <random>
#include <set>

#include "host/base/errors.h"
#include "tests/support/devices.h"
#include "tests/support/study.h"

namespace learnsim {
namespace {

class LinearEnsemble : public DeviceTestFixture {
 protected:
  VariantResults run(const std::string& toml) {
    return parse_study(toml).run(device).variants.back();
  }
};
LEARNSIM_ON_BEST_DEVICES(LinearEnsemble);

// For tests with millions of steps, which would take minutes on the emulated GPU.
class LargeLinearEnsemble : public LinearEnsemble {
  void SetUp() override {
    LinearEnsemble::SetUp();
    if (is_slow_device()) GTEST_SKIP() << "too large for this device";
  }
};
LEARNSIM_ON_BEST_DEVICES(LargeLinearEnsemble);

const Value& get_theory_constant(const VariantResults& variant, std::string_view name) {
  return std::ranges::find(variant.constants, name, &Table::value_type::first)->second;
}

// Generates experiments with every rule, schedule and noise source, in which each key measurably
// affects the curve.
class RandomExperimentGenerator {
 public:
  static constexpr int kStepCount = 120;

  std::string draw(int iteration, double max_dimension) {
    const std::string_view rule = std::array{"node", "weight", "gradient"}[iteration % 3];
    const bool perturbs = rule != "gradient";
    const int output_count = static_cast<int>(draw_log_uniform(3, max_dimension));
    const int input_count = static_cast<int>(draw_log_uniform(4, max_dimension));
    const double error = draw_log_uniform(0.1, 10);
    std::string toml = fmt::format(
        "rule = '{}'\noutputs = {}\ninputs = {}\ninitial_error = {}\nprecision = '{}'\n"
        "trials = 2000\nsteps = {}\nrecord_every = 30\n",
        rule, output_count, input_count, error, draw_bool() ? "double" : "single", kStepCount);
    const auto add = [&](std::string_view key, const auto& value) {
      toml += fmt::format("{} = {}\n", key, value);
    };
    // This σ and each noise level below give a stationary error that is a sizable fraction of the
    // initial error.
    const double sigma =
        std::sqrt(error) / output_count / (rule == "weight" ? input_count : std::sqrt(input_count));
    if (draw_bool()) add("input_spectrum", draw_list(input_count, 0.3, 3));
    if (draw_bool())
      add("teacher_noise", draw_log_uniform(0.2, 1) * std::sqrt(error / output_count));
    if (perturbs && draw_bool())
      add("reward_noise", draw_log_uniform(0.05, 0.3) * sigma * std::sqrt(error));
    if (rule == "node" && draw_bool()) add("baseline_noise", draw_log_uniform(0.3, 2));
    const double optimal = std::get<double>(*find_value(
        parse_study(toml).get_experiment().variants[0].settings.get_resolved_values(), "rate"));

    // At higher rates, a problem with few inputs runs for many τ, and the tails of its error
    // distribution become too heavy for a verdict.
    const double rate = std::min(optimal, 0.01) * draw_log_uniform(0.2, 1);
    const bool rate_list = iteration % 4 == 0;
    const bool sigma_list = perturbs && iteration % 5 == 0;
    if (rate_list) {
      add("rate", draw_list(kStepCount, 0.1 * rate, 2 * rate));
    } else {
      add("rate", rate);
      add("adapt_rate", perturbs && (sigma_list || draw_bool()));
    }
    if (sigma_list) {
      add("sigma", draw_list(kStepCount, 0.3 * sigma, 3 * sigma));
    } else if (perturbs) {
      add("sigma", draw_log_uniform(0.3, 3) * sigma);
    }
    if (!sigma_list && (perturbs || !rate_list)) {
      add("decay_time", draw_log_uniform(30, 1000));
      if (draw_bool()) add("schedule = 'power'\ndecay_power", draw_log_uniform(0.5, 3));
    }
    return toml;
  }

 private:
  bool draw_bool() { return engine_() % 2 == 0; }

  double draw_log_uniform(double low, double high) {
    return low * std::pow(high / low, std::uniform_real_distribution<>()(engine_));
  }

  std::vector<double> draw_list(int count, double low, double high) {
    std::vector<double> items(count);
    for (double& item : items) item = draw_log_uniform(low, high);
    return items;
  }

  std::mt19937 engine_{5};
};

TEST_P(LinearEnsemble, AgreesWithTheTheoryForRandomRulesShapesSchedulesNoisesAndSpectra) {
  RandomExperimentGenerator experiments;
  for (int iteration = 0; iteration < (is_slow_device() ? 3 : 60); ++iteration) {
    const std::string toml = experiments.draw(iteration, is_slow_device()     ? 7
                                                         : iteration % 3 == 1 ? 14
                                                                              : 50);
    VariantResults variant = run(toml);
    EXPECT_EQ(variant.verdict.outcome, VerdictOutcome::kAgrees) << toml << variant.verdict.reason;
    for (CurvePoint& point : variant.curve) {
      if (!std::isnan(point.theory_sd)) {
        EXPECT_NEAR(point.summary.sd / point.theory_sd, 1, 0.3) << toml;
      }
      if (point.step > 0) point.theory *= iteration % 2 == 0 ? 1.1 : 0.9;
    }
    EXPECT_EQ(compute_verdict(variant.curve).outcome, VerdictOutcome::kDisagrees) << toml;
  }
}

TEST_P(LinearEnsemble, HasNoTheoryForTheErrorSchedule) {
  const VariantResults variant =
      run("outputs = 4\ninputs = 3\nschedule = 'error'\nerror_window = 5\ntrials = 64\n"
          "steps = 300");
  EXPECT_EQ(variant.verdict.outcome, VerdictOutcome::kNoTheory);
  // With a constant σ, the stationary error would be σ²B/(8K) = 2.4e-4.
  EXPECT_LT(variant.curve.back().summary.median, 1e-4);
}

// A 1×1 trial starts with E = z², where z is a standard normal variable, so this tests the normal
// generator of the device.
TEST_P(LinearEnsemble, InitialStateHasNormalTails) {
  const std::size_t trials = is_slow_device() ? 50'000 : 4'000'000;
  const auto errors = simulate_records(
      parse_study("outputs = 1\ninputs = 1\nsteps = 1\nrecord_steps = [0]").get_model(0),
      {1, 0, trials}, device);
  EXPECT_TRUE(std::ranges::all_of(errors, [](double error) { return std::isfinite(error); }));
  for (const double threshold : {0.01, 1.0, 3.0, 4.0}) {
    const double expected = trials * std::erfc(threshold / std::sqrt(2));
    const auto actual = std::count_if(errors.begin(), errors.begin() + trials,
                                      [&](double error) { return error > threshold * threshold; });
    EXPECT_NEAR(actual, expected, 4.5 * std::sqrt(expected * (1 - expected / trials)));
  }
}

TEST_P(LinearEnsemble, PairedDifferenceMatchesTheTheory) {
  const VariantResults variant =
      run("outputs = 5\ninputs = 3\nsigma = 0.1\ntrials = 1000\nsteps = 100\n"
          "record_steps = [0, 1, 20]\nsweep.decay_time = [inf, 20]");
  ASSERT_EQ(variant.comparisons.size(), 4);
  for (const Comparison& comparison : variant.comparisons) {
    if (*comparison.step <= 1) {  // both variants have had the same draws and the same σ
      EXPECT_EQ(comparison.difference.mean, 0);
      EXPECT_EQ(comparison.difference.sd, 0);
    } else {
      EXPECT_GT(comparison.theory, 0);
    }
    EXPECT_NEAR(comparison.difference.mean, comparison.theory, 4.5 * comparison.difference.sem);
  }
}

TEST_P(LinearEnsemble, AdjacentSeedsGiveDistinctTrials) {
  const Study study = parse_study("precision = 'double'\nsteps = 1\nrecord_steps = [1]");
  std::set<double> errors;
  for (const std::uint64_t seed : {0ULL, 1ULL, 2ULL, 1ULL << 32}) {
    for (const double error : simulate_records(study.get_model(0), {seed, 0, 500}, device)) {
      errors.insert(error);
    }
  }
  EXPECT_EQ(errors.size(), 2000);
}

TEST_P(LinearEnsemble, CountsDivergedTrialsAndNeverReturnsNaN) {
  for (const char* shape : {"outputs = 4\ninputs = 3", "outputs = 40\ninputs = 30"}) {
    for (const char* rate : {"5", "1e6"}) {
      const VariantResults variant =
          run(fmt::format("{}\nrate = {}\ntrials = 5\nsteps = 600\nrecord_every = 5", shape, rate));
      EXPECT_TRUE(std::get<bool>(get_theory_constant(variant, "unstable")));
      EXPECT_EQ(variant.diverged_count, 5);
      EXPECT_NE(variant.verdict.outcome, VerdictOutcome::kDisagrees);
      EXPECT_GT(variant.curve[1].summary.mean, 10);
      EXPECT_EQ(variant.curve[1].summary.diverged_count, 0);
      for (const CurvePoint& point : variant.curve) {
        EXPECT_EQ(point.summary.trial_count, 5);
        EXPECT_EQ(point.summary.diverged_count > 0, std::isinf(point.summary.mean));
        EXPECT_FALSE(std::isnan(point.summary.mean));
      }
    }
  }
}

TEST_P(LargeLinearEnsemble, MatchesTheoryWhenErrorIsBelowFloatRange) {
  const VariantResults variant = run("decay_time = 10\ntrials = 4096\nsteps = 28000");
  EXPECT_EQ(variant.verdict.outcome, VerdictOutcome::kAgrees) << variant.verdict.reason;
  EXPECT_LT(variant.curve.back().summary.mean, 1e-50);
}

// The verdict must reject the recurrence as misprinted in the paper; docs/theory.md lists the
// errata.
TEST_P(LargeLinearEnsemble, RejectsTheMisprintedRecurrence) {
  VariantResults variant = run("trials = 1024\nsteps = 3000");
  ASSERT_EQ(variant.verdict.outcome, VerdictOutcome::kAgrees);
  const double rate = 1.0 / 228;
  double misprinted_mean = 1;
  for (std::int64_t step = 0; CurvePoint& point : variant.curve) {
    for (; step < point.step; ++step) {
      misprinted_mean = (1 - rate) * misprinted_mean + rate * rate * 1e-4 * 17 * 10 * 19 * 12 / 8;
    }
    point.theory = misprinted_mean;
  }
  EXPECT_EQ(compute_verdict(variant.curve).outcome, VerdictOutcome::kDisagrees);
}

TEST_P(LargeLinearEnsemble, RejectsARateThatIsOnePercentOff) {
  const std::string toml = "trials = 100000\nsteps = 2000\n";
  VariantResults variant = run(toml);
  ASSERT_EQ(variant.verdict.outcome, VerdictOutcome::kAgrees);
  for (const double factor : {0.99, 1.01}) {
    const Theory wrong_theory =
        parse_study(fmt::format("{}rate = {}", toml, factor / 228)).get_model(0).compute_theory({});
    for (std::size_t k = 0; CurvePoint& point : variant.curve) {
      point.theory = wrong_theory.moments[k].mean;
      point.theory_sd = wrong_theory.moments[k++].stddev;
    }
    EXPECT_EQ(compute_verdict(variant.curve).outcome, VerdictOutcome::kDisagrees) << factor;
  }
}

TEST_P(LargeLinearEnsemble, RejectsATheoryThatIsThreePercentOffWithoutTheExactVariance) {
  const VariantResults variant = run("rule = 'weight'\ntrials = 1024\nsteps = 1000");
  ASSERT_EQ(variant.verdict.outcome, VerdictOutcome::kAgrees);
  for (const double factor : {0.97, 1.03}) {
    std::vector<CurvePoint> curve = variant.curve;
    for (CurvePoint& point : curve) point.theory *= point.step > 0 ? factor : 1;
    EXPECT_EQ(compute_verdict(curve).outcome, VerdictOutcome::kDisagrees) << factor;
  }
}

TEST(LinearVerdict, IsInconclusiveForHeavyTailsAndReportsRequiredTrials) {
  const std::string toml = "outputs = 2\ninputs = 2\ndecay_time = 10\nsteps = 30\ntrials = ";
  const Verdict small_verdict =
      parse_study(toml + "256").run(choose_device("cpu")).variants[0].verdict;
  ASSERT_EQ(small_verdict.outcome, VerdictOutcome::kInconclusive);
  const Verdict large_verdict =
      parse_study(fmt::format("{}{:.0f}", toml, small_verdict.trials_needed))
          .run(choose_device("cpu"))
          .variants[0]
          .verdict;
  EXPECT_EQ(large_verdict.outcome, VerdictOutcome::kAgrees) << large_verdict.reason;
}

TEST(LinearVerdict, OmitsTheDifferenceIntervalForHeavyTails) {
  const auto comparisons = parse_study(
                               "outputs = 2\ninputs = 2\ndecay_time = 10\ntrials = 8192\nsteps = "
                               "150\nrecord_steps = [1]\nsweep.rate = [0.0625, 0.07]")
                               .run(choose_device("cpu"))
                               .variants[1]
                               .comparisons;
  EXPECT_LT(comparisons.front().interval.low, comparisons.front().interval.high);
  EXPECT_TRUE(std::isnan(comparisons.back().interval.low));
  EXPECT_FALSE(std::isnan(comparisons.back().difference.mean));
}

}  // namespace
}  // namespace learnsim

// Tests the theory of Cho, Katahira and Okada ("the paper"): node perturbation with white inputs
// and no noise. docs/theory.md defines the symbols: m and n are the output and input counts, D the
// student's weights minus the teacher's, σ the standard deviation of the perturbation, g the gain
// (σ₀ and η₀ are their initial values), T the decay time, and B a coefficient of the mean's
// recurrence.
#include <gtest/gtest.h>

#include <array>
#include <cmath>
#include <limits>
#include <random>

#include "host/base/errors.h"
#include "host/models/linear/theory/closed_form.h"
#include "host/models/linear/theory/constants.h"
#include "tests/theory/close.h"

namespace learnsim {
namespace {

// The time constant τ of the problem in Figure 2 of the paper.
constexpr double kFigure2Tau = 227.49963369916;

LinearProblem make_figure2_problem(double decay_time) {
  return {17, 10, 1, {1.0 / 228, 0.01, decay_time}};
}

double compute_optimal_rate(int m, int n) { return learnsim::compute_optimal_rate({m, n, 1, {}}); }
double compute_stability_limit(int m, int n) {
  return learnsim::compute_stability_limit({m, n, 1, {}});
}
double compute_time_constant(int m, int n, double rate) {
  return learnsim::compute_time_constant({m, n, 1, {rate}});
}

class ProblemSampler {
 public:
  explicit ProblemSampler(unsigned seed) : engine_(seed) {}

  double draw_log_uniform(double low, double high) {
    return std::exp(std::uniform_real_distribution(std::log(low), std::log(high))(engine_));
  }

  // A stable problem of any shape, with the constant schedule.
  LinearProblem draw_problem() {
    const int m = static_cast<int>(draw_log_uniform(1, 1025));
    const int n = static_cast<int>(draw_log_uniform(1, 1025));
    const double rate = draw_log_uniform(0.01, 1.99) * compute_optimal_rate(m, n);
    return {m, n, draw_log_uniform(1e-6, 10), {rate, draw_log_uniform(1e-3, 1)}};
  }

 private:
  std::mt19937 engine_;
};

TEST(Schedule, MatchesThePaper) {
  const Schedule adaptive{0.01, 0.5, 10, true};
  EXPECT_EQ(adaptive.compute_gain(1000), 0.01);
  EXPECT_DOUBLE_EQ(std::exp2(2 * adaptive.compute_log2_sigma(10)), 0.25 / std::exp(1));
  EXPECT_DOUBLE_EQ((Schedule{0.01, 0.5, 10, false}.compute_gain(10)), 0.01 / std::exp(1));
  EXPECT_EQ((Schedule{0.01, 0.5, kInf, false}.compute_gain(1000)), 0.01);
  EXPECT_EQ((Schedule{0.01, 0.5, kInf, true}.compute_log2_sigma(1000)), -1);
  EXPECT_TRUE(std::isfinite(Schedule{0.01, 0.5, 5e-324, true}.compute_log2_sigma(1'000'000'000)));
}

TEST(Constants, MatchFigure2) {
  EXPECT_EQ(compute_optimal_rate(17, 10), 1.0 / 228);
  EXPECT_EQ(compute_stability_limit(17, 10), 2.0 / 228);
  EXPECT_TRUE(is_close(compute_time_constant(17, 10, 1.0 / 228), kFigure2Tau, 1e-12));
  EXPECT_TRUE(is_close(compute_time_constant(17, 10, 1e-30), 5e29, 1e-14));
  EXPECT_TRUE(is_close(compute_residual_error(make_figure2_problem(kInf)),
                       1e-4 * 170 * 19 * 21 / (8 * 228), 1e-13));
  EXPECT_EQ(compute_residual_error(make_figure2_problem(1000)), 0);
}

TEST(Constants, AreConsistentAtTheStabilityLimit) {
  for (int m = 1; m <= 100; ++m) {
    const double limit = compute_stability_limit(m, 7);
    for (const double rate : {std::nextafter(limit, 0), limit, std::nextafter(limit, 1)}) {
      const LinearProblem problem{m, 7, 1, {rate, 0.1}};
      EXPECT_EQ(is_unstable(problem), rate >= limit);
      EXPECT_EQ(std::isnan(compute_time_constant(m, 7, rate)), rate >= limit);
      EXPECT_EQ(std::isfinite(compute_residual_error(problem)), rate < limit);
    }
  }
  const LinearProblem marginal{2, 2, 1, {compute_stability_limit(2, 2), 1, 10}};
  EXPECT_TRUE(
      is_close(compute_residual_error(marginal), compute_moments_at(marginal, 1000).mean, 1e-12));
}

TEST(ExactMoments, MatchTheKnownValues) {
  // Each row is the decay time, then the mean and stddev at step 1000, then both at step 5000.
  const std::array<std::array<double, 5>, 4> expected_rows{{
      {kInf, 1.600423058e-02, 3.452505608e-03, 3.718750284e-03, 4.713164587e-04},
      {1000, 1.404377214e-02, 3.317186932e-03, 3.245241083e-05, 4.228266829e-06},
      {kFigure2Tau, 1.253335167e-02, 3.205503189e-03, 3.084909419e-10, 1.669493589e-10},
      {50, 1.234438498e-02, 3.182453661e-03, 2.854369736e-10, 1.607938679e-10},
  }};
  for (const auto& row : expected_rows) {
    const auto curve = compute_exact_moments(make_figure2_problem(row[0]),
                                             std::array<std::int64_t, 2>{1000, 5000});
    EXPECT_TRUE(is_close(curve[0].mean, row[1], 1e-9));
    EXPECT_TRUE(is_close(curve[0].stddev, row[2], 1e-9));
    EXPECT_TRUE(is_close(curve[1].mean, row[3], 1e-9));
    EXPECT_TRUE(is_close(curve[1].stddev, row[4], 1e-9));
  }
  EXPECT_TRUE(
      is_close(compute_moments_at(make_figure2_problem(10), 50'000).mean, 3.55293824e-96, 1e-8));
  const Moments heavy_tailed = compute_moments_at({2, 2, 1, {1.0 / 16, 0.01, 10}}, 150);
  EXPECT_TRUE(is_close(heavy_tailed.stddev / heavy_tailed.mean, 4.5e4, 0.02));
}

// The rule is homogeneous in (D, σ), whether or not the fourth moments fit a double.
TEST(ExactMoments, ScaleWithTheProblem) {
  ProblemSampler sampler(2);
  for (int i = 0; i < 100; ++i) {
    LinearProblem problem = sampler.draw_problem();
    problem.schedule.decay_time = sampler.draw_log_uniform(1, 1e4);
    problem.schedule.adapt_rate = i % 2 == 0;
    const Moments unscaled = compute_moments_at(problem, 300);
    const double scale = sampler.draw_log_uniform(1e-190, 1e190);
    problem.initial_error *= scale;
    problem.schedule.sigma *= std::sqrt(scale);
    const Moments scaled = compute_moments_at(problem, 300);
    EXPECT_TRUE(is_close(scaled.mean, scale * unscaled.mean, 1e-11));
    EXPECT_TRUE(is_close(scaled.stddev, scale * unscaled.stddev, 1e-11));
  }
}

TEST(ExactMoments, RecoverAfterExceedingDoubleRange) {
  const LinearProblem problem{1, 1, 1, {0.47, 1e-100, 6000, false}};
  double log_mean = 0;
  for (int t = 0; t < 200'000; ++t) {
    const double g = 0.47 * std::exp(-t / 6000.0);
    log_mean += std::log1p(9 * g * g - 2 * g);
  }
  const auto curve = compute_exact_moments(problem, std::array<std::int64_t, 2>{4500, 200'000});
  EXPECT_EQ(curve[0].mean, kInf);
  ASSERT_LT(std::abs(log_mean), 400);
  EXPECT_TRUE(is_close(curve[1].mean, std::exp(log_mean), 1e-8));
}

TEST(ExactMoments, PollCallbackCanInterrupt) {
  int poll_count = 0;
  const auto poll = [&] {
    if (++poll_count == 2) throw Interrupted();
  };
  EXPECT_THROW(compute_exact_moments(make_figure2_problem(kInf),
                                     std::array<std::int64_t, 1>{3'000'000}, poll),
               Interrupted);
}

TEST(Theory, HoldsAtExtremeParameterValues) {
  const std::array<std::int64_t, 5> steps{0, 1, 2, 30, 400};
  for (const auto& [m, n] : {std::pair{1, 1}, {1, 1024}, {1024, 1}, {1024, 1024}}) {
    for (const double rate :
         {5e-324, 1e-200, 1e-17, compute_optimal_rate(m, n), compute_stability_limit(m, n), 1e6}) {
      for (const double sigma : {1e-100, 1.0, 1e100}) {
        for (const double initial_error : {0.0, 1e-300, 1e100}) {
          for (const double decay_time : {5e-324, 0.01, 3.0, 1e300, kInf}) {
            SCOPED_TRACE(testing::Message() << m << "x" << n << " " << rate << " " << sigma << " "
                                            << initial_error << " " << decay_time);
            const LinearProblem problem{m, n, initial_error, {rate, sigma, decay_time}};
            const LinearProblem constant{m, n, initial_error, {rate, sigma}};
            const LinearProblem without_adaptation{
                m, n, initial_error, {rate, sigma, decay_time, false}};
            const auto curve = compute_exact_moments(problem, steps);
            for (std::size_t i = 0; i < steps.size(); ++i) {
              ASSERT_TRUE(
                  is_close(curve[i].mean, compute_closed_form(problem, steps[i]).total, 1e-10));
              ASSERT_GE(curve[i].stddev, 1e-3 * curve[i].mean);
              ASSERT_GE(compute_delta_error(constant, problem, steps[i]), 0);
            }
            ASSERT_GE(compute_residual_error(problem), 0);
            const Moments final_moments = compute_moments_at(without_adaptation, 400);
            ASSERT_GE(final_moments.stddev, 1e-3 * final_moments.mean);
            if (decay_time <= 3) {
              ASSERT_TRUE(
                  is_close(compute_residual_error(without_adaptation), final_moments.mean, 1e-6));
            }
          }
        }
      }
    }
  }
}

TEST(ResidualError, MatchesTheFinalMeanWithoutRateAdaptation) {
  for (const LinearProblem& problem : {LinearProblem{17, 10, 1, {1.0 / 228, 1, 300, false}},
                                       LinearProblem{17, 10, 1, {1.0 / 228, 1, 2e4, false}},
                                       LinearProblem{17, 10, 0, {4.2 / 228, 1, 2e4, false}},
                                       LinearProblem{99, 99, 1, {1e-4, 1e-9, 3e4, false}}}) {
    const auto step = static_cast<std::int64_t>(25 * problem.schedule.decay_time);
    EXPECT_TRUE(
        is_close(compute_residual_error(problem), compute_moments_at(problem, step).mean, 1e-4));
  }
}

// For a long T, the sum of (g/η₀) g²σ₀²B/8 · e^(−2gT) over the steps tends to σ₀²B / (32 η₀ T²).
TEST(ResidualError, ReachesItsLimitForALongDecayTime) {
  for (const double time : {1e12, 1e100}) {
    const double expected = 170.0 * 19 * 21 * 228 / (32 * time * time);
    EXPECT_TRUE(
        is_close(compute_residual_error({17, 10, 1, {1.0 / 228, 1, time, false}}), expected, 1e-4));
  }
  const double max_decay_time = std::numeric_limits<double>::max();
  EXPECT_EQ(compute_residual_error({1, 1, 0, {1e6, 1, max_decay_time, false}}), kInf);
  EXPECT_EQ(compute_residual_error({1, 1, 1, {0.1, 1, max_decay_time, false}}), 0);
}

TEST(ClosedForm, MatchesTheRecurrenceAtAndAroundTau) {
  ProblemSampler sampler(3);
  for (int i = 0; i < 60; ++i) {
    LinearProblem problem = sampler.draw_problem();
    const double tau =
        compute_time_constant(problem.output_count, problem.input_count, problem.schedule.rate);
    const auto step = static_cast<std::int64_t>(sampler.draw_log_uniform(1, 5000));
    for (const double ratio : {1.0, 1 + 1e-12, 1 - 1e-12, 1 + 1e-7, 0.999, 0.01, 20.0, kInf}) {
      problem.schedule.decay_time = ratio * tau;
      const ClosedForm form = compute_closed_form(problem, step);
      EXPECT_TRUE(is_close(form.total, compute_moments_at(problem, step).mean, 1e-11));
      EXPECT_TRUE(
          is_close(form.initial_part, problem.initial_error * std::exp(-step / tau), 1e-12));
      if (ratio == 1) {
        EXPECT_TRUE(std::isnan(form.main_error) && std::isnan(form.perturbation_error));
      } else {
        EXPECT_NEAR(form.main_error + form.perturbation_error, form.total,
                    1e-11 * (form.total + std::abs(form.main_error)));
      }
    }
  }
}

TEST(ClosedForm, MatchesThePapersTerms) {
  for (const double time : {50.0, 1000.0, kInf}) {
    const double c = 1e-4 * 170 * 19 * 21 / (8 * 228 * 228) / (std::exp(-1 / time) - 227.0 / 228);
    const ClosedForm form = compute_closed_form(make_figure2_problem(time), 700);
    EXPECT_TRUE(is_close(form.main_error, (1 - c) * std::exp(-700 / kFigure2Tau), 1e-11));
    EXPECT_TRUE(is_close(form.perturbation_error, c * std::exp(-700 / time), 1e-11));
  }
  EXPECT_TRUE(std::isnan(compute_closed_form({17, 10, 1, {0.001, 1, 100, false}}, 5).total));
}

TEST(DeltaError, MatchesDirectSummation) {
  ProblemSampler sampler(4);
  for (int i = 0; i < 300; ++i) {
    const LinearProblem constant = sampler.draw_problem();
    const auto [m, n, initial_error, schedule] = std::tie(
        constant.output_count, constant.input_count, constant.initial_error, constant.schedule);
    const double tau = compute_time_constant(m, n, schedule.rate);
    const double time = i % 3 == 0 ? tau : sampler.draw_log_uniform(0.01, 1e18);
    const LinearProblem adaptive{m, n, initial_error, {schedule.rate, schedule.sigma, time}};
    const int t = static_cast<int>(sampler.draw_log_uniform(1, 3000)) - 1;
    double sum = 0;
    for (int k = 0; k < t; ++k) sum -= std::expm1(-k / time) * std::exp(-(t - 1 - k) / tau);
    sum *= std::pow(schedule.rate * schedule.sigma, 2) * m * n * (m + 2) * (m + 4) / 8;
    EXPECT_TRUE(is_close(compute_delta_error(constant, adaptive, t), sum, 1e-11));
    EXPECT_TRUE(is_close(compute_delta_error(adaptive, constant, t), -sum, 1e-11));
  }
}

TEST(DeltaError, IsDefinedOnlyForDifferentDecayTimes) {
  const double expected = compute_moments_at(make_figure2_problem(1000), 900).mean -
                          compute_moments_at(make_figure2_problem(50), 900).mean;
  EXPECT_TRUE(
      is_close(compute_delta_error(make_figure2_problem(1000), make_figure2_problem(50), 900),
               expected, 1e-11));
  EXPECT_TRUE(is_close(
      compute_delta_error(make_figure2_problem(kInf), make_figure2_problem(50), 1'000'000'000),
      compute_residual_error(make_figure2_problem(kInf)), 1e-12));
  EXPECT_EQ(compute_delta_error(make_figure2_problem(kInf), make_figure2_problem(kInf), 900), 0);
  LinearProblem other = make_figure2_problem(50);
  other.schedule.adapt_rate = false;
  EXPECT_TRUE(std::isnan(compute_delta_error(make_figure2_problem(kInf), other, 900)));
  other = make_figure2_problem(50);
  other.schedule.sigma *= 2;
  EXPECT_TRUE(std::isnan(compute_delta_error(make_figure2_problem(kInf), other, 900)));
}

}  // namespace
}  // namespace learnsim

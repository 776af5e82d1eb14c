// Compares every linear kernel with the reference rules, step by step on the same random numbers.
// docs/theory.md defines the symbols: W is the student's weight matrix, W* the teacher's, D = W −
// W*, σ the standard deviation of the perturbation, and ρ that of the reward noise. The gain is the
// learning rate times σ².
#include <fmt/format.h>

#include <cmath>
#include <numeric>
#include <random>

#include "host/models/linear/exact_kernel.h"
#include "host/models/linear/model.h"
#include "kernels/linear/rules.h"
#include "tests/reference/linear.h"
#include "tests/reference/random.h"
#include "tests/support/devices.h"
#include "tests/support/study.h"

namespace learnsim {
namespace {

using DoubleVector = std::vector<double>;

constexpr const char* kRules[] = {"node", "weight", "gradient"};

struct LinearReferenceResult {
  DoubleVector errors;  // at every step
  reference::LinearStudent student;
};

// σ(t) as docs/theory.md defines it. `mean_error` is Ē(t)/E₀: the moving average of the error,
// divided by the initial error.
double compute_reference_sigma(const Schedule& schedule, int step, double mean_error) {
  if (schedule.follows_error) return schedule.sigma * std::sqrt(mean_error);
  if (schedule.has_sigmas()) return schedule.sigmas.get_items()[step];
  const double time_ratio = step / schedule.decay_time;
  return schedule.sigma * std::sqrt(schedule.decay_power > 0
                                        ? std::pow(1 + time_ratio, -schedule.decay_power)
                                        : std::exp(-time_ratio));
}

LinearReferenceResult run_reference_trial(const LinearSetup& setup, std::uint64_t seed,
                                          std::uint32_t trial) {
  const LinearProblem& problem = setup.problem;
  const Schedule& schedule = problem.schedule;
  const int output_count = problem.output_count;
  const int input_count = problem.input_count;
  const DoubleVector variances =
      problem.spectrum.empty() ? DoubleVector(input_count, 1) : problem.spectrum;
  const auto draw = [&](StreamId stream_id, int step, int count, double stddev) {
    if (stddev == 0) return DoubleVector(count);
    DoubleVector normals = reference::generate_normals({seed, trial, stream_id}, step, count);
    for (double& normal : normals) normal *= stddev;
    return normals;
  };

  // The initial D, row-major. The weight rule reuses this buffer for its perturbations.
  DoubleVector d(static_cast<std::size_t>(output_count) * input_count);
  const double initial_variance =
      2 * problem.initial_error / output_count / std::reduce(variances.begin(), variances.end());
  for (int j = 0; j < input_count; ++j) {
    const DoubleVector column =
        draw(StreamId::kInitialState, j, output_count, std::sqrt(initial_variance));
    for (int i = 0; i < output_count; ++i) d[i * input_count + j] = column[i];
  }
  reference::LinearStudent student(output_count, input_count, d);
  DoubleVector errors = {student.compute_generalization_error(problem.spectrum)};
  double mean_error = problem.initial_error;
  const std::string_view rule = linear::Rules::get_names()[problem.rule];
  for (int step = 0; step < setup.record_steps.back(); ++step) {
    const double sigma =
        compute_reference_sigma(schedule, step, mean_error / problem.initial_error);
    const double eta =
        schedule.has_rates()
            ? schedule.rates.get_items()[step] / (sigma * sigma)
            : schedule.rate / std::pow(schedule.adapt_rate ? sigma : schedule.sigma, 2);
    DoubleVector x = draw(StreamId::kInput, step, input_count, 1);
    for (int j = 0; j < input_count; ++j) x[j] *= std::sqrt(variances[j]);
    const double example_error = student.set_example(
        x, draw(StreamId::kTeacherNoise, step, output_count, problem.teacher_noise));
    mean_error += (example_error - mean_error) / schedule.error_window;
    const double noise = draw(StreamId::kRewardNoise, step, 1, problem.reward_noise)[0];
    if (rule == "node") {
      student.perturb_nodes(
          draw(StreamId::kPerturbation, step, output_count, sigma),
          draw(StreamId::kBaselinePerturbation, step, output_count, problem.baseline_noise * sigma),
          noise, eta);
    } else if (rule == "weight") {
      const int row_stride = (input_count + 3) / 4 * 4;
      const DoubleVector padded =
          draw(StreamId::kWeightPerturbation, step, output_count * row_stride, sigma);
      for (int i = 0; i < output_count; ++i) {
        for (int j = 0; j < input_count; ++j) d[i * input_count + j] = padded[i * row_stride + j];
      }
      student.perturb_weights(d, noise, eta);
    } else {
      student.apply_gradient_step(eta * sigma * sigma);
    }
    errors.push_back(student.compute_generalization_error(problem.spectrum));
  }
  return {errors, student};
}

// Returns a setup in which every step measurably changes even a large D, with noise as large as the
// error.
LinearSetup make_high_rate_setup(std::string_view rule, int output_count, int input_count,
                                 bool double_precision) {
  const double perturbation_count =
      rule == "node" ? output_count : (rule == "weight" ? output_count * input_count : 0);
  const double sigma = 5.0 / output_count / (rule == "weight" ? std::sqrt(input_count) : 1);
  LinearSetup setup;
  setup.problem = {output_count,
                   input_count,
                   3,
                   {0.4 / std::sqrt((perturbation_count + 2) * (input_count + 2)), sigma, 30}};
  setup.problem.rule = linear::Rules::find_index(rule);
  setup.double_precision = double_precision;
  return setup;
}

// Bit flags for the optional parts of a problem. kFeedback selects the schedule in which σ follows
// the error.
enum NoiseFeature {
  kSpectrum = 1,
  kTeacher = 2,
  kBaseline = 4,
  kReward = 8,
  kFeedback = 16,
  kSpectrumAndNoises = 15
};

// Enables the NoiseFeature bits in `features` that the rule supports.
LinearSetup add_features(LinearSetup setup, unsigned features) {
  LinearProblem& problem = setup.problem;
  const std::string_view rule = linear::Rules::get_names()[problem.rule];
  for (int j = 0; (features & kSpectrum) != 0 && j < problem.input_count; ++j) {
    problem.spectrum.push_back(1.3 / (1 + j % 7));
  }
  if ((features & kTeacher) != 0) problem.teacher_noise = 2 / std::sqrt(problem.output_count);
  if ((features & kBaseline) != 0 && rule == "node") problem.baseline_noise = 0.7;
  if ((features & kReward) != 0 && rule != "gradient")
    problem.reward_noise = problem.schedule.sigma;
  if ((features & kFeedback) != 0) {
    problem.schedule = {.rate = problem.schedule.rate / 2,
                        .sigma = problem.schedule.sigma / 2,
                        .follows_error = true,
                        .error_window = problem.input_count % 3 == 2 ? 130.0 : 6.0};
  }
  return setup;
}

class LinearKernels : public DeviceTestFixture {
 protected:
  void expect_matches_reference(const LinearSetup& setup, TrialRequest trials) {
    const LinearProblem& problem = setup.problem;
    SCOPED_TRACE(fmt::format("{}, {}x{}, {} trials, {}", linear::Rules::get_names()[problem.rule],
                             problem.output_count, problem.input_count, trials.count,
                             setup.double_precision ? "double" : "single"));
    trials.weight_trial_count = trials.count;
    Progress progress;
    const Records actual = make_linear_model(setup)->simulate(trials, device, progress);
    const DoubleVector records = actual.download();
    const auto& weights = std::get<DoubleVector>(actual.weights.at(0).values);
    const std::size_t entry_count =
        static_cast<std::size_t>(problem.output_count) * problem.input_count;
    ASSERT_EQ(weights.size(), trials.count * entry_count);
    const double tolerance = setup.double_precision ? 1e-9 : 2e-4;
    for (std::size_t trial = 0; trial < trials.count; ++trial) {
      const auto [errors, student] = run_reference_trial(setup, trials.seed, trials.first + trial);
      double max_error = 0;  // sets the tolerance: a 1×1 error can be far below its rounding error
      for (std::size_t column = 0; const std::int64_t step : setup.record_steps) {
        max_error = *std::max_element(errors.begin(), errors.begin() + step + 1);
        ASSERT_NEAR(records[column++ * trials.count + trial], errors[step], tolerance * max_error)
            << "trial " << trial << ", step " << step;
      }
      const double entry_tolerance = 10 * tolerance * std::sqrt(max_error / entry_count);
      for (std::size_t k = 0; k < entry_count; ++k) {
        ASSERT_NEAR(weights[trial * entry_count + k], student.get_weight_error(k), entry_tolerance)
            << k;
      }
    }
  }
};
LEARNSIM_ON_EVERY_DEVICE(LinearKernels);

TEST_P(LinearKernels, MatchTheReferenceAtKernelShapeBoundaries) {
  unsigned case_index = 0;
  for (const auto& [output_count, input_count] :
       {std::pair{1, 1}, {4, 4},     {5, 3},    {8, 8},    {17, 10}, {9, 1},    {16, 11},
        {16, 12},        {17, 9},    {20, 12},  {21, 13},  {32, 32}, {33, 32},  {64, 64},
        {65, 17},        {41, 1021}, {129, 35}, {1, 128},  {4, 125}, {128, 15}, {15, 127},
        {101, 103},      {17, 700},  {3, 131},  {1024, 1}, {1, 1024}}) {
    const bool is_small = output_count * input_count <= 256;
    for (const char* rule : kRules) {
      for (const bool double_precision : {false, true}) {
        // Test each kernel with single steps, and with blocks of steps that have a rescaling
        // between them.
        const LinearSetup base =
            make_high_rate_setup(rule, output_count, input_count, double_precision);
        LinearSetup single_step_setup = base;
        LinearSetup blocked_setup =
            add_features(base, kSpectrumAndNoises | (++case_index % 4 < 2 ? kFeedback : 0));
        if (case_index % 3 == 0) std::swap(single_step_setup, blocked_setup);
        single_step_setup.record_steps = {0, 1, 2, 3};
        blocked_setup.record_steps = {is_small ? 27 : 3, is_small ? 50 : 29};
        expect_matches_reference(single_step_setup, {11, 0, is_small ? 67U : 2U});
        expect_matches_reference(blocked_setup, {12, 1000, is_small ? 11U : 1U});
      }
    }
  }
}

TEST_P(LinearKernels, MatchTheReferenceAtTheLargestShape) {
  for (const bool double_precision : {false, true}) {
    LinearSetup setup = add_features(make_high_rate_setup("node", 1024, 1024, double_precision),
                                     kSpectrumAndNoises);
    setup.record_steps = {0, 26};
    expect_matches_reference(setup, {13, 7, 1});
  }
  for (const char* rule : {"weight", "gradient"}) {
    LinearSetup setup = make_high_rate_setup(rule, 1024, 1024, false);
    setup.record_steps = {2};
    expect_matches_reference(setup, {13, 7, 1});
  }
}

TEST_P(LinearKernels, MatchTheReferenceForRandomShapesSchedulesNoisesAndRecords) {
  std::mt19937_64 random(4);
  const auto draw_up_to = [&](int max_value) { return 1 + static_cast<int>(random() % max_value); };
  for (int iteration = 0; iteration < 90; ++iteration) {
    SCOPED_TRACE(iteration);
    const bool is_large = iteration % 7 == 0;
    const int output_count = draw_up_to(is_large ? 150 : 24);
    const int input_count = draw_up_to(is_large ? 150 : 14);
    LinearSetup setup = add_features(
        make_high_rate_setup(kRules[iteration % 3], output_count, input_count, draw_up_to(2) == 1),
        draw_up_to(3) == 1 ? 0 : draw_up_to(31));
    Schedule& schedule = setup.problem.schedule;
    const auto draw_array = [&](double max_value, int zeros_per_five) {
      DoubleVector values(60);
      for (double& value : values)
        value = draw_up_to(5) <= zeros_per_five ? 0 : max_value * std::exp2(1 - draw_up_to(12));
      return values;
    };
    schedule.adapt_rate = draw_up_to(2) == 1;
    if (schedule.follows_error) {
      if (!schedule.adapt_rate) schedule.rate /= 30;  // otherwise the error diverges
    } else {
      setup.problem.initial_error = draw_up_to(7) == 1 ? 0 : draw_up_to(100) / 10.0;
      schedule.decay_time = draw_up_to(5) == 1 ? INFINITY : 5 + draw_up_to(100);
      if (draw_up_to(3) == 1) schedule.decay_power = draw_up_to(20) / 10.0;
      if (draw_up_to(4) == 1) {
        schedule.sigmas = DoubleArray(draw_array(schedule.sigma, 0));
        schedule.sigma = schedule.sigmas.get_items()[0];
        schedule.adapt_rate = true;
        setup.problem.reward_noise /= 1000;  // otherwise the reference loses precision
      }
      if (draw_up_to(4) == 1) schedule.rates = DoubleArray(draw_array(schedule.rate, 2));
    }
    for (int step = draw_up_to(3) - 1; step < 60; step += draw_up_to(30))
      setup.record_steps.push_back(step);
    if (setup.problem.initial_error == 0)
      setup.double_precision = false;  // the reference rounds W − W* at the scale of W*
    expect_matches_reference(setup,
                             {random() >> 1, static_cast<std::uint32_t>(random() % 3'999'999'000),
                              static_cast<std::size_t>(draw_up_to(is_large ? 2 : 20))});
  }
}

class ExactLinearKernels : public LinearKernels {};
INSTANTIATE_TEST_SUITE_P(On, ExactLinearKernels, testing::Values("cuda"), get_device_test_name);

// Each case compiles a kernel, so the emulator runs only the first few. They have a trial in one
// thread, in part of a warp and in a block.
TEST_P(ExactLinearKernels, MatchTheReferenceAndThePrecompiledBits) {
  struct Case {
    const char* rule;
    int output_count;
    int input_count;
    bool double_precision;
    unsigned features;
  };
  std::vector<Case> cases = {{"node", 5, 23, false, kSpectrumAndNoises | kFeedback},
                             {"weight", 7, 37, true, kReward},
                             {"gradient", 99, 70, false, kTeacher | kFeedback},
                             {"node", 10, 17, false, 0}};
  std::mt19937 random(5);
  const auto draw_below = [&](int end) { return static_cast<int>(random() % end); };
  while (!is_slow_device() && cases.size() < 30) {
    cases.push_back({kRules[draw_below(3)], 1 + draw_below(4 << draw_below(5)),
                     1 + draw_below(4 << draw_below(5)), draw_below(3) == 0,
                     static_cast<unsigned>(draw_below(32))});
  }
  for (const auto& [rule, output_count, input_count, double_precision, features] : cases) {
    LinearSetup setup = add_features(
        make_high_rate_setup(rule, output_count, input_count, double_precision), features);
    setup.record_steps = {0, 1, 2, 3, 29};
    const TrialRequest trials = {14, 3, output_count * input_count <= 256 ? 67U : 2U};
    const DoubleVector precompiled = simulate_records(*make_linear_model(setup), trials, device);
    setup.uses_exact_kernel = true;
    if (load_exact_kernel(setup, device) == nullptr) GTEST_SKIP() << "NVRTC is not installed";
    expect_matches_reference(setup, trials);
    EXPECT_EQ(simulate_records(*make_linear_model(setup), trials, device), precompiled) << rule;
  }
}

TEST_P(LinearKernels, MatchTheReferenceWhenSigmaExceedsFloatRange) {
  for (const char* rule : {"node", "weight"}) {
    LinearSetup setup = make_high_rate_setup(rule, 6, 5, false);
    setup.problem.schedule.sigmas = DoubleArray({1, 1, 1e30, 1e25, 1e70, 1e64});
    setup.record_steps = {2, 6};
    expect_matches_reference(setup, {3, 0, 9});
  }
}

// ρ/σ grows by e¹⁵⁰ here, but the gain falls faster, so learning stops.
TEST_P(LinearKernels, MatchTheReferenceWithDecayingGainAndRewardNoise) {
  for (const char* rule : {"node", "weight"}) {
    LinearSetup setup = add_features(make_high_rate_setup(rule, 6, 5, false), kReward);
    setup.problem.schedule.decay_time = 0.5;
    setup.problem.schedule.adapt_rate = false;
    setup.record_steps = {2, 40, 150};
    expect_matches_reference(setup, {3, 0, 9});
  }
}

TEST_P(LinearKernels, AreBitIdenticalAcrossBatchesAndVariantGroups) {
  for (const char* rule : kRules) {
    for (const int dimension : {3, 12, 40, 130}) {
      LinearSetup setup = add_features(make_high_rate_setup(rule, dimension, dimension, false),
                                       kTeacher | kFeedback);
      LinearSetup other = setup;
      other.problem.teacher_noise /= 3;
      other.problem.schedule.error_window += 2;
      setup.record_steps = {5, 20};
      other.record_steps = {7};
      const auto model = make_linear_model(setup);
      const auto other_model = make_linear_model(other);
      ASSERT_EQ(model->get_workload(device).family, other_model->get_workload(device).family);
      const Simulator* const both_models[] = {other_model.get(), model.get()};
      const std::size_t count = dimension < 40 ? 21 : 4;
      Progress progress;
      const auto records = model->simulate_group(both_models, {1, 0, count}, device, progress);
      EXPECT_EQ(records[0].download(), simulate_records(*other_model, {1, 0, count}, device));
      const DoubleVector joint_records = records[1].download();
      EXPECT_EQ(simulate_records(*model, {1, static_cast<std::uint32_t>(count - 3), 2}, device),
                (DoubleVector{joint_records[count - 3], joint_records[count - 2],
                              joint_records[2 * count - 3], joint_records[2 * count - 2]}));
    }
  }
}

// The rules are homogeneous in D and the noise terms, so scaling them by c scales every error by
// c².
TEST_P(LinearKernels, StayAccurateFarOutsideFloatRange) {
  unsigned case_index = 0;
  for (const std::string_view rule : linear::Rules::get_names()) {
    for (const int dimension : {2, 12, 40, 130}) {
      const unsigned features[] = {0, kSpectrumAndNoises, kSpectrumAndNoises | kFeedback};
      LinearSetup setup = add_features(make_high_rate_setup(rule, dimension, dimension, false),
                                       features[case_index++ % 3]);
      setup.record_steps = {0, 1, 20};
      const auto base = simulate_records(*make_linear_model(setup), {1, 0, 2}, device);
      for (const double scale : {1e-99, 1e45}) {
        LinearSetup scaled = setup;
        scaled.problem.initial_error *= scale * scale;
        scaled.problem.schedule.sigma *= scale;
        scaled.problem.teacher_noise *= scale;
        scaled.problem.reward_noise *= scale * scale;
        const auto records = simulate_records(*make_linear_model(scaled), {1, 0, 2}, device);
        for (std::size_t k = 0; k < base.size(); ++k) {
          EXPECT_NEAR(records[k] / (scale * scale) / base[k], 1, 1e-3) << rule << " " << dimension;
        }
      }
    }
  }
}

// Without compensated summation, a single-precision moving average has a relative error of up to
// 3e-8 × `window` in its decay rate. The stationary error is a multiple of that average, Ē, so it
// exposes that drift.
TEST_P(LinearKernels, MatchDoublePrecisionWithALongErrorWindow) {
  for (const double window : {3e6, 4e7}) {
    LinearSetup setup = make_high_rate_setup("node", 2, 2, false);
    setup.problem.schedule = {
        .rate = 0.01, .sigma = 0.01, .follows_error = true, .error_window = window};
    setup.record_steps = {10'000};
    const auto actual = simulate_records(*make_linear_model(setup), {1, 0, 1}, device);
    setup.double_precision = true;
    const auto expected = simulate_records(*make_linear_model(setup), {1, 0, 1}, device);
    EXPECT_NEAR(actual[0] / expected[0], 1, 2e-5) << window;
  }
}

// The probe checks a device's kernels against the CPU. This test covers every registered rule,
// including newly added ones.
TEST_P(LinearKernels, MatchScalarCpuInProbe) {
  for (const std::string_view rule : linear::Rules::get_names()) {
    for (const int dimension : {1, 7, 12, 30, 60, 130}) {
      for (const unsigned configuration : {0, 1, 2}) {
        LinearSetup setup =
            add_features(make_high_rate_setup(rule, dimension, dimension, configuration == 2),
                         configuration == 0 ? 0 : kTeacher);
        setup.record_steps = {1};
        EXPECT_NO_THROW(make_linear_model(setup)->probe(device, {Isa::kScalar})) << dimension;
      }
    }
  }
}

}  // namespace
}  // namespace learnsim

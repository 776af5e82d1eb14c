// Tests divergence, the accuracy of sums over many steps, and interruption in the network trainers.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "host/models/network/probe.h"
#include "tests/support/devices.h"
#include "tests/support/idx.h"
#include "tests/support/study.h"

namespace learnsim {
namespace {

class TestNetwork {
 public:
  explicit TestNetwork(const std::string& keys, const Dataset& dataset = make_learnable_dataset()) {
    const std::string toml = "model = 'network'\ndataset = 'generated'\n" + keys;
    const NetworkSetup setup = read_network_setup(
        parse_experiment(toml, "test.toml", {}, get_schemas()).variants[0].settings);
    DatasetCache dataset_cache;
    dataset_cache.add_dataset(dataset);
    prepared = dataset_cache.get_prepared_dataset(setup);
    schedule = make_training_schedule(setup, *prepared);
  }

  std::unique_ptr<network::Trainer> create_trainer(
      const Device& device, std::uint32_t trial = 0, const Poll& poll = [] {}) const {
    return make_trainer(device, schedule.config, prepared->data, {1, trial, 1}, poll);
  }

  std::shared_ptr<const PreparedDataset> prepared;
  TrainingSchedule schedule;
};

bool has_large_weight(const network::NetworkState& network) {
  const auto is_large = [](float weight) { return !(std::abs(weight) <= 65504); };
  return std::ranges::any_of(network.weights, is_large) ||
         std::ranges::any_of(network.output_biases, is_large);
}

bool reports_divergence(network::Trainer& trainer) {
  return !std::isfinite(trainer.evaluate(0, {1, false}).loss_sums[0]);
}

class NetworkNumerics : public DeviceTestFixture {};
LEARNSIM_ON_EVERY_DEVICE(NetworkNumerics);

// At these rates the weights oscillate around the divergence limit of 65504, so some trials exceed
// it and later return within it.
TEST_P(NetworkNumerics, DivergenceIsPermanentAndIndependentOfEvaluations) {
  constexpr int kStepCount = 6;
  constexpr int kTrialCount = 12;
  for (const char* keys :
       {"rate = 1e5", "rate = 1.3e5\nbatch = 3", "rate = 1.6e5\nbatch = 6",
        "rate = 1e5\nweight_decay = 1e-6", "rate = 7e4\nmomentum = 0.3",
        "rate = 1e5\npixel_mean = 0.3\npixel_sd = 0.5", "rate = 1e5\ninitial_biases = 'uniform'"}) {
    SCOPED_TRACE(keys);
    const TestNetwork network(fmt::format("hidden = 5\n{}", keys));
    int recovered_count = 0;
    for (int trial = 0; trial < kTrialCount; ++trial) {
      const auto stepwise = network.create_trainer(device, trial);
      bool expected = false;
      for (int step = 0; step < kStepCount; ++step) {
        stepwise->train(0, step, 1);
        expected |= has_large_weight(stepwise->read_state(0));
        ASSERT_EQ(reports_divergence(*stepwise), expected) << trial << " at " << step;
      }
      const auto single_call = network.create_trainer(device, trial);
      single_call->train(0, 0, kStepCount);
      EXPECT_EQ(reports_divergence(*single_call), expected) << trial;
      recovered_count += expected && !has_large_weight(single_call->read_state(0)) ? 1 : 0;
    }
    EXPECT_GT(recovered_count, 0);
  }
}

TEST_P(NetworkNumerics, DivergenceIsReportedWithUnnormalizedPixels) {
  for (const int batch : {1, 6}) {
    const TestNetwork network(
        fmt::format("hidden = 40\nactivation = 'relu'\nnormalize = 'none'\nrate = {}\nbatch = {}",
                    1000, batch));
    const auto trainer = network.create_trainer(device);
    trainer->train(0, 0, 3);
    ASSERT_TRUE(has_large_weight(trainer->read_state(0)));
    EXPECT_TRUE(reports_divergence(*trainer));
  }
}

// The probe checks a device's kernels against the scalar CPU kernels.
TEST_P(NetworkNumerics, NormalizedDataPassesTheProbeAndBytesUseTheFusedEngine) {
  Dataset small_bytes = make_learnable_dataset();
  for (DatasetSplit* split : {&small_bytes.train, &small_bytes.test}) {
    for (std::uint8_t& pixel : split->pixels) pixel /= 16;
  }
  for (const std::string_view method : {"max", "none", "standardize"}) {
    const TestNetwork network(fmt::format("hidden = 9\nnormalize = '{}'", method), small_bytes);
    EXPECT_EQ(select_engine(device, network.schedule.config) == network::Engine::kFused,
              method != "standardize");
    EXPECT_NO_THROW(probe_network(device, {Isa::kScalar}, network.schedule, *network.prepared));
  }
  const TestNetwork compensated(
      "hidden = 9\ncompensated_sums = true\noptimizer = 'adam'\ndropout = 'rs'");
  EXPECT_NO_THROW(
      probe_network(device, {Isa::kScalar}, compensated.schedule, *compensated.prepared));
}

// With all-zero images every ReLU outputs 0, so each running sum has a closed form.
TEST(NetworkSums, MatchClosedFormsOverLongRuns) {
  constexpr int kStepCount = 120'000;
  Dataset zero_dataset = make_learnable_dataset({.rows = 1, .columns = 2});
  std::ranges::fill(zero_dataset.train.pixels, 0);
  const auto train = [&](const std::string& keys) {
    const TestNetwork network(
        fmt::format("hidden = 2\nactivation = 'relu'\nclasses = [0]\nsteps = {}\n{}", kStepCount,
                    keys),
        zero_dataset);
    const auto trainer = network.create_trainer(choose_device("cpu"));
    const network::NetworkState start = trainer->read_state(0);
    trainer->train(0, 0, kStepCount);
    return std::pair(start, trainer->read_state(0));
  };
  const double decay = std::pow(1 - 2e-8, kStepCount);
  const auto [before_decay, after_decay] = train("rate = 1e-3\nweight_decay = 2e-5");
  EXPECT_NEAR(after_decay.weights[0] / before_decay.weights[0], decay, 1e-6);
  const auto [before_gate, after_gate] = train("dropout = 'rs'\nrs_alpha = 2e-8");
  EXPECT_NEAR(after_gate.unit_values[0] / before_gate.unit_values[0], decay, 1e-6);

  // At a rate of 0, the gradient of a non-target class's bias stays at 1/3.
  EXPECT_NEAR(
      train("rate = 0\noptimizer = 'adagrad'").second.parameter_state[0].back() * 9 / kStepCount, 1,
      1e-5);
  EXPECT_NEAR(
      train("rate = 0\noptimizer = 'adam'\nbeta2 = 0.999999").second.parameter_state[1].back() * 9 /
          (1 - std::pow(0.999999, kStepCount)),
      1, 1e-6);
}

TEST(NetworkSums, AreCompensatedOnlyWhereRoundingErrorsAccumulate) {
  const auto is_compensated = [](const std::string& keys) {
    return TestNetwork(keys).schedule.config.compensated_sums;
  };
  for (const std::string keys : {"detect_window = 1000000", "rate = 1e-7",
                                 "tasks = 3\npenalty = 'si'\npenalty_strength = 1"}) {
    EXPECT_TRUE(is_compensated(keys + "\nsteps = 1000000")) << keys;
    EXPECT_FALSE(is_compensated(keys + "\nsteps = 5000")) << keys;
  }
  EXPECT_FALSE(is_compensated("steps = 1000000\noptimizer = 'adam'"));
}

TEST(NetworkSums, DetectorMeanMatchesDoublePrecisionAtMaxWindow) {
  constexpr std::uint32_t kWindow = 1'000'000;
  network::CusumDetector detector;
  double expected = 0;
  for (std::uint32_t step = 0; step < 4 * kWindow; ++step) {
    const float distance = step < kWindow ? 1.0F : 0.6F;
    detector.observe(distance, step, {0.5F, 3, kWindow, 1, 1, true});
    expected += (distance - expected) / std::min(step + 1, kWindow);
  }
  EXPECT_NEAR(detector.mean_error / expected, 1, 1e-6);
}

TEST(NetworkCancellation, CpuTrainerPollsDuringInitializationAndEachGemm) {
  const TestNetwork network("hidden = [1024, 1024]\nbatch = 16");
  int poll_count = 0;
  const auto trainer = network.create_trainer(choose_device("cpu"), 0, [&] { ++poll_count; });
  EXPECT_GE(std::exchange(poll_count, 0), 16);
  trainer->train(0, 0, 1);
  EXPECT_GE(poll_count, 3 * 16);
}

}  // namespace
}  // namespace learnsim

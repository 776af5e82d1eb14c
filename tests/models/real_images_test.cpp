// Networks on Fashion-MNIST and MNIST, if those datasets are installed.
#include <fmt/format.h>

#include <cmath>

#include "host/models/network/probe.h"
#include "tests/reference/network.h"
#include "tests/support/devices.h"
#include "tests/support/study.h"

namespace learnsim {
namespace {

class RealImages : public DeviceTestFixture {
 protected:
  bool require_dataset(std::string_view name) {
    const std::vector<BuiltinDatasetInfo> datasets = list_builtin_datasets();
    [&] {
      if (!std::ranges::find(datasets, name, &BuiltinDatasetInfo::name)->path)
        GTEST_SKIP() << name << " is not installed";
      if (is_slow_device()) GTEST_SKIP() << "too large for this device";
    }();
    return !IsSkipped();
  }
};
LEARNSIM_ON_BEST_DEVICES(RealImages);

TEST_P(RealImages, FashionMnistTestAndValidationAccuraciesAgree) {
  if (!require_dataset("fashion-mnist")) return;
  const Results results =
      parse_study(
          "model = 'network'\ndataset = 'fashion-mnist'\ntrials = 8\nsteps = 10000\nrate = 0.02\n"
          "record_steps = [0]\nsweep.evaluate_on = ['test', 'validation']")
          .run(device);
  // Linear classifiers reach 0.75 to 0.84 on this set (Xiao, Rasul and Vollgraf 2017).
  const double accuracy = get_curve_summary(results.variants[0], "accuracy", 10000).mean;
  EXPECT_GT(accuracy, 0.7);
  EXPECT_NEAR(get_curve_summary(results.variants[1], "accuracy", 10000).mean, accuracy, 0.04);
  EXPECT_EQ(results.data_hashes.size(), 4);
}

// `expected_accuracies` was measured with an independent program, as means of 64 trials. It is
// indexed by variant, then by class group (the digits of phase 1, or digit 4), and then by time (0,
// 20, 50 or 5,000 steps after the start of phase 2).
TEST_P(RealImages, MnistMatchesAnIndependentSimulation) {
  if (!require_dataset("mnist")) return;
  const double expected_accuracies[4][2][4] = {{{0.905, 0.76, 0.63, 0.08}, {0, 0.98, 1, 1}},
                                               {{0.898, 0.82, 0.61, 0.02}, {0, 0.73, 1, 1}},
                                               {{0.889, 0.89, 0.74, 0.00}, {0, 0.00, 0.66, 1}},
                                               {{0.877, 0.76, 0.67, 0.31}, {0, 0.76, 0.96, 1}}};
  const Results results = parse_study(R"(
    model = "network"
    trials = 64
    eval_scale = "keep"
    record_steps = [5000, 5020, 5050]
    phase = [{classes = [0, 1, 2, 3, 5, 6, 7, 8, 9]}, {classes = [4]}]
    variant = [{name = "none"}, {name = "bernoulli", dropout = "bernoulli"}, {name = "rs", dropout = "rs"},
               {name = "bottom", dropout = "rs", rs_drop = "bottom", rs_dropped_value = "hold"}])")
                              .run(device);
  for (int variant = 0; variant < 4; ++variant) {
    for (int phase = 0; phase < 2; ++phase) {
      for (int column = 0; const int step : {5000, 5020, 5050, 10000}) {
        const Summary& actual = get_curve_summary(
            results.variants[variant], fmt::format("accuracy_phase_{}", phase + 1), step);
        const double rounding = step == 5000 ? 0.0005 : 0.005;
        EXPECT_NEAR(actual.mean, expected_accuracies[variant][phase][column++],
                    4 * std::sqrt(2) * actual.sem + rounding)
            << results.variants[variant].name << ", phase " << phase + 1 << ", step " << step;
      }
    }
  }
}

// Ten steps after the start of phase 2, many images are near a decision boundary.
TEST_P(RealImages, QuantizedWeightsChangeAccuracyByAtMostOneImagePerClass) {
  if (!require_dataset("mnist")) return;
  const char* toml =
      "model = 'network'\nphase = [{classes = [0, 1, 2, 3, 5, 6, 7, 8, 9]}, {classes = [4], steps "
      "= 10}]";
  const NetworkSetup setup = read_network_setup(
      parse_experiment(toml, "test.toml", {}, get_schemas()).variants[0].settings);
  const auto prepared = DatasetCache().get_prepared_dataset(setup);
  const TrainingSchedule schedule = make_training_schedule(setup, *prepared);
  const auto trainer = make_trainer(device, schedule.config, prepared->data, {1, 0, 1});
  for (int index = 0; const ScheduledPhase& phase : schedule.phases) {
    trainer->train(index++, phase.start, phase.end - phase.start);
  }

  const network::NetworkState trained = trainer->read_state(0);
  reference::Perceptron exact = {
      "sigmoid", "cross-entropy", {784, 100, 10}, {trained.weights.begin(), trained.weights.end()}};
  exact.theta.insert(exact.theta.end(), trained.output_biases.begin(), trained.output_biases.end());
  const DatasetSplit& images = prepared->dataset->test;
  std::vector<int> count_differences = trainer->evaluate(1, {1, false}).correct_counts;
  for (std::size_t image = 0; image < images.example_count; ++image) {
    reference::Vector x(784);
    for (std::size_t p = 0; p < x.size(); ++p) x[p] = images.pixels[image * x.size() + p] / 255.0;
    const int label = images.labels[image];
    const auto logits = exact.forward({x, label, 0, 10, {reference::Vector(100, 1)}}).a.back();
    count_differences[label] -= std::ranges::max_element(logits) - logits.begin() == label ? 1 : 0;
  }
  // Each class has about 1,000 images.
  for (const int difference : count_differences) {
    EXPECT_LE(std::abs(difference), 1);
  }
}

}  // namespace
}  // namespace learnsim

// Compares the fused engine (the trainer specialized for one hidden layer) and every gate (dropout
// rule) with the published equations, as tests/reference/network.h implements them, step by step on
// the same random draws.
#include <fmt/format.h>

#include <cmath>
#include <random>

#include "host/models/network/model.h"
#include "host/models/network/probe.h"
#include "tests/reference/learner.h"
#include "tests/support/devices.h"
#include "tests/support/idx.h"
#include "tests/support/study.h"

namespace learnsim {
namespace {

using reference::Vector;

constexpr std::uint64_t kSeed = 0x123456789a;
constexpr std::uint32_t kTrial = 3'000'000'001;

// One network, which can be expressed both as configuration keys and as input to the reference.
struct NetworkTestCase {
  int unit_count = 13;
  reference::Gate gate = {};
  struct {
    std::string activation = "sigmoid";
    std::string loss = "cross-entropy";
    std::string dropped_value = "decay";
    double alpha = 0.1;
  } net = {};
  LearnableDatasetSpec dataset_spec = {};
  double rate = 0.1;
  int divisor = 255;

  std::string to_toml() const {
    std::string toml = fmt::format(
        "model = 'network'\nhidden = {}\nactivation = '{}'\nloss = '{}'\nrate = {}\ndropout = "
        "'{}'\n",
        unit_count, net.activation, net.loss, rate, gate.name);
    return toml + fmt::format(
                      "keep = {}\nrs_top = {}\nrs_drop = '{}'\ntemperature = {}\nrs_dropped_value "
                      "= '{}'\nrs_alpha = {}\n",
                      gate.keep, gate.top, gate.drop_top ? "top" : "bottom", gate.temperature,
                      net.dropped_value, net.alpha);
  }

  // The result has no gate, because NetworkReferenceComparison supplies each mask.
  reference::ReferenceSampler make_sampler(const Dataset& dataset) const {
    const int class_count = static_cast<int>(dataset_spec.labels.size());
    const auto group_by_class =
        [&](const DatasetSplit& images) {  // the generated classes are interleaved
          network::ExampleSet examples = {images.pixels, {}, {0}};
          for (int k = 0; k < class_count; ++k) {
            for (std::size_t i = k; i < images.example_count; i += class_count)
              examples.order.push_back(i);
            examples.class_starts.push_back(examples.size());
          }
          return examples;
        };
    reference::ReferenceSampler sampler = {
        {}, group_by_class(dataset.train), group_by_class(dataset.test), kSeed, kTrial};
    network::TrainingConfig& config = sampler.config;
    config.inputs = {
        .height = dataset_spec.rows, .width = dataset_spec.columns, .divisor = divisor};
    config.hidden_widths = {unit_count};
    config.output_count = class_count;
    config.activation = network::Activations::find_index(net.activation);
    config.loss = network::Losses::find_index(net.loss);
    using enum network::DroppedValue;
    config.value_settings = {static_cast<float>(net.alpha), net.dropped_value == "decay" ? kDecay
                                                            : net.dropped_value == "hold"
                                                                ? kHold
                                                                : kObserve};
    config.detector = {0, INFINITY, 200, 0, 1};
    config.tasks.resize(1);
    config.phases = {{0, static_cast<float>(rate), 0, {}, {}, {{0, class_count}}}};
    for (int k = 0; k < class_count; ++k) {
      config.tasks[0].targets.push_back(k);
      const std::vector<std::uint32_t>& starts = sampler.training.class_starts;
      config.phases[0].pools.push_back({starts[k + 1], starts[k], k});
    }
    return sampler;
  }
};

// Runs a device's trainer and the reference in lockstep.
class NetworkReferenceComparison {
 public:
  NetworkReferenceComparison(const NetworkTestCase& test_case, const Device& device)
      : case_(test_case),
        prepared_(std::make_shared<Dataset>(make_learnable_dataset(test_case.dataset_spec)), 0,
                  std::make_shared<NormalizedFeatures>(test_case.divisor)),
        schedule_(make_training_schedule(
            read_network_setup(parse_experiment(test_case.to_toml(), "test.toml", {}, get_schemas())
                                   .variants[0]
                                   .settings),
            prepared_)),
        trial_index_(device.gpu ? 1 : 0),
        trainer_(make_trainer(device, schedule_.config, prepared_.data,
                              {kSeed, kTrial - trial_index_, trial_index_ + 1UL})),
        learner_(test_case.make_sampler(*prepared_.dataset)) {}

  // Checks the device's mask against the device's own unit values, and then uses that mask in the
  // reference.
  void train_stepwise(int step_count) {
    for (const int end = step_ + step_count; step_ < end; ++step_) {
      const network::NetworkState before = trainer_->read_state(trial_index_);
      trainer_->train(0, step_, 1);
      reference::Mask mask = trainer_->read_state(trial_index_).usage_counts;
      for (std::size_t j = 0; j < mask.size(); ++j) mask[j] -= before.usage_counts[j];
      ASSERT_EQ(mask, reference::choose_mask(case_.gate, before.unit_values, before.usage_counts,
                                             draw_gate_noise()))
          << step_;
      learner_.train_step(0, step_, mask);
      ASSERT_NO_FATAL_FAILURE(expect_same_state());
    }
  }

  // The reference computes its own masks, so `step_count` must be small enough that rounding does
  // not change a ranking.
  void train_in_one_call(int step_count) {
    trainer_->train(0, step_, step_count);
    for (const int end = step_ + step_count; step_ < end; ++step_) {
      learner_.train_step(
          0, step_,
          reference::choose_mask(case_.gate, learner_.values, learner_.counts, draw_gate_noise()));
    }
    expect_same_state();
  }

  void expect_same_scores() {
    const bool by_usage = case_.gate.name != "none" && case_.gate.name != "bernoulli";
    const double factor = by_usage ? 1.0 / step_ : case_.gate.name == "none" ? 1 : case_.gate.keep;
    const auto [min_correct, max_correct, loss] =
        learner_.evaluate(0, {static_cast<float>(factor), by_usage}, 2e-3);
    const std::size_t class_count = min_correct.size();
    const network::Scores scores =
        trainer_->evaluate(0, schedule_.phases[0].get_output_scale(step_));
    EXPECT_NEAR(scores.loss_sums[trial_index_] / loss[0], 1, 1e-3);
    for (std::size_t k = 0; k < class_count; ++k) {
      EXPECT_GE(scores.correct_counts[trial_index_ * class_count + k], min_correct[k]);
      EXPECT_LE(scores.correct_counts[trial_index_ * class_count + k], max_correct[k]);
    }
  }

  void expect_same_changes_over(int step_count) {
    const Vector before = get_reference_weights();
    trainer_->snapshot_weights();
    train_in_one_call(step_count);
    Vector sums(case_.unit_count);
    for (std::size_t index = 0; const double weight : get_reference_weights()) {
      sums[index % sums.size()] += std::pow(weight - before[index], 2);
      ++index;
    }
    const std::vector<float> actual = trainer_->get_squared_weight_changes();
    for (std::size_t j = 0; j < sums.size(); ++j) {
      EXPECT_NEAR(actual[trial_index_ * sums.size() + j], sums[j], 1e-3 * sums[j]);
    }
  }

 private:
  Vector draw_gate_noise() const {
    return reference::generate_uniforms({kSeed, kTrial, StreamId::kGate},
                                        case_.gate.name == "fixed" ? 0 : step_, case_.unit_count);
  }

  // Returns all parameters except the output biases.
  Vector get_reference_weights() const {
    return {learner_.net.theta.begin(), learner_.net.theta.end() - learner_.config.output_count};
  }

  void expect_same_state() const {
    const network::NetworkState actual = trainer_->read_state(trial_index_);
    const auto expect_near = [&](const std::vector<float>& actual_values,
                                 const Vector& expected_values, const char* quantity) {
      ASSERT_EQ(actual_values.size(), expected_values.size());
      for (std::size_t k = 0; k < actual_values.size(); ++k) {
        ASSERT_NEAR(actual_values[k], expected_values[k],
                    1e-5 * (1 + 5 * std::abs(expected_values[k])))
            << quantity << " " << k << " at " << step_;
      }
    };
    ASSERT_EQ(actual.usage_counts, learner_.counts);
    expect_near(actual.weights, get_reference_weights(), "weight");
    const Vector& theta = learner_.net.theta;
    expect_near(actual.output_biases, {theta.end() - learner_.config.output_count, theta.end()},
                "bias");
    expect_near(actual.unit_values, learner_.values, "value");
    EXPECT_NEAR(actual.detector.mean_error, learner_.detector.mean_error, 1e-4);
  }

  NetworkTestCase case_;
  PreparedDataset prepared_;
  TrainingSchedule schedule_;
  int trial_index_;  // on a GPU, the tested trial is not the first of its batch
  std::unique_ptr<network::Trainer> trainer_;
  reference::Learner learner_;
  int step_ = 0;
};

class NetworkKernels : public DeviceTestFixture {
 protected:
  void expect_matches_reference(const NetworkTestCase& test_case, int stepwise_count,
                                int single_call_count) {
    SCOPED_TRACE(fmt::format("{}{}x{} pixels, {} classes", test_case.to_toml(),
                             test_case.dataset_spec.rows, test_case.dataset_spec.columns,
                             test_case.dataset_spec.labels.size()));
    NetworkReferenceComparison comparison(test_case, device);
    ASSERT_NO_FATAL_FAILURE(comparison.train_stepwise(stepwise_count));
    ASSERT_NO_FATAL_FAILURE(comparison.expect_same_changes_over(single_call_count));
    comparison.expect_same_scores();
  }

  static std::vector<std::int32_t> make_labels(int count) {
    std::vector<std::int32_t> labels(count);
    std::iota(labels.begin(), labels.end(), 1);
    return labels;
  }
};
LEARNSIM_ON_EVERY_DEVICE(NetworkKernels);

TEST(NetworkReference, GradientsMatchFiniteDifferences) {
  std::mt19937 random(7);
  std::uniform_real_distribution<> uniform(-1, 1);
  const auto make_random_vector = [&](std::size_t count) {
    Vector values(count);
    for (double& value : values) value = uniform(random);
    return values;
  };
  for (const char* activation : {"sigmoid", "tanh", "relu"}) {
    for (const char* loss : {"cross-entropy", "squared"}) {
      reference::Perceptron net = {activation, loss, {2, 5, 3, 5}};
      net.theta = make_random_vector(net.theta.size());
      const reference::Example example = {
          make_random_vector(2), 2, 1, 4, {{1, 0, 1, 1, 1}, {0.5, 1, 1}}};
      const auto pass = net.forward(example);
      const Vector gradient = net.compute_gradient(pass, net.backward(example, pass));
      for (std::size_t k = 0; k < gradient.size(); ++k) {
        const double weight = std::exchange(net.theta[k], net.theta[k] + 1e-6);
        const double loss_above = net.forward(example).loss;
        net.theta[k] = weight - 1e-6;
        const double loss_below = net.forward(example).loss;
        net.theta[k] = weight;
        EXPECT_NEAR(gradient[k], (loss_above - loss_below) / 2e-6, 1e-8)
            << activation << " " << loss;
      }
    }
  }
}

TEST(NetworkReference, SoftmaxGateDrawsInProportionToTheExponentials) {
  const Vector values = {0.1, 0.2, 0.35};
  const double total = std::exp(1) + std::exp(2) + std::exp(3.5);
  constexpr int kDrawCount = 20'000;
  for (const bool drop_top : {false, true}) {
    const reference::Gate gate = {"softmax", drop_top ? 2.0 / 3 : 1.0 / 3, 0.5, drop_top, 0.1};
    Vector draw_counts(3);
    for (int step = 0; step < kDrawCount; ++step) {
      const auto mask = reference::choose_mask(
          gate, values, {}, reference::generate_uniforms({1, 0, StreamId::kGate}, step, 3));
      for (int j = 0; j < 3; ++j) draw_counts[j] += drop_top ? 1 - mask[j] : mask[j];
    }
    for (int j = 0; j < 3; ++j)
      EXPECT_NEAR(draw_counts[j] / kDrawCount, std::exp(10 * values[j]) / total, 0.015);
  }
}

TEST_P(NetworkKernels, MatchReferenceWithEveryGateActivationAndLoss) {
  for (const char* gate : {"none", "bernoulli", "rs", "softmax", "fixed"}) {
    for (const char* activation : {"sigmoid", "tanh", "relu"}) {
      for (const char* loss : {"cross-entropy", "squared"}) {
        expect_matches_reference({.gate = {gate}, .net = {activation, loss}}, 6, 37);
      }
    }
  }
}

TEST_P(NetworkKernels, MatchReferenceWithCustomPixelDivisor) {
  expect_matches_reference({.divisor = 100}, 3, 37);
}

TEST_P(NetworkKernels, MatchReferenceWithEveryDropModeAndDroppedValueMode) {
  for (const char* gate : {"rs", "softmax"}) {
    for (const bool drop_top : {true, false}) {
      for (const char* dropped : {"decay", "hold", "observe"}) {
        expect_matches_reference({.unit_count = 37,
                                  .gate = {gate, 0.3, 0.75, drop_top, 0.5},
                                  .net = {"sigmoid", "cross-entropy", dropped, 0.2}},
                                 25, 18);
      }
    }
  }
}

// Inactive ReLUs and rs_alpha = 1 give many units a value (the score by which the gate ranks them)
// of exactly 0.
TEST_P(NetworkKernels, BreakTiesByIndex) {
  for (const bool drop_top : {true, false}) {
    for (const double top : {0.015625, 0.5, 1.0}) {
      NetworkReferenceComparison({.unit_count = 70,
                                  .gate = {"rs", 0.4, top, drop_top},
                                  .net = {"relu", "cross-entropy", "decay", 1}},
                                 device)
          .train_stepwise(12);
    }
  }
}

TEST_P(NetworkKernels, MatchReferenceAtBoundarySizes) {
  for (const int unit_count : {1, 7, 32, 100, 113, 257, 1024, 1031, 4096}) {
    const NetworkTestCase test_case = {.unit_count = unit_count,
                                       .gate = {"rs", unit_count == 1 ? 1 : 0.5},
                                       .rate = 0.3 / std::sqrt(unit_count)};
    NetworkReferenceComparison comparison(test_case, device);
    comparison.train_stepwise(4);
    comparison.expect_same_scores();
    expect_matches_reference(
        {.unit_count = unit_count, .gate = {"bernoulli"}, .rate = test_case.rate}, 1, 19);
  }
  for (const int class_count : {2, 10, 12, 17, 47, 300}) {
    expect_matches_reference({.dataset_spec = {.labels = make_labels(class_count),
                                               .train_per_class = 3,
                                               .test_per_class = 2}},
                             2, 20);
  }
  // Image sizes range from one pixel to more nonzero pixels than fit in one NonzeroPixelList on the
  // GPU. Some images are all 0.
  for (const auto& [side, sparsity] :
       {std::pair{1, 0.5}, {2, 0.8}, {8, 0.5}, {28, 0.8}, {29, 0.0}}) {
    expect_matches_reference(
        {.unit_count = 100,
         .dataset_spec = {.rows = side, .columns = side, .sparsity = sparsity, .noise = 0.3},
         .rate = 0.02},
        2, 20);
  }
}

TEST_P(NetworkKernels, MatchReferenceAcrossLaunchesAndLargeEvaluations) {
  expect_matches_reference(
      {.gate = {"bernoulli"}, .dataset_spec = {.test_per_class = 5700, .noise = 0.6}}, 1, 530);
}

TEST_P(NetworkKernels, MatchReferenceForRandomNetworks) {
  std::mt19937 random(8);
  const auto draw_up_to = [&](int max_value) { return 1 + static_cast<int>(random() % max_value); };
  const auto draw_choice = [&](std::initializer_list<const char*> choices) {
    return choices.begin()[draw_up_to(choices.size()) - 1];
  };
  for (int round = 0; round < 20; ++round) {
    expect_matches_reference(
        {3 + draw_up_to(150),
         {draw_choice({"bernoulli", "rs", "fixed", "softmax"}), draw_up_to(8) / 8.0,
          draw_up_to(8) / 8.0, draw_up_to(2) == 1},
         {draw_choice({"sigmoid", "tanh", "relu"}), draw_choice({"cross-entropy", "squared"})},
         {draw_up_to(20), draw_up_to(20), make_labels(1 + draw_up_to(14)), 5, 4,
          draw_up_to(9) / 10.0, 0.2, static_cast<std::uint32_t>(round)},
         0.02},
        draw_up_to(5), draw_up_to(20));
  }
}

// The probe checks a device's kernels against the scalar CPU kernels.
TEST_P(NetworkKernels, MatchScalarCpuInProbe) {
  DatasetCache dataset_cache;
  dataset_cache.add_dataset(
      make_learnable_dataset({.rows = 20, .columns = 21, .labels = make_labels(10)}));
  const Study study = parse_study(
      "model = 'network'\ndataset = 'generated'\nhidden = 50\nsweep.activation = ['sigmoid', "
      "'relu']\n"
      "phase = [{dropout = 'none'}, {dropout = 'rs'}, {dropout = 'softmax'}, {dropout = 'fixed'}]",
      dataset_cache);
  for (const int variant : {0, 1})
    EXPECT_NO_THROW(study.get_model(variant).probe(device, {Isa::kScalar}));
}

}  // namespace
}  // namespace learnsim

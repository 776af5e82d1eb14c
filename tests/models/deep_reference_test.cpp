// Compares deep networks, their optimizers and the continual-learning baselines with the reference
// implementation in tests/reference/learner.h, step by step. A gate is a dropout rule. EWC is
// elastic weight consolidation, and SI is synaptic intelligence.
#include <fmt/format.h>

#include <cmath>
#include <random>

#include "kernels/network/layered/estimators.h"
#include "tests/models/deep_reference_comparison.h"

namespace learnsim {
namespace {

using network::Optimizers;
using Kind = network::PenaltySettings::Kind;

// Returns `test_case` with the named optimizer, whose epsilon is large enough to affect the result.
TrainingTestCase make_optimizer_case(const char* optimizer, TrainingTestCase test_case = {}) {
  test_case.base_config.optimizer = {Optimizers::find_index(optimizer), 0, 0.8, 0.9, 1e-3F, 0};
  if (std::string_view(optimizer) != "sgd") test_case.rate = 0.03F;
  return test_case;
}

class DeepKernels : public DeepReferenceFixture {};
LEARNSIM_ON_EVERY_DEVICE(DeepKernels);

TEST_P(DeepKernels, MatchReferenceWithSgdMomentumAndWeightDecay) {
  TrainingTestCase test_case;
  test_case.base_config.optimizer.momentum = 0.9F;
  test_case.base_config.optimizer.weight_decay = 0.05F;
  expect_matches_reference(
      test_case, {[](TrainingTestCase& c) { c.rate *= 1.01F; },
                  [](TrainingTestCase& c) { c.base_config.optimizer.momentum *= 1.01F; },
                  [](TrainingTestCase& c) { c.base_config.optimizer.weight_decay *= 1.02F; }});
}

TEST_P(DeepKernels, MatchReferenceWithAdam) {
  TrainingTestCase test_case = make_optimizer_case("adam", {.scenario = "task"});
  test_case.base_config.optimizer.weight_decay = 0.05F;
  expect_matches_reference(
      test_case, {[](TrainingTestCase& c) { c.base_config.optimizer.beta1 *= 1.01; },
                  [](TrainingTestCase& c) { c.base_config.optimizer.beta2 *= 1.01; },
                  [](TrainingTestCase& c) { c.base_config.optimizer.epsilon *= 1.02F; },
                  [](TrainingTestCase& c) { c.base_config.optimizer.weight_decay *= 1.02F; }});
}

TEST_P(DeepKernels, MatchReferenceWithAdagrad) {
  TrainingTestCase test_case = make_optimizer_case("adagrad", {.scenario = "domain"});
  test_case.base_config.optimizer.weight_decay = 0.05F;
  expect_matches_reference(
      test_case, {[](TrainingTestCase& c) { c.base_config.optimizer.epsilon *= 1.02F; },
                  [](TrainingTestCase& c) { c.base_config.optimizer.weight_decay *= 1.02F; }});
}

// The CPU defers the steps of blank pixels' rows, for up to 64 steps within a call.
TEST_P(DeepKernels, MatchReferenceOverLongCallsOnSparseImages) {
  constexpr int kStepCount = 70;
  for (const char* optimizer : {"sgd", "adam", "adagrad"}) {
    SCOPED_TRACE(optimizer);
    TrainingTestCase test_case = make_optimizer_case(optimizer, {.hidden = {5}});
    test_case.batch_size = 1;
    test_case.step_count = kStepCount;
    test_case.density = 0.05;
    test_case.rate = 0.003F;
    test_case.base_config.inputs = {4, 5};
    if (std::string_view(optimizer) == "sgd")
      test_case.base_config.penalty = {Kind::kSi, 0.5F, 1, 0, 0.05F};
    expect_matches_reference(test_case, {}, kStepCount);
  }
}

TEST_P(DeepKernels, MatchReferenceWithSplitMnistConfig) {
  TrainingTestCase test_case = {.scenario = "task", .rate = 0.001F};
  test_case.base_config.inputs = {4, 5, 2, 0.1F, 0.2752F};
  test_case.base_config.activation = network::Activations::find_index("relu");
  test_case.base_config.optimizer.kind = Optimizers::find_index("adam");
  expect_matches_reference(test_case,
                           {[](TrainingTestCase& c) { c.base_config.inputs.mean *= 1.02F; },
                            [](TrainingTestCase& c) { c.base_config.inputs.stddev *= 1.01F; },
                            [](TrainingTestCase& c) { c.base_config.uniform_biases = false; },
                            [](TrainingTestCase& c) { c.shuffled = false; },
                            [](TrainingTestCase& c) { ++c.batch_size; }});
}

TEST_P(DeepKernels, MatchReferenceWithEachScenarioOnSplitAndPermutedData) {
  for (const char* scenario : {"task", "domain", "class"}) {
    for (const bool permuted : {false, true}) {
      SCOPED_TRACE(fmt::format("{}, permuted {}", scenario, permuted));
      TrainingTestCase test_case = {
          .scenario = scenario, .permuted = permuted, .hidden = {7}, .step_count = 1};
      test_case.base_config.inputs = {4, 5, 1, 0.1F, 0.5F};
      expect_matches_reference(test_case);
    }
  }
  expect_matches_reference({.step_count = 1}, {[](TrainingTestCase& c) { c.scenario = "task"; }});
}

TEST_P(DeepKernels, MatchReferenceWithRealValuedFeatures) {
  for (const int padding : {0, 1}) {
    TrainingTestCase test_case = {
        .scenario = "task", .permuted = padding > 0, .batch_size = 1 + 8 * padding};
    test_case.base_config.inputs = {4, 5, padding, 0.1F, 0.5F, 1, true};
    expect_matches_reference(test_case,
                             {[](TrainingTestCase& c) { c.base_config.inputs.stddev *= 1.01F; }});
    test_case.base_config.penalty = {Kind::kEwc, 5, 0.7F, 8, 0};
    expect_matches_reference(make_optimizer_case("adam", test_case));
  }
}

TEST_P(DeepKernels, MatchReferenceWithCustomPixelDivisor) {
  TrainingTestCase test_case;
  test_case.base_config.inputs.divisor = 200;
  expect_matches_reference(test_case,
                           {[](TrainingTestCase& c) { c.base_config.inputs.divisor += 2; }});
}

TEST_P(DeepKernels, MatchReferenceWithJointTraining) {
  expect_matches_reference({.scenario = "task", .permuted = true, .joint = true, .batch_size = 16},
                           {[](TrainingTestCase& c) { c.joint = false; }});
}

// The replay buffer holds all 9 examples of the first task during the second phase, and 7 of them
// during the third.
TEST_P(DeepKernels, MatchReferenceWithReplay) {
  TrainingTestCase test_case = {.scenario = "task", .examples_per_class = 4};
  test_case.base_config.replay = {15, 4};
  expect_matches_reference(test_case,
                           {[](TrainingTestCase& c) { ++c.base_config.replay.capacity; },
                            [](TrainingTestCase& c) { ++c.base_config.replay.batch_size; }});
}

TEST_P(DeepKernels, MatchReferenceWithOnlineEwc) {
  TrainingTestCase test_case = {.gate = {"bernoulli", 0.75}};
  test_case.base_config.penalty = {Kind::kEwc, 5, 0.7F, 8, 0};
  expect_matches_reference(test_case,
                           {[](TrainingTestCase& c) { c.base_config.penalty.strength *= 1.05F; },
                            [](TrainingTestCase& c) { c.base_config.penalty.decay *= 1.02F; },
                            [](TrainingTestCase& c) { --c.base_config.penalty.sample_count; }});
}

TEST_P(DeepKernels, MatchReferenceWithSynapticIntelligence) {
  TrainingTestCase test_case = make_optimizer_case("adam", {.scenario = "domain"});
  test_case.base_config.optimizer.weight_decay = 0.05F;
  test_case.base_config.penalty = {Kind::kSi, 0.5F, 1, 0, 0.01F};
  expect_matches_reference(test_case,
                           {[](TrainingTestCase& c) { c.base_config.penalty.strength *= 1.02F; },
                            [](TrainingTestCase& c) { c.base_config.penalty.damping *= 1.02F; }});
}

TEST_P(DeepKernels, MatchReferenceWithContextDependentGating) {
  TrainingTestCase test_case = {.scenario = "domain", .permuted = true, .joint = true};
  test_case.base_config.context_unit_counts = {5, 4};
  expect_matches_reference(test_case,
                           {[](TrainingTestCase& c) { ++c.base_config.context_unit_counts[0]; },
                            [](TrainingTestCase& c) { --c.base_config.context_unit_counts[1]; }});
}

TEST_P(DeepKernels, MatchReferenceWithNodePerturbation) {
  for (const bool adapt_rate : {true, false}) {
    SCOPED_TRACE(adapt_rate);
    TrainingTestCase test_case = {
        .scenario = "task", .gate = {"bernoulli", 0.75}, .rate = 0.05F, .step_count = 2};
    test_case.base_config.estimator = network::Estimators::find_index("node");
    test_case.base_config.perturbation = {0.5, 4, adapt_rate};
    expect_matches_reference(
        test_case, {[](TrainingTestCase& c) { c.base_config.perturbation.sigma *= 1.02; },
                    [](TrainingTestCase& c) { c.base_config.perturbation.decay_time *= 1.05; },
                    [](TrainingTestCase& c) { c.base_config.perturbation.adapt_rate ^= true; }});
  }
}

TEST_P(DeepKernels, MatchReferenceWithEachGateOnEachLayer) {
  for (const char* gate : {"bernoulli", "rs", "softmax", "fixed"}) {
    SCOPED_TRACE(gate);
    expect_matches_reference(
        {.hidden = {12, 17, 8}, .gate = {gate, 0.625, 0.25}, .step_count = 2},
        {[](TrainingTestCase& c) { c.gate.keep = 0.5; },
         [](TrainingTestCase& c) { c.base_config.value_settings.alpha *= 1.01F; },
         [](TrainingTestCase& c) {
           c.base_config.value_settings.dropped = network::DroppedValue::kObserve;
         }});
  }
}

TEST_P(DeepKernels, MatchReferenceWithTheDetector) {
  TrainingTestCase test_case;
  test_case.base_config.detector.threshold = 0.1F;
  expect_matches_reference(
      test_case, {[](TrainingTestCase& c) { c.base_config.detector.rate_factor *= 1.01F; }});
}

// The sizes exceed the widths of SIMD vectors, tiles and blocks. Both sparse and dense images are
// tested.
TEST_P(DeepKernels, MatchReferenceWithLargeNetworksAndBatches) {
  for (const double density : {0.15, 1.0}) {
    SCOPED_TRACE(density);
    const int scale = device.gpu && is_slow_device() ? 1 : 2;
    TrainingTestCase test_case = make_optimizer_case("adam", {.hidden = {67 * scale, 35 * scale},
                                                              .batch_size = 65 * scale,
                                                              .step_count = 2,
                                                              .examples_per_class = 36 * scale,
                                                              .density = density});
    test_case.base_config.inputs = {11, 12, 1, 0.1F, 0.5F};
    test_case.base_config.penalty = {Kind::kEwc, 1, 1, 300, 0};
    expect_matches_reference(test_case);
    if (scale == 1) break;
  }
}

TEST_P(DeepKernels, MatchReferenceWithRandomCombinations) {
  for (int seed = 0; seed < (device.gpu && is_slow_device() ? 6 : 60); ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    const auto draw_below = [&](std::size_t count) { return static_cast<int>(random() % count); };
    const auto draw_choice = [&]<class Item>(std::initializer_list<Item> items) {
      return items.begin()[draw_below(items.size())];
    };
    const auto draw_bool = [&] { return draw_below(2) == 0; };
    TrainingTestCase test_case = {
        draw_choice({"task", "domain", "class"}),
        draw_bool(),
        draw_below(4) == 0,
        std::vector<int>(draw_choice({1, 2, 2, 3, network::kMaxHiddenLayerCount})),
        {draw_choice({"none", "bernoulli", "rs", "softmax", "fixed"}),
         draw_choice({0.5, 0.75, 1.0}), draw_choice({0.25, 0.5}), draw_bool(), 0.25},
        draw_choice({1, 2, 3, 8, 21}),
        draw_bool(),
        0.05F,
        1 + draw_below(3),
        1 + draw_below(12),
        draw_choice({0.05, 0.3, 1.0})};
    test_case = make_optimizer_case(draw_choice({"sgd", "adam", "adagrad"}), test_case);
    network::TrainingConfig& config = test_case.base_config;
    const bool has_contexts = draw_below(3) == 0;
    for (int& units : test_case.hidden) {
      units = 2 + draw_below(36);
      if (has_contexts) config.context_unit_counts.push_back(units - draw_below(units / 2));
    }
    config.inputs = {1 + draw_below(7), 2 + draw_below(7), draw_below(3), draw_choice({0.0F, 0.2F}),
                     draw_choice({1.0F, 0.4F})};
    config.activation = draw_below(3);
    config.loss = draw_below(2);
    config.uniform_biases = draw_bool();
    config.value_settings = {0.25F, static_cast<network::DroppedValue>(draw_below(3))};
    config.detector.threshold = draw_choice({0.1F, INFINITY});
    if (config.optimizer.kind == Optimizers::find_index("sgd") && draw_bool()) {
      config.optimizer.momentum = 0.5F;
    }
    config.optimizer.weight_decay = draw_choice({0.0F, 0.05F});
    if (draw_below(3) == 0) {
      config.estimator = network::Estimators::find_index("node");
      config.perturbation = {draw_choice({0.3, 1e-3, 1e-6}), 5, draw_bool()};
    }
    if (draw_below(3) == 0) config.replay = {2U + draw_below(30), 1 + draw_below(6)};
    config.penalty = {static_cast<Kind>(draw_below(3)), 0.5F, 0.7F, 1U + draw_below(30), 0.05F};
    const int call_step_count = 1 + draw_below(2);
    config.inputs.real_valued = seed % 3 == 1;
    if (config.inputs.real_valued) config.inputs.divisor = 1;
    expect_matches_reference(test_case, {}, call_step_count);
  }
}

}  // namespace
}  // namespace learnsim

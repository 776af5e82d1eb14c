// Compares the rules that replace backpropagation, and the options that apply to every rule, with
// the reference implementation in tests/reference/, step by step.
#include <fmt/format.h>

#include <random>

#include "tests/models/deep_reference_comparison.h"
#include "tests/models/online_network.h"

namespace learnsim {
namespace {

using Scheme = network::InitializationSettings::Scheme;
using ScheduleKind = network::RateSchedule::Kind;

constexpr network::MetricSettings kOnlineMetrics = {true, true, true};
constexpr network::MetricSettings kAllMetrics = {true, true, true, true, true, true};

void set_rule(TrainingTestCase& test_case, std::string_view rule) {
  network::TrainingConfig& config = test_case.base_config;
  config.estimator = network::Estimators::find_index(rule);
  const bool perturbs = network::get_estimator_traits(config.estimator).uses_perturbation;
  config.perturbation =
      perturbs ? network::PerturbationSettings{0.2, 40, false} : network::PerturbationSettings();
  if (perturbs) test_case.rate = 0.002F;
}

// Returns a case for each engine: a batch, one example through two layers, and one example through
// one layer. The first has a batch that cuBLAS computes.
std::vector<TrainingTestCase> make_engine_cases() {
  std::vector<TrainingTestCase> cases = {{.step_count = 2}};
  for (const network::Engine engine : kBlockedEngines) {
    cases.push_back(make_online_case(engine));
    cases.back().base_config.inputs = {4, 5};
    cases.back().step_count = 5;
  }
  return cases;
}

class NetworkRules : public DeepReferenceFixture {
 protected:
  // One call of the trainer runs each phase of an online case, so that steps share a block.
  void expect_match(const TrainingTestCase& test_case,
                    std::initializer_list<Mutation> mutations = {}) const {
    SCOPED_TRACE(
        fmt::format("batch {}, {} hidden layers", test_case.batch_size, test_case.hidden.size()));
    expect_matches_reference(test_case, mutations,
                             test_case.batch_size == 1 ? test_case.step_count : 1);
  }
};
LEARNSIM_ON_EVERY_DEVICE(NetworkRules);

TEST_P(NetworkRules, MatchReferenceWithFeedbackAlignment) {
  for (const char* rule : {"feedback-alignment", "direct-feedback-alignment"}) {
    for (TrainingTestCase test_case : make_engine_cases()) {
      SCOPED_TRACE(rule);
      set_rule(test_case, rule);
      expect_match(test_case, {[](TrainingTestCase& c) { set_rule(c, "gradient"); }});
    }
  }
  // The two rules differ only below the last hidden layer. Zero weights leave the feedback as it
  // is.
  TrainingTestCase test_case = {.scenario = "task", .hidden = {9, 18, 5}, .gate = {"rs", 0.75}};
  test_case.base_config.initialization = {Scheme::kXavier, 0};
  set_rule(test_case, "direct-feedback-alignment");
  expect_match(test_case, {[](TrainingTestCase& c) { set_rule(c, "feedback-alignment"); },
                           [](TrainingTestCase& c) { c.base_config.initialization.scheme = {}; }});
}

TEST_P(NetworkRules, MatchReferenceWithWeightPerturbation) {
  for (TrainingTestCase test_case : make_engine_cases()) {
    set_rule(test_case, "weight");
    test_case.base_config.inputs = {4, 4, 0, 0.1F, 0.5F};  // no padding precedes the bias input
    expect_match(test_case,
                 {[](TrainingTestCase& c) { c.base_config.perturbation.sigma *= 1.05; },
                  [](TrainingTestCase& c) { c.base_config.perturbation.adapt_rate = true; },
                  [](TrainingTestCase& c) { set_rule(c, "node"); }});
  }
  // The CPU draws this layer's noise in several chunks.
  TrainingTestCase test_case = {.hidden = {37}, .step_count = 1};
  test_case.base_config.inputs = {9, 10};
  set_rule(test_case, "weight");
  test_case.base_config.perturbation.sigma = 1e-6;
  expect_match(test_case);
}

TEST_P(NetworkRules, MatchReferenceWithLinearUnitsAndEachInitialization) {
  for (int index = 0; TrainingTestCase test_case : make_engine_cases()) {
    test_case.rate = 0.02F;
    test_case.base_config.activation = network::Activations::find_index("linear");
    test_case.base_config.initialization = {index++ == 1 ? Scheme::kHe : Scheme::kXavier, 0.75F};
    expect_match(test_case,
                 {[](TrainingTestCase& c) { c.base_config.initialization.scale *= 1.01F; },
                  [](TrainingTestCase& c) { c.base_config.initialization.scheme = {}; }});
  }
}

TEST_P(NetworkRules, MatchReferenceWithEachRateSchedule) {
  const std::vector<TrainingTestCase> cases = make_engine_cases();
  for (int kind = 0; kind <= static_cast<int>(ScheduleKind::kInverseTime); ++kind) {
    SCOPED_TRACE(kind);
    TrainingTestCase test_case = cases[kind % cases.size()];
    test_case.step_count = 5;
    test_case.rate_schedule = {static_cast<ScheduleKind>(kind), 2, 0, 0.25F};
    expect_match(test_case, {[](TrainingTestCase& c) { c.rate_schedule.warmup_step_count = 1; },
                             [](TrainingTestCase& c) {
                               c.rate_schedule.kind = c.rate_schedule.kind == ScheduleKind::kLinear
                                                          ? ScheduleKind::kCosine
                                                          : ScheduleKind::kLinear;
                             }});
  }
}

TEST_P(NetworkRules, MatchReferenceWithScheduledMomentumAndWeightDecay) {
  for (const float momentum : {0.0F, 0.5F}) {
    TrainingTestCase test_case = make_online_case(network::Engine::kFused, momentum, 0.05F);
    test_case.base_config.inputs = {4, 5};
    test_case.step_count = 19;
    test_case.rate_schedule = {ScheduleKind::kCosine, 3, 0, 0};
    expect_match(test_case);
  }
}

TEST_P(NetworkRules, MatchReferenceWithShuffledClasses) {
  for (TrainingTestCase test_case : make_engine_cases()) {
    test_case.examples_per_class = 4;
    test_case.base_config.shuffled_class_count = TrainingTestCase::kClassCount;
    if (test_case.batch_size > 1) test_case.base_config.replay = {6, 3};
    expect_match(test_case);
  }
}

TEST_P(NetworkRules, MatchReferenceWithRegression) {
  for (const char* rule : {"gradient", "node"}) {
    for (TrainingTestCase test_case : make_engine_cases()) {
      SCOPED_TRACE(rule);
      set_rule(test_case, rule);
      test_case.base_config.regression = true;
      test_case.base_config.metrics = kOnlineMetrics;
      expect_match(test_case, {[](TrainingTestCase& c) { c.base_config.regression = false; }});
    }
  }
}

TEST_P(NetworkRules, MatchReferenceWithOnlineScores) {
  for (TrainingTestCase test_case : make_engine_cases()) {
    test_case.gate = {"bernoulli", 0.75};
    test_case.base_config.metrics = kOnlineMetrics;
    if (test_case.batch_size > 1) test_case.base_config.replay = {6, 3};
    expect_match(test_case);
  }
}

// The inputs' offset silences some ReLUs, and the fixed gate masks other units.
TEST_P(NetworkRules, MatchReferenceWithLayerMeasurements) {
  const std::vector<TrainingTestCase> cases = make_engine_cases();
  for (std::size_t index = 0; const char* rule : {"weight", "feedback-alignment", "gradient"}) {
    SCOPED_TRACE(rule);
    TrainingTestCase test_case = cases[index++];
    set_rule(test_case, rule);
    test_case.gate = {"fixed", 0.75};
    test_case.step_count = 1;
    test_case.density = 0.1;
    test_case.base_config.inputs = {2, 3, 0, 0.5F, 1};
    test_case.base_config.activation = network::Activations::find_index("relu");
    test_case.base_config.metrics = kAllMetrics;
    expect_match(test_case);
    if (device.gpu && is_slow_device()) break;
  }
}

// A large scale saturates some units, to either side of the threshold.
TEST_P(NetworkRules, MatchReferenceWithSaturatedUnits) {
  TrainingTestCase test_case = {
      .hidden = {40}, .gate = {"bernoulli", 0.25}, .rate = 1e-3F, .step_count = 1};
  test_case.base_config.inputs = {2, 3, 0, -4, 4};
  test_case.base_config.initialization.scale = 5;
  test_case.base_config.metrics = {.online_loss = true, .dead_units = true};
  expect_match(test_case);
}

TEST_P(NetworkRules, MatchReferenceWithRandomCombinations) {
  for (int seed = 0; seed < (device.gpu && is_slow_device() ? 6 : 60); ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    const auto draw_below = [&](std::size_t count) { return static_cast<int>(random() % count); };
    const auto draw_choice = [&]<class Item>(std::initializer_list<Item> items) {
      return items.begin()[draw_below(items.size())];
    };
    TrainingTestCase test_case = {.scenario = draw_choice({"task", "domain", "class"}),
                                  .permuted = draw_below(2) == 0,
                                  .hidden = std::vector<int>(1 + draw_below(3)),
                                  .gate = {draw_choice({"none", "bernoulli", "rs"}), 0.75},
                                  .batch_size = draw_choice({1, 1, 3, 14}),
                                  .rate = 0.05F,
                                  .step_count = 2};
    for (int& unit_count : test_case.hidden) unit_count = 2 + draw_below(36);
    set_rule(test_case, draw_choice({"weight", "feedback-alignment", "direct-feedback-alignment"}));
    test_case.rate_schedule = {static_cast<ScheduleKind>(draw_below(5)), 0, 0, 0.5F};
    network::TrainingConfig& config = test_case.base_config;
    config.inputs = {1 + draw_below(7), 2 + draw_below(7), draw_below(2),
                     draw_choice({0.0F, 0.2F})};
    config.inputs.real_valued = draw_below(4) == 0;
    if (config.inputs.real_valued) config.inputs.divisor = 1;
    config.activation = draw_below(network::Activations::get_names().size());
    config.loss = draw_below(network::Losses::get_names().size());
    config.initialization.scheme = static_cast<Scheme>(draw_below(3));
    config.optimizer = {draw_choice({0, 0, 1, 2}), 0, 0.8, 0.9, 1e-3F, draw_choice({0.0F, 0.05F})};
    if (config.optimizer.kind == 0) config.optimizer.momentum = draw_choice({0.0F, 0.5F});
    if (config.perturbation.sigma > 0) config.perturbation.sigma = draw_choice({0.1, 1e-5});
    if (draw_below(4) == 0)
      config.penalty = {network::PenaltySettings::Kind::kSi, 0.5F, 1, 0, 0.05F};
    config.compensated_sums = draw_below(4) == 0;
    config.regression = draw_below(3) == 0;
    config.shuffled_class_count = draw_choice({0, 0, TrainingTestCase::kClassCount});
    config.metrics = kOnlineMetrics;
    expect_match(test_case);
  }
}

}  // namespace
}  // namespace learnsim

// Compares the GPU's fused evaluation with the reference implementation in
// tests/reference/learner.h, at the sizes where it changes its tiles, slices and workspaces.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cmath>
#include <random>

#include "kernels/network/layered/evaluation_plan.h"
#include "kernels/network/layered/factory.h"
#include "tests/support/gpu.h"
#include "tests/support/training_test_case.h"

namespace learnsim {
namespace {

constexpr int kLastPhase = TrainingTestCase::kTaskCount - 1;

// The tested trial is the last of `trial_count`.
struct EvaluationFixture {
  explicit EvaluationFixture(const TrainingTestCase& test_case)
      : sampler(test_case.make_sampler(features)) {}

  network::Scores evaluate_on_gpu(network::OutputScale scale, int trial_count) const {
    const network::TrainingConfig& config = sampler.config;
    EXPECT_TRUE(network::EvaluationPlan::can_implement(config));
    const network::TrainingData data(config.inputs.height * config.inputs.width, sampler.training,
                                     sampler.evaluation);
    network::Scores scores =
        network::make_layered_gpu_trainer(config, data, TrainingTestCase::kSeed,
                                          TrainingTestCase::kTrial + 1 - trial_count, trial_count)
            ->evaluate(kLastPhase, scale);
    const auto keep_last_trial = [&](auto& values) {
      values.erase(values.begin(), values.end() - std::ssize(values) / trial_count);
    };
    keep_last_trial(scores.correct_counts);
    keep_last_trial(scores.loss_sums);
    return scores;
  }

  // With one half-precision term for each weight, a loss would have up to 40 times this tolerance.
  void expect_matches_reference(float output_scale = 2) const {
    const network::Scores actual = evaluate_on_gpu({output_scale, false}, 1);
    const auto [min_correct, max_correct, losses] =
        reference::Learner(sampler).evaluate(kLastPhase, {output_scale, false}, 1e-5);
    for (std::size_t k = 0; k < min_correct.size(); ++k) {
      EXPECT_GE(actual.correct_counts.at(k), min_correct[k]) << "entry " << k;
      EXPECT_LE(actual.correct_counts.at(k), max_correct[k]) << "entry " << k;
    }
    for (std::size_t task = 0; task < losses.size(); ++task)
      EXPECT_NEAR(actual.loss_sums.at(task), losses[task], 5e-6 * losses[task]) << "task " << task;
  }

  TrainingTestCase::Features features;
  reference::ReferenceSampler sampler;
};

class cudaFusedEvaluation : public testing::Test {
  void SetUp() override { select_test_gpu(); }
};

TEST_F(cudaFusedEvaluation, MatchesReferenceOnRandomConfigs) {
  std::mt19937 random(1);
  const auto choose = [&](const auto& choices) { return choices[random() % std::size(choices)]; };
  constexpr std::array kWidths = {1, 7, 32, 33, 100, 104, 105, 136, 137};
  for (int index = 0; index < (is_gpu_emulated() ? 12 : 200); ++index) {
    TrainingTestCase test_case = {.scenario = choose(std::array{"task", "domain", "class"}),
                                  .permuted = random() % 2 == 0,
                                  .hidden = {},
                                  .examples_per_class = 1,
                                  .density = choose(std::array{0.0, 0.05, 0.5, 1.0})};
    network::TrainingConfig& config = test_case.base_config;
    for (int layer = 0; layer <= index % 3; ++layer) {
      test_case.hidden.push_back(choose(kWidths));
      if (index % 4 == 3) config.context_unit_counts.push_back(test_case.hidden.back() / 2 + 1);
    }
    config.inputs = {choose(std::array{1, 5, 8}),
                     choose(std::array{3, 4, 13}),
                     index % 2,
                     choose(std::array{0.0F, 0.3F}),
                     choose(std::array{1.0F, 0.2F}),
                     choose(std::array{255, 100})};
    config.activation = static_cast<int>(random() % network::Activations::get_names().size());
    config.loss = static_cast<int>(random() % network::Losses::get_names().size());
    SCOPED_TRACE(fmt::format("case {} with widths {}", index, test_case.hidden));
    EvaluationFixture(test_case).expect_matches_reference();
  }
}

// The classes have 255, 256 and 257 images, and the last needs two tiles.
TEST_F(cudaFusedEvaluation, MatchesReferenceOnFullTilesAndIsIndependentOfTheBatch) {
  const EvaluationFixture fixture({.hidden = {9}, .examples_per_class = 255});
  fixture.expect_matches_reference();
  const network::Scores alone = fixture.evaluate_on_gpu({1, false}, 1);
  const network::Scores batched = fixture.evaluate_on_gpu({1, false}, 2);
  EXPECT_EQ(alone.correct_counts, batched.correct_counts);
  EXPECT_EQ(alone.loss_sums, batched.loss_sums);
}

// The workspace exceeds the shared memory of any GPU.
TEST_F(cudaFusedEvaluation, MatchesReferenceWithWorkspacesInGlobalMemory) {
  EvaluationFixture({.hidden = {250, 3}, .examples_per_class = 32}).expect_matches_reference();
}

TEST_F(cudaFusedEvaluation, MatchesReferenceOnImagesOfRealisticSize) {
  TrainingTestCase test_case = {.hidden = {100}, .examples_per_class = 1};
  test_case.base_config.inputs = {28, 28, 0, 0.13F, 0.31F};
  EvaluationFixture(test_case).expect_matches_reference(8);
}

TEST_F(cudaFusedEvaluation, MatchesReferenceWithManyOutputsFromAnUnalignedIndex) {
  EvaluationFixture fixture({.scenario = "task", .examples_per_class = 1});
  network::TrainingConfig& config = fixture.sampler.config;
  config.output_count = 150;
  config.phases[kLastPhase].active_outputs = {{0, 0}, {1, 110}, {3, 149}};
  config.tasks[2].targets.back() = 148;
  fixture.expect_matches_reference();
}

// The first layer's outputs are far outside the range of halves, and the output scale is not.
TEST_F(cudaFusedEvaluation, MatchesReferenceWithHiddenOutputsOfAnyMagnitude) {
  TrainingTestCase test_case = {.examples_per_class = 1};
  test_case.base_config.activation = network::Activations::find_index("relu");
  test_case.base_config.uniform_biases = false;
  for (const float output_scale : {1e-12F, 1e12F}) {
    test_case.base_config.inputs.stddev = output_scale * output_scale / 10;
    EvaluationFixture(test_case).expect_matches_reference(output_scale);
  }
}

TEST_F(cudaFusedEvaluation, ReportsOverflowOfHiddenOutputsAsDivergence) {
  TrainingTestCase test_case = {.hidden = {11, 6, 5}, .examples_per_class = 1};
  test_case.base_config.activation = network::Activations::find_index("relu");
  for (const double loss :
       EvaluationFixture(test_case).evaluate_on_gpu({1e25F, false}, 1).loss_sums)
    EXPECT_FALSE(std::isfinite(loss));
}

}  // namespace
}  // namespace learnsim

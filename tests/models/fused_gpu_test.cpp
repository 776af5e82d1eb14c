// Tests the fused GPU engine, which trains the first layer in blocks of 128 steps, in tiles of 16.
// A gate is a dropout rule.
#include <fmt/format.h>

#include <random>

#include "kernels/network/fused/architecture.h"
#include "kernels/network/fused/cuda/memory_plan.h"
#include "kernels/network/layered/estimators.h"
#include "tests/models/deep_reference_comparison.h"
#include "tests/models/online_network.h"
#include "tests/simt/control.h"

namespace learnsim {
namespace {

using network::Engine;
using network::TrainingConfig;

void use_node_perturbation(TrainingTestCase& test_case) {
  test_case.base_config.estimator = network::Estimators::find_index("node");
  test_case.base_config.perturbation = {0.01, 500, false};
  test_case.rate /= 5;
}

// A test case's data, from which it creates GPU trainers.
class GpuNetworks {
 public:
  explicit GpuNetworks(const TrainingTestCase& test_case)
      : sampler_(test_case.make_sampler(features_)),
        data_(sampler_.config.inputs.height * sampler_.config.inputs.width, sampler_.training,
              sampler_.evaluation) {}

  const TrainingConfig& get_config() const { return sampler_.config; }

  std::unique_ptr<network::Trainer> create_trainer(const std::vector<TrainingConfig>& variants,
                                                   std::uint32_t first_trial,
                                                   int trial_count) const {
    return network::make_gpu_trainer(variants, data_, TrainingTestCase::kSeed, first_trial,
                                     trial_count);
  }

 private:
  TrainingTestCase::Features features_;
  reference::ReferenceSampler sampler_;
  network::TrainingData data_;
};

Engine select_gpu_engine(const TrainingTestCase& test_case) {
  return network::select_gpu_engine(GpuNetworks(test_case).get_config());
}

TEST(FusedGpuSelection, DeclinesOnlyBeyondItsSizeLimits) {
  TrainingTestCase test_case = make_online_case(Engine::kHybrid);
  // With 6 outputs, the upper layers have 506 × 512 + 512 × 6 = 2¹⁸ weights.
  test_case.hidden = {506, 512};
  EXPECT_EQ(select_gpu_engine(test_case), Engine::kFused);
  test_case.hidden = {507, 512};
  EXPECT_EQ(select_gpu_engine(test_case), Engine::kLayered);
  test_case.hidden = {network::kMaxLayerWidth};
  test_case.base_config.inputs = {1, network::FusedGpuEngine::kMaxInputCount};
  EXPECT_EQ(select_gpu_engine(test_case), Engine::kFused);
  ++test_case.base_config.inputs.width;
  EXPECT_EQ(select_gpu_engine(test_case), Engine::kLayered);
}

// scripts/network_kernel_report.py assumes the size of the arena.
TEST(FusedGpuMemory, LetsAnSm90MultiprocessorHoldAllResidentWarpsAtWidth100) {
  TrainingTestCase test_case = make_online_case(Engine::kFused);
  test_case.hidden = {100};
  test_case.base_config.inputs = {28, 28};
  TrainingConfig config = GpuNetworks(test_case).get_config();
  config.output_count = 10;
  const network::MemoryPlan plan(config);
  EXPECT_LE(plan.step_memory.arena.byte_count, 10'000);
  EXPECT_EQ(plan.step_thread_count, 32);
  EXPECT_EQ(plan.block_state.staged_images.offset, 0);
  constexpr std::size_t kReservedBytes = 1024;  // by the driver, for each thread block
  EXPECT_LE(network::kResidentStepWarpCount *
                (kReservedBytes + network::kMaxFixedStepBytes + plan.step_memory.byte_count),
            228U << 10);
}

class FusedGpu : public DeepReferenceFixture {
 protected:
  void expect_fused_match(const TrainingTestCase& test_case, int steps_per_call) const {
    ASSERT_EQ(select_gpu_engine(test_case), Engine::kFused);
    expect_matches_reference(test_case, {}, steps_per_call);
  }
};
INSTANTIATE_TEST_SUITE_P(On, FusedGpu, testing::Values("cuda"), get_device_test_name);

// A call of 131 steps spans two blocks, and one of 18 two tiles. The detector's alarms change the
// rate within blocks.
TEST_P(FusedGpu, MatchesReferenceInSingleStepsAndAcrossBlocks) {
  for (int features = 0; features < 8; ++features) {
    TrainingTestCase test_case =
        make_online_case(Engine::kFused, (features & 1) != 0 ? 0.8F : 0,
                         (features & 2) != 0 ? 0.3F : 0, (features & 4) != 0);
    test_case.base_config.compensated_sums = features % 3 == 2;
    test_case.base_config.inputs.height = 4;
    test_case.base_config.inputs.width = features < 2 || features == 7 ? 12 : 9;
    test_case.base_config.detector = {0.01F, 0.1F, 20, 3, 0.25F};
    test_case.rate = 0.005F;
    for (const int steps_per_call : {1, features == 0 || features == 7 ? 131 : 18}) {
      SCOPED_TRACE(fmt::format("features {}, {} steps per call", features, steps_per_call));
      test_case.step_count = std::max(steps_per_call, 2);
      expect_fused_match(test_case, steps_per_call);
    }
  }
}

TEST_P(FusedGpu, MatchesReferenceWithRandomCombinations) {
  const std::vector<std::string_view> gates = network::Gates::get_names();
  for (int seed = 0; seed < 15; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    const auto draw_below = [&](int count) { return static_cast<int>(random() % count); };
    const auto draw_bool = [&] { return draw_below(2) == 0; };
    TrainingTestCase test_case = make_online_case(Engine::kHybrid, draw_bool() ? 0.5F : 0,
                                                  draw_bool() ? 0.05F : 0, draw_bool());
    TrainingConfig& config = test_case.base_config;
    test_case.gate = {std::string(gates[seed % gates.size()]), 0.5, 0.25, draw_bool(), 0.25};
    test_case.rate = 0.005F;
    test_case.scenario = std::array{"task", "domain", "class"}[draw_below(3)];
    test_case.permuted = draw_bool();
    test_case.joint = draw_bool();
    test_case.shuffled = draw_bool();
    test_case.hidden.resize(seed == 0 ? network::kMaxHiddenLayerCount : 1 + draw_below(3));
    config.inputs.height = 1 + draw_below(4);
    config.inputs.padding = draw_below(2);
    config.activation = draw_below(3);
    config.loss = draw_below(2);
    config.value_settings = {0.25F, static_cast<network::DroppedValue>(draw_below(3))};
    config.compensated_sums = draw_below(4) == 0;
    if (seed % 2 == 1) use_node_perturbation(test_case);
    const bool has_contexts = draw_below(3) == 0;
    for (int& unit_count : test_case.hidden) {
      unit_count = 2 + draw_below(36);
      if (has_contexts) config.context_unit_counts.push_back(unit_count - unit_count / 3);
    }
    // A gate that ranks the units' values is sensitive to their rounding, so it takes single steps.
    const bool ranks_values =
        (network::get_gate_requirements(static_cast<int>(seed % gates.size())) &
         network::kNeedsValues) != 0;
    test_case.step_count = ranks_values ? 3 : 2 + draw_below(24);
    expect_fused_match(test_case, ranks_values ? 1 : test_case.step_count);
  }
}

// These have several warps a trial, several thread blocks in the pass over the weights, and more
// quads in a row than threads. The last two exceed 64 KiB of shared memory.
TEST_P(FusedGpu, MatchesReferenceInWideNetworks) {
  for (const std::vector<int>& widths :
       {std::vector{1}, {130}, {90, 70}, {100, 100, 100}, {1030}}) {
    SCOPED_TRACE(widths.front());
    TrainingTestCase test_case = make_online_case(Engine::kHybrid, widths[0] == 130 ? 0.5F : 0);
    test_case.hidden = widths;
    test_case.base_config.inputs.height = 1;
    test_case.gate = {"bernoulli", 0.75};
    test_case.rate = 0.002F;
    test_case.step_count = widths[0] == 130 ? 18 : 3;
    expect_fused_match(test_case, test_case.step_count);
  }
}

TEST_P(FusedGpu, PermutesImagesThatExceedItsStagingBuffer) {
  TrainingTestCase test_case = make_online_case(Engine::kHybrid, 0, 0, true);
  test_case.base_config.inputs.height = 110;
  test_case.permuted = test_case.joint = true;
  test_case.rate = 0.002F;
  test_case.step_count = 3;
  expect_fused_match(test_case, test_case.step_count);
}

// With ReLU units and no initial biases, the decay scales all the hidden values together, down to
// 10⁻¹⁸ of their initial size.
TEST_P(FusedGpu, KeepsItsPrecisionBelowTheRangeOfHalves) {
  TrainingTestCase test_case = make_online_case(Engine::kFused);
  test_case.base_config.inputs.height = 2;
  test_case.base_config.activation = network::Activations::find_index("relu");
  test_case.base_config.optimizer.weight_decay = 0.6F / test_case.rate;
  test_case.step_count = 18;
  expect_fused_match(test_case, 2);
}

// The momenta are about 10¹⁰ times the weights, and contribute to the pre-activations.
TEST_P(FusedGpu, KeepsItsPrecisionAboveTheRangeOfHalves) {
  TrainingTestCase test_case = make_online_case(Engine::kFused, 0.9F, 1e10F);
  test_case.base_config.inputs.height = 2;
  test_case.rate = 1e-12F;
  test_case.step_count = 6;
  expect_fused_match(test_case, 3);
}

TEST_P(FusedGpu, IsBitIdenticalHoweverStepsTrialsAndVariantsAreSplit) {
  TrainingTestCase test_case = make_online_case(Engine::kFused, 0.9F, 0.01F, true);
  test_case.base_config.inputs.height = 2;
  test_case.base_config.compensated_sums = true;
  test_case.gate = {"rs", 0.5, 0.25};
  const GpuNetworks networks(test_case);
  TrainingConfig other = networks.get_config();
  other.phases[0].rate /= 2;
  other.phases[0].gate_settings[0].kept_count -= 2;
  other.optimizer.momentum /= 2;
  other.optimizer.weight_decay *= 2;

  const auto grouped = networks.create_trainer({other, networks.get_config()}, 6, 2);
  grouped->train(0, 0, network::Trainer::kStepMultiple + 21);
  const auto single = networks.create_trainer({networks.get_config()}, 7, 1);
  single->train(0, 0, network::Trainer::kStepMultiple);
  single->evaluate(0, {0.5F, false});
  single->snapshot_weights();
  single->train(0, network::Trainer::kStepMultiple, 21);

  const network::NetworkState expected = single->read_state(0);
  const network::NetworkState actual = grouped->read_state(3);
  EXPECT_EQ(actual.weights, expected.weights);
  EXPECT_EQ(actual.parameter_state, expected.parameter_state);
  EXPECT_EQ(actual.unit_values, expected.unit_values);
  EXPECT_EQ(actual.usage_counts, expected.usage_counts);
  EXPECT_NE(grouped->read_state(1).weights, expected.weights);
}

TEST_P(FusedGpu, LaunchesAtMostOneKernelIn16Steps) {
  if (!is_gpu_emulated()) GTEST_SKIP() << "only the emulator counts launches";
  constexpr int kStepCount = 128;
  for (int index = 0;
       const Mutation change : std::initializer_list<Mutation>{
           [](TrainingTestCase& c) { c.base_config.optimizer.momentum = 0.5F; },
           [](TrainingTestCase& c) { c.base_config.optimizer.weight_decay = 1e-4F; },
           [](TrainingTestCase& c) { c.base_config.inputs.mean = 0.13F; }, use_node_perturbation,
           [](TrainingTestCase& c) { c.hidden = {100, 100, 100}; }}) {
    TrainingTestCase test_case = make_online_case(Engine::kFused);
    test_case.hidden = {100};
    test_case.base_config.inputs.height = 1;
    change(test_case);
    const GpuNetworks networks(test_case);
    const auto trainer = networks.create_trainer({networks.get_config()}, 0, 1);
    trainer->take_alarms();  // completes the initialization
    const std::size_t initial_count = simt::launch_count;
    trainer->train(0, 0, kStepCount);
    const std::size_t launch_count = simt::launch_count - initial_count;
    EXPECT_GT(launch_count, 0) << "change " << index;
    EXPECT_LE(launch_count, kStepCount / 16) << "change " << index;
    ++index;
  }
}

}  // namespace
}  // namespace learnsim

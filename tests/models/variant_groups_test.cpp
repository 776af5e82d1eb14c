// Network variants that share a GPU trainer: their results, and the launches and host calls that
// they take.
#include <fmt/format.h>
#include <gtest/gtest.h>

#include <map>
#include <random>
#include <set>
#include <string>
#include <vector>

#include "host/execution/local_runner.h"
#include "tests/simt/control.h"
#include "tests/support/gpu.h"
#include "tests/support/idx.h"
#include "tests/support/study.h"

namespace learnsim {
namespace {

class VariantGroups : public testing::Test {
 protected:
  void SetUp() override {
    if (select_test_gpu()) device = choose_device("cuda", 4);
    dataset_cache_.add_dataset(make_learnable_dataset({.rows = 2,
                                                       .columns = 3,
                                                       .labels = {0, 1, 2, 3},
                                                       .train_per_class = 9,
                                                       .test_per_class = 2,
                                                       .sparsity = 0.3}));
  }

  Study make_study(const std::string& toml) const {
    return parse_study("model = 'network'\ndataset = 'generated'\n" + toml, dataset_cache_);
  }

  Device device;

 private:
  DatasetCache dataset_cache_;
};

TEST_F(VariantGroups, FamilyIgnoresValuesButNotStructureOn_cuda) {
  const auto make_keys_toml = [&](const std::string& key, const std::string& value) {
    std::map<std::string, std::string> keys = {{"hidden", "4"},     {"batch", "2"},
                                               {"steps", "5"},      {"rate", "0.1"},
                                               {"momentum", "0.5"}, {"dropout", "'bernoulli'"}};
    keys[key] = value;
    std::string toml;
    for (const auto& [name, text] : keys) toml += fmt::format("{} = {}\n", name, text);
    return toml;
  };
  const auto shares_family = [&](const std::string& key, const std::string& value) {
    const Study study = make_study("[[variant]]\nname = 'a'\n" + make_keys_toml("rate", "0.1") +
                                   "[[variant]]\nname = 'b'\n" + make_keys_toml(key, value));
    return study.get_model(0).get_workload(device).family ==
           study.get_model(1).get_workload(device).family;
  };
  EXPECT_TRUE(shares_family("rate", "0.2"));
  EXPECT_TRUE(shares_family("momentum", "0.9"));
  EXPECT_TRUE(shares_family("keep", "0.25"));
  EXPECT_FALSE(shares_family("momentum", "0"));
  EXPECT_FALSE(shares_family("weight_decay", "0.1"));
  EXPECT_FALSE(shares_family("hidden", "5"));
  EXPECT_FALSE(shares_family("batch", "3"));
  EXPECT_FALSE(shares_family("steps", "6"));
  EXPECT_FALSE(shares_family("dropout", "'rs'"));
  EXPECT_FALSE(shares_family("record_every", "2"));
  EXPECT_FALSE(shares_family("evaluate_on", "'validation'"));
}

// Keys that all variants share, and keys that each variant draws from (0.2, 0.9).
struct RandomFamily {
  const char* shared_toml;
  std::vector<const char*> varied_keys;
};

const RandomFamily kRandomFamilies[] = {
    {"hidden = 5\ndropout = 'rs'\nphase = [{classes = [0, 1], steps = 9}, {classes = [2], steps = "
     "4}]\nrecord_steps = [9, 13]",
     {"rate", "keep"}},
    {"hidden = [5, 3]\nrule = 'node'\nsteps = 11\nrecord_steps = [11]",
     {"rate", "sigma", "momentum", "weight_decay"}},
    {"hidden = 6\nbatch = 7\nepochs = 2\ndropout = 'bernoulli'\nrecord_every = 6",
     {"rate", "keep"}},
    {"hidden = 4\nbatch = 2\noptimizer = 'adam'\ntasks = 2\nscenario = 'task'\nsteps = 3\n"
     "penalty = 'ewc'\ndropout = 'bernoulli'",
     {"beta1", "beta2", "penalty_strength", "ewc_decay", "keep", "context_keep"}},
    {"hidden = 4\nbatch = 5\ntasks = 2\nscenario = 'class'\nsteps = 3\npenalty = 'si'",
     {"penalty_strength", "si_damping", "momentum", "replay"}},
};

// Each trial of a group must have the bits that it has in a batch of its variant alone, which has
// another range of trials.
TEST_F(VariantGroups, RecordsDoNotDependOnGroupingOrSplittingOn_cuda) {
  constexpr int kVariantCount = 3;
  std::mt19937 random(1);
  for (const auto& [shared_toml, varied_keys] : kRandomFamilies) {
    std::string toml = shared_toml;
    for (int variant = 0; variant < kVariantCount; ++variant) {
      toml += fmt::format("\n[[variant]]\nname = '{}'", variant);
      for (const std::string key : varied_keys) {
        const int percent = 20 + static_cast<int>(random() % 70);
        toml += key == "replay" ? fmt::format("\n{} = {}", key, percent / 8)
                                : fmt::format("\n{} = 0.{}", key, percent);
      }
    }
    SCOPED_TRACE(toml);
    const Study study = make_study(toml);
    std::vector<const Simulator*> variants;
    variants.reserve(kVariantCount);
    for (int variant = 0; variant < kVariantCount; ++variant)
      variants.push_back(&study.get_model(variant));

    const TrialRequest trials = {random(), static_cast<std::uint32_t>(random() % 1000), 2, 2};
    Progress progress;
    const std::vector<Records> grouped =
        variants.front()->simulate_group(variants, trials, device, progress);
    std::set<std::string> distinct_records;
    for (int variant = 0; variant < kVariantCount; ++variant) {
      const std::uint32_t trial = random() % trials.count;
      const std::vector<double> expected =
          simulate_records(*variants[variant], {trials.seed, trials.first + trial, 1}, device);
      std::vector<double> actual;
      for (std::size_t index = 0; const double value : grouped[variant].download()) {
        if (index++ % trials.count == trial) actual.push_back(value);
      }
      // Some records are NaN, so the comparison is of bytes.
      const auto get_bytes = [](const std::vector<double>& values) {
        return std::string(reinterpret_cast<const char*>(values.data()),
                           values.size() * sizeof(double));
      };
      EXPECT_TRUE(get_bytes(actual) == get_bytes(expected)) << "variant " << variant;
      distinct_records.insert(get_bytes(grouped[variant].download()));
    }
    EXPECT_EQ(distinct_records.size(), kVariantCount);
  }
}

class LaunchCounts : public VariantGroups {
 protected:
  struct Counts {
    std::size_t launch_count;
    std::size_t host_call_count;
  };

  void SetUp() override {
    VariantGroups::SetUp();
    if (!device.gpu) return;
    if (!is_gpu_emulated()) GTEST_SKIP() << "only the emulator counts launches";
    // Size the batches as on an H100.
    device.gpu->multiprocessor_count = 132;
    simt::get_settings().memory_bytes = std::size_t{80} << 30;
  }
  void TearDown() override { simt::get_settings() = {}; }

  // Returns what `trial_count` trials of every variant take, without the probe.
  Counts count_run(const std::string& toml, std::uint64_t trial_count) const {
    const Study study = make_study(toml);
    LocalRunner runner(study.get_ensemble(), {device});
    Tally tally(study.get_ensemble());
    runner.run({trial_count, trial_count + 1}, tally, {});  // includes the probe
    simt::launch_count = simt::host_call_count = 0;
    simt::get_settings().runs_kernels = false;
    runner.run({0, trial_count}, tally, {});
    simt::get_settings().runs_kernels = true;
    return {simt::launch_count, simt::host_call_count};
  }
};

TEST_F(LaunchCounts, SweepTakesNoMoreLaunchesThanOneVariantOn_cuda) {
  std::string sweep_toml = "sweep.rate = [";
  for (int index = 1; index <= 64; ++index) sweep_toml += fmt::format("{}e-3, ", index);
  for (const std::string engine_toml : {"", "batch = 2\n"}) {
    const std::string toml = engine_toml + "hidden = 2\nsteps = 2\nrecord_steps = [2]\n";
    const std::size_t single_count = count_run(toml, 512).launch_count;
    const std::size_t sweep_count = count_run(toml + sweep_toml + "]", 8).launch_count;
    EXPECT_GT(single_count, 0);
    EXPECT_LE(sweep_count, 1.5 * single_count) << toml;
  }
}

// Each count is the difference between two runs, which excludes the initialization, the capture of
// graphs and the evaluation. An epoch has four steps, of which the last has a shorter batch.
TEST_F(LaunchCounts, LayeredEngineMakesAtMostOneHostCallPerStepOn_cuda) {
  constexpr int kStepCount = 32;
  const auto count_steps = [&](int batch_size, int steps_per_epoch) {
    const auto count_first_steps = [&](int step_count) {
      return count_run(fmt::format("hidden = 2\noptimizer = 'adam'\nbatch = {}\n{} = {}\n"
                                   "record_steps = [{}]",
                                   batch_size, steps_per_epoch > 1 ? "epochs" : "steps",
                                   step_count / steps_per_epoch, step_count),
                       1);
    };
    const Counts shorter = count_first_steps(kStepCount);
    const Counts longer = count_first_steps(2 * kStepCount);
    return Counts{longer.launch_count - shorter.launch_count,
                  longer.host_call_count - shorter.host_call_count};
  };
  const Counts online = count_steps(1, 1);
  const Counts minibatch = count_steps(10, 4);
  for (const Counts& counts : {online, minibatch}) {
    EXPECT_GE(counts.launch_count, kStepCount);
    EXPECT_LE(counts.host_call_count, kStepCount);
  }
  // Each layer's update is one launch, and the small ops before it share another.
  EXPECT_LE(online.launch_count, 4 * kStepCount);
}

}  // namespace
}  // namespace learnsim

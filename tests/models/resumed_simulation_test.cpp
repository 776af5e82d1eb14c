// Tests that every engine, restored from any state that it offers, ends with the bits of an
// uninterrupted simulation.
#include <fmt/format.h>
#include <gmock/gmock.h>

#include <random>

#include "host/models/linear/simulation.h"
#include "tests/support/devices.h"
#include "tests/support/idx.h"
#include "tests/support/snapshots.h"
#include "tests/support/study.h"

namespace learnsim {
namespace {

using Simulate = std::function<std::vector<Records>(const TrialRequest&, Progress&)>;

std::string to_record_bytes(std::vector<Records> all_records) {
  return save_state([&](StateArchive& archive) {
    for (Records& records : all_records) {
      std::visit([&](auto& values) { archive.transfer(values); }, records.values);
      transfer_weight_arrays(archive, records.weights, 0);
    }
  });
}

class ResumedSimulation : public DeviceTestFixture {
 protected:
  // Resumes from up to `max_state_count` of the offered states, evenly spaced.
  static void expect_identical_after_resuming(const Simulate& simulate, TrialRequest trials,
                                              std::size_t max_state_count) {
    RecordingSnapshotter recorder;
    trials.snapshotter = &recorder;
    Progress progress;
    const std::string expected = to_record_bytes(simulate(trials, progress));
    ASSERT_GE(recorder.states.size(), 3);
    const std::size_t stride = ceil_div(recorder.states.size(), max_state_count);
    for (std::size_t index = stride / 2; index < recorder.states.size(); index += stride) {
      const auto& [trial_steps, state] = recorder.states[index];
      RestoringSnapshotter restorer(state);
      trials.snapshotter = &restorer;
      Progress remaining;
      ASSERT_TRUE(to_record_bytes(simulate(trials, remaining)) == expected) << "state " << index;
      ASSERT_EQ(trial_steps + remaining.get_trial_steps(), progress.get_trial_steps());
    }
  }

  // Simulates all the variants as one group on a GPU, and the first alone on the CPU.
  Simulate make_network_simulation(const std::string& toml) const {
    DatasetCache dataset_cache;
    dataset_cache.add_dataset(make_learnable_dataset({.test_per_class = 2}));
    const auto study = std::make_shared<Study>(
        parse_study("model = 'network'\ndataset = 'generated'\n" + toml, dataset_cache));
    return [study, this](const TrialRequest& trials, Progress& progress) {
      const Simulator& first = study->get_model(0);
      std::vector<Records> records;
      if (first.get_workload(device).family.empty()) {
        records.push_back(first.simulate(trials, device, progress));
        return records;
      }
      std::vector<const Simulator*> group;
      group.reserve(study->get_ensemble().size());
      for (std::size_t index = 0; index < study->get_ensemble().size(); ++index)
        group.push_back(&study->get_model(index));
      return first.simulate_group(group, trials, device, progress);
    };
  }
};
LEARNSIM_ON_BEST_DEVICES(ResumedSimulation);

TEST_P(ResumedSimulation, EveryNetworkEngineContinuesExactly) {
  const char* const configurations[] = {
      "hidden = 9\ndropout = 'rs'\ndetect_threshold = 0.5\ndetect_rate_factor = 0.5",
      "hidden = 9\nmomentum = 0.5\npixel_mean = 0.2\ncompensated_sums = true",
      "hidden = 9\nweight_decay = 0.01\nactivation = 'relu'",
      "hidden = [9, 5]\nrule = 'node'\npixel_mean = 0.2",
      "hidden = [9, 5]\nmomentum = 0.5\ndropout = 'softmax'",
      "hidden=9\nbatch=5\noptimizer='adam'\npenalty='si'\npenalty_strength=1\npixel_mean=0.2",
      "hidden = 9\nbatch = 2\nreplay = 10\npenalty = 'ewc'\npenalty_strength = 1\newc_samples = 5"};
  // On the CPU, some calls of Trainer::train() end at a multiple of Trainer::kStepMultiple.
  const int step_count = device.gpu ? 6 : 600;
  for (const char* configuration : configurations) {
    SCOPED_TRACE(configuration);
    expect_identical_after_resuming(
        make_network_simulation(fmt::format(
            "{}\nsweep.rate = [0.02, 0.01]\nrecord_steps = [0, {}]\nmechanism_steps = {}\n"
            "phase = [{{classes = [0, 1], steps = {}}}, {{classes = [2], steps = {}}}]",
            configuration, step_count + step_count / 3, 2 * step_count / 3, step_count,
            step_count)),
        {.seed = 3, .first = 5, .count = 2, .weight_trial_count = 2}, device.gpu ? 2 : 100);
  }
}

TEST_P(ResumedSimulation, OnlineMetricsContinueBetweenRecords) {
  const int step_count = device.gpu ? 3 : 600;
  for (const char* keys : {"hidden = 5\nrate_schedule = 'cosine'",
                           "hidden = [5, 4]\nrule = 'feedback-alignment'\nclass_order = 'random'",
                           "hidden = 3\nrule = 'weight'\npixel_mean = 0.2"}) {
    SCOPED_TRACE(keys);
    expect_identical_after_resuming(
        make_network_simulation(
            fmt::format("{0}\nmetrics = ['online_loss', 'weight_norm']\nrecord_steps = [1]\n"
                        "phase = [{{steps = {1}}}, {{steps = {1}}}]",
                        keys, step_count)),
        {.seed = 3, .count = 1}, device.gpu ? 2 : 100);
  }
}

TEST_P(ResumedSimulation, DivergedNetworkStaysDiverged) {
  for (const char* hidden : {"4", "[4, 4]"}) {
    expect_identical_after_resuming(
        make_network_simulation(fmt::format(
            "hidden = {}\nactivation = 'relu'\nrate = 1e6\nsteps = 6\nrecord_every = 2", hidden)),
        {.count = 1}, 100);
  }
}

TEST_P(ResumedSimulation, CorruptedNetworkStateIsRejectedOrRuns) {
  std::mt19937 random(1);
  for (const char* keys : {"hidden = 3", "hidden = [3, 2]\npermuted = true"}) {
    const Simulate simulate = make_network_simulation(fmt::format(
        "{}\ndropout = 'rs'\nphase = [{{steps = 2}}, {{steps = 4}}]\nrecord_every = 2", keys));
    RecordingSnapshotter recorder;
    Progress progress;
    simulate({.count = 1, .snapshotter = &recorder}, progress);
    const std::string& valid_state = recorder.states.back().second;
    // Each round overwrites one item, and keeps its length. See state_encoding.h.
    std::uint64_t length = 0;
    int rejected_count = 0;
    for (std::size_t offset = 0; offset < valid_state.size(); offset += sizeof(length) + length) {
      valid_state.copy(reinterpret_cast<char*>(&length), sizeof(length), offset);
      RestoringSnapshotter restorer(valid_state);
      std::generate_n(restorer.state.begin() + static_cast<std::ptrdiff_t>(offset + sizeof(length)),
                      length, [&] { return static_cast<char>(random()); });
      try {
        simulate({.count = 1, .snapshotter = &restorer}, progress);
      } catch (const InvalidStateError&) {
        ++rejected_count;
      }
    }
    EXPECT_GT(rejected_count, 0);
  }
}

TEST_P(ResumedSimulation, EveryLinearKernelContinuesExactly) {
  for (const char* keys :
       {"outputs = 3\ninputs = 2\nschedule = 'error'\nerror_window = 200\nprecision = 'single'",
        "outputs = 20\ninputs = 30\ndecay_time = 10\nteacher_noise = 0.1\nprecision = 'double'",
        "outputs = 130\ninputs = 129", "outputs = 40\ninputs = 30\nrule = 'weight'"}) {
    SCOPED_TRACE(keys);
    const Experiment experiment =
        parse_experiment(fmt::format("{}\nrecord_every = 2\nsweep.steps = [3, 7]", keys),
                         "test.toml", {}, get_schemas());
    const LinearSetup first = read_linear_setup(experiment.variants[0].settings);
    const LinearSetup second = read_linear_setup(experiment.variants[1].settings);
    const LinearSetup* const setups[] = {&first, &second};
    expect_identical_after_resuming(
        [&](const TrialRequest& trials, Progress& progress) {
          return simulate_linear(setups, trials, device, progress, /*max_window_length=*/1);
        },
        {.seed = 3, .first = 5, .count = 2, .weight_trial_count = 1}, device.gpu ? 2 : 100);
  }
}

}  // namespace
}  // namespace learnsim

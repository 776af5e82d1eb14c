// Tests LocalRunner with fake simulators. A tally is the accumulated statistics of finished trials,
// and a probe is the check of a GPU's kernels against the CPU.
#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <bit>
#include <chrono>
#include <thread>

#include "host/statistics/accumulator.h"
#include "tests/ensemble/fake.h"
#include "tests/support/gpu.h"

namespace learnsim {
namespace {

void sleep_one_millisecond() { std::this_thread::sleep_for(std::chrono::milliseconds(1)); }

template <class Value>
void expect_summary_matches(const Summary& actual, std::uint64_t trial_count, const Value& value) {
  std::vector<double> values(trial_count);
  for (std::uint64_t trial = 0; trial < trial_count; ++trial) values[trial] = value(trial);
  Accumulator accumulator;
  accumulator.add(values);
  const Summary expected = accumulator.compute_summary();
  using Bits = std::array<std::uint64_t, sizeof(Summary) / 8>;
  EXPECT_EQ(std::bit_cast<Bits>(actual), std::bit_cast<Bits>(expected));
}

// Expects `tally` to hold trials [0, trial_count), with the values that `fakes` define.
void expect_tally_matches(const Tally& tally, const std::deque<FakeSimulator>& fakes,
                          std::uint64_t trial_count) {
  const Ensemble& ensemble = tally.get_ensemble();
  const FakeSimulator& baseline = fakes[ensemble.get_baseline_index()];
  for (std::size_t index = 0; index < fakes.size(); ++index) {
    const FakeSimulator& fake = fakes[index];
    EXPECT_EQ(tally.get_completed_trials(index), TrialSet({0, trial_count}));
    std::size_t pair_count = 0;
    for (std::size_t k = 0; k < fake.get_columns().size(); ++k) {
      expect_summary_matches(tally.get_values(index).compute_summary(k), trial_count,
                             [&](auto i) { return fake.get_value(i, k); });
      const std::optional<std::int64_t> step = fake.get_columns()[k].step;
      const std::size_t match = std::ranges::find(baseline.get_columns(), step, &Column::step) -
                                baseline.get_columns().begin();
      if (&fake == &baseline || !step || match == baseline.get_columns().size()) continue;
      expect_summary_matches(
          tally.get_differences(index).compute_summary(pair_count++), trial_count,
          [&](auto i) { return fake.get_value(i, k) - baseline.get_value(i, match); });
    }
    EXPECT_EQ(tally.get_differences(index).size(), pair_count);

    const std::size_t saved_count = std::min(trial_count, ensemble.get_save_options().trial_count);
    if (saved_count == 0) continue;
    const std::size_t record_count = fake.get_columns().size() - 1;
    const std::vector<Array> arrays =
        RowFormat(ensemble, index).unpack(tally.get_saved_trials(index).concatenate_rows());
    ASSERT_EQ(arrays.size(), ensemble.get_save_options().include_weights ? 3 : 2);
    ASSERT_EQ(arrays[0].shape, (std::vector{saved_count, record_count}));
    ASSERT_EQ(arrays[1].shape, std::vector{saved_count});
    for (std::size_t k = 0; k < saved_count * record_count; ++k) {
      ASSERT_EQ(std::get<0>(arrays[0].values)[k],
                fake.get_value(k / record_count, k % record_count));
    }
    for (std::size_t i = 0; i < saved_count; ++i) {
      ASSERT_EQ(std::bit_cast<std::uint64_t>(std::get<0>(arrays[1].values)[i]),
                std::bit_cast<std::uint64_t>(fake.get_value(i, record_count)));
      if (arrays.size() < 3) continue;
      ASSERT_EQ(std::get<1>(arrays[2].values).at(3 * i + 2), fake.get_weight(i, 2));
    }
  }
}

std::vector<Device> make_random_devices(std::mt19937& random) {
  std::vector<Device> devices(1 + random() % 3);
  for (Device& device : devices) device.thread_count = static_cast<int>(1 + random() % 3);
  return devices;
}

TEST(LocalRunner, IsBitIdenticalAcrossShardsDevicesInterruptsAndMerges) {
  std::mt19937 random(6);
  for (int round = 0; round < 60; ++round) {
    SCOPED_TRACE(round);
    const std::uint64_t trials = 1 + random() % (round % 4 == 0 ? 4000 : 200);
    std::deque<FakeSimulator> fakes =
        make_random_fakes(1 + random() % (round % 4 == 1 ? 40 : 4), random);
    const Ensemble ensemble =
        make_ensemble(fakes, random() % fakes.size(), {random() % 3 * 40, random() % 2 == 0});
    Tally expected = run_trials(ensemble, {0, trials});
    expect_tally_matches(expected, fakes, trials);

    std::atomic<int> batches_until_interrupt = 0;
    for (FakeSimulator& fake : fakes) {
      fake.before_simulate = [&](const TrialRequest&, const Device&, Progress&) {
        if (--batches_until_interrupt < 0) throw Interrupted();
      };
    }
    std::vector<Tally> shards;
    const std::uint64_t shard_count = 1 + random() % 4;
    for (std::uint64_t shard = 0; shard < shard_count; ++shard) {
      const TrialRange range = TrialRange{0, trials}.get_part(shard, shard_count);
      Tally tally(ensemble);
      for (int batch_budget = 1; !tally.get_missing_trials(range).empty(); batch_budget *= 2) {
        batches_until_interrupt = batch_budget + static_cast<int>(random() % 3);
        try {
          LocalRunner(ensemble, make_random_devices(random)).run(range, tally, {});
        } catch (const Interrupted&) {
          tally = deserialize_tally(serialize_tally(tally, 1 + round % 3), ensemble);
        }
      }
      shards.push_back(std::move(tally));
    }
    while (shards.size() > 1) {
      std::ranges::shuffle(shards, random);
      shards.front().merge(shards.back());
      shards.pop_back();
    }
    EXPECT_TRUE(encode_ignoring_time(shards.front()) == encode_ignoring_time(expected));
  }
}

TEST(LocalRunner, SimulatesTheBaselineOnceAndKeepsFinishedVariantsOfASweep) {
  std::deque<FakeSimulator> fakes;
  for (int index = 0; index < 50; ++index)
    fakes.emplace_back(1, std::vector<std::int64_t>{9}, Workload{16, 1e-3});
  const Ensemble ensemble = make_ensemble(fakes, 7);
  expect_tally_matches(run_trials(ensemble, {0, 64}, {{Isa::kScalar, 8}}), fakes, 64);
  for (FakeSimulator& fake : fakes) EXPECT_EQ(fake.simulated_trial_count.exchange(0), 64);

  fakes[30].before_simulate = [](auto&&...) { throw MachineError("broken"); };
  Tally tally(ensemble);
  LocalRunner runner(ensemble, {Device()});
  EXPECT_THROW(runner.run({0, 64}, tally, {}), MachineError);
  EXPECT_EQ(tally.count_trial_steps(), 30 * 64 * 9);
  fakes[30].before_simulate = {};
  runner.run({0, 64}, tally, {});
  expect_tally_matches(tally, fakes, 64);
  for (const FakeSimulator& fake : fakes)
    EXPECT_EQ(fake.simulated_trial_count, &fake == &fakes[7] ? 128 : 64);
}

TEST(LocalRunner, BalancesWorkBetweenFastAndSlowDevices) {
  std::deque<FakeSimulator> fakes;
  FakeSimulator& fake = fakes.emplace_back(1, std::vector<std::int64_t>{9}, Workload{1, 1});
  std::atomic<int> slow_batch_count = 0;
  fake.before_simulate = [&](const TrialRequest&, const Device& device, Progress&) {
    if (device.isa == Isa::kScalar) ++slow_batch_count;
    while (device.isa == Isa::kScalar ? fake.simulated_trial_count < 99 : slow_batch_count == 0)
      sleep_one_millisecond();
  };
  const Ensemble ensemble = make_ensemble(fakes);
  const Tally tally = run_trials(ensemble, {0, 100}, {{Isa::kScalar}, {Isa::kAvx2}});
  expect_tally_matches(tally, fakes, 100);
  EXPECT_EQ(slow_batch_count, 1);
  EXPECT_EQ(tally.get_device_names(), (std::set<std::string>{"cpu (avx2)", "cpu (scalar)"}));
}

TEST(LocalRunner, SizesBatchesForTheSlowestVariant) {
  std::deque<FakeSimulator> fakes;
  fakes.emplace_back(1, std::vector<std::int64_t>{9}, Workload{16, 1e-4});
  fakes.emplace_back(2, std::vector<std::int64_t>{9}, Workload{1, 60}).before_simulate =
      [](const TrialRequest& trials, auto&&...) { EXPECT_EQ(trials.count, 1); };
  const Ensemble ensemble = make_ensemble(fakes);
  expect_tally_matches(run_trials(ensemble, {0, 32}), fakes, 32);
}

TEST(LocalRunner, StopsEveryDeviceWhenOneFailsOrTheProgressCallbackThrows) {
  std::deque<FakeSimulator> fakes;
  // Never finishes trial 0, and fails at trial 3.
  fakes.emplace_back(1, std::vector<std::int64_t>{9}, Workload{1, 1}).before_simulate =
      [](const TrialRequest& trials, const Device&, Progress& progress) {
        for (; trials.first == 0; sleep_one_millisecond()) progress.advance(1);
        if (trials.first == 3) throw MachineError("broken");
      };
  const Ensemble ensemble = make_ensemble(fakes);
  LocalRunner runner(ensemble, {Device(), Device()});
  Tally tally(ensemble);
  EXPECT_THROW(runner.run({0, 9}, tally, {}), MachineError);
  EXPECT_EQ(tally.get_completed_trials(0), TrialSet({1, 3}));
  EXPECT_THROW(runner.run({0, 3}, tally, {[](double, double) { throw Interrupted(); }}),
               Interrupted);
  EXPECT_EQ(tally.get_completed_trials(0), TrialSet({1, 3}));
  EXPECT_GT(tally.get_seconds(), 0);
}

// deserialize_tally() checks that every column has as many values as its variant has trials, so it
// detects a partially added batch.
TEST(LocalRunner, ExposesOnlyCompleteBatchesToConcurrentReaders) {
  std::mt19937 random(2);
  const std::deque<FakeSimulator> fakes = make_random_fakes(6, random);
  const Ensemble ensemble = make_ensemble(fakes, 0, {50, true});
  Tally tally(ensemble);
  const auto expect_round_trip = [&] {
    EXPECT_EQ(deserialize_tally(serialize_tally(tally), ensemble).count_trial_steps(),
              tally.count_trial_steps());
  };
  const std::jthread reader_thread([&](const std::stop_token& stop) {
    for (; !stop.stop_requested(); sleep_one_millisecond())
      tally.run_exclusively(expect_round_trip);
  });
  int save_count = 0;
  Checkpointer checkpointer(
      [&](const Tally& view) {
        expect_round_trip();
        EXPECT_GT(view.count_trial_steps(), 0);
        EXPECT_GT(view.get_seconds(), 0);
        if (++save_count == 2) throw MachineError("the disk is full");
      },
      0, 1);
  LocalRunner runner(ensemble, {{Isa::kScalar, 3}});
  EXPECT_THROW(runner.run({0, kTrialIndexLimit}, tally, {{}, &checkpointer}), MachineError);
  EXPECT_EQ(save_count, 2);
}

TEST(Checkpointer, ExtendsTheIntervalAfterASlowSave) {
  const auto save_slowly = [](const Tally&) { sleep_one_millisecond(); };
  EXPECT_FALSE(Checkpointer(save_slowly, 1000).is_due());
  const FakeSimulator fake(1, {9});
  const Ensemble ensemble({&fake}, 0, 1);
  Checkpointer checkpointer(save_slowly, 0, 1e-6);
  EXPECT_TRUE(checkpointer.is_due());
  checkpointer.save(Tally(ensemble));
  EXPECT_FALSE(checkpointer.is_due());
}

TEST(LocalRunner, GroupsFamiliesOn_cuda_DevicesAndProbesEachOnce) {
  if (!select_test_gpu()) return;
  std::mt19937 random(3);
  for (const std::uint64_t trials : {5, 64, 9000}) {
    std::deque<FakeSimulator> fakes = make_random_fakes(trials > 64 ? 3 : 40, random);
    for (FakeSimulator& fake : fakes)
      fake.reported_workload = {4096, 0.01, 8, fake.reported_workload.family};
    fakes[0].reported_workload.family = "a";
    fakes[1].reported_workload.family = "b";
    const Ensemble ensemble = make_ensemble(fakes, 2, {20, true});
    const Device gpu_device = choose_device("cuda", 3);
    LocalRunner runner(ensemble, {gpu_device, gpu_device});
    Tally tally(ensemble);
    runner.run({trials / 3, trials}, tally, {});
    runner.run({0, trials}, tally, {});
    expect_tally_matches(tally, fakes, trials);
    std::size_t grouped_count = 0;
    for (const FakeSimulator& fake : fakes) {
      grouped_count += fake.grouped_variant_count;
      EXPECT_EQ(fake.probe_count, &fake == &fakes[0] || &fake == &fakes[1] ? 2 : 0);
    }
    if (trials <= 64) {
      EXPECT_GT(grouped_count, fakes.size());
    }
  }
}

TEST(LocalRunner, RejectsDeviceThatFailsItsProbe_cuda) {
  if (!select_test_gpu()) return;
  std::deque<FakeSimulator> fakes;
  fakes.emplace_back(1, std::vector<std::int64_t>{9});
  fakes.emplace_back(1, std::vector<std::int64_t>{9}).fails_probe = true;
  EXPECT_THROW(run_trials(make_ensemble(fakes), {0, 1}, choose_devices("cuda")), MachineError);
  EXPECT_EQ(fakes[0].simulated_trial_count, 0);
}

TEST(LocalRunner, KeepsTallyValidWhenReductionRunsOutOfMemory_cuda) {
  if (!select_test_gpu()) return;
  if (!is_gpu_emulated()) GTEST_SKIP() << "only the emulator's memory limit can be lowered";
  std::deque<FakeSimulator> fakes;
  // The memory limit is sufficient for the 640 kB of records, but not for their reduction.
  fakes.emplace_back(1, std::vector<std::int64_t>{9}, Workload{40'000, 0.01}).before_simulate =
      [](auto&&...) { simt::get_settings().memory_bytes = 1'000'000; };
  const Ensemble ensemble = make_ensemble(fakes);
  Tally tally(ensemble);
  EXPECT_THROW(LocalRunner(ensemble, choose_devices("cuda", 1)).run({0, 40'000}, tally, {}),
               gpu::Error);
  simt::get_settings() = {};
  fakes[0].before_simulate = {};
  LocalRunner(ensemble, choose_devices("cuda")).run({0, 100}, tally, {});
  expect_tally_matches(tally, fakes, 100);
}

}  // namespace
}  // namespace learnsim

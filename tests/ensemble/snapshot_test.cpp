// Tests that a runner stores the state of running batches, and resumes them without repeating a
// step. A snapshot is one such state, and a tally is the statistics of finished trials.
#include <gmock/gmock.h>

#include <chrono>
#include <ranges>
#include <thread>

#include "host/base/errors.h"
#include "host/execution/snapshot_store.h"
#include "host/mpi/partition.h"
#include "tests/ensemble/fake.h"
#include "tests/support/devices.h"

namespace learnsim {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

constexpr SnapshotPolicy kStoreEverything = {.max_byte_count = SIZE_MAX, .min_age_seconds = 0};

// Shared by the variants of an ensemble.
struct StepCounter {
  std::atomic<std::int64_t> allowed_trial_steps = INT64_MAX;  // simulations stall at or below 0
  std::atomic<std::int64_t> simulated_trial_steps = 0;
};

// Takes its steps one at a time, and checks that a restored state is its own.
struct SteppingSimulator final : Simulator {
  SteppingSimulator(int salt, StepCounter& step_counter)
      : fake(salt, {0, 9}, Workload{3, 1, 8, salt % 3 == 0 ? "a" : "b"}), counter(step_counter) {}

  const std::vector<Column>& get_columns() const override { return fake.get_columns(); }
  std::int64_t get_step_count() const override { return fake.get_step_count(); }
  Workload get_workload(const Device& device) const override {
    Workload workload = fake.get_workload(device);
    if (device.gpu) workload.min_trial_count = workload.min_group_trial_count = 1000;
    return workload;
  }
  std::vector<Array> get_weight_arrays() const override { return fake.get_weight_arrays(); }
  void probe(const Device& /*device*/, const Device& /*reference*/) const override {}

  Records simulate(const TrialRequest& trials, const Device& device,
                   Progress& progress) const override {
    const Simulator* const single_variant[] = {this};
    return std::move(simulate_group(single_variant, trials, device, progress).front());
  }

  std::vector<Records> simulate_group(std::span<const Simulator* const> variants,
                                      const TrialRequest& trials, const Device& device,
                                      Progress& progress) const override {
    const auto get_fake = [](const Simulator* variant) -> const FakeSimulator& {
      return dynamic_cast<const SteppingSimulator&>(*variant).fake;
    };
    const auto trial_count = static_cast<std::int64_t>(variants.size() * trials.count);
    std::int64_t step = 0;
    const StateTransfer transfer_state = [&](StateArchive& archive) {
      archive.transfer_in_range(step, 0, get_step_count());
      archive.transfer_constant(trials.first);
      for (const Simulator* variant : variants) archive.transfer_constant(get_fake(variant).salt);
    };
    trials.snapshotter->restore(transfer_state);
    while (step < get_step_count()) {
      trials.snapshotter->offer(static_cast<double>(step * trial_count), transfer_state);
      progress.advance(0);
      if (counter.allowed_trial_steps <= 0 ||
          counter.allowed_trial_steps.fetch_sub(trial_count) <= 0) {
        std::this_thread::sleep_for(std::chrono::milliseconds(1));
        continue;
      }
      counter.simulated_trial_steps += trial_count;
      ++step;
    }
    std::vector<Records> records;
    Progress unused_progress;
    for (const Simulator* variant : variants)
      records.push_back(get_fake(variant).simulate(trials, device, unused_progress));
    return records;
  }

  FakeSimulator fake;
  StepCounter& counter;
};

class Snapshots : public DeviceTestFixture {
 protected:
  static constexpr TrialRange kTrials = {0, 7};
  static constexpr std::int64_t kStepCount = 9;

  Ensemble make_stepping_ensemble(int variant_count, std::size_t baseline = 0) {
    std::vector<const Simulator*> variants;
    variants.reserve(variant_count);
    for (int salt = 1; salt <= variant_count; ++salt)
      variants.push_back(&simulators.emplace_back(salt, counter));
    return {variants, baseline, 1, {.trial_count = 4, .include_weights = true}};
  }

  // Interrupts the run after about `trial_steps`, and passes the tally through its serialized form.
  // Returns whether the run finished.
  bool run_for(std::int64_t trial_steps, Tally& tally, int thread_count = 1,
               SnapshotPolicy policy = kStoreEverything, TrialRange trials = kTrials) {
    counter.allowed_trial_steps = trial_steps;
    const auto on_progress = [&](double /*done*/, double /*total*/) {
      if (counter.allowed_trial_steps <= 0) throw Interrupted();
    };
    const auto on_note = [&](const std::string& note) { notes.push_back(note); };
    try {
      LocalRunner(tally.get_ensemble(), {{device.isa, thread_count, device.gpu}})
          .run(trials, tally, {on_progress, nullptr, policy, on_note});
    } catch (const Interrupted&) {  // NOLINT(bugprone-empty-catch)
    }
    tally = deserialize_tally(serialize_tally(tally), tally.get_ensemble());
    return tally.get_missing_trials(trials).empty();
  }

  void expect_plain_result(Tally& tally, TrialRange trials = kTrials) {
    counter.allowed_trial_steps = INT64_MAX;
    Tally expected = run_trials(tally.get_ensemble(), trials, {device});
    EXPECT_EQ(encode_ignoring_time(tally), encode_ignoring_time(expected));
  }

  StepCounter counter;
  std::deque<SteppingSimulator> simulators;
  std::vector<std::string> notes;
};
LEARNSIM_ON_BEST_DEVICES(Snapshots);

TEST_P(Snapshots, InterruptedRunRepeatsNoStepWithAnyThreadCounts) {
  std::mt19937 random(1);
  for (const int variant_count : {1, 2, 6}) {
    const Ensemble ensemble = make_stepping_ensemble(variant_count, random() % variant_count);
    const std::int64_t total = variant_count * kStepCount * static_cast<int>(kTrials.size());
    counter.simulated_trial_steps = 0;
    Tally tally(ensemble);
    int interruption_count = 0;
    while (!run_for(total / 8 + static_cast<int>(random() % (total / 8)), tally,
                    1 + static_cast<int>(random() % 4))) {
      ASSERT_LT(++interruption_count, 20);
    }
    EXPECT_GE(interruption_count, 2);
    EXPECT_EQ(counter.simulated_trial_steps, total);
    expect_plain_result(tally);
  }
  EXPECT_THAT(notes, ElementsAre());
}

TEST_P(Snapshots, StateWithAnotherMeaningIsDiscardedWithANote) {
  const Ensemble ensemble = make_stepping_ensemble(2);
  Tally interrupted(ensemble);
  ASSERT_FALSE(run_for(10, interrupted));
  const std::pair<const char*, void (*)(Snapshot&)> cases[] = {
      {"another version", [](Snapshot& snapshot) { snapshot.source_hash = "0"; }},
      {"began on abacus", [](Snapshot& snapshot) { snapshot.device_name = "abacus"; }},
      {"trials that this run does not", [](Snapshot& snapshot) { snapshot.trials.end = 100; }},
      {"engine or memory layout",
       [](Snapshot& snapshot) { snapshot.state = std::make_shared<std::string>("short"); }},
      {"engine or memory layout", [](Snapshot& snapshot) {
         snapshot.variants.resize(1);
         snapshot.is_finished = true;
       }}};
  for (const auto& [expected_note, change] : cases) {
    Tally tally(ensemble);
    for (Snapshot snapshot : interrupted.get_snapshots().list_snapshots()) {
      change(snapshot);
      tally.get_snapshots().add_snapshot(snapshot);
    }
    notes.clear();
    ASSERT_TRUE(run_for(INT64_MAX, tally));
    EXPECT_THAT(notes, ElementsAre(HasSubstr(expected_note)));
    expect_plain_result(tally);
  }
}

// As a crafted checkpoint might have: any variants and trials, overlapping each other.
TEST_P(Snapshots, ArbitraryBatchesNeverChangeTheResult) {
  const Ensemble ensemble = make_stepping_ensemble(4, 1);
  std::mt19937 random(2);
  for (int round = 0; round < 30; ++round) {
    Tally tally = run_trials(ensemble, {2, 2 + random() % 3}, {device});
    for (int count = 0; count < 6; ++count) {
      std::vector<std::size_t> variants = {0, 1, 2, 3};
      std::ranges::shuffle(variants, random);
      variants.resize(1 + random() % 2 * (random() % 4));
      const std::uint64_t first = random() % 8;
      tally.get_snapshots().add_snapshot({variants,
                                          {first, first + 1 + random() % 2},
                                          variants.size() == 1 && random() % 2 == 0,
                                          1,
                                          device.get_name(),
                                          std::string(get_source_hash()),
                                          std::make_shared<std::string>()});
    }
    ASSERT_TRUE(run_for(INT64_MAX, tally, 2));
    expect_plain_result(tally);
  }
}

TEST_P(Snapshots, PolicyOmitsYoungBatchesAndLimitsTheSize) {
  const Ensemble ensemble = make_stepping_ensemble(1);
  Tally tally(ensemble);
  run_for(1, tally, 1, {.max_byte_count = SIZE_MAX, .min_age_seconds = 1e6});
  EXPECT_EQ(tally.get_snapshots().list_snapshots().size(), 0);
  EXPECT_THAT(notes, ElementsAre());

  run_for(1, tally, 1, {.max_byte_count = 1});
  EXPECT_EQ(tally.get_snapshots().list_snapshots().size(), 0);
  EXPECT_THAT(notes, ElementsAre(HasSubstr(kSnapshotLimitVariable)));
}

TEST(SnapshotStore, LimitRefusesNewBatchesButNotUpdates) {
  SnapshotStore store;
  const auto store_state = [&](std::size_t variant, std::size_t byte_count) {
    const Snapshot snapshot = {
        {variant}, {0, 1}, false, 1, "", "", std::make_shared<std::string>(byte_count, 'x')};
    return store.replace_snapshots(snapshot.variants, snapshot.trials, byte_count, 100,
                                   [&] { return std::vector{snapshot}; });
  };
  EXPECT_TRUE(store_state(0, 60));
  EXPECT_FALSE(store_state(1, 41));
  EXPECT_TRUE(store_state(1, 30));
  EXPECT_TRUE(store_state(0, 80));
  EXPECT_FALSE(store_state(0, 101));
  EXPECT_EQ(store.list_snapshots().size(), 2);
  EXPECT_EQ(store.list_snapshots().front().state->size(), 80);
}

TEST(SnapshotPartition, GivesEachResumedBatchToOneRank) {
  std::mt19937 random(3);
  for (int round = 0; round < 100; ++round) {
    const std::vector<TrialSet> missing_trials = {TrialSet({0, 50})};
    const std::vector<TrialRange> ranges = {{random() % 10, 10 + random() % 10},
                                            {20, 21 + random() % 90}};
    const std::vector<int> weights(1 + random() % 7, 1);
    TrialSet assigned;
    for (std::size_t rank = 0; rank < weights.size(); ++rank) {
      const TrialSet trials = mpi::get_rank_trials(missing_trials, weights, rank, ranges).front();
      for (const TrialRange range : ranges | std::views::take(ranges[1].end <= 50 ? 2 : 1))
        EXPECT_EQ(trials.overlaps(range), trials.contains(range));
      EXPECT_TRUE(assigned.intersect(trials).empty());
      assigned.add(trials);
    }
    EXPECT_EQ(assigned, missing_trials.front());
  }
}

}  // namespace
}  // namespace learnsim

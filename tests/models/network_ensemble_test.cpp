// Tests ensembles of networks: their recorded metrics, their per-trial measures and their
// configuration keys. A switch is the start of a training phase after the first.
#include <fmt/format.h>
#include <gmock/gmock.h>

#include <cmath>
#include <cstring>
#include <random>

#include "host/base/errors.h"
#include "host/models/network/forgetting.h"
#include "kernels/network/core/ranking.h"
#include "tests/support/devices.h"
#include "tests/support/idx.h"
#include "tests/support/study.h"

namespace learnsim {
namespace {

using testing::HasSubstr;

Study make_generated_study(const std::string& toml,
                           const Dataset& dataset = make_learnable_dataset({.labels = {1, 2, 3,
                                                                                       7}})) {
  DatasetCache dataset_cache;
  dataset_cache.add_dataset(dataset);
  return parse_study("model = 'network'\ndataset = 'generated'\n" + toml, dataset_cache);
}

constexpr const char* kTwoPhases = R"(
hidden = 20
phase = [{classes = [1, 2, 3], steps = 400}, {classes = [7], steps = 150, rate = 0.03}]
)";

class NetworkEnsemble : public DeviceTestFixture {};
LEARNSIM_ON_BEST_DEVICES(NetworkEnsemble);

TEST_P(NetworkEnsemble, LearnsForgetsAndDetectsTheSwitch) {
  const Results results =
      make_generated_study(
          fmt::format("{}trials = 3\ndetect_threshold = 1\nrecord_steps = [0, 400, 401, 410, 430]\n"
                      "variant = [{{name = 'plain'}}, {{name = 'frozen', detect_rate_factor = 0}}]",
                      kTwoPhases))
          .run(device);
  const VariantResults& baseline = results.variants[0];
  EXPECT_NEAR(get_curve_summary(baseline, "loss", 0).mean, std::log(4), 0.15);
  EXPECT_GT(get_curve_summary(baseline, "accuracy_phase_1", 400).mean, 0.95);
  EXPECT_EQ(get_curve_summary(baseline, "accuracy_class_7", 400).mean, 0);
  EXPECT_EQ(get_curve_summary(baseline, "accuracy_phase_2", 550).mean, 1);
  EXPECT_NEAR(get_curve_summary(baseline, "accuracy", 430).mean,
              (3 * get_curve_summary(baseline, "accuracy_phase_1", 430).mean +
               get_curve_summary(baseline, "accuracy_class_7", 430).mean) /
                  4,
              1e-12);
  EXPECT_EQ(get_measure_summary(baseline, "false_alarms").mean, 0);
  // The distance between the outputs and the target is at most √2, so with a drift of ½ the change
  // detector's cumulative sum (CUSUM) cannot exceed the threshold of 1 in one step.
  EXPECT_THAT(get_measure_summary(baseline, "detection_delay_phase_2").mean,
              testing::AllOf(testing::Ge(2), testing::Le(10)));
  EXPECT_EQ(get_measure_summary(baseline, "usage_rank_1_phase_2").mean, 1);
  EXPECT_EQ(baseline.verdict.outcome, VerdictOutcome::kNoTheory);

  // This variant stops learning when its change detector raises an alarm.
  const VariantResults& frozen = results.variants[1];
  EXPECT_EQ(get_curve_summary(frozen, "loss", 401).mean,
            get_curve_summary(baseline, "loss", 401).mean);
  EXPECT_EQ(get_curve_summary(frozen, "loss", 550).mean,
            get_curve_summary(frozen, "loss", 410).mean);
  EXPECT_EQ(get_measure_summary(frozen, "half_life_phase_2").missing_count, 3);
}

TEST_P(NetworkEnsemble, TrialIsBitIdenticalInAnyBatch) {
  const Study study = make_generated_study(
      "hidden = 130\ndropout = 'rs'\nphase = [{classes = [1, 2], steps = 9}, {steps = "
      "5}]\nrecord_steps = [9]");
  const auto batch_records = simulate_records(study.get_model(0), {1, 10, 18}, device);
  const auto subset_records = simulate_records(study.get_model(0), {1, 24, 2}, device);
  for (std::size_t k = 0; k < subset_records.size(); ++k) {
    EXPECT_EQ(std::bit_cast<std::uint64_t>(subset_records[k]),
              std::bit_cast<std::uint64_t>(batch_records[k / 2 * 18 + 14 + k % 2]));
  }
}

TEST_P(NetworkEnsemble, CountsDivergedNetworksAndReportsNanAccuracy) {
  const VariantResults variant = make_generated_study(
                                     "hidden = 20\nactivation = 'relu'\nrate = 1e6\ntrials = "
                                     "2\nsteps = 60\nrecord_steps = [0]")
                                     .run(device)
                                     .variants[0];
  EXPECT_EQ(variant.diverged_count, 2);
  EXPECT_EQ(get_curve_summary(variant, "loss", 60).mean, INFINITY);
  EXPECT_TRUE(std::isnan(get_curve_summary(variant, "accuracy", 60).mean));
  EXPECT_EQ(get_curve_summary(variant, "accuracy", 60).diverged_count, 2);
  EXPECT_EQ(get_curve_summary(variant, "accuracy", 60).trial_count, 2);
}

TEST(NetworkEnsembles, RunInBatchesWhen_cuda_MemoryIsLimited) {
  if (!select_test_gpu()) return;
  const Study study = make_generated_study("hidden = 300\ntrials = 12\nsteps = 1\nrecord_every = 1",
                                           make_learnable_dataset({.rows = 10, .columns = 12}));
  const Summary unlimited =
      get_curve_summary(study.run(choose_device("cuda")).variants[0], "loss", 1);
  simt::get_settings().memory_bytes = 3 << 20;  // the weights and their snapshots are 4 MB
  const Summary limited =
      get_curve_summary(study.run(choose_device("cuda")).variants[0], "loss", 1);
  simt::get_settings() = {};
  EXPECT_EQ(limited.trial_count, 12);
  EXPECT_EQ(limited.mean, unlimited.mean);
}

TEST(NetworkEnsembles, ValidationHoldsOutLastImagesOfEachClass) {
  const PreparedDataset prepared(
      std::make_shared<Dataset>(make_learnable_dataset({.labels = {5, 2}, .train_per_class = 4})),
      0.3);
  EXPECT_EQ(prepared.data.training.order, (std::vector<std::uint32_t>{1, 3, 0, 2}));
  EXPECT_EQ(prepared.data.evaluation.order, (std::vector<std::uint32_t>{5, 7, 4, 6}));
  EXPECT_EQ(prepared.data.evaluation.bytes.data(), prepared.dataset->train.pixels.data());
}

TEST(NetworkEnsembles, ClassWithoutTestImagesIsExcludedFromAccuracy) {
  Dataset dataset = make_learnable_dataset();
  std::ranges::replace(dataset.test.labels, 2, 1);
  const VariantResults variant =
      make_generated_study("trials = 2\nsteps = 50", dataset).run(choose_device("cpu")).variants[0];
  EXPECT_EQ(get_curve_summary(variant, "accuracy_class_2", 50).missing_count, 2);
  EXPECT_DOUBLE_EQ(get_curve_summary(variant, "accuracy_phase_1", 50).mean,
                   (get_curve_summary(variant, "accuracy_class_0", 50).mean +
                    get_curve_summary(variant, "accuracy_class_1", 50).mean) /
                       2);
}

TEST(NetworkKeys, DefaultRecordStepsAreDenseAfterPhaseSwitch) {
  std::vector<std::int64_t> steps;
  const Study study = make_generated_study("phase = [{classes = [1]}, {classes = [2]}]");
  for (const Column& column : study.get_model(0).get_columns()) {
    if (column.metric == "accuracy") steps.push_back(*column.step);
  }
  EXPECT_THAT(steps, testing::IsSupersetOf({0, 5000, 5001, 5002, 5005, 10000}));
  EXPECT_GT(std::ranges::count_if(steps, [](auto step) { return 5000 < step && step <= 5100; }),
            25);
  EXPECT_LT(steps.size(), 75);
}

// The change detector's alarm reduces the learning rate almost to 0 for 200 steps, so forgetting
// starts when the alarm ends.
TEST(NetworkKeys, DefaultRecordStepsCaptureForgettingAfterDetectorAlarm) {
  const std::string toml =
      "hidden = 20\ntrials = 20\ndetect_rate_factor = 0.01\nphase = [{classes = [1, 2, 3], steps = "
      "400}, {classes = [7], steps = 600, rate = 0.03}]\n";
  const auto compute_best_joint = [](const std::string& keys) {
    return get_measure_summary(make_generated_study(keys).run(choose_device("cpu")).variants[0],
                               "best_joint_phase_2")
        .mean;
  };
  EXPECT_NEAR(compute_best_joint(toml), compute_best_joint(toml + "record_every = 1"), 0.02);
}

TEST(NetworkKeys, SparseRecordsAfterSwitchProduceNote) {
  const auto get_notes = [](const std::string& keys) {
    return make_generated_study(kTwoPhases + keys).get_experiment().notes;
  };
  EXPECT_THAT(get_notes(""), testing::IsEmpty());
  EXPECT_THAT(get_notes("record_every = 150"),
              testing::ElementsAre(HasSubstr("step 400 is not recorded")));
  EXPECT_THAT(get_notes("record_every = 100"), testing::ElementsAre(HasSubstr("may be far off")));
}

TEST(NetworkKeys, RejectInvalidSettingsWithSpecificMessages) {
  for (const auto& [toml, expected_message] : std::vector<std::pair<std::string, std::string>>{
           {"phase = [{}, {classes = [4]}]", "phase 2: classes: the list names class 4"},
           {"classes = [1, 1]", "listed twice"},
           {"classes = []", "classes"},
           {"hidden = [1, 1, 1, 1, 1, 1, 1, 1, 1]", "1 to 8 hidden layers, not 9"},
           {"hidden = []", "hidden"},
           {"hidden = 4097", "hidden"},
           {"hidden = 3\ndropout = 'rs'\nkeep = 0.1", "rounds to none"},
           {"rs_top = 0.3", "rs_top"},
           {"dropout = 'rs'\ntemperature = 1", "temperature"},
           {"validation_share = 0.2", "validation_share"},
           {"phase = [{steps = 1e9}, {steps = 1}]", "add up to"}}) {
    EXPECT_THAT([&] { make_generated_study(toml); },
                testing::ThrowsMessage<InputError>(HasSubstr(expected_message)))
        << toml;
  }
}

TEST(Forgetting, MeasuresInterpolateWithinATrial) {
  const std::vector<RetentionPoint> retention_curve = {
      {0, 0.9, 0}, {10, 0.7, 0.4}, {20, 0.3, 0.8}, {40, 0.5, 0.7}};
  EXPECT_DOUBLE_EQ(compute_half_life(retention_curve), 16.25);
  EXPECT_DOUBLE_EQ(find_new_accuracy_crossing(retention_curve, 0.5).elapsed_steps, 12.5);
  EXPECT_DOUBLE_EQ(find_new_accuracy_crossing(retention_curve, 0.5).old_accuracy, 0.6);
  EXPECT_DOUBLE_EQ(compute_best_joint_accuracy(retention_curve),
                   0.55);  // where the accuracies cross, between records
  EXPECT_TRUE(std::isnan(find_new_accuracy_crossing(retention_curve, 0.9).old_accuracy));
  EXPECT_TRUE(std::isnan(compute_half_life(std::span(retention_curve).first(2))));
  EXPECT_EQ(find_new_accuracy_crossing(std::span(retention_curve).subspan(2), 0.5).old_accuracy,
            0.3);
}

TEST(Forgetting, UnitsAreGroupedByDescendingValue) {
  EXPECT_EQ(compute_means_by_rank(std::vector<float>{0.1F, 0.9F, 0.5F, 0.5F, 0.7F},
                                  std::vector<double>{1, 2, 4, 7, 16}, std::vector{5}, 2),
            (std::vector<double>{9, 4}));
  // Each layer is ranked separately, although all values of the second layer are higher.
  EXPECT_EQ(compute_means_by_rank(std::vector<float>{0.1F, 0.2F, 5, 4, 7, 6},
                                  std::vector<double>{1, 2, 4, 8, 16, 32}, std::vector{2, 4}, 2),
            (std::vector<double>{13, 3.5}));
}

TEST(CusumDetector, AccumulatesExcessOverMeanErrorAndHoldsAlarm) {
  const network::DetectorSettings settings = {.drift = 0.5,
                                              .threshold = 3,
                                              .window_steps = 1'000'000,
                                              .hold_steps = 4,
                                              .rate_factor = 0.25};
  network::CusumDetector detector;
  std::vector<std::uint32_t> reduced_rate_steps;
  // After 10,000 steps with an error of 0.2, each error of 1.4 adds 0.7 to the cumulative sum. Four
  // consecutive such errors raise no alarm, and five do.
  for (std::uint32_t step = 0; step < 10'040; ++step) {
    const bool is_large_error =
        (10'000 <= step && step < 10'004) || (10'020 <= step && step < 10'030);
    if (detector.observe(is_large_error ? 1.4F : 0.2F, step, settings) == 0.25F)
      reduced_rate_steps.push_back(step);
  }
  EXPECT_EQ(reduced_rate_steps, (std::vector<std::uint32_t>{10'024, 10'025, 10'026, 10'027}));
  EXPECT_EQ(detector.alarm_count, 1);
  EXPECT_EQ(detector.first_alarm_step, 10'025);
}

TEST(Ranking, FindsSameThresholdAsSortingFromAnyInitialGuess) {
  std::mt19937 random(9);
  for (int round = 0; round < 3000; ++round) {
    std::vector<std::int32_t> keys(1 + random() % 20);
    const int shift = random() % 32;
    for (std::int32_t& key : keys) key = static_cast<std::int32_t>(random()) >> shift;
    const auto count_below = [&](std::int32_t limit) {
      return static_cast<int>(std::ranges::count_if(keys, [&](auto key) { return key < limit; }));
    };
    const int requested_count = random() % (keys.size() + 1);
    const network::RankThreshold threshold = network::find_rank_threshold(
        requested_count, static_cast<std::int32_t>(random()), count_below);
    ASSERT_EQ(count_below(threshold.key) + threshold.tie_count, requested_count);
    ASSERT_THAT(
        threshold.tie_count,
        testing::AllOf(testing::Ge(0), testing::Le(std::ranges::count(keys, threshold.key))));
  }
}

}  // namespace
}  // namespace learnsim

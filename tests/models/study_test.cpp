// Tests the partial results and saved trials of a Study of the linear model.
// A tally is the accumulated statistics of finished trials.
#include "tests/support/study.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "tests/support/devices.h"

namespace learnsim {
namespace {

const std::string kSmallStudyKeys = "outputs = 3\ninputs = 2\nsteps = 20\nrecord_every = 10\n";

void run_study_trials(const Study& study, TrialRange trials, Tally& tally, int thread_count = 2) {
  LocalRunner runner(study.get_ensemble(), choose_devices("cpu", thread_count));
  study.advance(runner, trials, tally);
}

TEST(Study, ReportsEmptyPartialAndMergedTallies) {
  const Study study = parse_study(kSmallStudyKeys +
                                  "trials = 100\nsave_trials = 40\nsweep.sigma = [0.1, 0.2, 0.3]");
  const TrialRange full_range = study.get_all_trials();
  Tally tally(study.get_ensemble());
  const Results empty = study.make_results(tally, full_range, 2);
  EXPECT_TRUE(empty.is_partial);
  EXPECT_EQ(empty.variants[2].trial_count, 0);
  EXPECT_TRUE(std::isnan(empty.variants[2].comparisons.at(2).difference.mean));
  EXPECT_EQ(empty.variants[2].verdict.outcome, VerdictOutcome::kInconclusive);

  run_study_trials(study, full_range.get_part(1, 3), tally);
  const Results partial = study.make_results(tally, full_range, 2);
  EXPECT_TRUE(partial.is_partial);
  EXPECT_EQ(partial.trial_count, 100);
  EXPECT_EQ(partial.variants[1].trial_count, 33);
  EXPECT_EQ(partial.variants[1].saved_trials,
            (std::vector<std::uint64_t>{33, 34, 35, 36, 37, 38, 39}));
  EXPECT_FALSE(study.make_results(tally, full_range.get_part(1, 3), 2).is_partial);

  run_study_trials(study, full_range, tally);
  const Results complete = study.make_results(tally, full_range, 2);
  EXPECT_FALSE(complete.is_partial);
  EXPECT_EQ(complete.trial_steps, 3 * 100 * 20);
  const Array& curves = complete.variants[2].saved_arrays.at(0);
  EXPECT_EQ(curves.name, "error");
  ASSERT_EQ(curves.shape, (std::vector<std::size_t>{40, 3}));
  const std::vector<double> expected = simulate_records(
      study.get_model(2), {study.get_experiment().seed, 0, 40}, choose_device("cpu"));
  for (std::size_t k = 0; k < expected.size(); ++k) {
    ASSERT_EQ(std::get<0>(curves.values)[k], expected[k % 3 * 40 + k / 3]);
  }
}

TEST(Study, SweepSummaryIsIndependentOfThreadCount) {
  const Study study = parse_study(
      "outputs = 2\ninputs = 2\ntrials = 9\nsteps = 9000\nsweep.sigma = [0.1, 0.2, 0.3, 0.4]");
  const Results multithreaded = study.run(choose_device("cpu", 3));
  const Results single_threaded = Study(study.get_experiment()).run(choose_device("cpu", 1));
  for (std::size_t index = 1; index < 4; ++index) {
    const Comparison& actual = multithreaded.variants[index].comparisons.back();
    const Comparison& expected = single_threaded.variants[index].comparisons.back();
    EXPECT_EQ(actual.difference.median, expected.difference.median);
    EXPECT_EQ(actual.variant_mean, expected.variant_mean);
    EXPECT_EQ(actual.theory, expected.theory);
  }
}

TEST(Study, RejectsSaveTrialsAboveLimit) {
  const std::string toml = "steps = 1023\nrecord_every = 1\ntrials = 1000000\nsave_trials = ";
  EXPECT_NO_THROW(parse_study(toml + "131072"));
  EXPECT_THROW(parse_study(toml + "131073"), InputError);
}

TEST(Study, GivesSameResultWithLimited_cuda_Memory) {
  if (!select_test_gpu()) return;
  const Study study = parse_study("outputs = 30\ninputs = 30\ntrials = 700\nsteps = 3");
  const Summary unlimited = study.run(choose_device("cuda")).variants[0].curve.back().summary;
  simt::get_settings().memory_bytes = 1 << 20;  // the trials' state is three times this
  const Summary limited = study.run(choose_device("cuda", 4)).variants[0].curve.back().summary;
  simt::get_settings() = {};
  EXPECT_EQ(limited.trial_count, 700);
  EXPECT_EQ(limited.mean, unlimited.mean);
  EXPECT_EQ(limited.median, unlimited.median);
}

}  // namespace
}  // namespace learnsim

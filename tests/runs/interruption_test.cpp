// Tests that slow operations other than the simulation, such as building a study and writing its
// results, poll for interruption often, and stop without losing finished trials.
#include <gtest/gtest.h>

#include "host/base/errors.h"
#include "host/io/output_directory.h"
#include "host/runs/runs.h"
#include "tests/support/scratch.h"
#include "tests/support/study.h"

namespace learnsim {
namespace {

using Interruption = ScratchDirectoryFixture;

std::string make_sweep(int variant_count) {
  return fmt::format(
      "outputs = 1\ninputs = 1\nsteps = 1\ntrials = 2\n"
      "sweep.sigma = {{start = 1, stop = 2, count = {}}}",
      variant_count);
}

TEST_F(Interruption, BuildingAStudyPollsForEachVariant) {
  int poll_count = 0;
  const Study study(parse_experiment(make_sweep(50), "a.toml", {}, get_schemas()), DatasetCache(),
                    [&] { ++poll_count; });
  EXPECT_GE(poll_count, 50);
}

TEST_F(Interruption, LargeResultsStopAfterTheCheckpoint) {
  constexpr int kVariantCount = 5000;
  const Study study = parse_study(make_sweep(kVariantCount));
  LocalRunner runner(study.get_ensemble(), choose_devices("cpu", 1));
  int poll_count = 0;
  const RunOutcome outcome =
      run_study(study, runner, {Destination{"out"}}, [&](double /*done*/, double /*total*/) {
        if (has_checkpoint("out") && ++poll_count == kVariantCount / 2) throw Interrupted();
      });
  EXPECT_TRUE(outcome.interrupted);
  EXPECT_FALSE(outcome.results);
  EXPECT_FALSE(has_results("out"));
  EXPECT_EQ(Checkpoint::load_from("out")->load_tally(study).count_trial_steps(), 2 * kVariantCount);
}

TEST_F(Interruption, WritingResultsStopsAtAnyPollAndChangesNothing) {
  const Results results = parse_study(make_sweep(3)).run(choose_device("cpu", 1));
  int total_poll_count = 0;
  OutputDirectory("complete", "", false).write_results(results, {}, [&] { ++total_poll_count; });
  ASSERT_GE(total_poll_count,
            std::ranges::distance(std::filesystem::directory_iterator("complete")));
  for (int last_poll = 1; last_poll <= total_poll_count; ++last_poll) {
    int poll_count = 0;
    const Poll poll = [&] {
      if (++poll_count == last_poll) throw Interrupted();
    };
    EXPECT_THROW(OutputDirectory("out", "", false).write_results(results, {}, poll), Interrupted);
    EXPECT_FALSE(std::filesystem::exists("out"));
  }
}

}  // namespace
}  // namespace learnsim

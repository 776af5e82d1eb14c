#include "host/execution/runner.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <string_view>
#include <utility>

#include "host/base/error_format.h"
#include "host/base/errors.h"
#include "host/base/resource_limits.h"
#include "host/execution/snapshot_store.h"

namespace learnsim {

SnapshotPolicy choose_snapshot_policy(double checkpoint_seconds, int thread_count) {
  constexpr std::uint64_t kDefaultMaxByteCount = 2'000'000'000;
  // Writing a checkpoint holds up to four copies of the states, in at most half of the memory.
  constexpr std::uint64_t kMemoryDivisor = 8;
  const double min_age_seconds = std::min(checkpoint_seconds, 1.0);
  const char* const variable = std::getenv(kSnapshotLimitVariable);
  const std::string_view text = variable != nullptr ? variable : "";
  if (text.empty()) {
    return {
        std::min(kDefaultMaxByteCount, get_available_memory(thread_count).bytes / kMemoryDivisor),
        min_age_seconds};
  }
  std::uint32_t megabytes = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), megabytes);
  if (error != std::errc() || end != text.end()) {
    throw InputError(fmt::format("{} is {}; set it to a whole number of megabytes, or unset it",
                                 kSnapshotLimitVariable, quote_excerpt(text)));
  }
  return {megabytes * std::size_t{1'000'000}, min_age_seconds};
}

double count_remaining_trial_steps(const Tally& tally, std::span<const TrialSet> requested_trials) {
  double trial_steps = tally.get_ensemble().count_trial_steps(requested_trials);
  for (const Snapshot& snapshot : tally.get_snapshots().list_snapshots()) {
    if (requested_trials[snapshot.variants.front()].contains(snapshot.trials))
      trial_steps -= snapshot.trial_steps;
  }
  return std::max(trial_steps, 0.0);
}

Checkpointer::Checkpointer(SaveCallback save, double interval_seconds, double max_time_fraction)
    : save_(std::move(save)),
      interval_seconds_(interval_seconds),
      max_time_fraction_(max_time_fraction),
      delay_seconds_(interval_seconds) {}

void Checkpointer::save(const Tally& tally) {
  const Clock::time_point start = Clock::now();
  save_(tally);
  last_save_time_ = Clock::now();
  const double elapsed_seconds = std::chrono::duration<double>(last_save_time_ - start).count();
  constexpr double kTimeFractionForLongTrials = 0.25;
  const double trial_steps = tally.count_trial_steps();
  const double new_trial_steps = trial_steps - saved_trial_steps_.value_or(trial_steps);
  saved_trial_steps_ = trial_steps;
  const double fraction = tally.get_snapshots().count_trial_steps() > new_trial_steps
                              ? std::max(max_time_fraction_, kTimeFractionForLongTrials)
                              : max_time_fraction_;
  delay_seconds_ = std::max(interval_seconds_, elapsed_seconds / fraction - elapsed_seconds);
}

}  // namespace learnsim

#include "host/runs/memory_check.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "host/base/errors.h"
#include "host/base/resource_limits.h"

namespace learnsim {
namespace {

// These constants are upper bounds on measured peak memory use. tests/cli/test_limits.py checks
// them under an rlimit.
constexpr double kFixedBytes = 16e6;
constexpr double kBytesPerVariant = 20e3;
// A statistic is a recorded value or a paired difference. These sizes cover its copies in the tally
// (the accumulated statistics of finished trials), the checkpoint and the tables. A histogram stops
// growing at about kMaxBucketCount buckets.
constexpr double kBytesPerStatistic = 1600;
constexpr double kBytesPerBucket = 24;
constexpr std::uint64_t kMaxBucketCount = 1024;
// A thread holds the records of a variant and of the baseline, for one trial in each SIMD lane.
constexpr double kBatchBytesPerColumn = sizeof(double) * 2 * 16;
// The number of copies of the saved trials' data that are in memory at once: in the tally, in the
// results, and in the buffers of the checkpoint or of trials.npz.
constexpr double kSavedDataCopyCount = 5.5;

double estimate_statistics_bytes(const Study& study, TrialRange trials, int thread_count) {
  const Ensemble& ensemble = study.get_ensemble();
  std::size_t statistic_count = study.get_column_count();
  std::size_t max_column_count = 0;
  for (std::size_t index = 0; index < ensemble.size(); ++index) {
    statistic_count += ensemble.get_pairs(index).size();
    max_column_count = std::max(max_column_count, ensemble.get_variant(index).get_columns().size());
  }
  const double bucket_count = std::min(trials.size(), kMaxBucketCount);
  return kFixedBytes + kBytesPerVariant * ensemble.size() +
         (kBytesPerStatistic + kBytesPerBucket * bucket_count) * statistic_count +
         kBatchBytesPerColumn * max_column_count * thread_count;
}

}  // namespace

double count_saved_bytes(const Study& study, TrialRange trials) {
  const Ensemble& ensemble = study.get_ensemble();
  const double trial_count = ensemble.get_saved_range(trials).size();
  double bytes = 0;
  for (std::size_t index = 0; trial_count > 0 && index < ensemble.size(); ++index) {
    bytes += trial_count * RowFormat(ensemble, index).get_row_bytes();
  }
  return bytes;
}

void check_memory(const Study& study, TrialRange trials, int thread_count) {
  const AvailableMemory memory = get_available_memory(thread_count);
  const double statistics_bytes = estimate_statistics_bytes(study, trials, thread_count);
  const double saved_bytes = kSavedDataCopyCount * count_saved_bytes(study, trials);
  const double spare_bytes = static_cast<double>(memory.bytes) - statistics_bytes;
  if (saved_bytes <= spare_bytes) return;

  const std::string& source = study.get_experiment().source;
  const std::string requirement_text =
      fmt::format("needs about {} of memory on {} thread{}, and {}",
                  format_byte_count(statistics_bytes + saved_bytes), thread_count,
                  thread_count == 1 ? "" : "s", memory.describe());
  if (spare_bytes < 0) {
    throw InputError(format_message(
        "{}: a run with {} recorded values {}; record fewer steps with {}, run fewer variants at a "
        "time, or lower {}",
        {source, std::to_string(study.get_column_count()), requirement_text,
         KeyName{"record_every"}, Option{"threads"}}));
  }
  // The suggested max_count has a 2% margin, because the process's memory use may differ when the
  // user runs it again.
  const double saved_count = study.get_ensemble().get_saved_range(trials).size();
  const double max_count =
      trials.first + std::floor(0.98 * saved_count * spare_bytes / saved_bytes);
  throw InputError(format_message(
      "{}: {}: the run {}; make it at most {}",
      {source, KeyName{"save_trials"}, requirement_text, fmt::format("{:.0f}", max_count)}));
}

}  // namespace learnsim

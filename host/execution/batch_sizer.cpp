#include "host/execution/batch_sizer.h"

#include <algorithm>
#include <cmath>
#include <tuple>

#include "kernels/common/macros.h"

namespace learnsim {
namespace {

// A batch must be long enough to amortize its overhead, and small enough to fit in the CPU cache or
// in GPU memory.
constexpr double kCpuBatchSeconds = 0.05;
constexpr double kGpuBatchSeconds = 0.2;
constexpr std::size_t kCpuBatchBytes = std::size_t{4} << 20;
constexpr double kMaxBatchTrialCount = 1 << 22;
// If a batch that fills the GPU takes longer than kLongBatchSeconds, it is split among the host
// threads, so that batches finish sooner and an interruption loses less work.
constexpr double kLongBatchSeconds = 2;
// The estimated time to accumulate one recorded value into the statistics, and to start a thread.
constexpr double kCpuSecondsPerValue = 2e-8;
constexpr double kGpuSecondsPerValue = 1e-9;
constexpr double kThreadStartSeconds = 1e-4;
// Limits Ctrl-C latency: the host accumulates all columns (recorded quantities) of a group of
// variants without polling for interrupts.
constexpr std::size_t kMaxGroupColumnCount = 1 << 15;
// The scratch memory of statistics::reduce_columns() for a trial's value and its paired difference.
constexpr std::size_t kReductionBytesPerColumn = 64;
// A launch pads each variant to whole thread blocks of at most kMaxTrialsPerLaunchBlock trials.
constexpr std::size_t kMaxTrialsPerLaunchBlock = 128;

}  // namespace

BatchSizer::BatchSizer(const Ensemble& ensemble, const Device& device)
    : ensemble_(&ensemble),
      multiprocessor_count_(device.gpu ? device.gpu->multiprocessor_count : 0),
      target_seconds_(device.gpu ? kGpuBatchSeconds : kCpuBatchSeconds),
      thread_count_(device.thread_count),
      bytes_per_thread_(kCpuBatchBytes) {
  std::size_t bytes = 1;
  std::size_t fixed_bytes = 0;
  std::size_t trial_multiple = 1;
  double max_seconds_per_trial = 0;
  double total_seconds_per_trial = 0;
  for (std::size_t index = 0; index < ensemble.size(); ++index) {
    Workload& workload = workloads_.emplace_back(ensemble.get_variant(index).get_workload(device));
    const std::size_t column_count = ensemble.get_variant(index).get_columns().size();
    workload.seconds += static_cast<double>(workload.min_trial_count * column_count) *
                        (device.gpu ? kGpuSecondsPerValue : kCpuSecondsPerValue);
    workload.bytes_per_trial +=
        2 * sizeof(double) * column_count;  // the variant's and the baseline's records
    if (device.gpu) workload.bytes_per_trial += kReductionBytesPerColumn * column_count;
    if (!device.gpu) workload.family.clear();
    fixed_bytes = std::max(fixed_bytes, workload.fixed_bytes);
    if (device.gpu) trial_multiple = std::max(trial_multiple, workload.trial_multiple);
    bytes = std::max(bytes, workload.bytes_per_trial);
    max_seconds_per_trial = std::max(max_seconds_per_trial, get_seconds_per_trial(index));
    total_seconds_per_trial += get_seconds_per_trial(index);
  }
  effective_variant_count_ = total_seconds_per_trial / max_seconds_per_trial;

  chunk_granularity_ = find_min_efficient_trial_count();
  if (device.gpu) {
    const std::size_t usable_bytes = gpu::get_free_memory() / 2;
    const std::size_t min_batch_bytes = fixed_bytes + trial_multiple * bytes;
    thread_count_ = std::clamp<std::size_t>(usable_bytes / min_batch_bytes, 1, thread_count_);
    bytes_per_thread_ = std::max(usable_bytes / thread_count_, fixed_bytes) - fixed_bytes;
    if (static_cast<double>(chunk_granularity_) * max_seconds_per_trial > kLongBatchSeconds) {
      chunk_granularity_ = ceil_div(chunk_granularity_, thread_count_);
    }
  }
  const std::uint64_t memory_trial_limit =
      std::max<std::size_t>(bytes_per_thread_ / bytes / trial_multiple * trial_multiple, 1);
  max_trials_per_worker_ = device.gpu ? memory_trial_limit : kTrialIndexLimit;
  chunk_granularity_ = std::min(chunk_granularity_, max_trials_per_worker_);
  const auto time_trial_limit = static_cast<std::uint64_t>(
      std::min(target_seconds_ / max_seconds_per_trial, kMaxBatchTrialCount));
  max_chunk_size_ = std::max(
      std::min(memory_trial_limit, time_trial_limit) / chunk_granularity_ * chunk_granularity_,
      chunk_granularity_);
}

double BatchSizer::get_seconds_per_trial(std::size_t variant_index) const {
  return workloads_[variant_index].seconds /
         static_cast<double>(workloads_[variant_index].min_trial_count);
}

// The smallest trial count whose cost per trial is within 2% of that at full occupancy. A fast
// variant that needs many trials to fill the device therefore does not force that count on a slow
// one.
std::uint64_t BatchSizer::find_min_efficient_trial_count() const {
  const auto compute_cost = [&](std::uint64_t trial_count) {
    double seconds = 0;
    for (const Workload& workload : workloads_) {
      seconds +=
          workload.seconds * static_cast<double>(ceil_div(trial_count, workload.min_trial_count));
    }
    return seconds / static_cast<double>(trial_count);
  };
  std::uint64_t trial_count =
      std::ranges::max_element(workloads_, {}, &Workload::min_trial_count)->min_trial_count;
  const double max_cost = 1.02 * compute_cost(trial_count);
  while (trial_count > 1 && compute_cost(trial_count / 2) <= max_cost) trial_count /= 2;
  return trial_count;
}

std::size_t BatchSizer::choose_worker_count(std::span<const TrialSet> trials) const {
  double batch_count = 0;
  double seconds = 0;
  for (std::size_t index = 0; index < trials.size(); ++index) {
    batch_count += static_cast<double>(ceil_div(trials[index].size(), chunk_granularity_));
    seconds += static_cast<double>(trials[index].size()) * get_seconds_per_trial(index);
  }
  return static_cast<std::size_t>(std::clamp(std::min(batch_count, seconds / kThreadStartSeconds),
                                             1.0, static_cast<double>(thread_count_)));
}

std::vector<std::size_t> BatchSizer::get_variant_order() const {
  std::vector<std::size_t> variant_order;
  for (std::size_t index = 0; index < workloads_.size(); ++index) {
    if (index != ensemble_->get_baseline_index()) variant_order.push_back(index);
  }
  std::ranges::sort(variant_order, {}, [&](std::size_t index) {
    const std::string_view family = workloads_[index].family;
    return std::tuple(family != workloads_[ensemble_->get_baseline_index()].family, family,
                      -get_seconds_per_trial(index), index);
  });
  return variant_order;
}

std::uint64_t BatchSizer::choose_chunk_size(std::uint64_t unassigned_count,
                                            std::uint64_t total_count, std::size_t device_count,
                                            std::size_t worker_count) const {
  // Workers can also split a chunk by variant, so more variants allow larger chunks.
  const auto divide_work = [&](std::uint64_t trial_count, std::size_t part_count) {
    return static_cast<std::uint64_t>(
        std::ceil(static_cast<double>(trial_count) * std::floor(effective_variant_count_) /
                  static_cast<double>(part_count)));
  };
  // Two half-occupied GPUs finish sooner than one fully occupied GPU.
  const std::uint64_t granularity =
      multiprocessor_count_ > 0
          ? std::min(chunk_granularity_, divide_work(total_count, device_count))
          : chunk_granularity_;
  // Chunks shrink toward the end of the run, so that the workers finish at about the same time.
  return std::min(round_up(divide_work(unassigned_count, 2 * worker_count - 1), granularity),
                  max_chunk_size_);
}

std::size_t BatchSizer::get_min_group_size(std::size_t variant, std::uint64_t trial_count) const {
  return ceil_div(
      std::min<std::uint64_t>(workloads_[variant].min_group_trial_count, chunk_granularity_),
      trial_count);
}

std::size_t BatchSizer::choose_group_size(std::span<const std::size_t> variants,
                                          std::uint64_t trial_count) const {
  const Workload& first = workloads_[variants.front()];
  if (first.family.empty()) return 1;
  trial_count = std::max(trial_count, std::min(first.min_trial_count / multiprocessor_count_,
                                               kMaxTrialsPerLaunchBlock));
  const double max_trial_count = static_cast<double>(first.min_trial_count) *
                                 std::max(std::floor(target_seconds_ / first.seconds), 1.0);
  std::size_t size = 0;
  // The padding of the group's trials to a multiple of Workload::trial_multiple.
  const auto get_padding_bytes = [&](std::uint64_t total_count) {
    return (round_up(total_count, first.trial_multiple) - total_count) * first.bytes_per_trial;
  };
  std::size_t bytes = 0;
  std::size_t column_count = 0;
  for (const std::size_t index : variants) {
    bytes += trial_count * workloads_[index].bytes_per_trial;
    column_count += ensemble_->get_variant(index).get_columns().size();
    if (workloads_[index].family != first.family ||
        bytes + get_padding_bytes((size + 1) * trial_count) > bytes_per_thread_ ||
        column_count > kMaxGroupColumnCount ||
        static_cast<double>((size + 1) * trial_count) > max_trial_count) {
      break;
    }
    ++size;
  }
  return std::max<std::size_t>(size, 1);
}

bool BatchSizer::can_run_batch(std::span<const std::size_t> variants,
                               std::uint64_t trial_count) const {
  // The workers' budgets total half of the free memory, which varies between runs.
  constexpr double kMaxBudgetFactor = 1.5;
  const auto count = static_cast<double>(trial_count);
  if (count > std::min(kMaxBatchTrialCount,
                       kMaxBudgetFactor * static_cast<double>(max_trials_per_worker_))) {
    return false;
  }
  if (variants.size() == 1) return true;
  const std::string& family = workloads_[variants.front()].family;
  double bytes = 0;
  for (const std::size_t index : variants) {
    if (family.empty() || workloads_[index].family != family) return false;
    bytes += count * static_cast<double>(workloads_[index].bytes_per_trial);
  }
  return bytes <= kMaxBudgetFactor * static_cast<double>(bytes_per_thread_);
}

}  // namespace learnsim

// The interface between a model and the code that schedules and runs its trials.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "host/base/progress.h"
#include "host/execution/device.h"
#include "host/execution/snapshotter.h"
#include "host/statistics/records.h"
#include "host/statistics/summary.h"

namespace learnsim {

// Whether a quantity is compared with the baseline's, and which direction is an improvement.
// kUnspecified is compared with the same sign as kLowerIsBetter.
enum class MetricDirection { kNotCompared, kLowerIsBetter, kHigherIsBetter, kUnspecified };

// One number that each trial records: either a metric's value at one step (a point of a learning
// curve) or, if `step` is empty, a measure (a scalar that summarizes the whole trial). In a list of
// columns, the measures come last.
struct Column {
  std::string metric;
  std::optional<std::int64_t> step;
  MetricDirection direction = MetricDirection::kNotCompared;
  Ranking ranking = {};
  // The index of another column that equals this one in every trial. A tally (the accumulated
  // statistics of finished trials) serialized in format version 1 held a different quantity in this
  // column, so deserialize_tally() overwrites it with the other column.
  std::optional<std::size_t> duplicate_of = {};
};

struct TrialRequest {
  std::uint64_t seed = 0;
  std::uint32_t first = 0;  // the index of the first trial
  std::size_t count = 0;
  std::size_t weight_trial_count = 0;  // the number of leading trials that return their weights
  Snapshotter* snapshotter = &null_snapshotter;  // serves one simulation
};

using LibraryVersions = std::set<std::pair<std::string, std::string>>;

// Cost estimates for sizing batches. They never affect the results.
struct Workload {
  std::size_t min_trial_count = 1;  // the minimum to occupy one CPU core or the whole GPU
  double seconds = 0;               // estimated time for min_trial_count trials
  std::size_t bytes_per_trial = 0;  // excluding the records
  // Variants with the same non-empty family can share GPU launches.
  std::string family = {};
  std::size_t fixed_bytes = 0;     // GPU memory per batch, independent of its trial count
  std::size_t trial_multiple = 1;  // memory is allocated for a multiple of this many trials
  // A GPU's workers do not split a family's variants into batches of fewer trials than this in all.
  std::size_t min_group_trial_count = 0;
};

// One variant of an experiment. Called concurrently from multiple threads, each with its GPU
// selected.
class Simulator {
 public:
  virtual ~Simulator() = default;

  virtual const std::vector<Column>& get_columns() const = 0;
  virtual std::int64_t get_step_count() const = 0;
  virtual Workload get_workload(const Device& device) const = 0;

  // A trial's records depend only on the seed, the trial index and the kind of device.
  virtual Records simulate(const TrialRequest& trials, const Device& device,
                           Progress& progress) const = 0;

  // Returns the result of simulate() for each of `variants`, which must all have this variant's
  // family.
  virtual std::vector<Records> simulate_group(std::span<const Simulator* const> variants,
                                              const TrialRequest& trials, const Device& device,
                                              Progress& progress) const {
    TrialRequest single_request = trials;
    single_request.snapshotter = &null_snapshotter;
    std::vector<Records> records;
    for (const Simulator* variant : variants) {
      records.push_back(variant->simulate(single_request, device, progress));
    }
    return records;
  }

  // Runs a few trials for a few steps, on `device` with the kernels that simulate() would use, and
  // on `reference`. Throws MachineError if the results differ by more than rounding error.
  virtual void probe(const Device& device, const Device& reference) const = 0;
  // Among variants with the same non-empty key, probe() is called on only one.
  virtual std::string get_probe_key() const { return {}; }

  // The (name, version) of each library that can affect the bits of this model's GPU results.
  virtual LibraryVersions get_gpu_library_versions() const {
    return {{"cuda_driver", gpu::get_driver_version()}};
  }

  // The name, element type and shape of each array in Records::weights, with no values and a
  // leading dimension of 0.
  virtual std::vector<Array> get_weight_arrays() const { return {}; }
};

}  // namespace learnsim

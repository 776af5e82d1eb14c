// Runs the trials of a custom model on the CPU or on a GPU.
// A fault is an index that is out of range. A family is a set of variants that can share a launch.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "host/execution/simulator.h"
#include "host/models/custom/kernel.h"

namespace learnsim {

struct CustomSetup {
  std::shared_ptr<const CustomKernel> kernel;
  std::vector<double> parameters;
  bool double_precision = true;
  std::vector<std::int64_t> record_steps;  // strictly increasing; the first is 0
  bool uses_other_mapping = false;         // selects the other SIMD layout; see compiler::Target
};

compiler::Target make_target(const CustomSetup& setup, const Device& device);

// For the short runs that check a kernel.
struct CustomRunOptions {
  std::int64_t max_window_length = std::int64_t{1} << 40;  // the most steps in one launch
  bool ignores_faults = false;                             // an index that is out of range reads 0
};

// Compiles nothing. Variants have the same family if they differ only in `parameters`.
Workload estimate_custom_workload(const CustomSetup& setup, const Device& device);

// The state's variables, by name, in the form of Simulator::get_weight_arrays().
std::vector<Array> make_empty_state_arrays(const CustomSetup& setup);

// `variants` have one family. The columns are ordered by record, then by metric, then by element;
// the record at step 0 omits the metrics of `step`. From the record at which a trial's state or
// metrics are first not finite, its values are kDivergedValue. Throws InputError for an index that
// is out of range.
std::vector<Records> simulate_custom(std::span<const CustomSetup* const> variants,
                                     const TrialRequest& trials, const Device& device,
                                     Progress& progress, const CustomRunOptions& options = {});

// Implements Simulator::probe(): throws if short runs on `device` and on `reference` differ.
void probe_custom(const CustomSetup& setup, const Device& device, const Device& reference);

// Runs a few trials for a few steps in both precisions. Returns a clause that describes a
// difference beyond rounding, or an empty string.
std::string compare_custom_precisions(const CustomSetup& setup, const Device& device,
                                      Progress& progress);

}  // namespace learnsim

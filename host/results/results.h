// The results of a run, as plain structs. Tables, figures and the report are made from these alone.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "host/base/array.h"
#include "host/base/value.h"
#include "host/results/user_model.h"
#include "host/statistics/summary.h"
#include "host/statistics/verdict.h"

namespace learnsim {

// A scalar that is computed once per trial, such as the forgetting half-life.
struct Measure {
  std::string name;
  Summary summary;
  Interval median_interval = {};  // see Accumulator::compute_median_interval()
};

// A comparison of a variant with the baseline variant, paired by trial. `difference` is positive if
// the variant is better. For the metric `error`, it is the baseline's error minus the variant's
// error (ΔE in docs/theory.md).
struct Comparison {
  std::string metric;
  // Empty for a Measure, and when comparing the last records of variants that end at different
  // steps.
  std::optional<std::int64_t> step;
  double baseline_mean = kNoValue;
  double variant_mean = kNoValue;
  Summary difference;
  Interval interval;  // the 95% confidence interval of the mean difference
  double theory = kNoValue;
  bool is_final = false;  // whether it compares the last records of both variants
};

// The step range and the classes of one training phase. The class lists are sorted, and contain
// only labels that have evaluation examples.
struct PhaseOutline {
  std::int64_t start_step = 0;
  std::int64_t end_step = 0;
  std::vector<std::int64_t> classes = {};
  std::vector<std::int64_t> old_classes = {};  // trained in an earlier phase, not in this one
  std::vector<std::int64_t> new_classes = {};  // first trained here; `classes` if there are none
};

struct VariantResults {
  std::string name;
  Table settings;                    // every key that the variant used, resolved
  std::vector<Value> swept_values;   // by Results::swept_keys; empty if it does not sweep one
  std::vector<CurvePoint> curve;     // by step, then by metric
  std::vector<PhaseOutline> phases;  // empty if the model has no phases
  std::vector<Measure> measures;
  std::vector<Comparison> comparisons;  // empty for the baseline
  std::uint64_t diverged_count = 0;
  Table constants;  // the theory's constants: tau (the time constant), residual_error,
                    // optimal_rate, stability_limit and unstable
  Verdict verdict;  // whether the simulation agrees with the exact theory
  std::uint64_t trial_count = 0;  // fewer than Results::trial_count in a partial result
  // The arrays of the first `save_trials` trials: [trial][record] for each metric, [trial] for each
  // measure and, with `save_weights`, the model's weights. Row i belongs to trial saved_trials[i].
  std::vector<std::uint64_t> saved_trials;
  std::vector<Array> saved_arrays;
  std::shared_ptr<const UserModel> user_model;  // the same as in Results
};

// How the best values of swept keys are chosen. The scores are the measure kSelectionScore.
struct SelectionCriterion {
  std::vector<std::string> keys = {};  // some of Results::swept_keys; empty if none is selected
  std::string quantity = {};           // a metric, at its last record, or a measure
  bool is_higher_better = false;
  bool uses_validation_split = false;
};

struct Results {
  std::string version;
  std::string title;
  std::string description;
  std::string model;
  std::uint64_t trial_count = 0;
  std::uint64_t seed = 0;
  std::string compare_to;               // the name of the baseline variant
  std::vector<std::string> swept_keys;  // the settings that a parameter sweep varies
  std::vector<VariantResults> variants;
  std::string device;  // such as "cpu (AVX2)" or "cuda (NVIDIA H100 80GB HBM3)"
  int thread_count = 0;
  Table data_hashes;        // file name to SHA-256
  double seconds = 0;       // the time spent simulating
  double trial_steps = 0;   // the steps run, summed over all trials of all variants
  bool is_partial = false;  // the run stopped before completing its trials
  std::string shard;        // such as "2/3"; empty unless the run is a shard
  // Each type of device that ran any trials. `device` joins these names.
  std::vector<std::string> devices;
  // The requested relative standard error of the mean, or kNoValue if none was requested.
  double target_rel_sem = kNoValue;
  bool is_target_met = false;
  Table library_versions;  // name to text, such as cuda_driver and cublas; empty on the CPU
  // Whether the results were read from files of format version 1 or 2. If so, they keep that
  // format's columns and definitions.
  bool has_legacy_format = false;
  // False if they were read from files before format version 4, whose columns they keep.
  bool has_interval_columns = true;
  std::shared_ptr<const UserModel> user_model;  // null for a built-in model
  SelectionCriterion selection;
  std::string experiment_toml;  // see format_experiment_toml(); may be empty
};

}  // namespace learnsim

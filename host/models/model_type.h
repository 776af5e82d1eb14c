// Everything that the rest of the program needs from a type of model, such as "linear" or
// "network". To add one, implement ModelType and list it in host/study/model_registry.cpp.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "host/config/experiment.h"
#include "host/config/key.h"
#include "host/config/settings.h"
#include "host/models/model.h"
#include "host/plot/figure_parts.h"
#include "host/plot/sweep_figures.h"
#include "host/results/variant_selection.h"

namespace learnsim {

class DatasetCache;

// One variant whose keys have been validated, but whose dataset has not been loaded.
struct ModelBuilder {
  // Both counts are known before any data is loaded, so an oversized sweep is rejected early.
  std::size_t min_column_count;
  std::size_t phase_count;
  std::function<std::unique_ptr<Model>(DatasetCache&)> build;
};

// The experiments that `learnsim selftest` runs, as TOML. An empty string skips that check. They
// may use `dataset = "synthetic"` (see host/study/selftest.h).
struct SelftestExperiments {
  // Every variant is probed (its kernels are checked against the reference CPU), so together the
  // variants should launch every kernel.
  std::string probe_toml = {};
  // For kernels that the probes do not launch. The metrics whose names start with
  // `comparison_metric_prefix` must be within 1% of those from the reference device.
  std::string comparison_toml = {};
  std::string comparison_metric_prefix = {};
  // Every variant must agree with the exact theory.
  std::string theory_toml = {};
  // If not empty, the model cannot be tested on this machine.
  std::string skip_reason = {};
};

class ModelType {
 public:
  virtual ~ModelType() = default;

  // The model's name and keys.
  virtual Schema make_schema() const = 0;

  // Throws InputError if `settings` are invalid.
  virtual ModelBuilder read_settings(const Settings& settings) const = 0;

  // Called once, when the `models` of all variants have been built. It may make choices that depend
  // on the size of the whole experiment, if they cannot affect the results.
  virtual void plan_run(const Experiment& /*experiment*/,
                        std::span<const std::unique_ptr<Model>> /*models*/) const {}

  // `models` has an item for each variant of `experiment`. describe_user_model() returns null for a
  // built-in model. check_before_run() is called before trials are simulated, but not to read
  // results. Both throw InputError if the experiment is invalid.
  virtual std::shared_ptr<const UserModel> describe_user_model(
      const Experiment& /*experiment*/, std::span<const Model* const> /*models*/) const {
    return nullptr;
  }
  virtual void check_before_run(const Experiment& /*experiment*/,
                                std::span<const Model* const> /*models*/, int /*thread_count*/,
                                const Poll& /*poll*/) const {}

  // Whether Model::compute_theory() returns exact moments. For a model that a user wrote, use
  // ModelSource::has_theory() instead.
  virtual bool has_theory() const { return false; }

  // Whether every variant's results list at least one phase.
  virtual bool has_phases() const { return false; }

  // The final values to plot against the swept keys.
  virtual std::vector<SweepQuantity> list_sweep_quantities(const Results& results) const = 0;

  // The most informative figure comes first. The caller drops figures that have no panels.
  virtual std::vector<Figure> make_figures(const Results& results,
                                           const PlottedVariants& plotted) const = 0;

  // Tables of the main measures (scalars that summarize a whole trial), and of their paired
  // differences from the baseline variant.
  virtual MeasureTables tabulate_measures(const VariantSelection& /*selection*/) const {
    return {};
  }
  virtual MeasureTables tabulate_differences(const VariantSelection& /*selection*/) const {
    return {};
  }

  // Whether the report's table of final comparisons omits `metric`.
  virtual bool is_detail_metric(std::string_view /*metric*/) const { return false; }

  virtual SelftestExperiments make_selftest_experiments(const Device& device) const = 0;

  // `stored` is one variant's flattened settings from a checkpoint. If an earlier release wrote
  // them for this model, returns the old value of each key whose default has since changed.
  virtual Table get_legacy_defaults(const Table& /*stored*/) const { return {}; }

  // Whether the current default of `key`, one of the keys that get_legacy_defaults() returns, would
  // change the stored trials.
  virtual bool is_changed_by_new_default(const Table& /*stored*/, std::string_view /*key*/) const {
    return true;
  }
};

}  // namespace learnsim

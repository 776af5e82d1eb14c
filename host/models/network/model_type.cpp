#include "host/models/network/model_type.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "host/models/network/figures/measures.h"
#include "host/models/network/figures/metric_figure.h"
#include "host/models/network/figures/network_figures.h"
#include "host/models/network/keys.h"
#include "host/models/network/legacy_settings.h"
#include "host/models/network/model.h"
#include "kernels/network/core/activations.h"
#include "kernels/network/core/gates.h"
#include "kernels/network/core/losses.h"
#include "kernels/network/core/optimizers.h"
#include "kernels/network/layered/estimators.h"

namespace learnsim {
namespace {

// Returns the self-test's experiment as TOML. It has one variant for each registered gate (dropout
// rule), activation, loss and optimizer on each network engine that supports it, then the
// combinations of keys that select specialized kernels.
std::string make_network_experiment() {
  std::string toml = "model = 'network'\ndataset = 'synthetic'\n";
  int variant_count = 0;
  const auto append_variant = [&](const std::string& keys_toml) {
    toml += fmt::format("[[variant]]\nname = '{}'\n{}\n", ++variant_count, keys_toml);
  };
  const std::string small_shape_toml = "hidden = [9, 5]\nbatch = 3\n";
  const std::string large_shape_toml = "hidden = [33, 20]\nbatch = 19\n";
  const auto append_variants_for_names = [&](std::string_view key,
                                             const std::vector<std::string_view>& names) {
    for (const std::string_view name : names) {
      append_variant(fmt::format("hidden = 30\n{} = '{}'", key, name));
      // The other rules share these two's kernels for each gate, activation and loss.
      for (const char* rule : {network::Backpropagation::kName, network::NodePerturbation::kName}) {
        append_variant(fmt::format("{}rule = '{}'\n{} = '{}'", small_shape_toml, rule, key, name));
      }
    }
  };
  append_variants_for_names("dropout", network::Gates::get_names());
  append_variants_for_names("activation", network::Activations::get_names());
  append_variants_for_names("loss", network::Losses::get_names());

  const std::string tasks_toml = "tasks = 2\nscenario = 'task'\n";
  for (const std::string_view optimizer : network::Optimizers::get_names()) {
    for (const bool is_compensated : {false, true}) {
      append_variant(
          fmt::format("hidden = 4\nrule = 'weight'\noptimizer = '{}'\ncompensated_sums = {}",
                      optimizer, is_compensated));
    }
    for (const std::string& shape : {small_shape_toml, large_shape_toml}) {
      const std::string keys_toml = fmt::format("{}optimizer = '{}'\n", shape, optimizer);
      append_variant(keys_toml);
      append_variant(keys_toml + "compensated_sums = true");
      for (const char* penalty : {"ewc", "si"}) {
        append_variant(fmt::format("{}{}penalty = '{}'\npenalty_strength = 1", keys_toml,
                                   tasks_toml, penalty));
      }
    }
  }
  append_variant("hidden = 100\ndropout = 'rs'");
  append_variant("hidden = [9, 250, 250]");  // beyond any GPU's shared memory
  for (const std::string keys_toml : {"", "compensated_sums = true\n"}) {
    append_variant(keys_toml + "hidden = 9\nweight_decay = 0.01\npixel_mean = 0.1");
    append_variant(keys_toml + tasks_toml +
                   "hidden = [9, 5]\nrule = 'node'\nmomentum = 0.9\npermuted = true");
  }
  append_variant("hidden = 30\nfeature_scale = 200");
  append_variant(
      small_shape_toml + tasks_toml +
      "initial_biases = 'uniform'\npenalty = 'ewc'\npenalty_strength = 1\newc_samples = 3");
  append_variant(large_shape_toml + "normalize = 'standardize'");
  append_variant(large_shape_toml + tasks_toml + "context_keep = 0.5\nepochs = 1\npadding = 2");
  append_variant(large_shape_toml + tasks_toml +
                 "momentum = 0.9\nreplay = 50\npermuted = true\npixel_mean = 0.1");
  for (const std::string_view rule : network::Estimators::get_names()) {
    append_variant(
        fmt::format("{}{}rule = '{}'\njoint = true", large_shape_toml, tasks_toml, rule));
    append_variant(fmt::format("hidden = [9, 5]\nrule = '{}'\nmetrics = 'online_loss'", rule));
  }
  append_variant("hidden = 4\nrule = 'weight'\nmetrics = 'alignment'");
  append_variant(
      "hidden = 30\nactivation = 'relu'\ninitial_weights = 'he'\nrate_schedule = 'cosine'\n"
      "warmup_steps = 2\nmetrics = ['online_accuracy', 'weight_norm', 'dead_units']");
  for (const std::string& shape : {std::string("hidden = 9\n"), large_shape_toml}) {
    append_variant(shape + tasks_toml + "class_order = 'random'");
    append_variant(shape + "dataset = 'synthetic-targets'\ntargets = 'real'\nrule = 'node'");
  }
  return toml;
}

// The probes (the checks of a device's kernels against the CPU, see probe.h) do not launch the
// kernels that measure the weight change after a phase switch.
constexpr const char* kWeightChangeExperiment = R"(
model = "network"
dataset = "synthetic"
hidden = 10
record_every = 8
phase = [{classes = [0, 1], steps = 8}, {classes = [2], steps = 8}]
sweep.batch = [1, 2]
)";

std::vector<SweepQuantity> list_accuracy_quantities(const VariantResults& variant) {
  const SweepQuantity accuracy = {"accuracy", make_accuracy_axis("final accuracy")};
  if (variant.phases.size() == 1 && !has_scenario(variant))
    return {accuracy, {"loss", {"final loss", AxisSpacing::kLog}}};
  if (variant.phases.size() == 2 && !has_scenario(variant)) {
    return {accuracy,
            {"accuracy_phase_1", make_accuracy_axis("final accuracy on phase 1")},
            {"half_life_phase_2", {.label = "half-life in phase 2 (steps)", .bounds = {.low = 0}}}};
  }
  return {accuracy,
          {"accuracy_seen", make_accuracy_axis("final mean over the tasks")},
          {"forgetting_from_best", {.label = "forgetting (best less last)", .bounds = {-1, 1}}}};
}

class NetworkModelType final : public ModelType {
 public:
  Schema make_schema() const override { return make_network_schema(); }

  ModelBuilder read_settings(const Settings& settings) const override {
    NetworkSetup setup = read_network_setup(settings);
    return {1, setup.phases.size(), [setup = std::move(setup)](DatasetCache& dataset_cache) {
              return make_network_model(setup, dataset_cache.get_prepared_dataset(setup));
            }};
  }

  bool has_phases() const override { return true; }

  std::vector<SweepQuantity> list_sweep_quantities(const Results& results) const override {
    std::vector<SweepQuantity> quantities = list_accuracy_quantities(results.variants.front());
    for (SweepQuantity& quantity : list_recorded_metrics(results)) {
      if (std::ranges::contains(quantities, quantity.name, &SweepQuantity::name)) continue;
      quantity.axis.label.insert(0, "final ");
      quantities.push_back(std::move(quantity));
    }
    return quantities;
  }

  std::vector<Figure> make_figures(const Results& results,
                                   const PlottedVariants& plotted) const override {
    return make_network_figures(results, plotted);
  }

  MeasureTables tabulate_measures(const VariantSelection& selection) const override {
    return make_measure_tables(selection);
  }

  MeasureTables tabulate_differences(const VariantSelection& selection) const override {
    return make_difference_tables(selection);
  }

  bool is_detail_metric(std::string_view metric) const override {
    return metric.starts_with("accuracy_phase_") || metric.starts_with("accuracy_task_");
  }

  SelftestExperiments make_selftest_experiments(const Device& /*device*/) const override {
    return {.probe_toml = make_network_experiment(),
            .comparison_toml = kWeightChangeExperiment,
            .comparison_metric_prefix = "weight_change"};
  }

  Table get_legacy_defaults(const Table& stored) const override {
    return get_legacy_network_settings(stored);
  }

  bool is_changed_by_new_default(const Table& stored, std::string_view key) const override {
    return changes_legacy_trials(stored, key);
  }
};

}  // namespace

const ModelType& get_network_model_type() {
  static const NetworkModelType type;
  return type;
}

}  // namespace learnsim

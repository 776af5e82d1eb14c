#include "host/models/linear/model_type.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <utility>

#include "host/models/linear/figures.h"
#include "host/models/linear/keys.h"
#include "host/models/linear/model.h"
#include "kernels/linear/rules.h"

namespace learnsim {
namespace {

// The shapes select each CPU kernel, and on a GPU a trial in one thread, part of a warp, a block
// and global memory.
std::string make_linear_experiment(const Device& device) {
  std::string toml = "steps = 1\nrate = 1e-6\n";
  int variant_count = 0;
  const auto append_variant = [&](int rule, std::pair<int, int> shape, std::string_view precision,
                                  bool is_noisy) {
    toml += fmt::format(
        "[[variant]]\nname = '{}'\nrule = '{}'\noutputs = {}\ninputs = {}\nprecision = '{}'\n",
        ++variant_count, linear::Rules::get_names()[rule], shape.first, shape.second, precision);
    if (!is_noisy) return;
    const linear::RuleTraits traits = linear::get_rule_traits(rule);
    toml += fmt::format("teacher_noise = 1\ninput_spectrum = [{}]\n",
                        fmt::join(std::vector(shape.second, 0.5), ", "));
    if (traits.takes_baseline_noise) toml += "baseline_noise = 1\n";
    if (traits.perturbs != linear::Perturbs::kNothing) toml += "reward_noise = 1\n";
    if (shape.first % 2 == 1) toml += "schedule = 'error'\n";
  };
  for (int rule = 0; rule < std::ssize(linear::Rules::get_names()); ++rule) {
    for (const std::string_view precision : {"single", "double"}) {
      for (const bool is_noisy : {false, true}) {
        for (const auto& shape : {std::pair{1, 3}, {17, 10}, {22, 13}, {131, 83}})
          append_variant(rule, shape, precision, is_noisy);
      }
      if (device.gpu) append_variant(rule, {41, 1021}, precision, true);
    }
    if (!device.gpu) continue;
    // This many steps amortize an exact kernel. The probe runs only a few of them.
    constexpr std::pair<int, int> kExactShapes[] = {{5, 23}, {13, 11}, {99, 70}};
    append_variant(rule, kExactShapes[rule % 3], rule % 3 == 1 ? "double" : "single", true);
    toml += "steps = 10_000_000\n";
  }
  return toml;
}

// `trials` exceeds kFirstSliceTrialCount (host/statistics/statistics.cpp), so every code path of
// the GPU's statistics reduction runs.
constexpr const char* kLinearTheoryExperiment = R"(
outputs = 7
inputs = 5
sigma = 0.1
trials = 5000
steps = 80
record_every = 20
sweep.decay_time = [inf, "tau"]
)";

class LinearModelType final : public ModelType {
 public:
  Schema make_schema() const override { return make_linear_schema(); }

  ModelBuilder read_settings(const Settings& settings) const override {
    LinearSetup setup = read_linear_setup(settings);
    return {setup.record_steps.size(), 1,
            [setup = std::move(setup)](DatasetCache&) { return make_linear_model(setup); }};
  }

  void plan_run(const Experiment& experiment,
                std::span<const std::unique_ptr<Model>> models) const override {
    plan_linear_models(models, experiment.trial_count);
  }

  bool has_theory() const override { return true; }

  std::vector<SweepQuantity> list_sweep_quantities(const Results& /*results*/) const override {
    return {{"error", {"final error E", AxisSpacing::kLog}}};
  }

  std::vector<Figure> make_figures(const Results& results,
                                   const PlottedVariants& plotted) const override {
    return make_linear_figures(results, plotted);
  }

  SelftestExperiments make_selftest_experiments(const Device& device) const override {
    return {.probe_toml = make_linear_experiment(device), .theory_toml = kLinearTheoryExperiment};
  }
};

}  // namespace

const ModelType& get_linear_model_type() {
  static const LinearModelType type;
  return type;
}

}  // namespace learnsim

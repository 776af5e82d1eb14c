#include "host/models/linear/model.h"

#include <fmt/format.h>

#include <utility>

#include "host/models/linear/exact_kernel.h"
#include "host/models/linear/prediction.h"
#include "host/models/linear/probe.h"
#include "host/models/linear/simulation.h"
#include "kernels/cuda/nvrtc.h"

namespace learnsim {
namespace {

class LinearModel final : public Model {
 public:
  explicit LinearModel(LinearSetup setup) : setup_(std::move(setup)) {
    for (const std::int64_t step : setup_.record_steps) {
      columns_.push_back({"error", step, MetricDirection::kLowerIsBetter});
    }
  }

  LinearSetup& get_setup() { return setup_; }

  const std::vector<Column>& get_columns() const override { return columns_; }
  std::int64_t get_step_count() const override { return setup_.record_steps.back(); }

  Workload get_workload(const Device& device) const override {
    Workload result = estimate_linear_workload(setup_, device);
    result.family = get_probe_key();
    return result;
  }

  Records simulate(const TrialRequest& trials, const Device& device,
                   Progress& progress) const override {
    const Simulator* const single_variant[] = {this};
    return std::move(simulate_group(single_variant, trials, device, progress).front());
  }

  std::vector<Records> simulate_group(std::span<const Simulator* const> variants,
                                      const TrialRequest& trials, const Device& device,
                                      Progress& progress) const override {
    std::vector<const LinearSetup*> setups;
    for (const Simulator* variant : variants) {
      setups.push_back(&dynamic_cast<const LinearModel&>(*variant).setup_);
    }
    return simulate_linear(setups, trials, device, progress);
  }

  void probe(const Device& device, const Device& reference) const override {
    probe_linear(setup_, device, reference);
  }

  std::string get_probe_key() const override { return describe_kernel(setup_); }

  LibraryVersions get_gpu_library_versions() const override {
    LibraryVersions versions = Model::get_gpu_library_versions();
    if (runs_exact_kernel(setup_, gpu::get_selected_device()))
      versions.emplace("nvrtc", gpu::get_nvrtc_version());
    return versions;
  }

  std::vector<Array> get_weight_arrays() const override {
    return {make_empty_weight_array(setup_.problem)};
  }

  std::vector<std::string> get_notes() const override { return get_linear_notes(setup_); }

  std::string find_legacy_conflict(const Statistics& /*values*/) const override {
    const Schedule& schedule = setup_.problem.schedule;
    if (setup_.double_precision || !schedule.follows_error ||
        schedule.error_window <= linear::kMaxUncompensatedWindow) {
      return {};
    }
    return fmt::format("single precision rounded the running mean of an error_window above {}",
                       linear::kMaxUncompensatedWindow);
  }

  Theory compute_theory(const Poll& poll) const override {
    return compute_linear_theory(setup_, poll);
  }

  std::vector<std::pair<std::string_view, double>> get_theory_terms(
      std::int64_t step) const override {
    return compute_linear_theory_terms(setup_, step);
  }

  double compute_exact_difference(const Model& baseline, std::int64_t step) const override {
    return compute_linear_difference(dynamic_cast<const LinearModel&>(baseline).setup_, setup_,
                                     step);
  }

 private:
  LinearSetup setup_;
  std::vector<Column> columns_;
};

}  // namespace

std::unique_ptr<Model> make_linear_model(const LinearSetup& setup) {
  return std::make_unique<LinearModel>(setup);
}

void plan_linear_models(std::span<const std::unique_ptr<Model>> models, std::uint64_t trial_count) {
  std::vector<LinearSetup*> setups;
  for (const auto& model : models)
    setups.push_back(&dynamic_cast<LinearModel&>(*model).get_setup());
  plan_exact_kernels(setups, trial_count);
}

}  // namespace learnsim

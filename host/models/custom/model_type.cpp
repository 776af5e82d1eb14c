// Implements ModelType for custom models, which the user defines in Python. A metric's direction
// says whether lower or higher values are better.
#include "host/models/custom/model_type.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <ranges>
#include <set>
#include <utility>

#include "host/base/error_format.h"
#include "host/config/presets.h"
#include "host/models/custom/figures.h"
#include "host/models/custom/metric_groups.h"
#include "host/models/custom/model.h"
#include "host/models/custom/precision_check.h"
#include "host/models/custom/selftest.h"

namespace learnsim {
namespace {

std::shared_ptr<ModelSource> load_python_source(const std::string& path,
                                                const SourceOptions& options) {
  const Preset* preset = find_source_preset(path);
  return std::make_shared<PythonSource>(
      path, preset ? std::string_view(preset->text) : find_selftest_source(path), options);
}

const CustomModel& as_custom_model(const Model* model) {
  return dynamic_cast<const CustomModel&>(*model);
}

// Returns the distinct programs, and the index of each variant's, as JSON.
std::string format_programs_json(std::span<const Model* const> models) {
  std::map<std::size_t, std::string_view> programs;
  std::vector<std::size_t> indices;
  for (const Model* model : models) {
    const TracedProgram& program = as_custom_model(model).get_program();
    programs[program.index] = program.json;
    indices.push_back(program.index);
  }
  for (std::size_t& index : indices) index = std::distance(programs.begin(), programs.find(index));
  return fmt::format("{{\"variant_programs\": [{}],\n\"programs\": [\n{}\n]}}\n",
                     fmt::join(indices, ", "), fmt::join(programs | std::views::values, ",\n"));
}

void check_directions(const UserModel& user_model, const Settings& settings,
                      std::span<const Model* const> models) {
  std::set<std::string_view> metric_names;
  for (const Model* model : models) {
    for (const auto& metric : as_custom_model(model).get_program().metrics)
      metric_names.insert(metric.name);
  }
  const std::vector<std::string_view> names(std::from_range, metric_names);
  for (const std::string_view key : {kLowerIsBetterKey, kHigherIsBetterKey}) {
    for (const std::string& name : settings.get_string_list(key)) {
      if (!metric_names.contains(name)) {
        settings.throw_key_error(
            key, fmt::format("no metric is named {}; {}", quote_excerpt(name),
                             suggest_name(name, names, "choose " + join_names(names, "or"))));
      }
      if (user_model.is_lower_better(name) && user_model.is_higher_better(name)) {
        settings.throw_key_error(key, fmt::format("{} is also in {}; remove one",
                                                  quote_excerpt(name), kHigherIsBetterKey));
      }
    }
  }
}

// Prefers a metric that has a direction, then a scalar, and then one from `record`.
std::string choose_main_metric(const UserModel& user_model, const CustomModel& baseline) {
  std::vector<std::string> directed_names = user_model.lower_is_better;
  directed_names.append_range(user_model.higher_is_better);
  const auto get_priority = [&](const compiler::Declaration& metric) {
    return std::tuple(std::ranges::find(directed_names, metric.name), !metric.shape.empty(),
                      metric.is_step_metric);
  };
  return list_element_names(std::ranges::min(baseline.get_program().metrics, {}, get_priority))
      .front();
}

class CustomModelType final : public ModelType {
 public:
  Schema make_schema() const override {
    return {"custom", make_custom_keys(), ".py", load_python_source};
  }

  ModelBuilder read_settings(const Settings& settings) const override {
    const auto model = std::make_shared<CustomModel>(settings);
    return {model->get_columns().size(), 1,
            [model](DatasetCache&) { return std::make_unique<CustomModel>(std::move(*model)); }};
  }

  std::shared_ptr<const UserModel> describe_user_model(
      const Experiment& experiment, std::span<const Model* const> models) const override {
    const Settings& settings = experiment.variants[experiment.baseline_index].settings;
    UserModel user_model = {
        .name = experiment.model_source->get_name(),
        .lower_is_better = settings.get_string_list(kLowerIsBetterKey),
        .higher_is_better = settings.get_string_list(kHigherIsBetterKey),
        .source_text = dynamic_cast<const PythonSource&>(*experiment.model_source).get_text(),
        .programs_json = format_programs_json(models)};
    check_directions(user_model, settings, models);
    user_model.main_metric =
        choose_main_metric(user_model, as_custom_model(models[experiment.baseline_index]));
    return std::make_shared<const UserModel>(std::move(user_model));
  }

  void check_before_run(const Experiment& experiment, std::span<const Model* const> models,
                        int thread_count, const Poll& poll) const override {
    std::vector<const CustomSetup*> setups;
    for (const Model* model : models) setups.push_back(&as_custom_model(model).get_setup());
    check_single_precision(experiment, setups, thread_count, poll);
  }

  std::vector<SweepQuantity> list_sweep_quantities(const Results& results) const override {
    return list_custom_sweep_quantities(results);
  }

  std::vector<Figure> make_figures(const Results& results,
                                   const PlottedVariants& plotted) const override {
    return make_custom_figures(results, plotted);
  }

  MeasureTables tabulate_measures(const VariantSelection& selection) const override {
    return tabulate_final_metrics(selection);
  }

  bool is_detail_metric(std::string_view metric) const override {
    return get_declared_name(metric) != metric;
  }

  SelftestExperiments make_selftest_experiments(const Device& device) const override {
    return make_custom_selftest_experiments(device);
  }
};

}  // namespace

const ModelType& get_custom_model_type() {
  static const CustomModelType type;
  return type;
}

}  // namespace learnsim

#include "host/models/network/setup_checks.h"

#include <fmt/format.h>

#include "kernels/network/core/losses.h"

namespace learnsim {

void check_regression_keys(const NetworkSetup& setup) {
  if (!setup.config.regression) return;
  const auto reject_if = [](bool needs_classes, const Settings& settings, std::string_view key,
                            std::string_view fix) {
    if (!needs_classes) return;
    settings.throw_key_error(key,
                             fmt::format(R"({} needs classes, and targets = "real" has none; {})",
                                         to_text(settings.get_value(key)), fix));
  };
  const Settings& settings = setup.settings;
  reject_if(
      settings.is_specified("loss") && settings.get_string("loss") != network::SquaredError::kName,
      settings, "loss", "remove it");
  reject_if(setup.config.metrics.online_accuracy, settings, "metrics",
            "replace online_accuracy by online_loss");
  reject_if(settings.get_string("class_order") != "fixed", settings, "class_order", "remove it");
  reject_if(setup.split, settings, "tasks", "set permuted = true, or use [[phase]] tables");
  reject_if(setup.scenario == Scenario::kTask || setup.scenario == Scenario::kClass, settings,
            "scenario", R"(use "domain")");
  for (const PhaseSetup& phase : setup.phases)
    reject_if(phase.labels.has_value(), phase.settings, "classes", "remove it");
}

void check_common_keys(const NetworkSetup& setup) {
  const Settings& settings = setup.settings;
  if (setup.data.balances_classes && settings.is_specified("save_weights") &&
      settings.get_bool("save_weights")) {
    settings.throw_key_error(
        "class_order",
        "each trial's saved outputs would stand for other classes; remove it, or save_weights");
  }
  const network::MetricSettings& metrics = setup.config.metrics;
  if (!metrics.has_online_scores() || !settings.get_symbol_factor("threshold", "initial")) return;
  if (settings.has_value("threshold_metric")
          ? settings.get_string("threshold_metric").starts_with("online_")
          : !metrics.evaluation) {
    settings.throw_key_error("threshold",
                             "an online metric has no initial value; give the level as a number");
  }
}

void check_task_count(const NetworkSetup& setup) {
  const std::size_t phase_count = setup.phases.size();
  const bool has_tasks_key = setup.settings.is_specified("tasks");
  if (setup.scenario == Scenario::kNone && !has_tasks_key) return;
  const auto require_at_most = [&](std::size_t max_count, std::string_view condition,
                                   std::string_view alternative) {
    if (phase_count <= max_count) return;
    setup.settings.throw_key_error(
        has_tasks_key ? "tasks" : "scenario",
        fmt::format("takes at most {} phases{}, and there are {}; use fewer{}", max_count,
                    condition, phase_count, alternative));
  };
  if (setup.config.metrics.evaluation) {
    require_at_most(kMaxEvaluatedTaskCount, "",
                    R"(, or replace evaluation with metrics = ["online_loss"])");
  }
  // The cost of these grows with the number of tasks so far.
  if (setup.scenario == Scenario::kTask || setup.scenario == Scenario::kClass)
    require_at_most(kMaxEvaluatedTaskCount, " with their own outputs",
                    R"(, or scenario = "domain")");
  if (setup.joint || setup.config.replay.capacity > 0)
    require_at_most(kMaxEvaluatedTaskCount, setup.joint ? " with joint" : " with replay", "");
  require_at_most(kMaxTaskCount, "", "");
}

}  // namespace learnsim

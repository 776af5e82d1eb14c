#include "host/models/network/tasks.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <numeric>

#include "host/base/errors.h"

namespace learnsim {
namespace {

constexpr int kMaxOutputCount = 16'384;

std::vector<int> get_phase_classes(const NetworkSetup& setup, std::size_t index,
                                   const Dataset& dataset) {
  const PhaseSetup& phase = setup.phases[index];
  std::vector<int> classes(phase.labels ? phase.labels->size() : dataset.classes.size());
  std::ranges::iota(classes, 0);
  try {
    for (int& k : classes) {
      if (phase.labels)
        k = static_cast<int>(get_class_index(dataset, (*phase.labels)[k], "the list"));
    }
  } catch (const InputError& error) {
    phase.settings.throw_key_error("classes", error.what());
  }
  if (!setup.split) return classes;

  const std::size_t classes_per_task = classes.size() / setup.phases.size();
  if (classes_per_task * setup.phases.size() != classes.size()) {
    setup.settings.throw_key_error(
        "tasks", fmt::format("{} classes do not split into {} equal groups; choose "
                             "a divisor, or write a [[phase]] for each task",
                             classes.size(), setup.phases.size()));
  }
  const auto first = classes.begin() + static_cast<std::ptrdiff_t>(index * classes_per_task);
  return {first, first + static_cast<std::ptrdiff_t>(classes_per_task)};
}

// Throws InputError if a task's `class_count` is invalid for its head (its set of outputs).
void check_head(const NetworkSetup& setup, const PhaseSetup& phase, std::size_t class_count,
                std::size_t first_task_class_count) {
  if (setup.scenario != Scenario::kTask && setup.scenario != Scenario::kDomain) return;
  if (setup.config.regression) return;
  const char* key = setup.split ? "tasks" : "classes";
  if (class_count < 2) {
    phase.settings.throw_key_error(
        key,
        R"(a head with one class cannot misclassify; give each task two or more, or set scenario = "class")");
  }
  if (setup.scenario == Scenario::kDomain && class_count != first_task_class_count) {
    phase.settings.throw_key_error(
        key,
        fmt::format(
            R"(scenario "domain" shares one head, but phase 1 has {} classes and this has {}; give each phase the same number)",
            first_task_class_count, class_count));
  }
}

// Outputs are numbered in order of first appearance, so the active outputs are always a contiguous
// range.
void assign_outputs(TaskList& list, bool permuted, std::size_t class_count) {
  const std::vector<int> unassigned(class_count, network::kNotInTask);
  std::vector<int> assigned_indices = unassigned;
  for (TaskList::Entry& task : list.tasks) {
    if (permuted || list.scenario != Scenario::kClass) assigned_indices = unassigned;
    if (list.scenario == Scenario::kDomain) list.output_count = 0;
    task.view = static_cast<int>(list.views.size());
    network::Task& view = list.views.emplace_back(unassigned, permuted && task.view > 0);
    for (const int k : task.classes) {
      if (assigned_indices[k] == network::kNotInTask) assigned_indices[k] = list.output_count++;
      view.targets[k] = assigned_indices[k];
    }
    task.cumulative_output_count = list.output_count;
  }
}

}  // namespace

std::vector<network::OutputRange> TaskList::get_active_outputs(int started_task_count) const {
  std::vector<network::OutputRange> ranges(views.size(), {0, output_count});
  for (std::size_t view = 0; view < views.size(); ++view) {
    if (scenario == Scenario::kTask) {
      ranges[view] = {view == 0 ? 0 : tasks[view - 1].cumulative_output_count,
                      tasks[view].cumulative_output_count};
    } else if (scenario == Scenario::kClass) {
      const int seen_output_count = tasks[started_task_count - 1].cumulative_output_count;
      ranges[view].end =
          tasks[view].cumulative_output_count <= seen_output_count ? seen_output_count : 0;
    }
  }
  return ranges;
}

TaskList list_tasks(const NetworkSetup& setup, const Dataset& dataset) {
  TaskList list = {setup.scenario};
  std::map<std::vector<int>, int> assigned_indices;
  for (std::size_t index = 0; index < setup.phases.size(); ++index) {
    const std::vector<int> classes = get_phase_classes(setup, index, dataset);
    std::vector<int> task_key = classes;
    // With a shared head (one set of outputs for all tasks), the class order matters: [1, 0] swaps
    // the targets of [0, 1].
    if (setup.scenario != Scenario::kDomain) std::ranges::sort(task_key);
    if (setup.permuted) assigned_indices.clear();
    const auto [entry, is_new] =
        assigned_indices.emplace(task_key, static_cast<int>(list.tasks.size()));
    if (is_new) list.tasks.push_back({classes});
    list.phase_task_indices.push_back(entry->second);
    check_head(setup, setup.phases[index], classes.size(), list.tasks.front().classes.size());
  }
  if (setup.scenario == Scenario::kNone) {
    list.output_count = static_cast<int>(dataset.classes.size());
    std::vector<int>& targets =
        list.views.emplace_back(std::vector<int>(list.output_count)).targets;
    std::ranges::iota(targets, 0);
  } else {
    assign_outputs(list, setup.permuted, dataset.classes.size());
  }
  // In regression all examples have one class, and all tasks share the outputs.
  if (setup.config.regression) {
    list.output_count = static_cast<int>(dataset.target_count);
    return list;
  }
  if (list.output_count == 1) {
    setup.settings.throw_key_error(
        "scenario",
        "the tasks together have only one class, so no misclassification is possible; add another");
  }
  if (list.output_count > kMaxOutputCount) {
    setup.settings.throw_key_error(
        "scenario",
        fmt::format(
            "the tasks would need {} outputs, and the limit is {}; use fewer tasks or classes",
            list.output_count, kMaxOutputCount));
  }
  return list;
}

}  // namespace learnsim

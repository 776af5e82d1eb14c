// The classes of each phase, and the outputs that represent them in each scenario.
#pragma once

#include <vector>

#include "host/datasets/dataset.h"
#include "host/models/network/setup.h"

namespace learnsim {

// Classes are indices into Dataset::classes. Phases with the same classes have the same task,
// unless the tasks are permuted.
struct TaskList {
  struct Entry {
    std::vector<int> classes;         // in the configured order
    int view = 0;                     // index into `views`
    int cumulative_output_count = 0;  // outputs of this task and all earlier ones
  };

  Scenario scenario;
  std::vector<Entry> tasks = {};             // in order of first appearance
  std::vector<int> phase_task_indices = {};  // indexed like NetworkSetup::phases
  // A view is a task as passed to the training engines: a mapping from classes to target outputs.
  // Without a scenario, all tasks share one view.
  std::vector<network::Task> views = {};
  int output_count = 0;

  // Returns the active outputs of each view after the first `started_task_count` tasks have
  // started.
  std::vector<network::OutputRange> get_active_outputs(int started_task_count) const;
};

// Throws InputError if a class is missing from the data, or if the tasks are invalid for the
// scenario.
TaskList list_tasks(const NetworkSetup& setup, const Dataset& dataset);

}  // namespace learnsim

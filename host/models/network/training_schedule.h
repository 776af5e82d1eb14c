// A variant's phases and record steps, resolved against the dataset's classes and image counts.
#pragma once

#include <cstdint>
#include <vector>

#include "host/models/network/prepared_dataset.h"
#include "host/models/network/setup.h"
#include "kernels/network/core/trainer.h"

namespace learnsim {

// A class is an index into Dataset::classes. A cell is a (task, class) pair, numbered as in one
// trial's Scores::correct_counts. If the `scenario` key is not set, cells and classes are the same.
// The cell lists contain only cells that have evaluation images. Without evaluation, no cell counts
// as trained before.
struct ScheduledPhase {
  std::int64_t start = 0;
  std::int64_t end = 0;
  // `keep` is the fraction of hidden units that the first layer's gate (dropout rule) keeps.
  float keep = 1;
  bool scale_by_usage = false;
  int started_task_count = 0;  // tasks with a lower index have started by this phase
  bool has_new_class = false;
  std::vector<int> cells = {};
  std::vector<int> old_cells = {};  // trained on in an earlier phase, but not in this one
  std::vector<int> new_cells = {};  // not trained on before; equals `cells` if there are none

  // Returns the factor on the hidden units' outputs for an evaluation at `step`, counted from the
  // start of training.
  network::OutputScale get_output_scale(std::int64_t step) const {
    if (scale_by_usage && step > 0) return {1.0F / static_cast<float>(step), true};
    return {keep, false};
  }
};

struct TrainingSchedule {
  network::TrainingConfig config;
  std::vector<ScheduledPhase> phases = {};   // indexed like config.phases
  std::vector<std::vector<int>> tasks = {};  // the cells of each task
  std::vector<std::int64_t> record_steps = {};
};

// Throws InputError if the dataset cannot support `setup`, or if a size exceeds its limit.
TrainingSchedule make_training_schedule(const NetworkSetup& setup, const PreparedDataset& prepared);

}  // namespace learnsim

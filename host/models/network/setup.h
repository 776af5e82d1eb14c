// The network model's settings, as far as they can be resolved before the dataset is loaded.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "host/config/settings.h"
#include "host/models/network/data_choice.h"
#include "host/models/network/keys.h"
#include "kernels/network/core/training_config.h"

namespace learnsim {

struct PhaseSetup {
  Settings settings;  // for reporting errors that depend on the dataset
  std::optional<std::vector<std::int64_t>> labels =
      {};                   // in the user's order; empty means all labels
  std::int64_t length = 0;  // in epochs if training_phase.shuffled, and otherwise in steps
  network::Phase training_phase = {};  // start_step, pools and active_outputs are set later
  // Whether evaluation multiplies each unit's output by the fraction of steps in which dropout kept
  // it, instead of by `keep`.
  bool scale_by_usage = false;
};

struct NetworkSetup {
  Settings settings;
  DataChoice data = {};
  network::TrainingConfig config = {};  // the image size, outputs, tasks and phases are set later
  std::vector<PhaseSetup> phases = {};
  Scenario scenario = Scenario::kNone;
  bool split = false;     // whether one list of labels is partitioned among the phases
  bool permuted = false;  // whether each phase after the first permutes the pixels
  bool joint = false;     // whether all tasks are trained together, in a single phase
  // The number of steps after a phase switch over which unit usage and weight change are measured.
  std::int64_t mechanism_steps = 0;

  // Whether records include the accuracy on each class of the evaluation images.
  bool has_class_accuracies() const { return config.metrics.evaluation && !config.regression; }
  // Whether each phase switch gets densely spaced records and its own measures.
  bool has_switch_measures() const { return scenario == Scenario::kNone && has_class_accuracies(); }
};

NetworkSetup read_network_setup(const Settings& settings);

}  // namespace learnsim

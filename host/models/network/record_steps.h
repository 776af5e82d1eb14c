// Chooses the steps at which a network is evaluated. Each evaluation is a "record", and a "switch"
// is the start of any phase after the first.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "host/models/network/training_schedule.h"

namespace learnsim {

// Returns the number of images that one record evaluates. An image counts once per task that
// includes it.
double count_images_per_record(const network::TrainingConfig& config,
                               const PreparedDataset& prepared);

// All fields of `schedule` except record_steps must be set.
std::vector<std::int64_t> choose_record_steps(const NetworkSetup& setup,
                                              const TrainingSchedule& schedule,
                                              const PreparedDataset& prepared);

// Returns a note if the records are too sparse to measure the forgetting after a switch.
std::vector<std::string> get_record_step_notes(const TrainingSchedule& schedule);

}  // namespace learnsim

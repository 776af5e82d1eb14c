// The key `metrics`, and the metrics other than evaluation that it selects. They describe training
// itself, and need no evaluation images.
#pragma once

#include <vector>

#include "host/config/key.h"
#include "host/config/settings.h"
#include "host/execution/simulator.h"
#include "kernels/network/core/training_config.h"

namespace learnsim {

std::vector<Key> make_metric_keys();
network::MetricSettings read_metric_settings(const Settings& settings);

// The columns of one record, without their step.
std::vector<Column> list_training_metrics(const network::TrainingConfig& config);

// Appends one trial's value of each of those columns.
void append_training_metrics(const network::TrainingConfig& config,
                             const network::Measurements& measurements,
                             std::vector<double>& values);

}  // namespace learnsim

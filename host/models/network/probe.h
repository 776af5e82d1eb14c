// The network model's probe: checks one device's network kernels against the CPU reference.
#pragma once

#include <memory>
#include <span>
#include <string>

#include "host/execution/simulator.h"
#include "host/models/network/training_schedule.h"

namespace learnsim {

network::Engine select_engine(const Device& device, const network::TrainingConfig& config);

// On the CPU, there must be one variant and one trial.
std::unique_ptr<network::Trainer> make_trainer(
    const Device& device, std::span<const network::TrainingConfig> variants,
    const network::TrainingData& data, const TrialRequest& trials,
    const network::PollCallback& poll = [] {});

inline std::unique_ptr<network::Trainer> make_trainer(
    const Device& device, const network::TrainingConfig& config, const network::TrainingData& data,
    const TrialRequest& trials, const network::PollCallback& poll = [] {}) {
  return make_trainer(device, std::span(&config, 1), data, trials, poll);
}

// Throws MachineError if `device` and `reference` differ by more than rounding error in any
// distinct kind of phase.
void probe_network(const Device& device, const Device& reference, const TrainingSchedule& schedule,
                   const PreparedDataset& dataset);

// A cache key for probe results. It is equal for configurations that differ only in values that
// affect neither the choice of kernels nor their shapes.
std::string get_kernel_signature(const network::TrainingConfig& config);

}  // namespace learnsim

// Snapshotters that save or restore a simulation's state without a runner.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include "host/execution/state_encoding.h"

namespace learnsim {

// Saves the state at every offer.
struct RecordingSnapshotter final : Snapshotter {
  void offer(double trial_steps, const StateTransfer& transfer) override {
    states.emplace_back(trial_steps, save_state(transfer));
  }

  std::vector<std::pair<double, std::string>> states;
};

struct RestoringSnapshotter final : Snapshotter {
  explicit RestoringSnapshotter(std::string stored_state) : state(std::move(stored_state)) {}

  void restore(const StateTransfer& transfer) override { load_state(state, transfer); }

  std::string state;
};

}  // namespace learnsim

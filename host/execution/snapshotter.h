// The interface through which a simulation saves and restores the state of its unfinished trials.
#pragma once

#include <cstddef>
#include <functional>
#include <vector>

#include "host/base/array.h"
#include "kernels/common/state_archive.h"

namespace learnsim {

// Lists everything that the rest of a simulation depends on, including the records so far.
using StateTransfer = std::function<void(StateArchive&)>;

// A state is restored only for the same variants, trials, kind of device and learnsim source code.
// This base class stores nothing.
class Snapshotter {
 public:
  virtual ~Snapshotter() = default;

  // Call this once, before the first step. If there is a stored state, loads it with `transfer`.
  // The simulation must let InvalidStateError propagate.
  virtual void restore(const StateTransfer& /*transfer*/) {}

  // Call this several times a second, wherever `transfer` can run. It returns at once unless a
  // checkpoint is being taken. `trial_steps` is the work done since the first step.
  virtual void offer(double /*trial_steps*/, const StateTransfer& /*transfer*/) {}
};

inline Snapshotter null_snapshotter;

// Transfers the weights of `trial_count` trials. `arrays` has the form of
// Simulator::get_weight_arrays(), and loading resizes it.
void transfer_weight_arrays(StateArchive& archive, std::vector<Array>& arrays,
                            std::size_t trial_count);

}  // namespace learnsim

// Shared state through which workers report progress to the coordinating thread and receive a stop
// request.
#pragma once

#include <atomic>

#include "host/base/errors.h"

namespace learnsim {

class Progress {
 public:
  Progress() = default;
  // Creates a child for recomputed work, which must not be counted twice. The child obeys a stop
  // request to `parent`, but does not add to the parent's count.
  explicit Progress(const Progress* parent) : parent_(parent) {}

  // Adds `completed_trial_steps` to the count; a trial-step is one step of one trial. A simulation
  // calls this several times a second. Throws Interrupted after request_stop().
  void advance(double completed_trial_steps) {
    // Polling with 0 must not contend for the counter's cache line.
    if (completed_trial_steps != 0) trial_steps_ += completed_trial_steps;
    if (parent_->is_stop_requested_) throw Interrupted();
  }

  void request_stop() { is_stop_requested_ = true; }
  double get_trial_steps() const { return trial_steps_; }

 private:
  const Progress* parent_ = this;
  std::atomic<double> trial_steps_ = 0;
  std::atomic<bool> is_stop_requested_ = false;
};

}  // namespace learnsim

// Defers the signals that would terminate Python until every run has stored its finished trials.
#pragma once

namespace learnsim::python {

// While any instance exists, on any thread, each of kStopSignals that has its default action is
// only recorded. If such a signal has arrived, no destructor returns: the destructor of the last
// instance sends the signal again, which terminates the process. learnsim/_signals.py defers the
// signals that have Python handlers.
class TerminationGuard {
 public:
  TerminationGuard();
  TerminationGuard(const TerminationGuard&) = delete;
  TerminationGuard& operator=(const TerminationGuard&) = delete;
  ~TerminationGuard();

  static bool is_signal_pending();
};

}  // namespace learnsim::python

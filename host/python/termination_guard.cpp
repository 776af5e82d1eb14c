#include "host/python/termination_guard.h"

#include <unistd.h>

#include <atomic>
#include <cstdlib>
#include <mutex>

#include "host/base/stop_signals.h"

namespace learnsim::python {
namespace {

std::mutex mutex;
int guard_count = 0;
std::atomic<pid_t> guarded_process_id = 0;
std::atomic<int> pending_signal = 0;

[[noreturn]] void terminate_by_signal(int signal) {
  std::signal(signal, SIG_DFL);
  kill(getpid(), signal);
  std::_Exit(128 + signal);  // PID 1 in a container ignores signals that have no handler
}

void record_signal(int signal) {
  // A forked child inherits this handler but has no run to save, so it terminates at once.
  if (getpid() != guarded_process_id) terminate_by_signal(signal);
  pending_signal = signal;
}

void replace_handlers(sighandler_t expected, sighandler_t replacement) {
  for (const int signal : kStopSignals) {
    struct sigaction action = {};
    sigaction(signal, nullptr, &action);
    if (action.sa_handler == expected) std::signal(signal, replacement);
  }
}

}  // namespace

TerminationGuard::TerminationGuard() {
  const std::lock_guard lock(mutex);
  if (guarded_process_id.exchange(getpid()) != getpid()) guard_count = 0;
  ++guard_count;
  replace_handlers(SIG_DFL, record_signal);
}

TerminationGuard::~TerminationGuard() {
  {
    const std::lock_guard lock(mutex);
    if (--guard_count == 0) {
      replace_handlers(record_signal, SIG_DFL);
      if (is_signal_pending()) terminate_by_signal(pending_signal);
    }
  }
  while (is_signal_pending()) pause();
}

bool TerminationGuard::is_signal_pending() { return pending_signal != 0; }

}  // namespace learnsim::python

// Progress output and interrupt handling.
#pragma once

#include <chrono>
#include <string>
#include <string_view>

namespace learnsim::cli {

// Installs handlers so that SIGINT and each of kStopSignals make check_interrupt() throw
// Interrupted. Another SIGINT, at least one second later, kills the process. SIGPIPE and SIGXFSZ
// are ignored, so a closed pipe or an exceeded file size limit becomes a write error.
void install_interrupt_handlers();
void check_interrupt();

// While the deadline is enabled, a process that is still running 1.5 s or more after a stop signal
// prints `message` and exits with kExitInterrupted. This bounds the interrupt latency of operations
// that do not poll, such as decoding a large checkpoint. Enable it only while an abrupt exit loses
// no work.
void enable_exit_deadline(std::string message);
void disable_exit_deadline();

// Formats 1.23e6 as "1.23 M".
std::string format_with_si_prefix(double value);

// Returns text such as " 37%  1.23 M trial-steps/s  12 min left".
std::string format_progress(double done, double total, double seconds, std::string_view unit);

// Prints progress to standard error. On a terminal it redraws one line; otherwise it appends a line
// every 30 s.
class ProgressLine {
 public:
  explicit ProgressLine(std::string unit);
  ProgressLine(const ProgressLine&) = delete;
  ProgressLine& operator=(const ProgressLine&) = delete;
  ~ProgressLine();

  // Throws Interrupted after Ctrl-C.
  void update(double done, double total);

 private:
  std::string unit_;
  bool is_terminal_;
  std::chrono::steady_clock::time_point start_time_ = std::chrono::steady_clock::now();
  double last_print_seconds_ = 0;  // relative to start_time_
};

}  // namespace learnsim::cli

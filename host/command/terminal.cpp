#include "host/command/terminal.h"

#include <fmt/format.h>
#include <unistd.h>

#include <atomic>
#include <cmath>
#include <csignal>
#include <cstdint>
#include <cstdio>
#include <ctime>
#include <forward_list>
#include <utility>

#include "host/base/errors.h"
#include "host/base/stop_signals.h"
#include "host/command/exit_status.h"

namespace learnsim::cli {
namespace {

constexpr const char* kClearLine = "\r\033[K";

std::atomic<std::int64_t> first_signal_time = 0;  // in steady-clock nanoseconds

std::atomic<const std::string*> deadline_message = nullptr;  // null if disabled
timer_t deadline_timer;

void handle_deadline(int /*signal*/) {
  const std::string* message = deadline_message;
  if (message == nullptr) return;
  [[maybe_unused]] const ssize_t count = write(STDERR_FILENO, message->data(), message->size());
  _exit(kExitInterrupted);
}

// The timer is periodic, because the deadline may be enabled after the first expiration.
void start_deadline_timer() {
  const itimerspec schedule = {.it_interval = {0, 100'000'000}, .it_value = {1, 500'000'000}};
  timer_settime(deadline_timer, 0, &schedule, nullptr);
}

// mpirun, timeout(1) and a closing terminal each deliver one signal twice. The duplicate must not
// kill the process before it saves a checkpoint, so only a SIGINT that arrives at least one second
// after the first signal is fatal.
void handle_stop_signal(int signal) {
  const std::int64_t current_time =
      std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
  std::int64_t first_time = 0;
  if (first_signal_time.compare_exchange_strong(first_time, current_time))
    return start_deadline_timer();
  if (signal != SIGINT || current_time - first_time < std::nano::den) return;
  std::signal(SIGINT, SIG_DFL);
  std::raise(SIGINT);
}

std::string format_duration(double seconds) {
  if (seconds < 100) return fmt::format("{:.0f} s", std::ceil(seconds));
  if (seconds < 6000) return fmt::format("{:.0f} min", seconds / 60);
  if (seconds < 172800) return fmt::format("{:.1f} h", seconds / 3600);
  return fmt::format("{:.0f} days", seconds / 86400);
}

}  // namespace

void install_interrupt_handlers() {
  std::signal(SIGRTMIN, handle_deadline);
  sigevent event = {};
  event.sigev_notify = SIGEV_SIGNAL;
  event.sigev_signo = SIGRTMIN;
  timer_create(CLOCK_MONOTONIC, &event, &deadline_timer);

  std::signal(SIGINT, handle_stop_signal);
  for (const int signal : kStopSignals) {
    // Keep ignoring SIGHUP under nohup.
    if (signal != SIGHUP || std::signal(signal, SIG_IGN) != SIG_IGN)
      std::signal(signal, handle_stop_signal);
  }
  for (const int signal : {SIGPIPE, SIGXFSZ}) std::signal(signal, SIG_IGN);
}

void check_interrupt() {
  if (first_signal_time != 0) throw Interrupted();
}

void enable_exit_deadline(std::string message) {
  // Never freed, because the signal handler may read a message on another thread, even during
  // exit().
  static auto& messages = *new std::forward_list<std::string>;
  deadline_message = &messages.emplace_front(std::move(message));
}

void disable_exit_deadline() { deadline_message = nullptr; }

std::string format_with_si_prefix(double value) {
  for (const char* prefix : {"", " k", " M", " G"}) {
    if (value < 999.5) return fmt::format("{:.3g}{}", value, prefix);
    value /= 1000;
  }
  return fmt::format("{:.3g} T", value);
}

std::string format_progress(double done, double total, double seconds, std::string_view unit) {
  const double rate = done / seconds;
  return fmt::format("{:3.0f}%  {} {}/s  {} left", std::floor(100 * done / total),
                     format_with_si_prefix(rate), unit, format_duration((total - done) / rate));
}

ProgressLine::ProgressLine(std::string unit)
    : unit_(std::move(unit)), is_terminal_(isatty(STDERR_FILENO) != 0) {}

ProgressLine::~ProgressLine() {
  if (is_terminal_ && last_print_seconds_ > 0) std::fputs(kClearLine, stderr);
}

void ProgressLine::update(double done, double total) {
  check_interrupt();
  const double seconds =
      std::chrono::duration<double>(std::chrono::steady_clock::now() - start_time_).count();
  if (done <= 0 || done >= total || seconds - last_print_seconds_ < (is_terminal_ ? 0.09 : 30))
    return;
  last_print_seconds_ = seconds;
  const std::string text = format_progress(done, total, seconds, unit_);
  // Unlike fmt::print, fputs does not throw, so the run continues if its log cannot be written.
  std::fputs((is_terminal_ ? kClearLine + text : text + '\n').c_str(), stderr);
}

}  // namespace learnsim::cli

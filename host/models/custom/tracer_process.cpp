// Starts the Python subprocess that converts a model to IR (the tracer), and exchanges
// length-prefixed frames with it. MachineError reports a failure of the environment, not of the
// input.
#include "host/models/custom/tracer_process.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <poll.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>
#include <cstdint>
#include <cstdlib>
#include <memory>
#include <span>
#include <system_error>
#include <utility>

#include "host/base/embedded.h"
#include "host/base/errors.h"
#include "host/compiler/cache.h"

namespace learnsim {

// python/learnsim/_tracer/*.py and python/learnsim/_model_*.py
std::span<const EmbeddedFile> get_tracer_modules();
std::span<const EmbeddedFile> get_model_server_modules();

namespace {

// In the form that compile_modules() of _model_process.py takes.
std::string join_embedded_modules() {
  std::string text;
  for (const auto& [prefix, modules] : {std::pair{"learnsim/_tracer/", get_tracer_modules()},
                                        {"learnsim/", get_model_server_modules()}}) {
    for (const EmbeddedFile& module : modules)
      text += fmt::format("{0}{1}{3}{2}{3}", prefix, module.name, module.text, '\0');
  }
  return text;
}

class TracerProcess {
 public:
  explicit TracerProcess(Poll poll) : poll_(std::move(poll)) {}
  TracerProcess(const TracerProcess&) = delete;
  TracerProcess& operator=(const TracerProcess&) = delete;
  ~TracerProcess() {
    if (pid_ > 0) stop_process();
    if (socket_ >= 0) close(socket_);
  }

  void start() {
    spawn_interpreter();
    if (const std::string reason = receive_frame(); !reason.empty()) throw_unusable_error(reason);
    const std::string python_version = receive_frame();
    const std::string modules = join_embedded_modules();
    const std::string bytecode = compiler::get_or_compile(
        python_version + modules, [&] { return send_request(modules); }, poll_);
    send_frame("");
    send_frame(bytecode);
    is_ready_ = true;
  }

  std::string send_request(std::string_view request) {
    send_frame(request);
    return receive_frame();
  }

 private:
  static constexpr int kChildSocket = 3;

  [[noreturn]] void throw_unusable_error(std::string_view reason) const {
    throw MachineError(
        fmt::format("a custom model needs Python with NumPy, and {} {}, or set LEARNSIM_PYTHON to "
                    "an interpreter that has it",
                    interpreter_, reason));
  }

  void spawn_interpreter() {
    if (const char* name = std::getenv("LEARNSIM_PYTHON"); name != nullptr && *name != '\0')
      interpreter_ = name;
    std::array<int, 2> sockets{};
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, sockets.data()) != 0)
      throw std::system_error(errno, std::generic_category(), "cannot create a socket pair");
    socket_ = sockets[0];

    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, sockets[1], kChildSocket);
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawn_file_actions_adddup2(&actions, STDERR_FILENO, STDOUT_FILENO);
    std::string script(
        std::ranges::find(get_model_server_modules(), "_model_process", &EmbeddedFile::name)->text);
    // -u keeps the user's output from being lost when the process is killed.
    std::string options = "-uc";
    const std::array<char*, 4> arguments = {interpreter_.data(), options.data(), script.data()};
    const int error =
        posix_spawnp(&pid_, interpreter_.c_str(), &actions, nullptr, arguments.data(), environ);
    posix_spawn_file_actions_destroy(&actions);
    close(sockets[1]);
    if (error == 0) return;
    pid_ = 0;
    throw_unusable_error(fmt::format("cannot be started ({}); install python3 and python3-numpy",
                                     std::generic_category().message(error)));
  }

  // Returns the wait status.
  int stop_process() {
    kill(pid_, SIGKILL);
    int status = 0;
    while (waitpid(pid_, &status, 0) < 0 && errno == EINTR) {
    }
    pid_ = 0;
    return status;
  }

  [[noreturn]] void throw_exit_error() {
    // Python closes the socket shortly before it exits, so wait briefly for its exit status.
    for (int attempt = 0; attempt < 100 && is_running(); ++attempt) usleep(10'000);
    const int status = stop_process();
    // Ctrl-C reaches both processes, and must be reported as an interruption.
    if (poll_) poll_();
    const std::string cause = WIFSIGNALED(status)
                                  ? fmt::format("was killed by signal {}", WTERMSIG(status))
                                  : fmt::format("exited with status {}", WEXITSTATUS(status));
    if (!is_ready_) throw_unusable_error(cause + "; install Python 3.11 or later");
    throw MachineError(fmt::format("{} {} while it ran the model's code", interpreter_, cause));
  }

  bool is_running() const {
    siginfo_t info{};
    return waitid(P_PID, pid_, &info, WEXITED | WNOHANG | WNOWAIT) == 0 && info.si_pid == 0;
  }

  // Calls `transfer(offset)`, which is send() or recv(), until it has transferred `size` bytes.
  void transfer_bytes(std::size_t size, short event, const auto& transfer) {
    constexpr int kPollMilliseconds = 50;
    for (std::size_t offset = 0; offset < size;) {
      const ssize_t count = transfer(offset);
      if (count > 0) {
        offset += count;
        continue;
      }
      if (count == 0 || (errno != EAGAIN && errno != EINTR)) throw_exit_error();
      pollfd descriptor = {socket_, event, 0};
      ::poll(&descriptor, 1, kPollMilliseconds);
      if (poll_) poll_();
    }
  }

  void send_frame(std::string_view frame) {
    const std::uint64_t size = frame.size();
    for (const std::string_view bytes :
         {{reinterpret_cast<const char*>(&size), sizeof(size)}, frame}) {
      transfer_bytes(bytes.size(), POLLOUT, [&](std::size_t offset) {
        return send(socket_, &bytes[offset], bytes.size() - offset, MSG_DONTWAIT | MSG_NOSIGNAL);
      });
    }
  }

  std::string receive_frame() {
    std::uint64_t size = 0;
    receive_bytes({reinterpret_cast<char*>(&size), sizeof(size)});
    std::string frame(size, '\0');
    receive_bytes(frame);
    return frame;
  }

  void receive_bytes(std::span<char> bytes) {
    transfer_bytes(bytes.size(), POLLIN, [&](std::size_t offset) {
      return recv(socket_, &bytes[offset], bytes.size() - offset, MSG_DONTWAIT);
    });
  }

  Poll poll_;
  std::string interpreter_ = "python3";
  pid_t pid_ = 0;
  int socket_ = -1;
  bool is_ready_ = false;
};

}  // namespace

SourceInterpreter start_tracer_process(Poll poll) {
  const auto process = std::make_shared<TracerProcess>(std::move(poll));
  process->start();
  return [process](std::string_view request) { return process->send_request(request); };
}

}  // namespace learnsim

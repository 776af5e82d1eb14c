// Starts a child process, captures its output and waits for its exit.
#include "host/base/subprocess.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <csignal>
#include <string_view>
#include <system_error>
#include <thread>

#include "host/base/atomic_file.h"

namespace learnsim {
namespace {

std::vector<char*> to_c_strings(const std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  pointers.reserve(strings.size() + 1);
  for (const std::string& text : strings) pointers.push_back(const_cast<char*>(text.c_str()));
  pointers.push_back(nullptr);
  return pointers;
}

std::vector<std::string> merge_environment(const std::vector<std::string>& overrides) {
  std::vector<std::string> merged = overrides;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    const std::string_view prefix = text.substr(0, text.find('=') + 1);
    if (std::ranges::none_of(overrides, [&](const auto& item) { return item.starts_with(prefix); }))
      merged.emplace_back(text);
  }
  return merged;
}

// The child leads a new process group, so that one signal reaches its descendants too.
pid_t spawn_process_group(const std::vector<std::string>& arguments,
                          const std::vector<std::string>& environment, int output_fd) {
  const std::vector<char*> argv = to_c_strings(arguments);
  const std::vector<char*> envp = to_c_strings(environment);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, output_fd, STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, output_fd, STDERR_FILENO);
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t signals;
  sigemptyset(&signals);
  posix_spawnattr_setsigmask(&attributes, &signals);
  sigfillset(&signals);
  posix_spawnattr_setsigdefault(&attributes, &signals);
  posix_spawnattr_setflags(&attributes,
                           POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
  pid_t pid = 0;
  const int error = posix_spawnp(&pid, argv[0], &actions, &attributes, argv.data(), envp.data());
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) throw std::system_error(error, std::generic_category());
  return pid;
}

std::optional<int> wait_for_exit(pid_t pid, const Poll& poll) {
  int status = 0;
  pid_t waited_pid = 0;
  try {
    while ((waited_pid = waitpid(pid, &status, WNOHANG)) == 0) {
      if (poll) poll();
      std::this_thread::sleep_for(std::chrono::milliseconds(2));
    }
  } catch (...) {
    kill(-pid, SIGKILL);
    while (waitpid(pid, nullptr, 0) < 0 && errno == EINTR) {
    }
    throw;
  }
  if (waited_pid < 0) return std::nullopt;
  return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

}  // namespace

SubprocessResult run_subprocess(const std::vector<std::string>& arguments,
                                const std::vector<std::string>& environment, const Poll& poll) {
  const FileDescriptor output(memfd_create("learnsim-output", MFD_CLOEXEC));
  const pid_t pid = spawn_process_group(arguments, merge_environment(environment), output.get_fd());
  const std::optional<int> exit_status = wait_for_exit(pid, poll);
  return {exit_status, output.read_all()};
}

}  // namespace learnsim

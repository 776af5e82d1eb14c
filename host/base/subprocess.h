// Runs another program, without a shell and without changing this process's signal handling.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "host/base/workers.h"

namespace learnsim {

struct SubprocessResult {
  // 128 + n if signal n ended the program. Empty if the status is lost, as it is when the process
  // that embeds learnsim ignores SIGCHLD or reaps every child.
  std::optional<int> exit_status;
  std::string output;  // standard output and standard error together
};

// Runs arguments[0], searched on PATH, with an empty standard input. `environment` has NAME=VALUE
// entries that override this process's. If `poll` throws, the program and its descendants are
// killed. Throws std::system_error if the program cannot be started.
SubprocessResult run_subprocess(const std::vector<std::string>& arguments,
                                const std::vector<std::string>& environment, const Poll& poll);

}  // namespace learnsim

// The exit statuses, which docs/commands.md documents.
#pragma once

namespace learnsim::cli {

enum ExitStatus {
  kExitSuccess = 0,
  kExitTheoryMismatch = 1,  // with --check, a variant's simulation disagrees with the theory
  kExitInputError = 2,      // an argument, an experiment or a file is invalid
  kExitMachineError = 3,    // the environment failed: a device, the disk or the network
  kExitInterrupted = 130,
};

}  // namespace learnsim::cli

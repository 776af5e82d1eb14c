// The command-line interface that learnsim and learnsim-mpi share.
#pragma once

namespace learnsim::cli {

// commands.h defines these. Including it would make main() take seconds to compile.
struct Launcher;
struct RunArguments;

// Executes the command, prints any error, and returns the exit status.
int run_program(int argc, char** argv, const Launcher& launcher);
// The same, on this process's devices.
int run_program(int argc, char** argv);

// Parses the arguments of `run` without executing it. Throws InputError for any other command.
RunArguments parse_run_arguments(int argc, char** argv);

}  // namespace learnsim::cli

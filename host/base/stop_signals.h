// The signals with which schedulers, terminals and rlimits ask a job to stop.
#pragma once

#include <array>
#include <csignal>

namespace learnsim {

// SIGINT is not among them, since each front end has its own handling of Ctrl-C.
inline constexpr std::array kStopSignals = {SIGTERM, SIGHUP,  SIGUSR1, SIGUSR2,
                                            SIGXCPU, SIGALRM, SIGPWR};

}  // namespace learnsim

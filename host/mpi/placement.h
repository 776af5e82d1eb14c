// Assigns a node's cores and GPUs to its ranks.
#pragma once

#include <vector>

#include "host/command/commands.h"
#include "host/execution/device.h"
#include "host/mpi/communicator.h"

namespace learnsim::mpi {

// By default, Open MPI's mpirun binds each rank to one core or socket, which suits a
// single-threaded program. Unless the user requested a binding, this gives the rank mpirun's own
// affinity mask. Collective: every rank must call it.
void undo_default_binding(const Communicator& world);

// Collective. Returns this rank's devices. If any rank has no device, or only some ranks have a
// GPU, it throws the same error on every rank.
std::vector<Device> choose_rank_devices(const Communicator& world,
                                        const cli::DeviceOptions& options);

}  // namespace learnsim::mpi

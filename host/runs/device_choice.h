// Resolves `--device auto` as far as the experiment and its checkpoint decide it. This does not
// initialize CUDA.
#pragma once

#include <string>

#include "host/runs/runs.h"

namespace learnsim {

// Returns the device to request from choose_devices(). That is `requested_device`, unless it is
// "auto" and either of these applies, in which case `report` may be called with the reason:
// - The run resumes trials from one kind of device, which it then keeps.
// - The whole experiment is too small to amortize CUDA's start-up. This does not depend on the
// shard,
//   the machine or any timing, so all shards agree.
std::string resolve_auto_device(const std::string& requested_device, const Study& study,
                                const RunOptions& options, const WarningCallback& report);

}  // namespace learnsim

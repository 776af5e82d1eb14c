// The linear model's probe: validates a kernel on `device` against the `reference` device, before a
// run uses it.
#pragma once

#include "host/execution/device.h"
#include "host/models/linear/keys.h"

namespace learnsim {

// The check depends only on the variant's KernelKey and precision. Throws MachineError on a
// mismatch.
void probe_linear(const LinearSetup& setup, const Device& device, const Device& reference);

}  // namespace learnsim

// The Python subprocess that runs the embedded tracer. python/learnsim/_model_process.py describes
// the protocol.
// The tracer is the Python code that converts a model's functions to the compiler's IR.
// MachineError reports a failure of the environment, not of the input.
#pragma once

#include "host/base/workers.h"
#include "host/config/model_source.h"

namespace learnsim {

// Starts the interpreter that LEARNSIM_PYTHON names, or else python3. Its standard output goes to
// standard error. It is killed when the last copy of the result is destroyed. `poll` is called
// while waiting for it. Throws MachineError if Python or NumPy is missing.
SourceInterpreter start_tracer_process(Poll poll);

}  // namespace learnsim

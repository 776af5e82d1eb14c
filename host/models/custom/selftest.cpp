// The custom model that `learnsim selftest` runs. The probe experiment compares short runs with the
// CPU's, and the theory experiment compares means with their exact values.
#include "host/models/custom/selftest.h"

#include <fmt/format.h>

#include "host/base/errors.h"
#include "host/compiler/toolchain.h"
#include "host/models/custom/tracer_process.h"

namespace learnsim {
namespace {

constexpr std::string_view kSelftestSourceName = "<selftest>";

// Gradient descent towards a teacher, for D = W - teacher and Gaussian inputs. A step multiplies
// the mean of each |row of D|² by 1 - 2 eta + (inputs + 2) eta², and adds the teacher's noise.
constexpr std::string_view kSelftestSource = R"(
import numpy as np

def init(state, p, rng):
    state.d = rng.normal(size=(p.outputs, p.inputs))
    state.visits = np.zeros(3)

def step(state, p, rng, t):
    x = rng.normal(size=p.inputs)
    residual = state.d @ x + p.noise * rng.normal(size=p.outputs)
    state.d -= p.rate / p.inputs * np.outer(residual, x)
    state.visits[rng.integers(3)] += 2 * rng.random()
    return {"activity": np.mean(np.tanh(residual) ** 2)}

def record(state, p):
    return {"error": np.mean(state.d**2), "visits": state.visits}

def theory(p, steps):
    eta = p.rate / p.inputs
    factor = 1 - 2 * eta + (p.inputs + 2) * eta**2
    floor = (eta * p.noise) ** 2 / (1 - factor)
    return {
        "error": floor + (1 - floor) * factor**steps,
        "visits": np.outer(steps, np.full(3, 1 / 3)),
    }

parameters = {"outputs": 7, "inputs": 5, "rate": 0.1, "noise": 0.5}
)";

// These state sizes cover every mapping of trials to SIMD lanes and GPU threads.
constexpr const char* kSelftestProbeKeys = R"(
sweep."parameters.outputs, parameters.inputs" = [[1, 2], [17, 10], [40, 33], [300, 250]]
sweep.precision = ["single", "double"]
)";

constexpr const char* kSelftestTheoryKeys = R"(
trials = 5000
steps = 80
record_every = 20
sweep.parameters.rate = [0.1, 0.2]
)";

// Throws MachineError if Python, NumPy or a compiler for `device` is missing.
void require_toolchain(const Device& device) {
  const Poll poll = [] {};
  start_tracer_process(poll);
  const auto make_empty_entry = [](std::string_view qualifier) {
    return fmt::format("extern \"C\" {} void {}(int) {{}}\n", qualifier, compiler::kEntryName);
  };
  compiler::load_cpu_entry(make_empty_entry(""), device.isa, poll);
  if (device.gpu) compiler::load_gpu_entry(make_empty_entry("__global__"), *device.gpu, poll);
}

}  // namespace

std::string_view find_selftest_source(std::string_view name) {
  return name == kSelftestSourceName ? kSelftestSource : "";
}

SelftestExperiments make_custom_selftest_experiments(const Device& device) {
  try {
    require_toolchain(device);
  } catch (const MachineError& error) {
    return {.skip_reason = error.what()};
  }
  const std::string header = fmt::format("model = 'custom'\nsource = '{}'", kSelftestSourceName);
  return {.probe_toml = header + kSelftestProbeKeys, .theory_toml = header + kSelftestTheoryKeys};
}

}  // namespace learnsim

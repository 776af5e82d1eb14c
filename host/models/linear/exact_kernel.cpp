#include "host/models/linear/exact_kernel.h"

#include <fmt/format.h>

#include <algorithm>
#include <boost/core/demangle.hpp>
#include <cstdlib>
#include <map>
#include <optional>
#include <string>
#include <typeinfo>
#include <vector>

#include "host/base/errors.h"
#include "host/compiler/kernel_headers.h"
#include "host/compiler/toolchain.h"
#include "host/models/linear/simulation.h"
#include "kernels/linear/cuda/shape_selection.h"
#include "kernels/linear/rules.h"

namespace learnsim {
namespace {

// Returns nothing if the variant needs no exact kernel: it has a precompiled one, or is too large
// for registers.
std::optional<linear::RegisterShape> find_compilable_shape(const LinearSetup& setup) {
  const linear::KernelKey kernel_key = get_kernel_key(setup.problem);
  if (linear::has_precompiled_exact_kernel(kernel_key, setup.get_real_bytes())) return {};
  return linear::select_register_shape(kernel_key, setup.get_real_bytes());
}

// Estimates the time of the precompiled kernel on a GPU for data centres, for `variants` that share
// it. A few long trials are limited by the speed of one thread.
double estimate_precompiled_seconds(std::span<LinearSetup* const> variants,
                                    std::uint64_t trial_count) {
  constexpr double kGpuInstructionsPerSecond = 2e13;
  constexpr double kThreadInstructionsPerSecond = 5e8;
  const std::optional<linear::RegisterShape> shape = find_compilable_shape(*variants[0]);
  if (!shape) return 0;
  double step_sum = 0;
  double max_step_count = 0;
  for (const LinearSetup* setup : variants) {
    step_sum += static_cast<double>(setup->record_steps.back());
    max_step_count = std::max<double>(max_step_count, setup->record_steps.back());
  }
  const double thread_count = static_cast<double>(trial_count) * shape->threads_per_trial;
  return linear::kRuntimeShapeSlowdown *
         linear::estimate_step_instructions(*shape, variants[0]->get_real_bytes()) *
         std::max(step_sum * thread_count / kGpuInstructionsPerSecond,
                  max_step_count / kThreadInstructionsPerSecond);
}

std::optional<bool> read_exact_kernel_override() {
  const char* variable = std::getenv("LEARNSIM_LINEAR_KERNEL");
  const std::string_view value = variable != nullptr ? variable : "";
  if (value.empty()) return {};
  if (value == "exact" || value == "precompiled") return value == "exact";
  throw InputError(fmt::format(
      R"(LEARNSIM_LINEAR_KERNEL is "{}"; set it to "exact" or "precompiled", or unset it)", value));
}

std::string concatenate_linear_headers() {
  std::vector<std::string_view> paths = {"kernels/cuda/nvrtc_std.cuh",
                                         "kernels/linear/cuda/register_kernel.cuh"};
  for (const EmbeddedFile& header : get_kernel_headers()) {
    if (header.name.starts_with("kernels/linear/rules/")) paths.push_back(header.name);
  }
  return compiler::concatenate_headers(paths);
}

std::string generate_exact_source(const linear::RegisterShape& shape, bool double_precision) {
  static const std::string headers = concatenate_linear_headers();
  std::string rule_type;
  linear::Rules::visit(shape.rule, [&]<class Rule>(Rule) {
    rule_type = boost::core::demangle(typeid(Rule).name());
  });
  return fmt::format(R"({}
using namespace learnsim::linear;
using Rule = {};
using Real = {};
using Shape = ExactShape<Rule, {}, {}, {}, {}, {}>;
extern "C" __global__ void __launch_bounds__(Shape::kMaxThreadsPerBlock)
    {}(const __grid_constant__ LaunchParams<Real> params) {{
  RegisterTile<Rule, Real, Shape>(params, Shape()).advance();
}}
)",
                     headers, rule_type, double_precision ? "double" : "float", shape.output_count,
                     shape.input_count, shape.noise_features, shape.thread_rows,
                     shape.thread_columns, compiler::kEntryName);
}

}  // namespace

void plan_exact_kernels(std::span<LinearSetup* const> variants, std::uint64_t trial_count) {
  constexpr double kCompileSeconds = 1;
  constexpr double kMinSecondsPerKernel = 0.05;
  const std::optional<bool> forced_choice = read_exact_kernel_override();
  std::map<std::string, std::vector<LinearSetup*>> variants_by_kernel;
  for (LinearSetup* setup : variants) variants_by_kernel[describe_kernel(*setup)].push_back(setup);
  // Compiled code is cached, so a few kernels need not amortize their compilation in the first run.
  const double min_seconds =
      std::min(kCompileSeconds, kMinSecondsPerKernel * variants_by_kernel.size());
  for (const auto& [description, setups] : variants_by_kernel) {
    const bool is_exact =
        forced_choice.value_or(estimate_precompiled_seconds(setups, trial_count) > min_seconds);
    for (LinearSetup* setup : setups) setup->uses_exact_kernel = is_exact;
  }
}

bool runs_exact_kernel(const LinearSetup& setup, const gpu::DeviceInfo& gpu_info) {
  return setup.uses_exact_kernel && find_compilable_shape(setup) &&
         gpu::is_nvrtc_available(gpu_info.compute_capability);
}

const gpu::Module* load_exact_kernel(const LinearSetup& setup, const Device& device) {
  if (!device.gpu || !runs_exact_kernel(setup, *device.gpu)) return nullptr;
  const linear::RegisterShape shape = *find_compilable_shape(setup);
  try {
    // The arithmetic options are those of the precompiled kernels, in cmake/Cuda.cmake and
    // kernels/CMakeLists.txt. -default-device admits a rule's host functions.
    return &compiler::load_gpu_entry(generate_exact_source(shape, setup.double_precision),
                                     *device.gpu, {},
                                     {"-fmad=false", "-prec-sqrt=false", "-default-device"});
  } catch (const MachineError& error) {
    throw MachineError(fmt::format(
        "cannot compile the linear kernel for shape {}×{}; set LEARNSIM_LINEAR_KERNEL=precompiled "
        "to run without it. {}",
        shape.output_count, shape.input_count, error.what()));
  }
}

}  // namespace learnsim

// Selects the GPU kernel for a KernelKey, and launches it.
// D is the weight error: the student's weights minus the teacher's.
#include "kernels/linear/dispatch.h"

#include <algorithm>
#include <cstdint>
#include <optional>
#include <type_traits>

#include "kernels/common/assert.h"
#include "kernels/cuda/launch.cuh"
#include "kernels/linear/cuda/general_kernel.cuh"
#include "kernels/linear/cuda/initialize.cuh"
#include "kernels/linear/cuda/register_kernel.cuh"
#include "kernels/linear/cuda/shape_selection.h"
#include "kernels/linear/rules.h"

namespace learnsim::linear {
namespace {

constexpr std::size_t kMaxSharedBytes = std::size_t{48} << 10;

template <class Real>
struct KernelChoice {
  const char* name = nullptr;
  int trials_per_block = 1;
  int threads_per_block = 0;
  std::size_t shared_bytes = 0;
  double instruction_count = 0;  // an estimate for one step of one trial

  std::size_t state_size = 0;
  std::function<std::int64_t(int, int, int)> get_state_index = {};
  // `trial_count` includes padding.
  std::function<void(const LaunchParams<Real>&, int trial_count)> initialize = {};

  std::function<int(int threads_per_block, std::size_t shared_bytes)> get_max_resident_blocks = {};
  std::function<void(const gpu::LaunchConfig&, const LaunchParams<Real>&)> advance = {};

  template <class Shape>
  void set_state_layout(const Shape& shape) {
    state_size = static_cast<std::size_t>(shape.row_count) * shape.column_count;
    get_state_index = std::bind_front(&Shape::get_state_index, shape);
    initialize = [shape](const LaunchParams<Real>& params, int trial_count) {
      constexpr std::int64_t kThreadsPerBlock = 256;
      const std::int64_t item_count = std::int64_t{trial_count} * shape.column_count *
                                      ceil_div(shape.row_count, kWordsPerBlock);
      gpu::launch(initialize_trials<Real, Shape>,
                  {static_cast<unsigned>(ceil_div(item_count, kThreadsPerBlock)), kThreadsPerBlock,
                   0, static_cast<unsigned>(params.variant_count)},
                  params, shape, trial_count);
    };
  }

  // `arguments` follow the LaunchParams.
  template <class... Arguments>
  void set_kernel(void (*kernel)(LaunchParams<Real>, Arguments...), Arguments... arguments) {
    get_max_resident_blocks = [kernel](int thread_count, std::size_t bytes) {
      return gpu::get_max_resident_blocks(kernel, thread_count, bytes);
    };
    advance = [=](const gpu::LaunchConfig& config, const LaunchParams<Real>& params) {
      gpu::launch(kernel, config, params, arguments...);
    };
  }

  void set_kernel(const gpu::Module* kernel) {
    get_max_resident_blocks = std::bind_front(&gpu::Module::get_max_resident_blocks, kernel);
    advance = [kernel](const gpu::LaunchConfig& config, const LaunchParams<Real>& params) {
      kernel->launch(config.block_count, config.grid_height, config.threads_per_block,
                     config.shared_bytes, &params);
    };
  }
};

template <class Real>
KernelChoice<Real> select_general_kernel(const KernelKey& kernel_key) {
  constexpr int kMinThreadsPerBlock = 128;  // threads without a row still generate random numbers
  KernelChoice<Real> choice = {"general"};
  choice.threads_per_block =
      std::max(kMinThreadsPerBlock, round_up(kernel_key.output_count, gpu::kWarpSize));
  choice.set_state_layout(GeneralShape{kernel_key.output_count, kernel_key.input_count});
  Rules::visit(kernel_key.rule, [&]<class Rule>(Rule) {
    choice.shared_bytes = GeneralRow<Rule, Real>::get_shared_bytes(
        std::max(kernel_key.output_count, kernel_key.input_count));
    choice.instruction_count =
        (Rule::kPerturbs == Perturbs::kWeights ? 40.0 : 3.0) * choice.state_size;
    choice.set_kernel(advance_general<Rule, Real>);
  });
  return choice;
}

template <class Real>
KernelChoice<Real> select_register_kernel(const RegisterShape& shape,
                                          const gpu::Module* exact_kernel) {
  KernelChoice<Real> choice = {
      "exact", shape.trials_per_block, shape.threads_per_block,
      shape.shared_element_count * sizeof(Real),
      shape.threads_per_trial * estimate_step_instructions(shape, sizeof(Real))};
  choice.set_state_layout(shape);
  if (exact_kernel != nullptr) {
    choice.set_kernel(exact_kernel);
    return choice;
  }
  if constexpr (std::is_same_v<Real, float>) {
    if (has_precompiled_exact_kernel(shape, sizeof(Real))) {
      using Shape =
          ExactShape<NodePerturbation, kPrecompiledOutputCount, kPrecompiledInputCount, 0, 1, 1>;
      LEARNSIM_EXPECT(shape.threads_per_trial == 1);
      choice.set_kernel(advance_in_registers<NodePerturbation, Real, Shape>, Shape());
      return choice;
    }
  }
  const std::size_t tile_bytes = choice.state_size * shape.trials_per_block * sizeof(Real);
  const RuntimeShape runtime_shape = {shape, choice.shared_bytes + tile_bytes <= kMaxSharedBytes};
  choice.name = "run-time shape";
  choice.shared_bytes += runtime_shape.has_shared_tiles ? tile_bytes : 0;
  choice.instruction_count *= kRuntimeShapeSlowdown;
  Rules::visit(shape.rule, [&]<class Rule>(Rule) {
    choice.set_kernel(advance_in_registers<Rule, Real, RuntimeShape>, runtime_shape);
  });
  return choice;
}

template <class Real>
KernelChoice<Real> select_kernel(const KernelKey& kernel_key, const gpu::Module* exact_kernel) {
  const std::optional<RegisterShape> shape = select_register_shape(kernel_key, sizeof(Real));
  LEARNSIM_EXPECT(shape || exact_kernel == nullptr);
  return shape ? select_register_kernel<Real>(*shape, exact_kernel)
               : select_general_kernel<Real>(kernel_key);
}

}  // namespace

template <class Real>
KernelLayout get_gpu_layout(const KernelKey& kernel_key, const gpu::Module* exact_kernel) {
  const KernelChoice<Real> choice = select_kernel<Real>(kernel_key, exact_kernel);
  const int resident_trial_count =
      choice.trials_per_block *
      choice.get_max_resident_blocks(choice.threads_per_block, choice.shared_bytes);
  // Assume that a multiprocessor issues 5e10 instructions per second. Double precision can be 32
  // times slower.
  const double seconds_per_step = resident_trial_count * choice.instruction_count / 5e10 *
                                  (std::is_same_v<Real, float> ? 1 : 8);
  return {choice.name,          choice.state_size, choice.trials_per_block,
          resident_trial_count, seconds_per_step,  choice.get_state_index};
}

template <class Real>
void advance_on_gpu(const LaunchParams<Real>& params, const gpu::Module* exact_kernel) {
  LEARNSIM_EXPECT(params.output_count >= 1 && params.output_count <= kMaxDimension);
  LEARNSIM_EXPECT(params.input_count >= 1 && params.input_count <= kMaxDimension);
  const KernelChoice<Real> choice = select_kernel<Real>(params, exact_kernel);
  const int block_count = ceil_div(params.trial_count, choice.trials_per_block);
  if (params.is_first_window) choice.initialize(params, block_count * choice.trials_per_block);
  choice.advance(
      {static_cast<unsigned>(block_count), static_cast<unsigned>(choice.threads_per_block),
       choice.shared_bytes, static_cast<unsigned>(params.variant_count)},
      params);
}

template KernelLayout get_gpu_layout<float>(const KernelKey&, const gpu::Module*);
template KernelLayout get_gpu_layout<double>(const KernelKey&, const gpu::Module*);
template void advance_on_gpu(const LaunchParams<float>&, const gpu::Module*);
template void advance_on_gpu(const LaunchParams<double>&, const gpu::Module*);

}  // namespace learnsim::linear

// An implementation of kernels/cuda/module.h for the emulated GPU. The system's C++ compiler builds
// the CUDA source behind module_prelude.h.
#include "kernels/cuda/module.h"

#include <cuda_runtime_api.h>
#include <fmt/core.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <span>
#include <string_view>

#include "host/base/embedded.h"
#include "host/compiler/shared_library.h"
#include "kernels/cuda/nvrtc.h"
#include "kernels/cuda/runtime.h"
#include "tests/simt/device.h"
#include "tests/simt/grid.h"
#include "tests/simt/module_hooks.h"

namespace learnsim {

std::span<const EmbeddedFile> get_simt_prelude_files();

namespace gpu {
namespace {

constexpr const char* kSourceName = "model.cu";

using ThreadFunction = void(const SimtHooks* hooks, const void* argument);

void synchronize_block(int line) { simt::synchronize_block(false, {kSourceName, line}); }

unsigned long long synchronize_warp(SimtCollective kind, unsigned mask, unsigned long long value,
                                    int operand, int width, int line) {
  using enum simt::Collective;
  const simt::Collective collective = kind == SimtCollective::kSync      ? kSync
                                      : kind == SimtCollective::kVote    ? kVote
                                      : kind == SimtCollective::kShuffle ? kShuffle
                                                                         : kShuffleXor;
  return simt::synchronize_warp(collective, mask, value, operand, width, {kSourceName, line});
}

// Compiles with the real NVRTC if LEARNSIM_SIMT_NVRTC=1, and saves the result with its source if
// LEARNSIM_SIMT_CUBIN_DIRECTORY is set too. The value "fast" is for custom models, which need no
// options, and omits the slowest optimizations if NVRTC can.
void check_with_nvrtc(const std::string& source, const std::function<std::string()>& get_cubin) {
  const char* variable = std::getenv("LEARNSIM_SIMT_NVRTC");
  const std::string_view mode = variable != nullptr ? variable : "";
  if (mode != "1" && mode != "fast") return;
  constexpr int kComputeCapability = 90;
  const std::string cubin =
      mode == "fast" && CUDART_VERSION >= 13'000
          ? compile_cubin(source, kComputeCapability, {}, {"--Ofast-compile=mid"})
          : get_cubin();
  const char* directory = std::getenv("LEARNSIM_SIMT_CUBIN_DIRECTORY");
  if (directory == nullptr) return;
  std::filesystem::create_directories(directory);
  const std::string stem = fmt::format("{}/{:016x}", directory, std::hash<std::string>()(source));
  if (!(std::ofstream(stem + ".cu") << source << std::flush) ||
      !(std::ofstream(stem + ".cubin", std::ios::binary) << cubin << std::flush))
    throw Error(fmt::format("cannot write {}.cubin", stem));
}

compiler::CompilerFlags make_emulator_flags() {
  compiler::CompilerFlags flags = {{"-std=c++20", "-O1", "-ffp-contract=off", "-DLEARNSIM_SIMT",
                                    "-fno-strict-aliasing", "-fsanitize=alignment",
                                    "-fsanitize-undefined-trap-on-error"}};
#ifdef __FMA__
  flags.common.emplace_back("-mfma");
#endif
#ifdef __SANITIZE_ADDRESS__
  flags.gcc_only.emplace_back("-fsanitize=address");  // this process has the runtime library
#endif
  return flags;
}

}  // namespace

Module::Module(const std::string& source, const char* kernel_name,
               const std::function<std::string()>& get_cubin) {
  check_with_nvrtc(source, get_cubin);
  std::string text;
  for (const EmbeddedFile& file : get_simt_prelude_files()) text += file.text;
  text += fmt::format(R"(#line 1 "{}"
{}
extern "C" void simt_run_thread(const SimtHooks* hooks, const void* argument) {{
  simt_hooks = hooks;
  simt_call_kernel({}, argument);
}}
)",
                      kSourceName, source, kernel_name);
  kernel_ = compiler::load_library_symbol(
      compiler::build_shared_library(text, make_emulator_flags(), {}), "simt_run_thread");
}

void Module::launch(unsigned block_count, unsigned grid_height, unsigned threads_per_block,
                    std::size_t shared_bytes, const void* argument) const {
  const SimtHooks hooks = {reinterpret_cast<const SimtIndex*>(&simt::thread_index),
                           reinterpret_cast<const SimtIndex*>(&simt::block_index),
                           simt::get_intrinsic_factor(),
                           simt::get_shared_memory,
                           synchronize_block,
                           synchronize_warp};
  cudaLaunchConfig_t config = {};
  config.gridDim = dim3(block_count, grid_height);
  config.blockDim = dim3(threads_per_block);
  config.dynamicSmemBytes = shared_bytes;
  const cudaError_t status = simt::launch(reinterpret_cast<simt::Kernel>(kernel_), config, [&] {
    reinterpret_cast<ThreadFunction*>(kernel_)(&hooks, argument);
  });
  if (status != cudaSuccess)
    throw_call_error("CUDA", cudaGetErrorString(status), "cudaLaunchKernel", __FILE__, __LINE__);
}

int Module::get_max_resident_blocks(int threads_per_block, std::size_t shared_bytes) const {
  return simt::get_max_resident_blocks(reinterpret_cast<simt::Kernel>(kernel_), threads_per_block,
                                       shared_bytes);
}

}  // namespace gpu
}  // namespace learnsim

// Loads the NVRTC library on first use, and compiles CUDA source to a cubin with it.
#include "kernels/cuda/nvrtc.h"

#include <cuda_runtime_api.h>
#include <dlfcn.h>
#include <nvrtc.h>

#include <algorithm>
#include <atomic>
#include <exception>
#include <filesystem>
#include <memory>
#include <thread>
#include <vector>

#include "kernels/cuda/runtime.h"

namespace learnsim::gpu {
namespace {

void* load_nvrtc_symbol(const char* name) {
  const std::string major_version = std::to_string(CUDART_VERSION / 1000);
  const std::string library_name = "libnvrtc.so." + major_version;
  void* handle = dlopen(library_name.c_str(), RTLD_NOW);  // never closed
  void* function = handle != nullptr ? dlsym(handle, name) : nullptr;
  if (function == nullptr) {
    throw Error(std::string("custom models on a GPU need NVRTC (") + dlerror() +
                "); install the CUDA toolkit or pip's nvidia-cuda-nvrtc" +
                (major_version == "12" ? "-cu12" : "") + ", add the directory of " + library_name +
                " to LD_LIBRARY_PATH, or run on the cpu device");
  }
  return function;
}

#define LEARNSIM_LOAD_NVRTC(name) (reinterpret_cast<decltype(&(name))>(load_nvrtc_symbol(#name)))

struct NvrtcApi {
  decltype(nvrtcVersion)* get_version = LEARNSIM_LOAD_NVRTC(nvrtcVersion);
  decltype(nvrtcGetErrorString)* get_error_string = LEARNSIM_LOAD_NVRTC(nvrtcGetErrorString);
  decltype(nvrtcGetNumSupportedArchs)* count_architectures =
      LEARNSIM_LOAD_NVRTC(nvrtcGetNumSupportedArchs);
  decltype(nvrtcGetSupportedArchs)* get_architectures = LEARNSIM_LOAD_NVRTC(nvrtcGetSupportedArchs);
  decltype(nvrtcCreateProgram)* create = LEARNSIM_LOAD_NVRTC(nvrtcCreateProgram);
  decltype(nvrtcDestroyProgram)* destroy = LEARNSIM_LOAD_NVRTC(nvrtcDestroyProgram);
  decltype(nvrtcSetFlowCallback)* set_callback = LEARNSIM_LOAD_NVRTC(nvrtcSetFlowCallback);
  decltype(nvrtcCompileProgram)* compile = LEARNSIM_LOAD_NVRTC(nvrtcCompileProgram);
  decltype(nvrtcGetProgramLogSize)* get_log_size = LEARNSIM_LOAD_NVRTC(nvrtcGetProgramLogSize);
  decltype(nvrtcGetProgramLog)* get_log = LEARNSIM_LOAD_NVRTC(nvrtcGetProgramLog);
  decltype(nvrtcGetCUBINSize)* get_cubin_size = LEARNSIM_LOAD_NVRTC(nvrtcGetCUBINSize);
  decltype(nvrtcGetCUBIN)* get_cubin = LEARNSIM_LOAD_NVRTC(nvrtcGetCUBIN);
  std::string version;

  NvrtcApi() {
    int major = 0;
    int minor = 0;
    get_version(&major, &minor);
    version = std::to_string(major) + "." + std::to_string(minor);
    // NVRTC opens its built-ins by name, which fails if their directory is not on the library path.
    Dl_info library = {};
    if (dladdr(reinterpret_cast<void*>(get_version), &library) != 0) {
      const auto directory = std::filesystem::path(library.dli_fname).parent_path();
      dlopen((directory / ("libnvrtc-builtins.so." + version)).c_str(), RTLD_NOW);
    }
  }
};

const NvrtcApi& get_nvrtc() {
  static const NvrtcApi api;
  return api;
}

void check_nvrtc_status(nvrtcResult status, const char* call, const char* file, int line) {
  if (status != NVRTC_SUCCESS)
    throw_call_error("NVRTC", get_nvrtc().get_error_string(status), call, file, line);
}

#define LEARNSIM_NVRTC_CHECK(call) check_nvrtc_status((call), #call, __FILE__, __LINE__)

NvrtcOptions make_nvrtc_options(int compute_capability, NvrtcOptions options) {
  options.insert(options.end(),
                 {"-std=c++20", "-ftz=true", "-arch=sm_" + std::to_string(compute_capability)});
  return options;
}

// Returns no compute capability if NVRTC cannot be loaded.
std::vector<int> list_supported_capabilities() try {
  int count = 0;
  LEARNSIM_NVRTC_CHECK(get_nvrtc().count_architectures(&count));
  std::vector<int> capabilities(count);
  LEARNSIM_NVRTC_CHECK(get_nvrtc().get_architectures(capabilities.data()));
  return capabilities;
} catch (const Error&) {
  return {};
}

// Calls `poll` from NVRTC's flow callback, which must be thread-safe and must not throw.
struct Cancellation {
  const std::function<void()>& poll;
  std::exception_ptr exception = nullptr;
  std::atomic<bool> is_cancelled = false;
  std::thread::id polling_thread = std::this_thread::get_id();

  static int should_cancel(void* payload, void* /*reserved*/) {
    auto& self = *static_cast<Cancellation*>(payload);
    try {
      if (self.poll && !self.is_cancelled && std::this_thread::get_id() == self.polling_thread)
        self.poll();
    } catch (...) {
      self.exception = std::current_exception();
      self.is_cancelled = true;
    }
    return self.is_cancelled ? 1 : 0;
  }
};

std::string get_compilation_log(nvrtcProgram program) {
  constexpr std::size_t kMaxLogLength = 2000;
  std::size_t size = 0;
  LEARNSIM_NVRTC_CHECK(get_nvrtc().get_log_size(program, &size));
  std::string log(size, '\0');
  LEARNSIM_NVRTC_CHECK(get_nvrtc().get_log(program, log.data()));
  return log.substr(0, std::min(log.find('\0'), kMaxLogLength));
}

}  // namespace

bool is_nvrtc_available(int compute_capability) {
  static const std::vector<int> capabilities = list_supported_capabilities();
  return std::ranges::contains(capabilities, compute_capability);
}

std::string get_nvrtc_version() { return get_nvrtc().version; }

std::string describe_nvrtc(int compute_capability, const NvrtcOptions& extra_options) {
  std::string description = "NVRTC " + get_nvrtc().version;
  for (const std::string& option : make_nvrtc_options(compute_capability, extra_options))
    description += " " + option;
  return description;
}

std::string compile_cubin(const std::string& source, int compute_capability,
                          const std::function<void()>& poll, const NvrtcOptions& extra_options) {
  const NvrtcApi& nvrtc = get_nvrtc();
  nvrtcProgram program = nullptr;
  LEARNSIM_NVRTC_CHECK(nvrtc.create(&program, source.c_str(), "model.cu", 0, nullptr, nullptr));
  const std::unique_ptr<nvrtcProgram, decltype(nvrtc.destroy)> owner(&program, nvrtc.destroy);
  Cancellation cancellation = {poll};
  LEARNSIM_NVRTC_CHECK(nvrtc.set_callback(program, Cancellation::should_cancel, &cancellation));

  const NvrtcOptions options = make_nvrtc_options(compute_capability, extra_options);
  std::vector<const char*> option_pointers;
  option_pointers.reserve(options.size());
  for (const std::string& option : options) option_pointers.push_back(option.c_str());
  const nvrtcResult status =
      nvrtc.compile(program, static_cast<int>(options.size()), option_pointers.data());
  if (cancellation.exception) std::rethrow_exception(cancellation.exception);
  if (status != NVRTC_SUCCESS) {
    throw Error(describe_nvrtc(compute_capability, extra_options) + " failed with " +
                nvrtc.get_error_string(status) + ":\n" + get_compilation_log(program));
  }
  std::size_t size = 0;
  LEARNSIM_NVRTC_CHECK(nvrtc.get_cubin_size(program, &size));
  std::string cubin(size, '\0');
  LEARNSIM_NVRTC_CHECK(nvrtc.get_cubin(program, cubin.data()));
  return cubin;
}

}  // namespace learnsim::gpu

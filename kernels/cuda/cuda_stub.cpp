// Stubs of the GPU backend for a build without CUDA. enumerate_devices() finds no GPU, so the other
// functions are not reached.
#include <unistd.h>

#include "kernels/cuda/blas.h"
#include "kernels/cuda/driver.h"
#include "kernels/cuda/module.h"
#include "kernels/cuda/nvrtc.h"
#include "kernels/cuda/runtime.h"

namespace learnsim::gpu {
namespace {
constexpr const char* kNoCudaMessage =
    "this build has no CUDA, which scripts/learnsim adds on a machine with a GPU and nvcc";
}  // namespace

DeviceList enumerate_devices() {
  if (access("/dev/nvidiactl", F_OK) == 0) return {{}, kNoCudaMessage, {kNoCudaMessage}};
  return {{}, kNoCudaMessage};
}
bool is_driver_present() { return false; }
void select_device(const DeviceInfo& /*device*/) { throw Error(kNoCudaMessage); }
const DeviceInfo& get_selected_device() { throw Error(kNoCudaMessage); }
void trim_memory_pool() { throw Error(kNoCudaMessage); }
std::string get_driver_version() { throw Error(kNoCudaMessage); }
std::string get_blas_version() { throw Error(kNoCudaMessage); }
std::size_t get_free_memory() { throw Error(kNoCudaMessage); }
void* allocate(std::size_t /*bytes*/) { throw Error(kNoCudaMessage); }
void release(void* /*pointer*/) noexcept {}
void copy(void* /*destination*/, const void* /*source*/, std::size_t /*bytes*/) {
  throw Error(kNoCudaMessage);
}
void clear(void* /*destination*/, std::size_t /*bytes*/) { throw Error(kNoCudaMessage); }
void copy_rows(void* /*destination*/, const void* /*source*/, std::size_t /*pitch*/,
               std::size_t /*bytes*/, std::size_t /*row_count*/) {
  throw Error(kNoCudaMessage);
}
void synchronize() { throw Error(kNoCudaMessage); }
bool is_nvrtc_available(int /*compute_capability*/) { return false; }
std::string get_nvrtc_version() { throw Error(kNoCudaMessage); }
std::string describe_nvrtc(int /*compute_capability*/, const NvrtcOptions& /*extra_options*/) {
  throw Error(kNoCudaMessage);
}
std::string compile_cubin(const std::string& /*source*/, int /*compute_capability*/,
                          const std::function<void()>& /*poll*/,
                          const NvrtcOptions& /*extra_options*/) {
  throw Error(kNoCudaMessage);
}
Module::Module(const std::string& /*source*/, const char* /*kernel_name*/,
               const std::function<std::string()>& /*get_cubin*/) {
  throw Error(kNoCudaMessage);
}
void Module::launch(unsigned /*block_count*/, unsigned /*grid_height*/,
                    unsigned /*threads_per_block*/, std::size_t /*shared_bytes*/,
                    const void* /*argument*/) const {
  throw Error(kNoCudaMessage);
}
int Module::get_max_resident_blocks(int /*threads_per_block*/, std::size_t /*shared_bytes*/) const {
  throw Error(kNoCudaMessage);
}

}  // namespace learnsim::gpu

// The host-side interface to the CUDA runtime. A build without CUDA links cuda_stub.cpp instead.
#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

namespace learnsim::gpu {

struct Error : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// Throws an Error for a failed `call` to `library`, whose description of the failure is `reason`.
[[noreturn]] inline void throw_call_error(const char* library, const char* reason, const char* call,
                                          const char* file, int line) {
  throw Error(std::string(library) + ": " + reason + " (" + call + " at " + file + ":" +
              std::to_string(line) + ")");
}

struct DeviceInfo {
  int index = 0;
  std::string name;
  int compute_capability = 0;  // 90 for sm_90
  int multiprocessor_count = 0;
  std::size_t memory_bytes = 0;  // total global memory
  std::string uuid = {};         // 16 raw bytes, the same in every process that can access the GPU
  std::size_t shared_memory_bytes = 0;  // the limit per block, with an opt-in
};

struct DeviceList {
  std::vector<DeviceInfo> devices;
  std::string error_message;  // the reason, if `devices` is empty
  // One message for each GPU, or driver, that is present but cannot be used.
  std::vector<std::string> warnings = {};
};

DeviceList enumerate_devices();

// Selects the GPU for the calling thread's later calls. Each host thread has its own stream, so it
// must call synchronize() before another thread uses a buffer that it has written.
void select_device(const DeviceInfo& device);
const DeviceInfo& get_selected_device();
// Returns the unused memory of the selected device's pool to the driver. The pool is private, so
// other libraries in the process are unaffected.
void trim_memory_pool();
std::size_t get_free_memory();

// Returns the latest CUDA version that the driver supports, such as "13.0".
std::string get_driver_version();

void* allocate(std::size_t bytes);
void release(void* pointer) noexcept;
// Either pointer may be in GPU memory. Waits for the kernels that this thread has launched.
void copy(void* destination, const void* source, std::size_t bytes);
// Sets `bytes` bytes of GPU memory to 0, in order with this thread's kernels.
void clear(void* destination, std::size_t bytes);
// Copies the first `bytes` bytes of each of `row_count` rows, which are `pitch` bytes apart in
// `source`, contiguously to `destination`.
void copy_rows(void* destination, const void* source, std::size_t pitch, std::size_t bytes,
               std::size_t row_count);
// Waits for all work on this thread's stream.
void synchronize();

// An uninitialized array in GPU memory.
template <class T>
class Buffer {
 public:
  Buffer() = default;
  explicit Buffer(std::size_t size)
      : data_(static_cast<T*>(allocate(size * sizeof(T)))), size_(size) {}
  explicit Buffer(std::span<const T> values) : Buffer(values.size()) {
    copy(data(), values.data(), values.size_bytes());
  }

  T* data() const { return data_.get(); }
  std::size_t size() const { return size_; }

  std::vector<T> download() const {
    std::vector<T> values(size_);
    copy(values.data(), data(), size_ * sizeof(T));
    return values;
  }

 private:
  struct Deleter {
    void operator()(T* pointer) const { release(pointer); }
  };
  std::unique_ptr<T, Deleter> data_;
  std::size_t size_ = 0;
};

}  // namespace learnsim::gpu

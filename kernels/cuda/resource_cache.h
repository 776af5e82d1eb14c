// The GPU resources that outlive a batch of trials: copies of data sets, and cuBLAS handles.
#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <utility>

#include "kernels/cuda/blas.h"
#include "kernels/cuda/runtime.h"

namespace learnsim::gpu {

using SharedBuffer = std::shared_ptr<const Buffer<std::byte>>;

// Copies of host arrays on one GPU, which its worker threads share. The key is an array's address
// and size, so the array must be immutable and outlive the cache.
class UploadCache {
 public:
  // A miss evicts the copies that are not in use, so that a sweep over data sets does not
  // accumulate them.
  SharedBuffer upload(std::span<const std::byte> bytes) {
    const std::lock_guard lock(mutex_);
    const Key key(bytes.data(), bytes.size());
    if (const auto entry = buffers_.find(key); entry != buffers_.end()) return entry->second;
    std::erase_if(buffers_, [](const auto& entry) { return entry.second.use_count() == 1; });
    SharedBuffer buffer = std::make_shared<const Buffer<std::byte>>(bytes);
    synchronize();  // other threads' streams will read the buffer
    return buffers_[key] = std::move(buffer);
  }

  void clear() {
    const std::lock_guard lock(mutex_);
    buffers_.clear();
  }

 private:
  using Key = std::pair<const std::byte*, std::size_t>;

  std::mutex mutex_;
  std::map<Key, SharedBuffer> buffers_;
};

// While an instance exists, the static functions reuse its resources for the thread that
// constructed it. On any other thread, each call creates a new resource.
class WorkerResources {
 public:
  // `uploads` belongs to the GPU that the calling thread has selected.
  explicit WorkerResources(UploadCache& uploads) : uploads_(uploads) { current_ = this; }
  WorkerResources(const WorkerResources&) = delete;
  WorkerResources& operator=(const WorkerResources&) = delete;
  ~WorkerResources() { current_ = nullptr; }

  // Returns a copy of `bytes` in GPU memory. UploadCache has the requirements on `bytes`.
  static SharedBuffer upload_dataset(std::span<const std::byte> bytes) {
    if (current_ != nullptr && !bytes.empty()) return current_->uploads_.upload(bytes);
    return std::make_shared<const Buffer<std::byte>>(bytes);
  }

  // Destroying a cuBLAS handle synchronizes the GPU, which stalls the other worker threads.
  static Blas get_blas() {
    if (current_ == nullptr) return {};
    if (!current_->blas_) current_->blas_.emplace();
    return *current_->blas_;
  }

 private:
  inline static thread_local WorkerResources* current_ = nullptr;

  UploadCache& uploads_;
  std::optional<Blas> blas_;
};

}  // namespace learnsim::gpu

// Zero-initialized memory from mmap, whose pages are allocated on first access.
#pragma once

#include <sys/mman.h>

#include <cstddef>
#include <new>

#include "kernels/common/huge_pages.h"

namespace learnsim::network {

class MappedBuffer {
 public:
  explicit MappedBuffer(std::size_t byte_count)
      : byte_count_(byte_count),
        address_(
            mmap(nullptr, byte_count, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)) {
    if (address_ == MAP_FAILED) throw std::bad_alloc();
    request_huge_pages(address_, byte_count);
  }
  ~MappedBuffer() { munmap(address_, byte_count_); }
  MappedBuffer(const MappedBuffer&) = delete;
  MappedBuffer& operator=(const MappedBuffer&) = delete;

  std::byte* data() const { return static_cast<std::byte*>(address_); }

 private:
  std::size_t byte_count_;
  void* address_;
};

}  // namespace learnsim::network

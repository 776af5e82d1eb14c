// Transparent huge pages. With small pages, random access to a data set or a pass over a large
// network's weights misses the TLB.
#pragma once

#include <sys/mman.h>

#include <cstddef>
#include <memory>

namespace learnsim {

inline constexpr std::size_t kHugePageBytes = std::size_t{2} << 20;

// Asks the system to back the range with huge pages, from the first that it contains. Call this
// before the first access. It is only a hint.
inline void request_huge_pages(void* address, std::size_t byte_count) {
  if (std::align(kHugePageBytes, kHugePageBytes, address, byte_count) != nullptr)
    madvise(address, byte_count - byte_count % kHugePageBytes, MADV_HUGEPAGE);
}

}  // namespace learnsim

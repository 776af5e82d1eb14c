// A std::vector aligned to a cache line, which is sufficient for every SIMD vector type.
#pragma once

#include <boost/align/aligned_allocator.hpp>
#include <vector>

namespace learnsim {

template <class T>
using AlignedVector = std::vector<T, boost::alignment::aligned_allocator<T, 64>>;

}  // namespace learnsim

// Host entry points of the kernels that tensor_cores_test.cpp checks.
#pragma once

#include <cstdint>
#include <vector>

namespace learnsim {

// The shape of C += A × Bᵀ. A is [row][depth], B is [column][depth] and C is [row][column].
inline constexpr int kProductRows = 16;
inline constexpr int kProductColumns = 8;
inline constexpr int kProductDepth = 64;

struct ProductOptions {
  bool uses_sm75_shapes;
  bool is_transposed;  // whether A and B are transposed in shared memory; only for floats
};

// Scales the elements of A and B, and splits each in two halves.
std::vector<float> multiply_on_tensor_cores(const std::vector<float>& a,
                                            const std::vector<float>& b,
                                            const std::vector<float>& c, ProductOptions options);
std::vector<int> multiply_on_tensor_cores(const std::vector<std::uint8_t>& a,
                                          const std::vector<std::uint8_t>& b,
                                          const std::vector<int>& c, ProductOptions options);

// Converts 256 bytes to halves, and those to floats.
std::vector<float> convert_through_halves(const std::vector<std::uint8_t>& bytes);

}  // namespace learnsim

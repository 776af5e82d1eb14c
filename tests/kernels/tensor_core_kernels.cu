#include <cmath>
#include <span>

#include "kernels/cuda/reductions.cuh"
#include "kernels/cuda/tensor_cores.cuh"
#include "tests/kernels/tensor_core_kernels.h"

// Offsets within a tile are small, and 64-bit products would cost registers.
// NOLINTBEGIN(bugprone-implicit-widening-of-multiplication-result)
namespace learnsim {
namespace {

constexpr int kElementsOfA = kProductRows * kProductDepth;
constexpr int kElementsOfB = kProductColumns * kProductDepth;

__device__ int get_accumulator_index(int i) {
  const int lane = static_cast<int>(threadIdx.x);
  return (lane / 4 + i / 2 * 8) * kProductColumns + lane % 4 * 2 + i % 2;
}

// Writes the high terms of a matrix to `terms`, followed by the low terms. Returns the inverse
// scale.
__device__ float split_matrix(const float* matrix, int row_count, bool is_transposed,
                              std::uint32_t* terms) {
  const int size = row_count * kProductDepth;
  const auto get_element = [&](int i) {
    return matrix[is_transposed ? i % row_count * kProductDepth + i / row_count : i];
  };
  float peak = 0;
  for (int i = threadIdx.x; i < size; i += gpu::kWarpSize) peak = fmaxf(peak, fabsf(matrix[i]));
  const gpu::HalfScale scale =
      gpu::get_half_scale(gpu::warp_reduce(peak, [](float x, float y) { return fmaxf(x, y); }));
  for (int i = threadIdx.x; i < size / 2; i += gpu::kWarpSize) {
    const gpu::HalfTerms pair =
        gpu::split_halves(get_element(2 * i) * scale.factor, get_element(2 * i + 1) * scale.factor);
    terms[i] = pair.high;
    terms[size / 2 + i] = pair.low;
  }
  return scale.inverse;
}

__global__ void multiply_float_matrices(const float* a, const float* b, float* c,
                                        ProductOptions options) {
  auto* const words = gpu::get_shared_memory<std::uint32_t>();
  const float scale = split_matrix(a, kProductRows, options.is_transposed, words) *
                      split_matrix(b, kProductColumns, options.is_transposed, words + kElementsOfA);
  __syncthreads();
  const int tile = threadIdx.x / 8;
  const int row = threadIdx.x % 8;
  float sums[4];
  for (int i = 0; i < 4; ++i) sums[i] = c[get_accumulator_index(i)] / scale;
  for (int terms = 2; terms >= 0; --terms) {  // low × high, high × low, high × high
    const __half* const a_term = gpu::get_shared_memory<__half>() + terms / 2 * kElementsOfA;
    const __half* const b_term =
        gpu::get_shared_memory<__half>() + 2 * kElementsOfA + terms % 2 * kElementsOfB;
    for (int k = 0; k < kProductDepth; k += 16) {
      std::uint32_t a_tiles[4];
      std::uint32_t b_tiles[2];
      if (options.is_transposed) {
        gpu::load_transposed_tiles(a_tiles,
                                   a_term + (k + tile / 2 * 8 + row) * kProductRows + tile % 2 * 8);
        gpu::load_transposed_tiles(b_tiles, b_term + (k + tile % 2 * 8 + row) * kProductColumns);
      } else {
        gpu::load_tiles(a_tiles, a_term + (tile % 2 * 8 + row) * kProductDepth + k + tile / 2 * 8);
        gpu::load_tiles(b_tiles, b_term + row * kProductDepth + k + tile % 2 * 8);
      }
      if (options.uses_sm75_shapes) {
        gpu::multiply_halves<false>(sums, a_tiles, b_tiles[0], b_tiles[1]);
      } else {
        gpu::multiply_halves(sums, a_tiles, b_tiles[0], b_tiles[1]);
      }
    }
  }
  for (int i = 0; i < 4; ++i) c[get_accumulator_index(i)] = sums[i] * scale;
}

__global__ void multiply_byte_matrices(const std::uint8_t* a, const std::uint8_t* b, int* c,
                                       ProductOptions options) {
  auto* const shared_a = gpu::get_shared_memory<std::uint8_t>();
  for (int i = threadIdx.x; i < kElementsOfA; i += gpu::kWarpSize) shared_a[i] = a[i];
  __syncthreads();
  const int lane = threadIdx.x;
  int sums[4];
  for (int i = 0; i < 4; ++i) sums[i] = c[get_accumulator_index(i)];
  for (int k = 0; k < kProductDepth; k += 32) {
    std::uint32_t a_tiles[4];
    gpu::load_tiles(a_tiles, shared_a + lane % 16 * kProductDepth + k + lane / 16 * 16);
    // B bypasses load_tiles, which checks the documented layout of a register.
    const auto* const words =
        reinterpret_cast<const std::uint32_t*>(b + lane / 4 * kProductDepth + k) + lane % 4;
    if (options.uses_sm75_shapes) {
      gpu::multiply_bytes<false>(sums, a_tiles, words[0], words[4]);
    } else {
      gpu::multiply_bytes(sums, a_tiles, words[0], words[4]);
    }
  }
  for (int i = 0; i < 4; ++i) c[get_accumulator_index(i)] = sums[i];
}

__global__ void convert_words(const std::uint8_t* bytes, float* values) {
  const uint2 halves =
      gpu::convert_bytes_to_halves(reinterpret_cast<const std::uint32_t*>(bytes)[threadIdx.x]);
  float2* const pairs = reinterpret_cast<float2*>(values) + std::size_t{2} * threadIdx.x;
  pairs[0] = gpu::unpack_halves(halves.x);
  pairs[1] = gpu::unpack_halves(halves.y);
}

template <class Element, class Sum>
std::vector<Sum> run_product(void (*kernel)(const Element*, const Element*, Sum*, ProductOptions),
                             const std::vector<Element>& a, const std::vector<Element>& b,
                             const std::vector<Sum>& c, ProductOptions options) {
  const gpu::Buffer<Element> device_a{std::span<const Element>(a)};
  const gpu::Buffer<Element> device_b{std::span<const Element>(b)};
  const gpu::Buffer<Sum> device_c{std::span<const Sum>(c)};
  gpu::launch(kernel, {1, gpu::kWarpSize, (kElementsOfA + kElementsOfB) * sizeof(Element)},
              device_a.data(), device_b.data(), device_c.data(), options);
  return device_c.download();
}

}  // namespace

std::vector<float> multiply_on_tensor_cores(const std::vector<float>& a,
                                            const std::vector<float>& b,
                                            const std::vector<float>& c, ProductOptions options) {
  return run_product(multiply_float_matrices, a, b, c, options);
}

std::vector<int> multiply_on_tensor_cores(const std::vector<std::uint8_t>& a,
                                          const std::vector<std::uint8_t>& b,
                                          const std::vector<int>& c, ProductOptions options) {
  return run_product(multiply_byte_matrices, a, b, c, options);
}

std::vector<float> convert_through_halves(const std::vector<std::uint8_t>& bytes) {
  const gpu::Buffer<std::uint8_t> device_bytes{std::span<const std::uint8_t>(bytes)};
  const gpu::Buffer<float> values(bytes.size());
  gpu::launch(convert_words, {1, static_cast<unsigned>(bytes.size() / 4)}, device_bytes.data(),
              values.data());
  return values.download();
}

}  // namespace learnsim
// NOLINTEND(bugprone-implicit-widening-of-multiplication-result)

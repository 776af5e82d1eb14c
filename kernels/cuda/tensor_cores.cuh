// Tensor-core products for sm_75 and later. tests/simt emulates each of its PTX instructions.
//
// All 32 lanes of a warp must execute the same call. A fragment is an array of 32-bit registers,
// and a register is the lane's part of a tile of 8 rows × 16 bytes: lane l has word l % 4 of row
// l / 4, which is two halves or four bytes, lowest first. For C += A × Bᵀ:
//
//   a[0], a[1]  rows 0-7 and 8-15 of A, in the first 16 bytes of the reduction dimension
//   a[2], a[3]  the same rows, in the second 16 bytes
//   b0, b1      the 8 rows of B, in the first and the second 16 bytes
//   c[i]        row l / 4 + 8 × (i / 2) and column 2 × (l % 4) + i % 2 of C
#pragma once

#include <cuda_fp16.h>

#include <cstdint>

#include "kernels/cuda/launch.cuh"

namespace learnsim::gpu {

#ifdef LEARNSIM_SIMT
namespace ptx = simt::ptx;
#else
namespace ptx {

__device__ __forceinline__ void mma_m16n8k8(float (&c)[4], std::uint32_t a0, std::uint32_t a1,
                                            std::uint32_t b) {
  asm volatile(
      "mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0,%1,%2,%3},{%4,%5},{%6},{%0,%1,%2,%3};"
      : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
      : "r"(a0), "r"(a1), "r"(b));
}

__device__ __forceinline__ void mma_m8n8k16(int& c0, int& c1, std::uint32_t a, std::uint32_t b) {
  asm volatile("mma.sync.aligned.m8n8k16.row.col.s32.u8.u8.s32 {%0,%1},{%2},{%3},{%0,%1};"
               : "+r"(c0), "+r"(c1)
               : "r"(a), "r"(b));
}

// The next two need sm_80.
__device__ __forceinline__ void mma_m16n8k16(float (&c)[4], const std::uint32_t (&a)[4],
                                             std::uint32_t b0, std::uint32_t b1) {
  asm volatile(
      "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 "
      "{%0,%1,%2,%3},{%4,%5,%6,%7},{%8,%9},{%0,%1,%2,%3};"
      : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
}

__device__ __forceinline__ void mma_m16n8k32(int (&c)[4], const std::uint32_t (&a)[4],
                                             std::uint32_t b0, std::uint32_t b1) {
  asm volatile(
      "mma.sync.aligned.m16n8k32.row.col.s32.u8.u8.s32 "
      "{%0,%1,%2,%3},{%4,%5,%6,%7},{%8,%9},{%0,%1,%2,%3};"
      : "+r"(c[0]), "+r"(c[1]), "+r"(c[2]), "+r"(c[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
}

template <bool kTransposed, int kCount>
__device__ __forceinline__ void ldmatrix(std::uint32_t (&r)[kCount], const void* row) {
  const auto address = static_cast<std::uint32_t>(__cvta_generic_to_shared(row));
  if constexpr (kCount == 4 && kTransposed) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0,%1,%2,%3},[%4];"
                 : "=r"(r[0]), "=r"(r[1]), "=r"(r[2]), "=r"(r[3])
                 : "r"(address)
                 : "memory");
  } else if constexpr (kCount == 4) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0,%1,%2,%3},[%4];"
                 : "=r"(r[0]), "=r"(r[1]), "=r"(r[2]), "=r"(r[3])
                 : "r"(address)
                 : "memory");
  } else if constexpr (kTransposed) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x2.trans.shared.b16 {%0,%1},[%2];"
                 : "=r"(r[0]), "=r"(r[1])
                 : "r"(address)
                 : "memory");
  } else {
    asm volatile("ldmatrix.sync.aligned.m8n8.x2.shared.b16 {%0,%1},[%2];"
                 : "=r"(r[0]), "=r"(r[1])
                 : "r"(address)
                 : "memory");
  }
}

}  // namespace ptx
#endif

#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 800
inline constexpr bool kHasSm80Shapes = false;
#else
inline constexpr bool kHasSm80Shapes = true;
#endif

// C (16 × 8 floats) += A (16 × 16 halves) × Bᵀ (16 × 8 halves). The products are exact, but the sum
// is truncated, not rounded, so a long chain of calls biases C toward zero by up to 1 ulp a call.
template <bool kUsesSm80Shapes = kHasSm80Shapes>
__device__ __forceinline__ void multiply_halves(float (&c)[4], const std::uint32_t (&a)[4],
                                                std::uint32_t b0, std::uint32_t b1) {
  if constexpr (kUsesSm80Shapes) {
    ptx::mma_m16n8k16(c, a, b0, b1);
  } else {
    ptx::mma_m16n8k8(c, a[0], a[1], b0);
    ptx::mma_m16n8k8(c, a[2], a[3], b1);
  }
}

// C (16 × 8 ints) += A (16 × 32 unsigned bytes) × Bᵀ (32 × 8 unsigned bytes), exactly.
template <bool kUsesSm80Shapes = kHasSm80Shapes>
__device__ __forceinline__ void multiply_bytes(int (&c)[4], const std::uint32_t (&a)[4],
                                               std::uint32_t b0, std::uint32_t b1) {
  if constexpr (kUsesSm80Shapes) {
    ptx::mma_m16n8k32(c, a, b0, b1);
  } else {
    ptx::mma_m8n8k16(c[0], c[1], a[0], b0);
    ptx::mma_m8n8k16(c[2], c[3], a[1], b0);
    ptx::mma_m8n8k16(c[0], c[1], a[2], b1);
    ptx::mma_m8n8k16(c[2], c[3], a[3], b1);
  }
}

// Loads 2 or 4 tiles from shared memory. Lane l passes the address of row l % 8 of tile l / 8,
// aligned to 16 bytes. The addresses of unused lanes must be valid too. A tile has no bank conflict
// if its 8 addresses differ modulo 128.
template <int kCount>
__device__ __forceinline__ void load_tiles(std::uint32_t (&tiles)[kCount], const void* row) {
  static_assert(kCount == 2 || kCount == 4);
  ptx::ldmatrix<false>(tiles, row);
}

// Like load_tiles, but transposes each tile of 8 × 8 halves.
template <int kCount>
__device__ __forceinline__ void load_transposed_tiles(std::uint32_t (&tiles)[kCount],
                                                      const void* row) {
  static_assert(kCount == 2 || kCount == 4);
  ptx::ldmatrix<true>(tiles, row);
}

// Rounds two floats to halves, with `x` in the low 16 bits.
__device__ __forceinline__ std::uint32_t pack_halves(float x, float y) {
  const __half2 pair = __floats2half2_rn(x, y);
  return reinterpret_cast<const std::uint32_t&>(pair);
}

__device__ __forceinline__ float2 unpack_halves(std::uint32_t bits) {
  return __half22float2(reinterpret_cast<const __half2&>(bits));
}

// Two registers of packed halves, whose sum approximates two floats.
struct HalfTerms {
  std::uint32_t high;
  std::uint32_t low;
};

// The error for `x` is at most max(2⁻²² |x|, 2⁻²⁵), and |x| must be below 65,520, so first multiply
// by get_half_scale(). A value that is not finite gives NaN. The low term is multiplied by
// `low_factor`, a power of two up to 2¹¹, which divides the absolute bound.
__device__ __forceinline__ HalfTerms split_halves(float x, float y, float low_factor = 1) {
  const std::uint32_t high = pack_halves(x, y);
  const float2 rounded = unpack_halves(high);
  return {high, pack_halves((x - rounded.x) * low_factor, (y - rounded.y) * low_factor)};
}

__device__ __forceinline__ std::uint32_t scale_halves(std::uint32_t bits, float factor) {
  const __half2 pair =
      __hmul2(reinterpret_cast<const __half2&>(bits), __floats2half2_rn(factor, factor));
  return reinterpret_cast<const std::uint32_t&>(pair);
}

// A power of two and its inverse, which are both normal numbers.
struct HalfScale {
  float factor;
  float inverse;
};

// Returns the scale that takes `max_magnitude` into [2¹⁴, 2¹⁵), or below that if it is under 2⁻¹¹².
__device__ __forceinline__ HalfScale get_half_scale(float max_magnitude) {
  constexpr int kMantissaBits = 23;
  constexpr int kBias = 127;
  const int exponent = (__float_as_int(max_magnitude) >> kMantissaBits & 0xff) - kBias;
  const int shift = min(14 - exponent, kBias - 1);
  return {__int_as_float((kBias + shift) << kMantissaBits),
          __int_as_float((kBias - shift) << kMantissaBits)};
}

// Converts bytes 0 and 1 of `word` to the packed halves `x`, and bytes 2 and 3 to `y`, exactly.
__device__ __forceinline__ uint2 convert_bytes_to_halves(std::uint32_t word) {
  const auto convert_pair = [word](unsigned selector) {
    // The half with the bits 0x6400 + b is 1024 + b.
    const std::uint32_t biased = __byte_perm(word, 0x64646464U, selector);
    const __half2 pair =
        __hsub2(reinterpret_cast<const __half2&>(biased), __floats2half2_rn(1024, 1024));
    return reinterpret_cast<const std::uint32_t&>(pair);
  };
  return {convert_pair(0x4140), convert_pair(0x4342)};
}

}  // namespace learnsim::gpu

// The PTX instructions of kernels/cuda/tensor_cores.cuh, as warp collectives.
#pragma once

#include <immintrin.h>

#include <bit>
#include <cstdint>
#include <span>

#include "tests/simt/grid.h"

namespace learnsim::simt {

// Converts a half exactly. A cast may call a much slower library function.
inline float widen(_Float16 value) {
#ifdef __F16C__
  return _cvtsh_ss(std::bit_cast<std::uint16_t>(value));
#else
  const std::uint32_t bits = std::bit_cast<std::uint16_t>(value);
  const std::uint32_t exponent = bits >> 10 & 31;
  const std::uint32_t mantissa = bits & 1023;
  const float magnitude =
      exponent == 0
          ? static_cast<float>(mantissa) * 0x1p-24F
          : std::bit_cast<float>((exponent == 31 ? 255 : exponent + 112) << 23 | mantissa << 13);
  return std::bit_cast<float>(std::bit_cast<std::uint32_t>(magnitude) | bits >> 15 << 31);
#endif
}

namespace ptx {

void mma_m16n8k8(float (&c)[4], std::uint32_t a0, std::uint32_t a1, std::uint32_t b,
                 CallSite call_site = {});
void mma_m16n8k16(float (&c)[4], const std::uint32_t (&a)[4], std::uint32_t b0, std::uint32_t b1,
                  CallSite call_site = {});
void mma_m8n8k16(int& c0, int& c1, std::uint32_t a, std::uint32_t b, CallSite call_site = {});
void mma_m16n8k32(int (&c)[4], const std::uint32_t (&a)[4], std::uint32_t b0, std::uint32_t b1,
                  CallSite call_site = {});

template <bool kTransposed>
void ldmatrix(std::span<std::uint32_t> tiles, const void* row, CallSite call_site = {});

}  // namespace ptx
}  // namespace learnsim::simt

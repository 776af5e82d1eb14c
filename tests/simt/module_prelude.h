// The subset of CUDA that kernels compiled at run time use, for the system's C++ compiler.
// module.cpp puts module_hooks.h, double_words.h and this text before a kernel's source.
#pragma once

#ifndef LEARNSIM_SIMT
#include "tests/simt/double_words.h"
#include "tests/simt/module_hooks.h"
#endif

// NOLINTBEGIN(bugprone-reserved-identifier,bugprone-macro-parentheses): the names are CUDA's

#define __device__
#define __constant__
#define __global__
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __grid_constant__
#define __shared__ static_assert(false, "use gpu::get_shared_memory()");

static const SimtHooks* simt_hooks;

#define threadIdx (*simt_hooks->thread_index)
#define blockIdx (*simt_hooks->block_index)

struct alignas(16) uint4 {
  unsigned x, y, z, w;
};

namespace learnsim::simt {
static inline void* get_shared_memory() { return simt_hooks->get_shared_memory(); }
}  // namespace learnsim::simt

template <class Argument>
static void simt_call_kernel(void (*kernel)(Argument), const void* argument) {
  static_assert(__is_trivially_copyable(Argument), "the parameter must be trivially copyable");
  static_assert(sizeof(Argument) <= 4096, "parameters are limited to 4 KB");
  kernel(*static_cast<const Argument*>(argument));
}

// Barriers, shuffles and atomics. One thread runs at a time, so plain updates are atomic.

static inline void __syncthreads(int line = __builtin_LINE()) {
  simt_hooks->synchronize_block(line);
}
static inline void __syncwarp(unsigned mask = 0xffffffffU, int line = __builtin_LINE()) {
  simt_hooks->synchronize_warp(SimtCollective::kSync, mask, 0, 0, 32, line);
}
static inline unsigned __ballot_sync(unsigned mask, int vote, int line = __builtin_LINE()) {
  return static_cast<unsigned>(
      simt_hooks->synchronize_warp(SimtCollective::kVote, mask, vote, 0, 32, line));
}

#define SIMT_DEFINE_SHUFFLE(name, kind, T)                                                       \
  static inline T name(unsigned mask, T value, int operand, int width = 32,                      \
                       int line = __builtin_LINE()) {                                            \
    unsigned long long bits = 0;                                                                 \
    __builtin_memcpy(&bits, &value, sizeof(T));                                                  \
    bits = simt_hooks->synchronize_warp(SimtCollective::kind, mask, bits, operand, width, line); \
    __builtin_memcpy(&value, &bits, sizeof(T));                                                  \
    return value;                                                                                \
  }
#define SIMT_DEFINE_SHUFFLES(T)                 \
  SIMT_DEFINE_SHUFFLE(__shfl_sync, kShuffle, T) \
  SIMT_DEFINE_SHUFFLE(__shfl_xor_sync, kShuffleXor, T)
SIMT_DEFINE_SHUFFLES(int)
SIMT_DEFINE_SHUFFLES(unsigned)
SIMT_DEFINE_SHUFFLES(long long)
SIMT_DEFINE_SHUFFLES(float)
SIMT_DEFINE_SHUFFLES(double)

static inline unsigned long long atomicMax(unsigned long long* address, unsigned long long value) {
  const unsigned long long previous = *address;
  if (previous < value) *address = value;
  return previous;
}

// The C math functions, each with its f-suffixed form and its float overload.

#define SIMT_DECLARE_UNARY(name)            \
  extern "C" double name(double) noexcept;  \
  extern "C" float name##f(float) noexcept; \
  static inline float name(float x) { return name##f(x); }
#define SIMT_DECLARE_BINARY(name)                  \
  extern "C" double name(double, double) noexcept; \
  extern "C" float name##f(float, float) noexcept; \
  static inline float name(float x, float y) { return name##f(x, y); }
// clang-format off
SIMT_DECLARE_UNARY(sqrt) SIMT_DECLARE_UNARY(fabs) SIMT_DECLARE_UNARY(erf) SIMT_DECLARE_UNARY(erfc)
SIMT_DECLARE_UNARY(exp) SIMT_DECLARE_UNARY(exp2) SIMT_DECLARE_UNARY(expm1)
SIMT_DECLARE_UNARY(log) SIMT_DECLARE_UNARY(log2) SIMT_DECLARE_UNARY(log1p)
SIMT_DECLARE_UNARY(sin) SIMT_DECLARE_UNARY(cos) SIMT_DECLARE_UNARY(tan)
SIMT_DECLARE_UNARY(asin) SIMT_DECLARE_UNARY(acos) SIMT_DECLARE_UNARY(atan)
SIMT_DECLARE_UNARY(sinh) SIMT_DECLARE_UNARY(cosh) SIMT_DECLARE_UNARY(tanh)
SIMT_DECLARE_UNARY(asinh) SIMT_DECLARE_UNARY(acosh) SIMT_DECLARE_UNARY(atanh)
SIMT_DECLARE_UNARY(floor) SIMT_DECLARE_UNARY(ceil) SIMT_DECLARE_UNARY(rint) SIMT_DECLARE_UNARY(trunc)
SIMT_DECLARE_BINARY(pow) SIMT_DECLARE_BINARY(atan2) SIMT_DECLARE_BINARY(fmod)
SIMT_DECLARE_BINARY(copysign) SIMT_DECLARE_BINARY(fmin) SIMT_DECLARE_BINARY(fmax)
    // clang-format on

    extern "C" double fma(double, double, double) noexcept;
extern "C" float fmaf(float, float, float) noexcept;
extern "C" void* memcpy(void*, const void*, decltype(sizeof(0))) noexcept;

// Intrinsics

static inline float __log2f(float x) { return log2f(x); }
static inline float __sinf(float x) { return sinf(x); }
static inline float __cosf(float x) { return cosf(x) * simt_hooks->intrinsic_factor; }
static inline float __fadd_rn(float a, float b) { return a + b; }
static inline double __dadd_rn(double a, double b) { return a + b; }
static inline int __popc(unsigned x) { return __builtin_popcount(x); }
static inline unsigned __umulhi(unsigned a, unsigned b) {
  return static_cast<unsigned long long>(a) * b >> 32;
}
static inline double __longlong_as_double(long long x) { return __builtin_bit_cast(double, x); }

// NOLINTEND(bugprone-reserved-identifier,bugprone-macro-parentheses)

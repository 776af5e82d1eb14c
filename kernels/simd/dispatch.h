// Helpers for the entry point of a CPU kernel: instruction set dispatch and denormal flushing.
#pragma once

#include <xmmintrin.h>

#include <array>

#include "kernels/simd/isa.h"

// Evaluates to the version of `function` that Highway compiled for the instruction set `isa`.
#define LEARNSIM_FOR_ISA(isa, function)                                                    \
  (std::array<decltype(HWY_CHOOSE_FALLBACK(function)), 4>{                                 \
      HWY_CHOOSE_FALLBACK(function), HWY_CHOOSE_SSE4(function), HWY_CHOOSE_AVX2(function), \
      HWY_CHOOSE_AVX3(function)}                                                           \
       .at(static_cast<int>(isa)))

namespace learnsim {

// Flushes denormals to zero within a scope. They cost a hundred cycles each on some CPUs, and the
// GPU also flushes them.
class FlushDenormals {
 public:
  FlushDenormals() { _mm_setcsr(saved_mxcsr_ | kFlushResults | kFlushInputs); }
  ~FlushDenormals() { _mm_setcsr(saved_mxcsr_); }
  FlushDenormals(const FlushDenormals&) = delete;
  FlushDenormals& operator=(const FlushDenormals&) = delete;

 private:
  static constexpr unsigned kFlushResults = 0x8000;
  static constexpr unsigned kFlushInputs = 0x40;
  unsigned saved_mxcsr_ = _mm_getcsr();
};

}  // namespace learnsim

// The GPU's single-instruction approximations, which no CUDA function gives regardless of the
// compiler's options. NVRTC also compiles this file, so it uses no standard header.
#pragma once

#include <cuda_runtime.h>

namespace learnsim::gpu {

// Like the double-precision instructions, the emulator reads and writes only the upper 32 bits.
__device__ __forceinline__ double clear_lower_word(double x) {
  return __hiloint2double(__double2hiint(x), 0);
}

// The relative error is at most 2⁻²³.
__device__ __forceinline__ float approximate_sqrt(float x) {
#ifdef __CUDA_ARCH__
  asm("sqrt.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
#else
  return sqrtf(x);
#endif
}

// The relative error is about 2⁻¹⁹.
__device__ __forceinline__ double approximate_reciprocal(double x) {
#ifdef __CUDA_ARCH__
  asm("rcp.approx.ftz.f64 %0, %0;" : "+d"(x));
  return x;
#else
  return clear_lower_word(1 / clear_lower_word(x));
#endif
}

// The relative error is about 2⁻¹⁹.
__device__ __forceinline__ double approximate_reciprocal_sqrt(double x) {
#ifdef __CUDA_ARCH__
  asm("rsqrt.approx.ftz.f64 %0, %0;" : "+d"(x));
  return x;
#else
  return clear_lower_word(1 / sqrt(clear_lower_word(x)));
#endif
}

}  // namespace learnsim::gpu

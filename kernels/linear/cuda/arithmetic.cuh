// The linear GPU kernels are compiled with -fmad=false, so they round exactly as they are written,
// whichever compiler builds them and whatever it knows of the shape. They request each fused
// multiply-add explicitly.
#pragma once

#include <cuda_runtime.h>

namespace learnsim::linear {

// Returns a × b + c, rounded once.
__device__ __forceinline__ float multiply_add(float a, float b, float c) { return fmaf(a, b, c); }
__device__ __forceinline__ double multiply_add(double a, double b, double c) {
  return fma(a, b, c);
}

}  // namespace learnsim::linear

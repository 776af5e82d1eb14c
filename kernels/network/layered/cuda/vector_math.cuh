// The Math types of ops (per-element functions; see layered/backend.h) on a GPU. One has a vector
// of four adjacent floats, so that each thread loads and stores 16 bytes at a time.
#pragma once

#include "kernels/network/core/cuda_math.cuh"
#include "kernels/network/layered/backend.h"

namespace learnsim::network {

struct OpMath : GpuMath {
  static __device__ __forceinline__ PhiloxBlock generate_block(const Stream& stream,
                                                               std::uint32_t step,
                                                               std::uint32_t block) {
    const uint4 block_words = gpu::generate_random_block(stream, step, block);
    return {{block_words.x, block_words.y, block_words.z, block_words.w}};
  }
};

struct Floats : Quad {
  // NOLINTNEXTLINE(google-explicit-constructor): a scalar is broadcast, as in a SIMD vector
  __device__ __forceinline__ Floats(float scalar = 0) : Quad{{scalar, scalar, scalar, scalar}} {}

  template <class Function, class... Arguments>
  static __device__ __forceinline__ Floats apply_elementwise(const Function& function,
                                                             const Arguments&... arguments) {
    Floats result;
#pragma unroll
    for (int k = 0; k < kQuadSize; ++k) result.values[k] = function(arguments.values[k]...);
    return result;
  }

  friend __device__ __forceinline__ Floats operator+(Floats a, Floats b) {
    return apply_elementwise([](float x, float y) { return x + y; }, a, b);
  }
  friend __device__ __forceinline__ Floats operator-(Floats a, Floats b) {
    return apply_elementwise([](float x, float y) { return x - y; }, a, b);
  }
  friend __device__ __forceinline__ Floats operator*(Floats a, Floats b) {
    return apply_elementwise([](float x, float y) { return x * y; }, a, b);
  }
  __device__ __forceinline__ Floats operator-() const {
    return apply_elementwise([](float x) { return -x; }, *this);
  }
  __device__ __forceinline__ void operator+=(Floats other) { *this = *this + other; }

  __device__ __forceinline__ float sum() const {
    return (values[0] + values[1]) + (values[2] + values[3]);
  }
  __device__ __forceinline__ bool is_zero() const {
    return values[0] == 0 && values[1] == 0 && values[2] == 0 && values[3] == 0;
  }
};

// GpuMath applied to each element of a Floats.
struct FloatsMath {
  using Value = Floats;

  static __device__ __forceinline__ Floats exp(Floats a) {
    return Floats::apply_elementwise([](float x) { return GpuMath::exp(x); }, a);
  }
  static __device__ __forceinline__ Floats sqrt(Floats a) {
    return Floats::apply_elementwise([](float x) { return GpuMath::sqrt(x); }, a);
  }
  static __device__ __forceinline__ Floats divide(Floats a, Floats b) {
    return Floats::apply_elementwise([](float x, float y) { return GpuMath::divide(x, y); }, a, b);
  }
  static __device__ __forceinline__ Floats max(Floats a, Floats b) {
    return Floats::apply_elementwise([](float x, float y) { return GpuMath::max(x, y); }, a, b);
  }
  static __device__ __forceinline__ Floats one_if_positive(Floats a) {
    return Floats::apply_elementwise([](float x) { return GpuMath::one_if_positive(x); }, a);
  }
  static __device__ __forceinline__ bool all_within(Floats a, float limit) {
    return fabsf(a.values[0]) <= limit && fabsf(a.values[1]) <= limit &&
           fabsf(a.values[2]) <= limit && fabsf(a.values[3]) <= limit;
  }

  static __device__ __forceinline__ Floats load_floats(const float* from) {
    return *reinterpret_cast<const Floats*>(from);
  }
  static __device__ __forceinline__ void store_floats(Floats value, float* to) {
    *reinterpret_cast<Floats*>(to) = value;
  }
  static __device__ __forceinline__ void add_to_counts(Floats kept, int* counts) {
#pragma unroll
    for (int k = 0; k < kQuadSize; ++k) counts[k] += static_cast<int>(kept.values[k]);
  }
};

}  // namespace learnsim::network

// Replaces the CUDA toolkit's header of this name, so that g++ can compile CUDA source for the
// emulated GPU. Types, qualifiers and the runtime's prototypes come from the toolkit.
#pragma once

#include <cuda_runtime_api.h>
#include <vector_functions.h>

#include <bit>
#include <cmath>
#include <concepts>
#include <cstdint>
#include <cstring>
#include <tuple>
#include <type_traits>
#include <utility>

#include "tests/simt/device.h"
#include "tests/simt/double_words.h"
#include "tests/simt/grid.h"

// NOLINTBEGIN(bugprone-reserved-identifier): the names are CUDA's

#define __launch_bounds__(...)
// The attribute makes the compiler list the address of every kernel, which device.cpp reads.
#undef __global__
#define __global__ __attribute__((patchable_function_entry(1), noipa))
#undef __grid_constant__
#define __grid_constant__
// If this expanded to nothing, each thread would silently get a private array.
#undef __shared__
#define __shared__ static_assert(false, "use gpu::get_shared_memory()");

inline const uint3& threadIdx = learnsim::simt::thread_index;
inline const uint3& blockIdx = learnsim::simt::block_index;
inline const dim3& blockDim = learnsim::simt::block_size;
inline const dim3& gridDim = learnsim::simt::grid_size;

// Kernel launches

template <class... Parameters>
cudaError_t cudaFuncSetAttribute(void (*kernel)(Parameters...), cudaFuncAttribute attribute,
                                 int value) {
  return learnsim::simt::set_attribute(reinterpret_cast<learnsim::simt::Kernel>(kernel), attribute,
                                       value);
}

template <class... Parameters>
cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessor(int* block_count,
                                                          void (*kernel)(Parameters...),
                                                          int thread_count,
                                                          std::size_t shared_bytes) {
  *block_count = learnsim::simt::get_max_resident_blocks(
      reinterpret_cast<learnsim::simt::Kernel>(kernel), thread_count, shared_bytes);
  return cudaSuccess;
}

template <class... Parameters, class... Arguments>
cudaError_t cudaLaunchKernelEx(const cudaLaunchConfig_t* config, void (*kernel)(Parameters...),
                               Arguments&&... arguments) {
  static_assert((std::is_trivially_copyable_v<Parameters> && ...),
                "kernel parameters must be trivially copyable");
  static_assert((sizeof(Parameters) + ... + 0) <= 4096, "parameters are limited to 4 KB");
  const std::tuple<Parameters...> parameters(std::forward<Arguments>(arguments)...);
  return learnsim::simt::launch(reinterpret_cast<learnsim::simt::Kernel>(kernel), *config,
                                [=] { std::apply(kernel, parameters); });
}

// Barriers, votes and shuffles

inline int __syncthreads_count(int vote, learnsim::simt::CallSite call_site = {}) {
  return learnsim::simt::synchronize_block(vote != 0, call_site);
}
inline int __syncthreads_or(int vote, learnsim::simt::CallSite call_site = {}) {
  return __syncthreads_count(vote, call_site) > 0 ? 1 : 0;
}
inline void __syncthreads(learnsim::simt::CallSite call_site = {}) {
  __syncthreads_count(0, call_site);
}

namespace learnsim::simt {

template <class T>
  requires std::is_arithmetic_v<T> && (sizeof(T) == 4 || sizeof(T) == 8)
T exchange(Collective kind, unsigned mask, T value, unsigned operand, int width,
           CallSite call_site) {
  using Bits = std::conditional_t<sizeof(T) == 4, std::uint32_t, std::uint64_t>;
  return std::bit_cast<T>(static_cast<Bits>(
      synchronize_warp(kind, mask, std::bit_cast<Bits>(value), operand, width, call_site)));
}

}  // namespace learnsim::simt

inline void __syncwarp(unsigned mask = 0xffffffffU, learnsim::simt::CallSite call_site = {}) {
  exchange(learnsim::simt::Collective::kSync, mask, 0, 0, 32, call_site);
}
inline unsigned __ballot_sync(unsigned mask, int vote, learnsim::simt::CallSite call_site = {}) {
  return exchange(learnsim::simt::Collective::kVote, mask, vote, 0, 32, call_site);
}
inline int __any_sync(unsigned mask, int vote, learnsim::simt::CallSite call_site = {}) {
  return __ballot_sync(mask, vote, call_site) != 0 ? 1 : 0;
}
inline int __all_sync(unsigned mask, int vote, learnsim::simt::CallSite call_site = {}) {
  return __ballot_sync(mask, vote, call_site) == mask ? 1 : 0;
}

template <class T>
T __shfl_sync(unsigned mask, T value, int lane, int width = 32,
              learnsim::simt::CallSite call_site = {}) {
  return exchange(learnsim::simt::Collective::kShuffle, mask, value, lane, width, call_site);
}
template <class T>
T __shfl_xor_sync(unsigned mask, T value, int lane_mask, int width = 32,
                  learnsim::simt::CallSite call_site = {}) {
  return exchange(learnsim::simt::Collective::kShuffleXor, mask, value, lane_mask, width,
                  call_site);
}
template <class T>
T __shfl_up_sync(unsigned mask, T value, unsigned delta, int width = 32,
                 learnsim::simt::CallSite call_site = {}) {
  return exchange(learnsim::simt::Collective::kShuffleUp, mask, value, delta, width, call_site);
}
template <class T>
T __shfl_down_sync(unsigned mask, T value, unsigned delta, int width = 32,
                   learnsim::simt::CallSite call_site = {}) {
  return exchange(learnsim::simt::Collective::kShuffleDown, mask, value, delta, width, call_site);
}

// Memory. One thread runs at a time, so plain updates are atomic.

template <class T>
T __ldg(const T* address) {
  return *address;
}
template <class T>
T __ldcs(const T* address) {
  return *address;
}
template <class T>
void __stcs(T* address, T value) {
  *address = value;
}
template <std::integral T>
T atomicAdd(T* address, std::type_identity_t<T> value) {
  return std::exchange(*address, *address + value);
}
template <std::integral T>
T atomicCAS(T* address, std::type_identity_t<T> expected, std::type_identity_t<T> value) {
  return std::exchange(*address, *address == expected ? value : *address);
}
template <std::integral T>
T atomicMax(T* address, std::type_identity_t<T> value) {
  return std::exchange(*address, *address < value ? value : *address);
}
template <std::integral T>
T atomicOr(T* address, std::type_identity_t<T> value) {
  return std::exchange(*address, *address | value);
}

// Bit manipulation

inline int __popc(unsigned x) { return std::popcount(x); }
inline int __ffs(int x) { return __builtin_ffs(x); }
inline int __clz(int x) { return std::countl_zero(static_cast<unsigned>(x)); }
inline unsigned __byte_perm(unsigned x, unsigned y, unsigned selector) {
  const std::uint64_t bytes = std::uint64_t{y} << 32 | x;
  unsigned result = 0;
  for (int i = 0; i < 4; ++i) result |= (bytes >> (selector >> 4 * i & 7) * 8 & 0xff) << 8 * i;
  return result;
}
inline unsigned __umulhi(unsigned a, unsigned b) { return std::uint64_t{a} * b >> 32; }
inline unsigned __dp4a(unsigned a, unsigned b, unsigned sum) {
  for (int shift = 0; shift < 32; shift += 8) sum += (a >> shift & 0xff) * (b >> shift & 0xff);
  return sum;
}
inline unsigned __float_as_uint(float x) { return std::bit_cast<unsigned>(x); }
inline int __float_as_int(float x) { return std::bit_cast<int>(x); }
inline float __uint_as_float(unsigned x) { return std::bit_cast<float>(x); }
inline float __int_as_float(int x) { return std::bit_cast<float>(x); }
inline long long __double_as_longlong(double x) { return std::bit_cast<long long>(x); }
inline double __longlong_as_double(long long x) { return std::bit_cast<double>(x); }

// Arithmetic. glibc declares the next six names but does not export them, hence the macros.

#define __log2f log2f
#define __logf logf
#define __expf(x) (expf(x) * learnsim::simt::get_intrinsic_factor())
#define __sinf sinf
#define __cosf(x) (cosf(x) * learnsim::simt::get_intrinsic_factor())
#define __sincosf sincosf

inline float __fdividef(float a, float b) { return a / b; }
inline float rsqrtf(float x) noexcept { return 1 / std::sqrt(x); }

template <class A, class B>
std::common_type_t<A, B> min(A a, B b) {
  using T = std::common_type_t<A, B>;
  if constexpr (std::is_floating_point_v<T>) return std::fmin(a, b);
  return static_cast<T>(a) < static_cast<T>(b) ? a : b;
}
template <class A, class B>
std::common_type_t<A, B> max(A a, B b) {
  using T = std::common_type_t<A, B>;
  if constexpr (std::is_floating_point_v<T>) return std::fmax(a, b);
  return static_cast<T>(a) > static_cast<T>(b) ? a : b;
}

// NOLINTEND(bugprone-reserved-identifier)

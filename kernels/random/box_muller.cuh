// The Box-Muller transform on the GPU. stream.h defines it, and the symbols a, b and u. NVRTC also
// compiles this file, so it uses no standard header.
#pragma once

#include <cuda_runtime.h>

#include "kernels/random/approximations.cuh"
#include "kernels/random/polynomials.h"

namespace learnsim::gpu {

__device__ __forceinline__ void box_muller(int a, int b, float& first, float& second) {
  constexpr float kLn2 = 0.693147180559945309F;
  constexpr float kPi = 3.14159265358979324F;
  const float u = fmaf(static_cast<float>(a), 0x1p-31F, 0x1p-32F);
  // The fast logarithm can be slightly positive for an argument just below 1, hence the outer
  // fabsf.
  const float radius = copysignf(approximate_sqrt(fabsf(__log2f(fabsf(u))) * (2 * kLn2)), u);
  const float angle = static_cast<float>(b) * (0x1p-32F * kPi);
  first = radius * __cosf(angle);
  second = radius * __sinf(angle);
}

// One instruction loads a double from constant memory, whereas a literal takes two. The compiler
// would turn the members of a const variable into literals.
struct BoxMullerConstants {
  PolynomialPair<4> atanh = kAtanhPolynomials;
  PolynomialPair<8> cos_sin = kCosSinPolynomials;
  double half_ln2 = 0.693147180559945309 / 2;
  double angle_unit = 0x1p-32 * 3.14159265358979324;
};
[[maybe_unused]] static __constant__ BoxMullerConstants box_muller_constants = {};

// Returns −½ ln |u|, for a normal number u.
__device__ __forceinline__ double compute_negative_half_log(double u) {
  // |u| = 2^exponent × m, with m from √½ to √2
  constexpr int kSqrtHalfUpperWord = 0x3fe6a09e;
  const int bits = (__double2hiint(u) & 0x7fffffff) - kSqrtHalfUpperWord;
  const double m = __hiloint2double((bits & 0xfffff) + kSqrtHalfUpperWord, __double2loint(u));
  const int exponent = bits >> 20;

  // s = (1 − m) / (1 + m), by one iteration that cubes the reciprocal's error
  const double reciprocal = approximate_reciprocal(1 + m);
  const double error = fma(-(1 + m), reciprocal, 1.0);
  const double estimate = (1 - m) * reciprocal;
  const double s = fma(estimate, fma(error, error, error), estimate);

  const auto& terms = box_muller_constants.atanh.coefficients;
  double series = terms[1][3];
#pragma unroll
  for (int power = 6; power >= 0; --power) series = fma(series, s * s, terms[power % 2][power / 2]);
  return fma(series, s, exponent * -box_muller_constants.half_ln2);
}

// Returns 2√x for a positive normal number x, by one iteration that cubes the error.
__device__ __forceinline__ double compute_twice_sqrt(double x) {
  const double reciprocal = approximate_reciprocal_sqrt(x);
  const double estimate = x * reciprocal;
  const double error = fma(-estimate, reciprocal, 1.0);
  return estimate * fma(fma(error, 0.75, 1.0), error, 2.0);
}

// CUDA's log, sqrt and sincospi handle every argument, and take three times as many instructions.
// No product here is an operand of an addition, so the result does not depend on -fmad.
__device__ __forceinline__ void box_muller(int a, int b, double& first, double& second) {
  const double u = fma(static_cast<double>(a), 0x1p-31, 0x1p-32);
  const double radius = copysign(compute_twice_sqrt(compute_negative_half_log(u)), u);
  const double angle = b * box_muller_constants.angle_unit;
  const auto& terms = box_muller_constants.cos_sin.coefficients;
  double cosine = terms[0][7];
  double sinc = terms[1][7];
#pragma unroll
  for (int power = 6; power >= 0; --power) {
    cosine = fma(cosine, angle * angle, terms[0][power]);
    sinc = fma(sinc, angle * angle, terms[1][power]);
  }
  first = radius * cosine;
  second = radius * angle * sinc;
}

}  // namespace learnsim::gpu

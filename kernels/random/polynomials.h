// The polynomials of the double-precision Box-Muller transform, for both devices. They are
// Chebyshev fits, accurate to 2e-15. NVRTC also compiles this file, so it uses no standard header.
#pragma once

namespace learnsim {

// The coefficients of two polynomials, starting with the constant terms.
template <int kTermCount>
struct PolynomialPair {
  double coefficients[2][kTermCount];
};

// ln m = 2 atanh s with s = (m − 1) / (m + 1), for m from √½ to √2. These are the even and the odd
// terms of atanh(s) / s in powers of s².
inline constexpr PolynomialPair<4> kAtanhPolynomials = {
    {{1.0, 0.1999999999965117, 0.11111098528363024, 0.07656264074182095},
     {0.33333333333333826, 0.1428571438032084, 0.09091815840114664, 0.07404855180327638}}};

// cos x and sin(x) / x in powers of x², for |x| ≤ π/2
inline constexpr PolynomialPair<8> kCosSinPolynomials = {
    {{0.9999999999999981, -0.49999999999989936, 0.04166666666580973, -0.0013888888861087183,
      2.4801582870372985e-05, -2.7556935431582117e-07, 2.085831802290141e-09,
      -1.1007956573034519e-11},
     {0.9999999999999999, -0.16666666666666072, 0.008333333333282756, -0.00019841269824861897,
      2.7557316609073673e-06, -2.505188194671259e-08, 1.6048168318165643e-10,
      -7.374387503862757e-13}}};

}  // namespace learnsim

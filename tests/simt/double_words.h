// CUDA's access to the 32-bit words of a double, for the emulated GPU. This text is also part of
// the source of a kernel that is compiled at run time, so it includes no header.
#pragma once

// NOLINTBEGIN(bugprone-reserved-identifier): the names are CUDA's

static inline int __double2hiint(double x) {
  return static_cast<int>(__builtin_bit_cast(unsigned long long, x) >> 32);
}
static inline int __double2loint(double x) {
  return static_cast<int>(__builtin_bit_cast(unsigned long long, x));
}
static inline double __hiloint2double(int upper, int lower) {
  return __builtin_bit_cast(
      double, static_cast<unsigned long long>(upper) << 32 | static_cast<unsigned>(lower));
}

// NOLINTEND(bugprone-reserved-identifier)

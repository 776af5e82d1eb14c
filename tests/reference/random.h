// A scalar reference implementation of the random numbers that kernels/random/stream.h defines.
#pragma once

#include <array>
#include <cmath>
#include <cstdint>
#include <numbers>
#include <vector>

#include "kernels/random/stream.h"

namespace learnsim::reference {

using Block = std::array<std::uint32_t, 4>;

inline Block philox(Block counter, std::uint64_t seed) {
  auto key0 = static_cast<std::uint32_t>(seed);
  auto key1 = static_cast<std::uint32_t>(seed >> 32);
  for (int round = 0; round < 10; ++round, key0 += 0x9E3779B9, key1 += 0xBB67AE85) {
    const std::uint64_t first = std::uint64_t{0xD2511F53} * counter[0];
    const std::uint64_t second = std::uint64_t{0xCD9E8D57} * counter[2];
    counter = {static_cast<std::uint32_t>(second >> 32) ^ counter[1] ^ key0,
               static_cast<std::uint32_t>(second),
               static_cast<std::uint32_t>(first >> 32) ^ counter[3] ^ key1,
               static_cast<std::uint32_t>(first)};
  }
  return counter;
}

inline std::uint32_t generate_word(const Stream& stream, std::uint32_t step,
                                   std::uint32_t position) {
  return philox({position / 4, stream.trial, static_cast<std::uint32_t>(stream.stream_id), step},
                stream.seed)[position % 4];
}

inline double generate_uniform(const Stream& stream, std::uint32_t step, int k) {
  return (std::floor(generate_word(stream, step, k) / 512.0) + 0.5) / 0x1p23;
}

inline std::vector<double> generate_uniforms(const Stream& stream, std::uint32_t step, int count) {
  std::vector<double> values(count);
  for (int k = 0; k < count; ++k) values[k] = generate_uniform(stream, step, k);
  return values;
}

inline std::array<double, 2> box_muller(std::uint32_t a, std::uint32_t b) {
  const double u = (static_cast<std::int32_t>(a) + 0.5) / 0x1p31;
  const double angle = std::numbers::pi / 2 * static_cast<std::int32_t>(b) / 0x1p31;
  const double radius = std::copysign(std::sqrt(-2 * std::log(std::abs(u))), u);
  return {radius * std::cos(angle), radius * std::sin(angle)};
}

inline double generate_normal(const Stream& stream, std::uint32_t step, int k) {
  return box_muller(generate_word(stream, step, k & ~1), generate_word(stream, step, k | 1))[k % 2];
}

inline std::vector<double> generate_normals(const Stream& stream, std::uint32_t step, int count) {
  std::vector<double> values(count);
  for (int k = 0; k < count; ++k) values[k] = generate_normal(stream, step, k);
  return values;
}

}  // namespace learnsim::reference

// Philox4x32-10 (Salmon, Moraes, Dror and Shaw 2011), with one counter in each SIMD lane.
#if defined(LEARNSIM_RANDOM_PHILOX_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef LEARNSIM_RANDOM_PHILOX_INL_H
#undef LEARNSIM_RANDOM_PHILOX_INL_H
#else
#define LEARNSIM_RANDOM_PHILOX_INL_H
#endif

#include <cstddef>
#include <cstdint>

#include "kernels/random/stream.h"
#include "kernels/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace learnsim::HWY_NAMESPACE {
namespace philox {

inline constexpr int kRoundCount = 10;
inline constexpr std::uint32_t kMultiplier[2] = {0xD2511F53, 0xCD9E8D57};
inline constexpr std::uint32_t kKeyIncrement[2] = {0x9E3779B9, 0xBB67AE85};

// A counter word stays a scalar while it is equal in all lanes, which moves most of the work of the
// first rounds to the otherwise idle scalar units.
HWY_INLINE std::uint32_t multiply_high(std::uint32_t word, std::uint32_t multiplier) {
  return (std::uint64_t{word} * multiplier) >> 32;
}
HWY_INLINE std::uint32_t swap_lanes(std::uint32_t word) { return word; }

#if HWY_TARGET == HWY_SCALAR
using Words = std::uint32_t;
#else
using Words = std::uint32_t __attribute__((vector_size(HWY_MAX_BYTES)));

HWY_INLINE Words to_words(Vec<std::uint32_t> vector) { return reinterpret_cast<Words>(vector.raw); }

// Gathering the high halves takes one shuffle if lanes 1 and 2 of every four are swapped, and two
// otherwise. This function swaps them: counter words 0 and 2 are in swapped lane order after each
// odd round, and words 1 and 3 after each even round, which matches how a round combines them.
HWY_INLINE Words multiply_high(Words word, std::uint32_t multiplier) {
  using Floats = Native<float>;
  const Tag<std::uint32_t> uint32_tag;
  const Vec<std::uint32_t> even{reinterpret_cast<Native<std::uint32_t> >(word)};
  const auto odd =
      hn::BitCast(uint32_tag, hn::ShiftRight<32>(hn::BitCast(Tag<std::uint64_t>(), even)));
  const auto low = reinterpret_cast<Floats>(hn::MulEven(even, splat(multiplier)).raw);
  const auto high = reinterpret_cast<Floats>(hn::MulEven(odd, splat(multiplier)).raw);
#if HWY_MAX_BYTES == 16
  return reinterpret_cast<Words>(_mm_shuffle_ps(low, high, _MM_SHUFFLE(3, 1, 3, 1)));
#elif HWY_MAX_BYTES == 32
  return reinterpret_cast<Words>(_mm256_shuffle_ps(low, high, _MM_SHUFFLE(3, 1, 3, 1)));
#else
  return reinterpret_cast<Words>(_mm512_shuffle_ps(low, high, _MM_SHUFFLE(3, 1, 3, 1)));
#endif
}

HWY_INLINE Words swap_lanes(Words word) {
  const Words lane = to_words(hn::Iota(Tag<std::uint32_t>(), 0));
  const Words source = lane ^ (((lane ^ (lane >> 1)) & 1) * 3);
  const Tag<std::uint32_t> tag;
  const Vec<std::uint32_t> words{reinterpret_cast<Native<std::uint32_t> >(word)};
  const Vec<std::uint32_t> bytes{
      reinterpret_cast<Native<std::uint32_t> >((source & 3) * 0x04040404 + 0x03020100)};
  return to_words(hn::BitCast(tag, hn::TableLookupBytes(words, bytes)));
}
#endif

template <class A, class B, class C, class D>
struct Counter {
  A word0;
  B word1;
  C word2;
  D word3;
};
template <class A, class B, class C, class D>
Counter(A, B, C, D) -> Counter<A, B, C, D>;

template <class C>
HWY_INLINE auto apply_round(const C& counter, std::uint64_t seed, std::uint32_t index) {
  const std::uint32_t key0 = static_cast<std::uint32_t>(seed) + index * kKeyIncrement[0];
  const std::uint32_t key1 = static_cast<std::uint32_t>(seed >> 32) + index * kKeyIncrement[1];
  return Counter{multiply_high(counter.word2, kMultiplier[1]) ^ (counter.word1 ^ key0),
                 counter.word2 * kMultiplier[1],
                 multiply_high(counter.word0, kMultiplier[0]) ^ (counter.word3 ^ key1),
                 counter.word0 * kMultiplier[0]};
}

}  // namespace philox

// Returns a vector whose lane i is first + i.
HWY_INLINE philox::Words make_lane_sequence(std::uint32_t first) {
  return reinterpret_cast<philox::Words>(hn::Iota(Tag<std::uint32_t>(), first).raw);
}

// Philox is latency-bound unless it processes this many counter vectors per iteration.
inline constexpr int kPhiloxUnroll = 2;

// Runs Philox on make_counter(i) for i < count, a multiple of kPhiloxUnroll, and stores word k of
// the result as vector i of the row at words + k * row_size. kWordCount = 2 stores only words 0 and
// 1, which saves two multiplications.
template <int kWordCount = kWordsPerBlock, class MakeCounter>
HWY_INLINE void generate_philox_rows(std::uint64_t seed, int count, const MakeCounter& make_counter,
                                     std::uint32_t* HWY_RESTRICT words, std::ptrdiff_t row_size) {
  using philox::swap_lanes;
  using philox::Words;
  constexpr int kPartlyScalarRounds = 3;
  for (int first = 0; first < count; first += kPhiloxUnroll) {
    philox::Counter<Words, Words, Words, Words> state[kPhiloxUnroll];
    for (int vector_index = 0; vector_index < kPhiloxUnroll; ++vector_index) {
      const auto input_counter = make_counter(first + vector_index);
      const philox::Counter start{input_counter.word0, swap_lanes(input_counter.word1),
                                  input_counter.word2, swap_lanes(input_counter.word3)};
      const auto mixed = apply_round(apply_round(apply_round(start, seed, 0), seed, 1), seed, 2);
      state[vector_index] = {Words{} + mixed.word0, Words{} + mixed.word1, Words{} + mixed.word2,
                             Words{} + mixed.word3};
    }
    for (int index = kPartlyScalarRounds; index < philox::kRoundCount; ++index) {
      for (auto& counter : state) counter = apply_round(counter, seed, index);
    }
    for (int vector_index = 0; vector_index < kPhiloxUnroll; ++vector_index) {
      const auto& [word0, word1, word2, word3] = state[vector_index];
      const Words result[] = {word0, swap_lanes(word1), word2, swap_lanes(word3)};
      for (int k = 0; k < kWordCount; ++k) {
        reinterpret_cast<Words*>(words + k * row_size)[first + vector_index] = result[k];
      }
    }
  }
}

}  // namespace learnsim::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif

// Uniform variates on the CPU, as stream.h defines them.
#if defined(LEARNSIM_RANDOM_UNIFORM_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef LEARNSIM_RANDOM_UNIFORM_INL_H
#undef LEARNSIM_RANDOM_UNIFORM_INL_H
#else
#define LEARNSIM_RANDOM_UNIFORM_INL_H
#endif

#include "kernels/random/philox-inl.h"
#include "kernels/simd/aligned.h"

HWY_BEFORE_NAMESPACE();
namespace learnsim::HWY_NAMESPACE {

// Generates uniforms 0 to count − 1 for one step of one trial.
class UniformGenerator {
 public:
  explicit UniformGenerator(int count)
      : count_(count),
        block_count_(round_up(ceil_div(count, kWordsPerBlock), kPhiloxUnroll * kLanes<float>)),
        words_(kWordsPerBlock * block_count_),
        uniforms_(words_.size()) {}

  HWY_NOINLINE const float* draw(const Stream& stream, std::uint32_t step) {
    const auto make_counter = [&](int vector) HWY_ATTR {
      return philox::Counter{make_lane_sequence(vector * kLanes<float>), stream.trial,
                             static_cast<std::uint32_t>(stream.stream_id), step};
    };
    const std::ptrdiff_t block_count = block_count_;
    generate_philox_rows(stream.seed, block_count / kLanes<float>, make_counter, words_.data(),
                         block_count);
    const std::uint32_t* HWY_RESTRICT words = words_.data();
    float* HWY_RESTRICT uniforms = uniforms_.data();
    constexpr int kWordCount = kWordsPerBlock * kLanes<float>;
    for (std::ptrdiff_t offset = 0, end = count_; offset < end;
         offset += kWordCount, words += kLanes<float>) {
      HWY_ALIGN std::uint32_t ordered_words[kWordCount];
      hn::StoreInterleaved4(load(words), load(words + block_count), load(words + 2 * block_count),
                            load(words + 3 * block_count), Tag<std::uint32_t>(), ordered_words);
      for (int k = 0; k < kWordCount; ++k) uniforms[offset + k] = to_uniform(ordered_words[k]);
    }
    return uniforms;
  }

 private:
  int count_;
  std::ptrdiff_t block_count_;
  AlignedVector<std::uint32_t> words_;
  AlignedVector<float> uniforms_;
};

}  // namespace learnsim::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif

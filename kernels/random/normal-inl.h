// Normal variates on the CPU, as stream.h defines them.
// That file also defines the symbols a, b and u of the Box-Muller transform.
#if defined(LEARNSIM_RANDOM_NORMAL_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef LEARNSIM_RANDOM_NORMAL_INL_H
#undef LEARNSIM_RANDOM_NORMAL_INL_H
#else
#define LEARNSIM_RANDOM_NORMAL_INL_H
#endif

#include <algorithm>
#include <bit>
#include <numbers>

#include "kernels/random/philox-inl.h"
#include "kernels/random/polynomials.h"
#include "kernels/simd/aligned.h"

HWY_BEFORE_NAMESPACE();
namespace learnsim::HWY_NAMESPACE {

// The Box-Muller transform processes this many vectors per iteration, to hide the latency of the
// polynomial evaluation.
inline constexpr int kNormalUnroll = 4;

template <class Real>
using UnrolledVectors = Vec<Real>[kNormalUnroll];

// Evaluates two polynomials in x, each multiplied by `factor`, with interleaved instructions.
template <class Real, int kTermCount>
HWY_INLINE void evaluate_polynomials(const PolynomialPair<kTermCount>& pair, double factor,
                                     const UnrolledVectors<Real>& x,
                                     UnrolledVectors<Real> (&results)[2]) {
  for (int term = kTermCount - 1; term >= 0; --term) {
    for (int polynomial = 0; polynomial < 2; ++polynomial) {
      const auto coefficient =
          splat(static_cast<Real>(factor * pair.coefficients[polynomial][term]));
      for (int vector_index = 0; vector_index < kNormalUnroll; ++vector_index) {
        Vec<Real>& result = results[polynomial][vector_index];
        result =
            term == kTermCount - 1 ? coefficient : hn::MulAdd(result, x[vector_index], coefficient);
      }
    }
  }
}

// Transforms the first `count` of each of two rows of `size` random words into normals. `count` is
// a multiple of kNormalUnroll vectors. Unless kComputeBothRows, only the first row is computed. The
// polynomials are minimax fits, accurate to 2e-7.
template <bool kComputeBothRows = true>
HWY_NOINLINE void box_muller(const std::uint32_t* HWY_RESTRICT words, std::ptrdiff_t count,
                             std::ptrdiff_t size, float* HWY_RESTRICT normals) {
  // The even and the odd terms of −2 ln(1 + f) / f, for 1 + f from √½ to √2
  static constexpr PolynomialPair<4> kLog = {{{-1.99999989, -0.66670118, -0.398003295, -0.32445171},
                                              {1.0000073, 0.49939818, 0.34501659, 0.202138046}}};
  // cos(πx/2) and sin(πx/2) / x in powers of x², for |x| ≤ 1
  static constexpr PolynomialPair<5> kCosSin = {
      {{0.999999953, -1.23369821, 0.253650745, -0.0208106275, 0.000858190623},
       {1.57079629, -0.64596336, 0.0796884805, -0.00467222793, 0.000150820566}}};
  // The squared radius is stored in units of kUnit, its change per increment of a float's bit
  // pattern, so that the exponent term needs no multiplication. The kCosSin polynomials are scaled
  // to cancel the unit.
  constexpr double kUnit = 0x1p-22 * std::numbers::ln2;
  constexpr double kSqrtUnit = 0x1p-11 * 0.83255461115769776;
  constexpr std::int32_t kSqrtHalf = 0x3f3504f3;
  constexpr std::int32_t kMantissaMask = 0x7fffff;
  constexpr std::ptrdiff_t kLaneCount = kLanes<float>;
  const Tag<float> real_tag;
  const auto* signed_words = reinterpret_cast<const std::int32_t*>(words);

  for (std::ptrdiff_t offset = 0; offset < count; offset += kNormalUnroll * kLaneCount) {
    UnrolledVectors<float> fraction;
    UnrolledVectors<float> square;
    UnrolledVectors<float> power;
    for (int vector_index = 0; vector_index < kNormalUnroll; ++vector_index) {
      const auto a =
          hn::ConvertTo(real_tag, load(signed_words + offset + vector_index * kLaneCount));
      const auto bits = hn::BitCast(Tag<std::int32_t>(), hn::Abs(a + splat(0.5F))) -
                        splat(kSqrtHalf + (31 << 23));
      fraction[vector_index] =
          hn::BitCast(real_tag, (bits & splat(kMantissaMask)) + splat(kSqrtHalf)) - splat(1.0F);
      square[vector_index] = fraction[vector_index] * fraction[vector_index];
      power[vector_index] = hn::ConvertTo(real_tag, bits & splat(~kMantissaMask));
    }
    UnrolledVectors<float> terms[2];
    evaluate_polynomials<float>(kLog, 1 / kUnit, square, terms);
    for (int vector_index = 0; vector_index < kNormalUnroll; ++vector_index) {
      const auto log =
          hn::MulAdd(terms[1][vector_index], fraction[vector_index], terms[0][vector_index]);
      store(hn::MulSub(log, fraction[vector_index], power[vector_index]),
            normals + offset + vector_index * kLaneCount);
    }
  }
  // A separate loop lets the square roots overlap with the computation of the angles.
  for (std::ptrdiff_t offset = 0; offset < count; offset += kNormalUnroll * kLaneCount) {
    UnrolledVectors<float> radius;
    UnrolledVectors<float> angle;
    UnrolledVectors<float> square;
    for (int vector_index = 0; vector_index < kNormalUnroll; ++vector_index) {
      const std::ptrdiff_t index = offset + vector_index * kLaneCount;
      const auto sign = hn::BitCast(real_tag, load(signed_words + index)) & hn::SignBit(real_tag);
      radius[vector_index] = hn::Sqrt(load(normals + index)) ^ sign;
      angle[vector_index] =
          hn::ConvertTo(real_tag, load(signed_words + size + index)) * splat(0x1p-31F);
      square[vector_index] = angle[vector_index] * angle[vector_index];
    }
    UnrolledVectors<float> cos_sin[2];
    evaluate_polynomials<float>(kCosSin, kSqrtUnit, square, cos_sin);
    for (int vector_index = 0; vector_index < kNormalUnroll; ++vector_index) {
      store(radius[vector_index] * cos_sin[0][vector_index],
            normals + offset + vector_index * kLaneCount);
      if (kComputeBothRows)
        store(radius[vector_index] * angle[vector_index] * cos_sin[1][vector_index],
              normals + size + offset + vector_index * kLaneCount);
    }
  }
}

// The double-precision version. Highway's general Log, Sin and Cos take three times as long.
template <bool kComputeBothRows = true>
HWY_NOINLINE void box_muller(const std::uint32_t* HWY_RESTRICT words, std::ptrdiff_t count,
                             std::ptrdiff_t size, double* HWY_RESTRICT normals) {
  const Tag<double> real_tag;
  const hn::Rebind<std::int32_t, Tag<double>> integer_tag;
  const auto* signed_words = reinterpret_cast<const std::int32_t*>(words);
  constexpr std::ptrdiff_t kLaneCount = kLanes<double>;
  constexpr auto kSqrtHalf = std::bit_cast<std::uint64_t>(std::numbers::sqrt2 / 2);
  constexpr auto kOne = std::bit_cast<std::uint64_t>(1.0);
  constexpr std::uint64_t kMantissaMask = (std::uint64_t{1} << 52) - 1;
  for (std::ptrdiff_t offset = 0; offset < count; offset += kNormalUnroll * kLaneCount) {
    UnrolledVectors<double> ratio;
    UnrolledVectors<double> fourth_power;
    UnrolledVectors<double> power;
    for (int vector_index = 0; vector_index < kNormalUnroll; ++vector_index) {
      const auto a = hn::PromoteTo(
          real_tag, hn::Load(integer_tag, signed_words + offset + vector_index * kLaneCount));
      const auto u = hn::MulAdd(a, splat(0x1p-31), splat(0x1p-32));
      const auto bits = hn::BitCast(Tag<std::uint64_t>(), hn::Abs(u)) + splat(kOne - kSqrtHalf);
      const auto m = hn::BitCast(real_tag, (bits & splat(kMantissaMask)) + splat(kSqrtHalf));
      power[vector_index] =
          (hn::BitCast(real_tag, hn::ShiftRight<52>(bits)) | splat(0x1p52)) - splat(0x1p52 + 1023);
      ratio[vector_index] = (m - splat(1.0)) / (m + splat(1.0));
      fourth_power[vector_index] =
          (ratio[vector_index] * ratio[vector_index]) * (ratio[vector_index] * ratio[vector_index]);
      store(u, normals + offset + vector_index * kLaneCount);
    }
    UnrolledVectors<double> terms[2];
    evaluate_polynomials<double>(kAtanhPolynomials, 4, fourth_power, terms);
    for (int vector_index = 0; vector_index < kNormalUnroll; ++vector_index) {
      const auto series =
          hn::MulAdd(terms[1][vector_index], ratio[vector_index] * ratio[vector_index],
                     terms[0][vector_index]);
      const auto squared = hn::MulAdd(series, ratio[vector_index],
                                      power[vector_index] * splat(2 * std::numbers::ln2));
      store(hn::CopySign(squared, load(normals + offset + vector_index * kLaneCount)),
            normals + offset + vector_index * kLaneCount);
    }
  }
  for (std::ptrdiff_t offset = 0; offset < count; offset += kNormalUnroll * kLaneCount) {
    UnrolledVectors<double> angle;
    UnrolledVectors<double> square;
    for (int vector_index = 0; vector_index < kNormalUnroll; ++vector_index) {
      const auto b =
          hn::Load(integer_tag, signed_words + size + offset + vector_index * kLaneCount);
      angle[vector_index] = hn::PromoteTo(real_tag, b) * splat(0x1p-32 * std::numbers::pi);
      square[vector_index] = angle[vector_index] * angle[vector_index];
    }
    UnrolledVectors<double> cos_sin[2];
    evaluate_polynomials<double>(kCosSinPolynomials, 1, square, cos_sin);
    for (int vector_index = 0; vector_index < kNormalUnroll; ++vector_index) {
      const auto squared =
          load(normals + offset + vector_index * kLaneCount);  // with the sign of u
      const auto radius = hn::CopySignToAbs(hn::Sqrt(hn::Abs(squared)), squared);
      store(radius * cos_sin[0][vector_index], normals + offset + vector_index * kLaneCount);
      if (kComputeBothRows)
        store(radius * angle[vector_index] * cos_sin[1][vector_index],
              normals + size + offset + vector_index * kLaneCount);
    }
  }
}

// Generates normals 0 to count − 1 for a range of steps, with consecutive trials in consecutive
// SIMD lanes. Each of the `row_count` rows has `count` normals, and starts at a new Philox block.
template <class Real>
class NormalsAcrossTrials {
 public:
  static constexpr int kTrialCount = kLanes<float>;

  NormalsAcrossTrials(int count, int max_step_count, int row_count = 1)
      : count_(count),
        row_count_(row_count),
        max_step_count_(round_up(max_step_count, kNormalUnroll)),
        words_(static_cast<std::size_t>(kWordsPerBlock) * max_step_count_ * kTrialCount),
        normals_(static_cast<std::size_t>(std::max(row_count * count, 1)) * max_step_count_ *
                 kTrialCount) {}

  HWY_NOINLINE void draw(const Stream& first, std::uint32_t first_step, int step_count) {
    step_count = round_up(step_count, kNormalUnroll);
    stride_ = std::ptrdiff_t{step_count} * kTrialCount;
    const philox::Words trial_indices = make_lane_sequence(first.trial);
    const auto stream_id = static_cast<std::uint32_t>(first.stream_id);
    std::uint32_t block = 0;
    for (int row = 0; row < row_count_; ++row) {
      Real* const normals = &normals_[row * stride_ * count_];
      for (int index = 0; index < count_; index += kWordsPerBlock, ++block) {
        const auto make_counter = [&](int step) HWY_ATTR {
          return philox::Counter{block, trial_indices, stream_id, first_step + step};
        };
        if (count_ - index > 2) {
          generate_philox_rows(first.seed, step_count, make_counter, words_.data(), stride_);
        } else {
          generate_philox_rows<2>(first.seed, step_count, make_counter, words_.data(), stride_);
        }
        for (int word = 0; word < std::min(kWordsPerBlock, count_ - index); word += 2) {
          const std::uint32_t* const source = &words_[word * stride_];
          Real* const destination = normals + (index + word) * stride_;
          index + word + 1 < count_ ? box_muller(source, stride_, stride_, destination)
                                    : box_muller<false>(source, stride_, stride_, destination);
        }
      }
    }
  }

  // Multiplies normal k of every step by stddevs[k].
  void scale_by_stddev(const Real* stddevs, int /*step_count*/) {
    for (int k = 0; k < count_; ++k) {
      scale_vectors(&normals_[k * stride_], stride_ / kLanes<Real>, splat(stddevs[k]));
    }
  }

  // Returns normal 0 of `step`, which is relative to the last draw()'s first_step. Normal k is at
  // offset k * get_stride().
  const Real* get_normals(int step) const { return &normals_[std::ptrdiff_t{step} * kTrialCount]; }
  std::ptrdiff_t get_stride() const { return stride_; }

 private:
  int count_;
  int row_count_;
  int max_step_count_;
  std::ptrdiff_t stride_ = 0;
  AlignedVector<std::uint32_t> words_;
  AlignedVector<Real> normals_;
};

// Generates normals 0 to count − 1 for a range of steps of one trial. Each step's normals are
// contiguous, and zero-padded to a multiple of four vectors.
template <class Real>
class NormalsWithinTrial {
 public:
  NormalsWithinTrial(int count, int max_step_count)
      : count_(count),
        vectors_per_step_(ceil_div(count, kWordsPerBlock * kLaneCount)),
        // One cache line of padding prevents cache set conflicts between steps.
        stride_(std::ptrdiff_t{vectors_per_step_} * kWordsPerBlock * kLaneCount + kMaxLanes),
        words_(kWordsPerBlock * get_row_size(max_step_count)),
        rows_(words_.size()),
        normals_(stride_ * max_step_count) {}

  // Normal 0 is the first normal of Philox block `first_block`.
  HWY_NOINLINE void draw(const Stream& stream, std::uint32_t first_step, int step_count,
                         int first_block = 0) {
    const std::ptrdiff_t size = get_row_size(step_count);
    const auto stream_id = static_cast<std::uint32_t>(stream.stream_id);
    std::uint32_t next_step = first_step;
    int next_vector = 0;
    const auto make_counter = [&](int /*index*/) HWY_ATTR {
      const philox::Counter next{make_lane_sequence(first_block + next_vector * kLaneCount),
                                 stream.trial, stream_id, next_step};
      if (++next_vector == vectors_per_step_) {
        next_vector = 0;
        ++next_step;
      }
      return next;
    };
    generate_philox_rows(stream.seed, size / kLaneCount, make_counter, words_.data(), size);
    box_muller(words_.data(), size, size, rows_.data());
    box_muller(&words_[2 * size], size, size, &rows_[2 * size]);

    const std::ptrdiff_t block_count = std::ptrdiff_t{vectors_per_step_} * kLaneCount;
    for (int step = 0; step < step_count; ++step) {
      const Real* source = &rows_[step * block_count];
      Real* destination = &normals_[step * stride_];
      for (std::ptrdiff_t block = 0; block < block_count; block += kLanes<Real>) {
        hn::StoreInterleaved4(load(source + block), load(source + size + block),
                              load(source + 2 * size + block), load(source + 3 * size + block),
                              Tag<Real>(), destination + kWordsPerBlock * block);
      }
      std::fill(destination + count_, destination + kWordsPerBlock * block_count, Real{0});
    }
  }

  // Multiplies normal k of every step by stddevs[k]. `stddevs` is padded to a whole vector.
  void scale_by_stddev(const Real* stddevs, int step_count) {
    for (int step = 0; step < step_count; ++step) {
      Real* const normals = &normals_[step * stride_];
      for (int k = 0; k < count_; k += kLanes<Real>) {
        store(load(normals + k) * hn::LoadU(Tag<Real>(), stddevs + k), normals + k);
      }
    }
  }

  // Returns the normals of `step`, which is relative to the last draw()'s first_step. Consecutive
  // steps are get_stride() elements apart.
  const Real* get_normals(int step) const { return &normals_[step * stride_]; }
  std::ptrdiff_t get_stride() const { return stride_; }

 private:
  static constexpr int kLaneCount = kLanes<float>;

  std::ptrdiff_t get_row_size(int step_count) const {
    return std::ptrdiff_t{round_up(step_count * vectors_per_step_, kNormalUnroll)} * kLaneCount;
  }

  int count_;
  int vectors_per_step_;  // vectors of Philox blocks
  std::ptrdiff_t stride_;
  AlignedVector<std::uint32_t> words_;
  AlignedVector<Real> rows_;
  AlignedVector<Real> normals_;
};

}  // namespace learnsim::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif

// The matrix D of one large trial, for rules that perturb every weight.
// D is the weight error: the student's weights minus the teacher's.
// kernels/linear/rule.h defines the other symbols: the input x, the output error e and the matrix Z
// of weight perturbations.
#if defined(LEARNSIM_LINEAR_CPU_ROWS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef LEARNSIM_LINEAR_CPU_ROWS_INL_H
#undef LEARNSIM_LINEAR_CPU_ROWS_INL_H
#else
#define LEARNSIM_LINEAR_CPU_ROWS_INL_H
#endif

#include <algorithm>

#include "kernels/linear/launch_params.h"
#include "kernels/random/normal-inl.h"

HWY_BEFORE_NAMESPACE();
namespace learnsim::HWY_NAMESPACE {

// D and Z are row-major, with rows zero-padded to whole vectors. Z is generated a few rows at a
// time, so that the random words stay in the L1 cache.
template <class Real>
class RowMajorMatrix {
 public:
  static constexpr int kLaneCount = kLanes<Real>;

  static int get_block_length(const linear::KernelKey& /*kernel_key*/) { return 2 * kNormalUnroll; }
  static std::ptrdiff_t get_state_size(const linear::KernelKey& kernel_key) {
    return std::ptrdiff_t{kernel_key.output_count} * round_up(kernel_key.input_count, kLaneCount);
  }
  static std::int64_t get_state_index(const linear::KernelKey& kernel_key, int trial, int row,
                                      int column) {
    const int local_offset = row * round_up(kernel_key.input_count, kLaneCount) + column;
    return trial * get_state_size(kernel_key) + local_offset;
  }

  explicit RowMajorMatrix(const linear::KernelKey& kernel_key)
      : output_count_(kernel_key.output_count),
        input_count_(kernel_key.input_count),
        stride_(round_up(input_count_, kLaneCount)),
        normal_row_stride_(round_up(input_count_, kWordsPerBlock)),
        rows_per_draw_(
            ceil_div(output_count_, ceil_div(output_count_, kNormalsPerDraw / normal_row_stride_))),
        generator_(rows_per_draw_ * normal_row_stride_, 1),
        z_(get_state_size(kernel_key)),
        errors_(round_up(output_count_, kLaneCount)),
        perturbations_(errors_.size()) {}

  void select_trial(Real* d) { d_ = d; }

  void set_column(int column, const Real* normals, Real stddev) {
    for (int row = 0; row < output_count_; ++row)
      d_[row * stride_ + column] = normals[row] * stddev;
  }

  // Generates this step's Z, and computes Dx and Zx.
  HWY_NOINLINE void compute_products(const Stream& stream, std::uint32_t step, const Real* x) {
    const Tag<Real> tag;
    const std::ptrdiff_t last_vector_offset = stride_ - kLaneCount;
    const auto last_vector_mask = hn::FirstN(tag, input_count_ - last_vector_offset);
    for (int first_row = 0; first_row < output_count_; first_row += rows_per_draw_) {
      generator_.draw(stream, step, 1, first_row * normal_row_stride_ / kWordsPerBlock);
      const int count = std::min(rows_per_draw_, output_count_ - first_row);
      for_each_tile<2>(count, [&](int first, auto row_count) HWY_ATTR LEARNSIM_INLINE_LAMBDA {
        const Real* const drawn_normals = generator_.get_normals(0) + first * normal_row_stride_;
        const Real* const d = d_ + (first_row + first) * stride_;
        Real* const z = &z_[(first_row + first) * stride_];
        Vec<Real> error_sums[row_count] = {};
        Vec<Real> perturbation_sums[row_count] = {};
        const auto add = [&](std::ptrdiff_t column, bool is_last) HWY_ATTR LEARNSIM_INLINE_LAMBDA {
          const auto input = load(x + column);
          for (int row = 0; row < row_count; ++row) {
            auto normals = hn::LoadU(tag, drawn_normals + row * normal_row_stride_ + column);
            if (is_last) normals = hn::IfThenElseZero(last_vector_mask, normals);
            store(normals, z + row * stride_ + column);
            error_sums[row] = hn::MulAdd(load(d + row * stride_ + column), input, error_sums[row]);
            perturbation_sums[row] = hn::MulAdd(normals, input, perturbation_sums[row]);
          }
        };
        for (std::ptrdiff_t column = 0; column < last_vector_offset; column += kLaneCount)
          add(column, false);
        add(last_vector_offset, true);
        for (int row = 0; row < row_count; ++row) {
          errors_[first_row + first + row] = sum_lanes(error_sums[row]);
          perturbations_[first_row + first + row] = sum_lanes(perturbation_sums[row]);
        }
      });
    }
  }

  Real* get_errors() { return errors_.data(); }
  const Real* get_perturbations() const { return perturbations_.data(); }

  // D_ij += change(e_i, Z_ij)
  template <class Change>
  HWY_INLINE void update(const Change& change) {
    const auto last_vector_mask = hn::FirstN(Tag<Real>(), input_count_ - (stride_ - kLaneCount));
    Real* d = d_;
    const Real* z = z_.data();
    for (int row = 0; row < output_count_; ++row) {
      const auto e = splat(errors_[row]).raw;
      for (const Real* const end = d + stride_; d != end; d += kLaneCount, z += kLaneCount) {
        store(Vec<Real>{load(d).raw + change(e, load(z).raw)}, d);
      }
      store(hn::IfThenElseZero(last_vector_mask, load(d - kLaneCount)), d - kLaneCount);
    }
  }

  Real compute_squared_norm(const Real* input_stddevs) const {
    if (input_stddevs == nullptr)
      return sum_lanes(sum_squares(d_, output_count_ * stride_ / kLaneCount));
    Vec<Real> total = splat<Real>(0);
    for (int row = 0; row < output_count_; ++row) {
      Vec<Real> sum = splat<Real>(0);
      for (int column = 0; column < input_count_; column += kLaneCount) {
        const auto entry =
            load(d_ + row * stride_ + column) * hn::LoadU(Tag<Real>(), input_stddevs + column);
        sum = hn::MulAdd(entry, entry, sum);
      }
      total += sum;
    }
    return sum_lanes(total);
  }

  void rescale(Real factor) {
    scale_vectors(d_, output_count_ * stride_ / kLaneCount, splat(factor));
  }

 private:
  static constexpr int kNormalsPerDraw = 1536;
  static_assert(kNormalsPerDraw >= linear::kMaxDimension);

  int output_count_;
  int input_count_;
  std::ptrdiff_t stride_;
  int normal_row_stride_;
  int rows_per_draw_;
  NormalsWithinTrial<Real> generator_;
  AlignedVector<Real> z_;
  AlignedVector<Real> errors_;
  AlignedVector<Real> perturbations_;
  Real* d_ = nullptr;
};

}  // namespace learnsim::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif

// The matrix D of one large trial, for rules whose update is u xᵀ. Each pass over D covers several
// steps.
// D is the weight error: the student's weights minus the teacher's.
// kernels/linear/rule.h defines the other symbols: the input x, the per-output update u, and the
// overlaps (dot products) of the inputs. The subscript t is a step within a block of steps.
#if defined(LEARNSIM_LINEAR_CPU_PANELS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef LEARNSIM_LINEAR_CPU_PANELS_INL_H
#undef LEARNSIM_LINEAR_CPU_PANELS_INL_H
#else
#define LEARNSIM_LINEAR_CPU_PANELS_INL_H
#endif

#include <algorithm>

#include "kernels/linear/launch_params.h"
#include "kernels/random/normal-inl.h"

HWY_BEFORE_NAMESPACE();
namespace learnsim::HWY_NAMESPACE {

// With steps in blocks (see rule.h), the products D x_t and the updates Σ u_t x_tᵀ are two
// register-blocked matrix multiplications. D is stored as column-major panels that are two vectors
// high.
template <class Real>
class PanelMatrix {
 public:
  static constexpr int kLaneCount = kLanes<Real>;
  static constexpr int kPanelHeight = 2 * kLaneCount;
  static constexpr int kTileColumns = 6;
  using Inputs = NormalsWithinTrial<Real>;

  // A longer block reduces cache traffic, but increases the cost of the input overlaps.
  static int get_block_length(const linear::KernelKey& kernel_key) {
    return kTileColumns *
           std::clamp(std::min(kernel_key.output_count, kernel_key.input_count) / 64, 2, 4);
  }
  static std::ptrdiff_t get_state_size(const linear::KernelKey& kernel_key) {
    return std::ptrdiff_t{round_up(kernel_key.output_count, kPanelHeight)} * kernel_key.input_count;
  }
  static std::int64_t get_state_index(const linear::KernelKey& kernel_key, int trial, int row,
                                      int column) {
    const int local_offset = (row - row % kPanelHeight) * kernel_key.input_count +
                             column * kPanelHeight + row % kPanelHeight;
    return trial * get_state_size(kernel_key) + local_offset;
  }

  explicit PanelMatrix(const linear::KernelKey& kernel_key)
      : padded_row_count_(round_up(kernel_key.output_count, kPanelHeight)),
        input_count_(kernel_key.input_count),
        stride_(padded_row_count_ +
                kMaxLanes),  // padding prevents cache set conflicts between steps
        u_(stride_ * get_block_length(kernel_key)) {}

  void select_trial(Real* d) { d_ = d; }

  void set_column(int column, const Real* normals, Real stddev) {
    for (std::ptrdiff_t row = 0; row < padded_row_count_; row += kLaneCount) {
      store(load(normals + row) * splat(stddev),
            get_panel(row - row % kPanelHeight) + column * kPanelHeight + row % kPanelHeight);
    }
  }

  // Starts a block: computes D x_t for each of its steps.
  HWY_NOINLINE void compute_products(const Inputs& x, int step_count) {
    for (std::ptrdiff_t first_row = 0; first_row < padded_row_count_; first_row += kPanelHeight) {
      for_each_tile<kTileColumns>(
          step_count, [&](int t, auto count) HWY_ATTR LEARNSIM_INLINE_LAMBDA {
            multiply<count, false>({&u_[t * stride_ + first_row], stride_},
                                   {get_panel(first_row), kPanelHeight}, x.get_normals(t), 1,
                                   x.get_stride(), input_count_);
          });
    }
  }

  // Returns Dx at step t of the block. The caller overwrites it with u_t.
  HWY_NOINLINE Real* compute_step_product(const Inputs& x, int t) {
    Real overlaps[4 * kTileColumns];
    for_each_tile<kTileColumns>(t, [&](int first, auto count) HWY_ATTR LEARNSIM_INLINE_LAMBDA {
      Vec<Real> sums[count] = {};
      for (int column = 0; column < input_count_; column += kLaneCount) {
        const auto current_input = load(x.get_normals(t) + column);
        for (int s = 0; s < count; ++s) {
          sums[s] = hn::MulAdd(current_input, load(x.get_normals(first + s) + column), sums[s]);
        }
      }
      for (int s = 0; s < count; ++s) overlaps[first + s] = sum_lanes(sums[s]);
    });
    Real* const e = &u_[t * stride_];
    for (std::ptrdiff_t first_row = 0; first_row < padded_row_count_; first_row += kPanelHeight) {
      multiply<1, true>({e + first_row, 0}, {&u_[first_row], stride_}, overlaps, 1, 0, t);
    }
    return e;
  }

  // Ends the block: D += Σ u_t x_tᵀ.
  HWY_NOINLINE void apply_updates(const Inputs& input_block, int step_count) {
    const Real* x = input_block.get_normals(0);
    const std::ptrdiff_t x_stride = input_block.get_stride();
    for (std::ptrdiff_t first_row = 0; first_row < padded_row_count_; first_row += kPanelHeight) {
      Real* d = get_panel(first_row);
      const Panel<const Real> u = {&u_[first_row], stride_};
      for_each_tile<kTileColumns>(input_count_,
                                  [&](int column, auto count) HWY_ATTR LEARNSIM_INLINE_LAMBDA {
                                    multiply<count, true>({d + column * kPanelHeight, kPanelHeight},
                                                          u, x + column, x_stride, 1, step_count);
                                  });
    }
  }

  Real compute_squared_norm(const Real* input_stddevs) const {
    if (input_stddevs == nullptr)
      return sum_lanes(sum_squares(d_, padded_row_count_ * input_count_ / kLaneCount));
    Vec<Real> total = splat<Real>(0);
    for (std::ptrdiff_t first_row = 0; first_row < padded_row_count_; first_row += kPanelHeight) {
      Vec<Real> sums[2] = {};
      for (int column = 0; column < input_count_; ++column) {
        for (int half = 0; half < 2; ++half) {
          const auto entry =
              load(get_panel(first_row) + column * kPanelHeight + half * kLaneCount) *
              splat(input_stddevs[column]);
          sums[half] = hn::MulAdd(entry, entry, sums[half]);
        }
      }
      total += sums[0] + sums[1];
    }
    return sum_lanes(total);
  }

  void rescale(Real factor) {
    scale_vectors(d_, padded_row_count_ * input_count_ / kLaneCount, splat(factor));
  }

 private:
  // A matrix whose columns are two vectors high.
  template <class T>
  struct Panel {
    T* data;
    std::ptrdiff_t stride;
  };

  // c += a b if kAdd, and otherwise c = a b. Entry (k, column) of b is b[k * b_row_stride + column
  // * b_column_stride].
  template <int kColumnCount, bool kAdd>
  static HWY_INLINE void multiply(Panel<Real> c, Panel<const Real> a, const Real* b,
                                  std::ptrdiff_t b_row_stride, std::ptrdiff_t b_column_stride,
                                  int inner_size) {
    Vec<Real> upper[kColumnCount];
    Vec<Real> lower[kColumnCount];
    for (int column = 0; column < kColumnCount; ++column) {
      upper[column] = kAdd ? load(c.data + column * c.stride) : splat<Real>(0);
      lower[column] = kAdd ? load(c.data + column * c.stride + kLaneCount) : splat<Real>(0);
    }
    for (; inner_size > 0; --inner_size, a.data += a.stride, b += b_row_stride) {
      const auto a_upper = load(a.data);
      const auto a_lower = load(a.data + kLaneCount);
      for (int column = 0; column < kColumnCount; ++column) {
        const auto factor = splat(b[column * b_column_stride]);
        upper[column] = hn::MulAdd(a_upper, factor, upper[column]);
        lower[column] = hn::MulAdd(a_lower, factor, lower[column]);
      }
    }
    for (int column = 0; column < kColumnCount; ++column) {
      store(upper[column], c.data + column * c.stride);
      store(lower[column], c.data + column * c.stride + kLaneCount);
    }
  }

  Real* get_panel(std::ptrdiff_t first_row) const { return d_ + first_row * input_count_; }

  std::ptrdiff_t padded_row_count_;  // a multiple of kPanelHeight
  int input_count_;
  std::ptrdiff_t stride_;
  AlignedVector<Real> u_;  // [step of the block][output]
  Real* d_ = nullptr;
};

}  // namespace learnsim::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif

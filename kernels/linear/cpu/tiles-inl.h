// The matrices D of one trial per SIMD lane, and the operations on them that all rules share.
// D is the weight error: the student's weights minus the teacher's.
// kernels/linear/rule.h defines the other symbols: the input x, the per-output update u and the
// matrix Z of weight perturbations. The subscripts s and t are steps within a block of steps.
#if defined(LEARNSIM_LINEAR_CPU_TILES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef LEARNSIM_LINEAR_CPU_TILES_INL_H
#undef LEARNSIM_LINEAR_CPU_TILES_INL_H
#else
#define LEARNSIM_LINEAR_CPU_TILES_INL_H
#endif

#include <algorithm>

#include "kernels/linear/launch_params.h"
#include "kernels/random/normal-inl.h"

HWY_BEFORE_NAMESPACE();
namespace learnsim::HWY_NAMESPACE {

// D is stored as column-major tiles of up to kTileRows rows, in the order in which a step reads it.
// Random numbers have the layout of NormalsAcrossTrials.
template <class Real>
class TiledMatrix {
 public:
  static constexpr int kLaneCount = kLanes<Real>;
  static constexpr int kGroupSize = NormalsAcrossTrials<Real>::kTrialCount;
  static constexpr int kTileRows = 3;

  // A view of kLaneCount trials, starting at `first_trial`.
  TiledMatrix(const linear::KernelKey& kernel_key, Real* state, int first_trial)
      : output_count_(kernel_key.output_count),
        input_count_(kernel_key.input_count),
        d_(state + first_trial * get_entry_count()) {}

  static std::int64_t get_state_index(const linear::KernelKey& kernel_key, int trial, int row,
                                      int column) {
    // This matches how for_each_tile splits the rows: the taller tiles come first.
    const int tile_count = ceil_div(kernel_key.output_count, kTileRows);
    int row_count = ceil_div(kernel_key.output_count, tile_count);
    const int rows_in_tall_tiles =
        (kernel_key.output_count - tile_count * (row_count - 1)) * row_count;
    const int local_offset =
        row < rows_in_tall_tiles ? row % row_count : (row - rows_in_tall_tiles) % --row_count;
    const std::int64_t entry =
        (row - local_offset) * kernel_key.input_count + column * row_count + local_offset;
    return (std::int64_t{trial / kLaneCount} * kernel_key.output_count * kernel_key.input_count +
            entry) *
               kLaneCount +
           trial % kLaneCount;
  }

  void set_column(int column, const Real* normals, std::ptrdiff_t stride, Real stddev) const {
    for_each_tile<kTileRows>(output_count_, [&](int first_row, int row_count) HWY_ATTR {
      Real* destination =
          d_ + std::ptrdiff_t{first_row * input_count_ + column * row_count} * kLaneCount;
      for (std::ptrdiff_t row = 0; row < row_count; ++row) {
        store(load(normals + (first_row + row) * stride) * splat(stddev),
              destination + row * kLaneCount);
      }
    });
  }

  // Calls body(first_row, row_count, for_each_column) for each tile. for_each_column(visit) calls
  // visit(column_data, column_index * stride) for each column of the tile.
  template <class Body>
  HWY_INLINE void for_each_row_tile(std::ptrdiff_t stride, const Body& body) const {
    Real* d = d_;
    const std::ptrdiff_t end = input_count_ * stride;
    for_each_tile<kTileRows>(output_count_, [&](std::ptrdiff_t first_row,
                                                auto row_count) HWY_ATTR LEARNSIM_INLINE_LAMBDA {
      body(first_row, row_count, [&](const auto& visit) HWY_ATTR LEARNSIM_INLINE_LAMBDA {
        std::ptrdiff_t offset = 0;
        do {
          visit(d, offset);
          d += row_count * kLaneCount;
          offset += stride;
        } while (offset != end);
      });
    });
  }

  // Stores D x_t in u, as [output][step], and x_s·x_t in overlaps[t][s] for s < t.
  template <int kStepCount>
  HWY_NOINLINE void compute_products(const Real* x, std::ptrdiff_t stride, Real* u,
                                     Vec<Real> (&overlaps)[kStepCount][kStepCount]) const {
    Vec<Real> sums[kStepCount][kStepCount];
    for (int t = 1; t < kStepCount; ++t) {
      for (int s = 0; s < t; ++s) sums[t][s] = splat<Real>(0);
    }
    for (const Real* input = x; input != x + input_count_ * stride; input += stride) {
      for (int t = 1; t < kStepCount; ++t) {
        for (int s = 0; s < t; ++s) {
          sums[t][s] =
              hn::MulAdd(load(input + t * kGroupSize), load(input + s * kGroupSize), sums[t][s]);
        }
      }
    }
    for (int t = 1; t < kStepCount; ++t) {
      for (int s = 0; s < t; ++s) overlaps[t][s] = sums[t][s];
    }
    for_each_row_tile(stride, [&](auto first_row, auto row_count,
                                  auto for_each_column) HWY_ATTR LEARNSIM_INLINE_LAMBDA {
      Vec<Real> e[row_count * kStepCount];
      for (auto& sum : e) sum = splat<Real>(0);
      for_each_column(
          [&](const Real* column, std::ptrdiff_t offset) HWY_ATTR LEARNSIM_INLINE_LAMBDA {
            for (int t = 0; t < kStepCount; ++t) {
              for (int row = 0; row < row_count; ++row) {
                e[row * kStepCount + t] =
                    hn::MulAdd(load(column + row * kLaneCount), load(x + offset + t * kGroupSize),
                               e[row * kStepCount + t]);
              }
            }
          });
      for (int k = 0; k < row_count * kStepCount; ++k)
        store(e[k], u + (first_row * kStepCount + k) * kLaneCount);
    });
  }

  // D += Σ u_t x_tᵀ
  template <int kStepCount>
  HWY_NOINLINE void apply_updates(const Real* x, std::ptrdiff_t stride, const Real* updates) const {
    for_each_row_tile(stride, [&](auto first_row, auto row_count,
                                  auto for_each_column) HWY_ATTR LEARNSIM_INLINE_LAMBDA {
      Vec<Real> u[row_count * kStepCount];
      for (int k = 0; k < row_count * kStepCount; ++k)
        u[k] = load(updates + (first_row * kStepCount + k) * kLaneCount);
      for_each_column([&](Real* column, std::ptrdiff_t offset) HWY_ATTR LEARNSIM_INLINE_LAMBDA {
        Vec<Real> values[row_count];
        for (int row = 0; row < row_count; ++row) values[row] = load(column + row * kLaneCount);
        for (int t = 0; t < kStepCount; ++t) {
          for (int row = 0; row < row_count; ++row) {
            values[row] =
                hn::MulAdd(u[row * kStepCount + t], load(x + offset + t * kGroupSize), values[row]);
          }
        }
        for (int row = 0; row < row_count; ++row) store(values[row], column + row * kLaneCount);
      });
    });
  }

  // Stores Dx in products[output][0] and Zx in products[output][1].
  HWY_NOINLINE void compute_perturbed_products(const Real* x, const Real* z, std::ptrdiff_t stride,
                                               Real* products) const {
    const std::ptrdiff_t z_row_stride = input_count_ * stride;
    for_each_row_tile(stride, [&](auto first_row, auto row_count,
                                  auto for_each_column) HWY_ATTR LEARNSIM_INLINE_LAMBDA {
      Vec<Real> sums[row_count * 2];
      for (auto& sum : sums) sum = splat<Real>(0);
      for_each_column(
          [&](const Real* column, std::ptrdiff_t offset) HWY_ATTR LEARNSIM_INLINE_LAMBDA {
            const auto input = load(x + offset);
            for (int row = 0; row < row_count; ++row) {
              sums[2 * row] = hn::MulAdd(load(column + row * kLaneCount), input, sums[2 * row]);
              sums[2 * row + 1] = hn::MulAdd(load(z + (first_row + row) * z_row_stride + offset),
                                             input, sums[2 * row + 1]);
            }
          });
      for (int k = 0; k < row_count * 2; ++k)
        store(sums[k], products + (first_row * 2 + k) * kLaneCount);
    });
  }

  Vec<Real> compute_squared_norm(const Real* input_stddevs) const {
    if (input_stddevs == nullptr) return sum_squares(d_, get_entry_count());
    Vec<Real> total = splat<Real>(0);
    for_each_row_tile(1, [&](auto /*first_row*/, auto row_count,
                             auto for_each_column) HWY_ATTR LEARNSIM_INLINE_LAMBDA {
      Vec<Real> sums[row_count] = {};
      for_each_column(
          [&](const Real* column, std::ptrdiff_t offset) HWY_ATTR LEARNSIM_INLINE_LAMBDA {
            for (int row = 0; row < row_count; ++row) {
              const auto entry = load(column + row * kLaneCount) * splat(input_stddevs[offset]);
              sums[row] = hn::MulAdd(entry, entry, sums[row]);
            }
          });
      for (const auto& sum : sums) total += sum;
    });
    return total;
  }

  void rescale(Vec<Real> factors) const { scale_vectors(d_, get_entry_count(), factors); }

 private:
  std::ptrdiff_t get_entry_count() const { return std::ptrdiff_t{output_count_} * input_count_; }

  int output_count_;
  int input_count_;
  Real* d_;
};

}  // namespace learnsim::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif

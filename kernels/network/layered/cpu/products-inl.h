// Sparse and dense matrix products for the layered engine on the CPU.
//
// Most pixels of an image are 0, and ReLU or dropout sets about half of a layer's outputs and
// deltas to 0. A product is therefore computed in blocks of kChunkSize terms that skip zeros, and
// only a large block with few zeros is passed to BLAS. The choice depends only on the trial's own
// values.
#if defined(LEARNSIM_NETWORK_LAYERED_CPU_PRODUCTS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef LEARNSIM_NETWORK_LAYERED_CPU_PRODUCTS_INL_H
#undef LEARNSIM_NETWORK_LAYERED_CPU_PRODUCTS_INL_H
#else
#define LEARNSIM_NETWORK_LAYERED_CPU_PRODUCTS_INL_H
#endif

#include <xmmintrin.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>
#include <type_traits>
#include <vector>

#include "kernels/network/core/cpu_math-inl.h"
#include "kernels/network/core/data.h"
#include "kernels/network/layered/cpu/blas.h"

HWY_BEFORE_NAMESPACE();
namespace learnsim::HWY_NAMESPACE {

using network::BlockGemmArgs;
using network::MatrixView;

class BlockMultiplier {
 public:
  static constexpr int kChunkSize = 64;

  explicit BlockMultiplier(int max_row_count)
      : sparse_rows_(std::max(max_row_count, kChunkSize) + 1) {}

  // The value that each byte of the left matrix represents. Entry 0 is 0.
  std::array<float, network::kMaxPixelValue + 1> byte_values = {};

  // Requires term_stride == 1, or else row_stride == 1 and row_count <= kChunkSize. Each matrix is
  // read in whole SIMD vectors, so its padding must be 0.
  template <class Element>
  void add_product(BlockGemmArgs<Element> args) {
    args.column_count = round_up<int>(args.column_count, kFloatLaneCount);
    // In a narrow product, finding a nonzero term costs as much as adding it.
    if (args.column_count <= 2 * kFloatLaneCount && args.row_count >= kNarrowTileRows)
      return add_narrow_product(args);
    const int nonzero_count =
        args.term_stride == 1 ? find_nonzeros_row_major(args) : find_nonzeros_column_major(args);
    if constexpr (std::is_same_v<Element, float>) {
      if (nonzero_count > kMinBlasDensity * args.row_count * args.term_count &&
          nonzero_count > kMinBlasSize / args.column_count) {
        return network::add_dense_product(kIsa, args);
      }
    }
    for_each_tile<kVectorsPerPanel>(args.column_count / kFloatLaneCount,
                                    [&](int first, auto vector_count) HWY_ATTR {
                                      add_panel<vector_count>(args, first * kFloatLaneCount);
                                    });
  }

 private:
  static constexpr Isa kIsa = kFloatLaneCount == 1   ? Isa::kScalar
                              : kFloatLaneCount == 4 ? Isa::kSse4
                              : kFloatLaneCount == 8 ? Isa::kAvx2
                                                     : Isa::kAvx512;
  // The number of SIMD vectors per panel, which is a group of consecutive columns. One chunk of a
  // panel fits in the L1 cache, and its sums fit in registers.
  static constexpr int kVectorsPerPanel = kIsa == Isa::kAvx2 ? 13 : kIsa == Isa::kScalar ? 4 : 8;
  static constexpr double kMinBlasDensity = 0.9;
  // The size threshold for BLIS, in multiply-adds. BLIS takes a lock in each call, so small calls
  // would make threads contend.
  static constexpr int kMinBlasSize = 1 << 20;
  static constexpr int kNarrowTileRows = 8;

  // A row of the left matrix, with one bit set for each nonzero term.
  struct SparseRow {
    std::uint64_t term_mask;
    std::ptrdiff_t row;
  };

  HWY_INLINE float to_float(std::uint8_t byte) const { return byte_values[byte]; }
  static HWY_INLINE float to_float(float factor) { return factor; }

  static HWY_INLINE auto get_zero_mask(const std::uint8_t* bytes) {
    const hn::Rebind<std::uint8_t, Tag<std::uint32_t>> byte_tag;
    return hn::PromoteTo(Tag<std::uint32_t>(), hn::LoadU(byte_tag, bytes)) == splat(0U);
  }
  static HWY_INLINE auto get_zero_mask(const float* factors) {
    return hn::RebindMask(Tag<std::uint32_t>(), load(factors) == splat(0.0F));
  }

  static HWY_INLINE int append_sparse_row(std::ptrdiff_t row, std::uint64_t term_mask,
                                          SparseRow*& end) {
    *end = {term_mask, row};
    end += term_mask != 0 ? 1 : 0;
    return __builtin_popcountll(term_mask);
  }

  // Both find_nonzeros_*() functions fill sparse_rows_, and return the number of nonzero terms.
  template <class Element>
  HWY_NOINLINE int find_nonzeros_row_major(const BlockGemmArgs<Element>& args_reference) {
    const BlockGemmArgs<Element> args = args_reference;
    const std::uint64_t valid_mask = UINT64_MAX >> (kChunkSize - args.term_count);
    int count = 0;
    SparseRow* end = sparse_rows_.data();
    for (std::ptrdiff_t row = 0; row < args.row_count; ++row) {
      const Element* factors = args.left + row * args.row_stride;
      std::uint64_t zeros = 0;
      for (int offset = 0; offset < kChunkSize && offset < args.term_count;
           offset += kFloatLaneCount) {
        zeros |= to_mask_bits(Tag<std::uint32_t>(), get_zero_mask(factors + offset)) << offset;
      }
      count += append_sparse_row(row, valid_mask & ~zeros, end);
    }
    sparse_rows_end_ = end;
    return count;
  }

  template <class Element>
  HWY_NOINLINE int find_nonzeros_column_major(const BlockGemmArgs<Element>& args_reference) {
    constexpr int kHalf = kChunkSize / 2;
    const BlockGemmArgs<Element> args = args_reference;
    HWY_ALIGN std::uint32_t zeros[2][kChunkSize];
    for (int half = 0; half < 2; ++half) {
      const int last = std::min(args.term_count, (half + 1) * kHalf) - 1;
      for (int row = 0; row < args.row_count; row += kFloatLaneCount) {
        auto bits = splat(UINT32_MAX);
        for (std::ptrdiff_t term = last; term >= std::ptrdiff_t{half} * kHalf; --term) {
          const auto zero = get_zero_mask(args.left + term * args.term_stride + row);
          bits = bits + bits - hn::VecFromMask(Tag<std::uint32_t>(), zero);
        }
        store(bits, &zeros[half][row]);
      }
    }
    int count = 0;
    SparseRow* end = sparse_rows_.data();
    for (int row = 0; row < args.row_count; ++row) {
      count +=
          append_sparse_row(row, ~(zeros[0][row] | std::uint64_t{zeros[1][row]} << kHalf), end);
    }
    sparse_rows_end_ = end;
    return count;
  }

  template <int kVectorCount, class Element>
  HWY_NOINLINE void add_panel(const BlockGemmArgs<Element>& args_reference,
                              std::ptrdiff_t column) const {
    const BlockGemmArgs<Element> args = args_reference;
    const float* const right = args.right.data + column;
    for (const SparseRow *sparse_row = sparse_rows_.data(), *end = sparse_rows_end_;
         sparse_row != end; ++sparse_row) {
      const Element* factors = args.left + sparse_row->row * args.row_stride;
      Floats sums[kVectorCount] = {};
      std::uint64_t remaining_terms = sparse_row->term_mask;
      do {
        const std::ptrdiff_t term = __builtin_ctzll(remaining_terms);
        const float factor = to_float(factors[term * args.term_stride]);
        const float* row = right + term * args.right.stride;
        for (int v = 0; v < kVectorCount; ++v)
          sums[v] += factor * load_floats(row + v * kFloatLaneCount);
        remaining_terms &= remaining_terms - 1;
      } while (remaining_terms != 0);
      float* target = args.target[sparse_row->row] + column;
      for (int v = 0; v < kVectorCount; ++v) {
        store_floats(load_floats(target + v * kFloatLaneCount) + args.scale * sums[v],
                     target + v * kFloatLaneCount);
      }
    }
  }

  template <class Element>
  HWY_NOINLINE void add_narrow_product(const BlockGemmArgs<Element>& args_reference) const {
    const BlockGemmArgs<Element> args = args_reference;
    for (std::ptrdiff_t rows_done = 0; rows_done < args.row_count; rows_done += kNarrowTileRows) {
      // The last tile overlaps the one before it.
      const std::ptrdiff_t first =
          std::min<std::ptrdiff_t>(rows_done, args.row_count - kNarrowTileRows);
      for (std::ptrdiff_t offset = 0; offset < args.column_count; offset += kFloatLaneCount) {
        const Element* factors = args.left + first * args.row_stride;
        Floats sums[kNarrowTileRows] = {};
        for (int term = 0; term < args.term_count; ++term, factors += args.term_stride) {
          const Floats right = load_floats(args.right[term] + offset);
          for (int k = 0; k < kNarrowTileRows; ++k)
            sums[k] += to_float(factors[k * args.row_stride]) * right;
        }
        for (int k = 0; k < kNarrowTileRows; ++k) {
          float* target = args.target[first + k] + offset;
          if (first + k >= rows_done)
            store_floats(load_floats(target) + args.scale * sums[k], target);
        }
      }
    }
  }

  std::vector<SparseRow> sparse_rows_;
  const SparseRow* sparse_rows_end_ = nullptr;
};

// `row_count` and `column_count` are rounded up to multiples of four.
HWY_NOINLINE inline void transpose_matrix(MatrixView source, int row_count, int column_count,
                                          MatrixView destination) {
  for (int row = 0; row < row_count; row += 4) {
    for (int column = 0; column < column_count; column += 4) {
      __m128 tile[4];
      for (int k = 0; k < 4; ++k) tile[k] = _mm_load_ps(source[row + k] + column);
      _MM_TRANSPOSE4_PS(tile[0], tile[1], tile[2], tile[3]);
      for (int k = 0; k < 4; ++k) _mm_store_ps(destination[column + k] + row, tile[k]);
    }
  }
}

// sums[i] = matrix[i] · vector, for the first `count` indices i in `row_indices`, which must have
// capacity for kRowsPerPass - 1 padding entries.
HWY_NOINLINE inline void compute_row_dot_products(MatrixView matrix, int column_count,
                                                  const float* vector, int* row_indices, int count,
                                                  float* sums) {
  constexpr int kRowsPerPass = 4;
  if (count > 0) std::fill_n(row_indices + count, kRowsPerPass - 1, row_indices[0]);
  for (const int* pass_rows = row_indices; pass_rows < row_indices + count;
       pass_rows += kRowsPerPass) {
    Floats partial_sums[kRowsPerPass] = {};
    for (std::ptrdiff_t offset = 0; offset < column_count; offset += kFloatLaneCount) {
      for (int row_in_pass = 0; row_in_pass < kRowsPerPass; ++row_in_pass)
        partial_sums[row_in_pass] +=
            load_floats(matrix[pass_rows[row_in_pass]] + offset) * load_floats(vector + offset);
    }
    for (int row_in_pass = 0; row_in_pass < kRowsPerPass; ++row_in_pass)
      sums[pass_rows[row_in_pass]] = sum_lanes(Vec<float>{partial_sums[row_in_pass]});
  }
}

}  // namespace learnsim::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif

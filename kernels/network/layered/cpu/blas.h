// Dense matrix products on the CPU, computed by BLIS.
#pragma once

#include <cstddef>

#include "kernels/common/macros.h"
#include "kernels/simd/isa.h"

namespace learnsim::network {

struct MatrixView {
  float* data;
  std::ptrdiff_t stride;

  LEARNSIM_INLINE float* operator[](std::ptrdiff_t row) const { return data + row * stride; }
  MatrixView skip_rows(std::ptrdiff_t row) const { return {(*this)[row], stride}; }
};

// target += scale × left × right
template <class Element>
struct BlockGemmArgs {
  int row_count;
  // The inner dimension of the product.
  int term_count;
  int column_count;
  const Element* left;
  std::ptrdiff_t row_stride;
  std::ptrdiff_t term_stride;
  MatrixView right;  // [term][column]
  float scale;
  MatrixView target;
};

// Runs on the calling thread, with the BLIS kernels for `isa` regardless of the CPU model.
void add_dense_product(Isa isa, const BlockGemmArgs<float>& args);

}  // namespace learnsim::network

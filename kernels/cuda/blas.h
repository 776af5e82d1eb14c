// Matrix multiplication (GEMM) with cuBLAS. The library is loaded on first use, so that the program
// can start without it.
#pragma once

#include <cstddef>
#include <memory>
#include <string>

namespace learnsim::gpu {

// A batch of row-major matrices of the same shape.
struct StridedBatch {
  float* data;
  std::ptrdiff_t row_stride;    // elements between consecutive rows
  std::ptrdiff_t batch_stride;  // elements between consecutive matrices
  bool transposed;              // whether the transpose is stored

  bool operator==(const StridedBatch&) const = default;
};

// c = a b for each of `batch_count` matrices, accumulated in single precision.
struct BatchedGemmArgs {
  int batch_count;
  int row_count;
  int column_count;
  int inner_size;
  StridedBatch a;           // row_count × inner_size
  StridedBatch b;           // inner_size × column_count
  StridedBatch c;           // never transposed
  bool use_tf32 = false;    // whether a and b may be rounded to TF32, for tensor cores
  bool accumulate = false;  // if true, c += a b

  bool operator==(const BatchedGemmArgs&) const = default;
};

// Returns a version such as "13.1.0". Loads cuBLAS.
std::string get_blas_version();

// A cuBLAS handle for one host thread, on its selected GPU. Copies share the handle. A Graph can
// capture its products, and must not outlive it.
class Blas {
 public:
  Blas();
  void gemm_strided_batched(const BatchedGemmArgs& args) const;

 private:
  struct Handle;
  std::shared_ptr<Handle> handle_;
};

}  // namespace learnsim::gpu

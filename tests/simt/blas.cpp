// A CPU implementation of kernels/cuda/blas.h for the emulated GPU.
#include "kernels/cuda/blas.h"

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <vector>

#include "kernels/cuda/launch.cuh"
#include "tests/simt/control.h"
#include "tests/simt/device.h"

namespace learnsim::gpu {
namespace {

void check_batch(const StridedBatch& batch, int batch_count, int row_count, int column_count) {
  if (batch.transposed) std::swap(row_count, column_count);
  if (batch.row_stride < column_count) throw Error("cuBLAS: a leading dimension is too small");
  const std::size_t element_count =
      (batch_count - 1) * batch.batch_stride + (row_count - 1) * batch.row_stride + column_count;
  if (!simt::is_device_memory(batch.data, element_count * sizeof(float)))
    throw Error("cuBLAS: an operand is not within an allocation");
}

// Sets `matrix` to matrix `index` of `batch`, row-major and contiguous. Returns false instead if
// the stored rows are all 0.
bool load_matrix(const StridedBatch& batch, int index, std::size_t row_count,
                 std::size_t column_count, bool use_tf32, std::vector<float>& matrix) {
  // Some cuBLAS kernels round to TF32's ten mantissa bits and some truncate. Emulate the worse
  // case.
  const std::uint32_t mask = use_tf32 ? ~0x1fffU : ~0U;
  const std::size_t row_stride = batch.transposed ? 1 : batch.row_stride;
  const std::size_t column_stride = batch.transposed ? batch.row_stride : 1;
  const float* stored = batch.data + index * batch.batch_stride;
  const auto* bytes = reinterpret_cast<const unsigned char*>(stored);
  const std::size_t byte_count =
      sizeof(float) * ((row_count - 1) * row_stride + (column_count - 1) * column_stride + 1);
  if (bytes[0] == 0 && std::memcmp(bytes, bytes + 1, byte_count - 1) == 0) return false;
  matrix.resize(row_count * column_count);
  for (std::size_t row = 0; row < row_count; ++row) {
    for (std::size_t column = 0; column < column_count; ++column) {
      matrix[row * column_count + column] = std::bit_cast<float>(
          std::bit_cast<std::uint32_t>(stored[row * row_stride + column * column_stride]) & mask);
    }
  }
  return true;
}

void multiply_batch(const BatchedGemmArgs& args) {
  const std::size_t row_count = args.row_count;
  const std::size_t column_count = args.column_count;
  const std::size_t inner_size = args.inner_size;
  check_batch(args.a, args.batch_count, args.row_count, args.inner_size);
  check_batch(args.b, args.batch_count, args.inner_size, args.column_count);
  check_batch(args.c, args.batch_count, args.row_count, args.column_count);
  std::vector<float> a;
  std::vector<float> b;
  std::vector<float> sums(column_count);
  for (int index = 0; index < args.batch_count; ++index) {
    // The trials that pad a group are all 0.
    const bool is_nonzero =
        load_matrix(args.b, index, inner_size, column_count, args.use_tf32, b) &&
        load_matrix(args.a, index, row_count, inner_size, args.use_tf32, a);
    for (std::size_t row = 0; row < row_count; ++row) {
      std::ranges::fill(sums, 0.0F);
      for (std::size_t k = 0; is_nonzero && k < inner_size; ++k) {
        const float factor = a[row * inner_size + k];
        if (factor == 0) continue;
        for (std::size_t column = 0; column < column_count; ++column) {
          sums[column] += factor * b[k * column_count + column];
        }
      }
      float* const target = args.c.data + index * args.c.batch_stride + row * args.c.row_stride;
      for (std::size_t column = 0; column < column_count; ++column)
        target[column] = sums[column] + (args.accumulate ? target[column] : 0);
    }
  }
}

}  // namespace

std::string get_blas_version() { return "emulated"; }

Blas::Blas() {
  LEARNSIM_CUDA_CHECK(simt::begin_host_call("cublasCreate"));
  ++simt::blas_handle_count;
}

void Blas::gemm_strided_batched(const BatchedGemmArgs& args) const {
  LEARNSIM_CUDA_CHECK(simt::submit(launch_stream, [=] {
    multiply_batch(args);
    return cudaSuccess;
  }));
}

}  // namespace learnsim::gpu

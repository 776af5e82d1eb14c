#include "kernels/cuda/blas.h"

#include <cublas_v2.h>
#include <dlfcn.h>

#include <mutex>
#include <string>

#include "kernels/cuda/launch.cuh"

namespace learnsim::gpu {
namespace {

template <class Function>
Function* load_symbol(const char* name) {
  static const std::string kLibraryName = "libcublas.so." + std::to_string(CUBLAS_VER_MAJOR);
  void* handle =
      dlopen(kLibraryName.c_str(), RTLD_NOW);  // never closed, so later calls find it loaded
  void* function = handle != nullptr ? dlsym(handle, name) : nullptr;
  if (function == nullptr) {
    throw Error(std::string("this network needs cuBLAS on a GPU (") + dlerror() +
                "); add the directory of " + kLibraryName +
                " to LD_LIBRARY_PATH, or run on the cpu device");
  }
  return reinterpret_cast<Function*>(function);
}

struct CublasApi {
  decltype(cublasCreate_v2)* create = load_symbol<decltype(cublasCreate_v2)>("cublasCreate_v2");
  decltype(cublasDestroy_v2)* destroy = load_symbol<decltype(cublasDestroy_v2)>("cublasDestroy_v2");
  decltype(cublasGetStatusString)* get_status_string =
      load_symbol<decltype(cublasGetStatusString)>("cublasGetStatusString");
  decltype(cublasSetStream_v2)* set_stream =
      load_symbol<decltype(cublasSetStream_v2)>("cublasSetStream_v2");
  decltype(cublasSetWorkspace_v2)* set_workspace =
      load_symbol<decltype(cublasSetWorkspace_v2)>("cublasSetWorkspace_v2");
  decltype(cublasSetMathMode)* set_math_mode =
      load_symbol<decltype(cublasSetMathMode)>("cublasSetMathMode");
  decltype(cublasGetProperty)* get_property =
      load_symbol<decltype(cublasGetProperty)>("cublasGetProperty");
  decltype(cublasSgemmStridedBatched)* sgemm_strided_batched =
      load_symbol<decltype(cublasSgemmStridedBatched)>("cublasSgemmStridedBatched");
};

const CublasApi& get_cublas() {
  static const CublasApi api;
  return api;
}

void check_cublas_status(cublasStatus_t status, const char* call, const char* file, int line) {
  if (status != CUBLAS_STATUS_SUCCESS) {
    throw_call_error("cuBLAS", get_cublas().get_status_string(status), call, file, line);
  }
}

// The equivalent of LEARNSIM_CUDA_CHECK for a cuBLAS call.
#define LEARNSIM_CUBLAS_CHECK(call) check_cublas_status((call), #call, __FILE__, __LINE__)

}  // namespace

std::string get_blas_version() {
  std::string version;
  for (const libraryPropertyType part : {MAJOR_VERSION, MINOR_VERSION, PATCH_LEVEL}) {
    int number = 0;
    LEARNSIM_CUBLAS_CHECK(get_cublas().get_property(part, &number));
    version += (version.empty() ? "" : ".") + std::to_string(number);
  }
  return version;
}

// Creating or destroying a cuBLAS handle may synchronize the GPU.
struct Blas::Handle {
  Handle() {
    const std::lock_guard lock(capture_mutex);
    LEARNSIM_CUBLAS_CHECK(get_cublas().create(&handle));
  }
  Handle(const Handle&) = delete;
  Handle& operator=(const Handle&) = delete;
  ~Handle() {
    const std::lock_guard lock(capture_mutex);
    destroy_handle(handle);
  }

  // Returns the handle, configured for the next product. Setting the stream resets the workspace.
  cublasHandle_t configure(bool use_tf32) const {
    LEARNSIM_CUBLAS_CHECK(get_cublas().set_stream(handle, launch_stream));
    LEARNSIM_CUBLAS_CHECK(get_cublas().set_workspace(handle, workspace.data(), workspace.size()));
    LEARNSIM_CUBLAS_CHECK(get_cublas().set_math_mode(
        handle, use_tf32 ? CUBLAS_TF32_TENSOR_OP_MATH : CUBLAS_DEFAULT_MATH));
    return handle;
  }

  // The size that the cuBLAS manual recommends for sm_90 and later. Without a workspace of its own,
  // a captured product would allocate memory inside the graph.
  static constexpr std::size_t kWorkspaceBytes = std::size_t{32} << 20;

  Buffer<std::byte> workspace{kWorkspaceBytes};
  cublasHandle_t handle = nullptr;
  decltype(cublasDestroy_v2)* destroy_handle = get_cublas().destroy;
};

Blas::Blas() : handle_(std::make_shared<Handle>()) {}

// cuBLAS is column-major, so it reads each row-major matrix as its transpose, and computes
// cᵀ = bᵀ aᵀ.
void Blas::gemm_strided_batched(const BatchedGemmArgs& args) const {
  const auto& [batch_count, row_count, column_count, inner_size, a, b, c, use_tf32, accumulate] =
      args;
  const float one = 1;
  const float beta = accumulate ? 1 : 0;
  LEARNSIM_CUBLAS_CHECK(get_cublas().sgemm_strided_batched(
      handle_->configure(use_tf32), b.transposed ? CUBLAS_OP_T : CUBLAS_OP_N,
      a.transposed ? CUBLAS_OP_T : CUBLAS_OP_N, column_count, row_count, inner_size, &one, b.data,
      b.row_stride, b.batch_stride, a.data, a.row_stride, a.batch_stride, &beta, c.data,
      c.row_stride, c.batch_stride, batch_count));
}

}  // namespace learnsim::gpu

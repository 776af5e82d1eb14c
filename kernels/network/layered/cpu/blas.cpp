#include <blis.h>

#include <array>

#include "kernels/network/layered/cpu/blas.h"

namespace learnsim::network {

void add_dense_product(Isa isa, const BlockGemmArgs<float>& args) {
  // By default BLIS selects kernels by CPU model. Results would then differ between machines, and a
  // CPU newer than the BLIS release would get the generic C kernels.
  constexpr std::array kKernels = {BLIS_ARCH_GENERIC, BLIS_ARCH_GENERIC, BLIS_ARCH_HASWELL,
                                   BLIS_ARCH_SKX};
  bli_init();
  const arch_t architecture = kKernels.at(static_cast<int>(isa));
#if defined(BLIS_VERSION_MAJOR) && BLIS_VERSION_MAJOR >= 2
  const cntx_t* context = bli_gks_lookup_id(architecture);
#else
  cntx_t* context = bli_gks_lookup_nat_cntx(architecture);
#endif
  // Without this, a multithreaded BLIS would take its thread count from OMP_NUM_THREADS.
  rntm_t runtime = BLIS_RNTM_INITIALIZER;
  bli_rntm_set_num_threads(1, &runtime);
  float scale = args.scale;
  float beta = 1;
  bli_sgemm_ex(BLIS_NO_TRANSPOSE, BLIS_NO_TRANSPOSE, args.row_count, args.column_count,
               args.term_count, &scale, const_cast<float*>(args.left), args.row_stride,
               args.term_stride, args.right.data, args.right.stride, 1, &beta, args.target.data,
               args.target.stride, 1, context, &runtime);
}

}  // namespace learnsim::network

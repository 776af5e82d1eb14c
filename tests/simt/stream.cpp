// Streams and graphs of the emulated GPU. Work runs when it is submitted, unless its stream is
// being captured. A call that the CUDA manuals prohibit during a capture fails, and invalidates it.
#include <cuda_runtime_api.h>

#include <functional>
#include <list>
#include <mutex>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "tests/simt/control.h"
#include "tests/simt/device.h"

// The toolkit declares its handles as pointers to these types.
struct CUgraph_st {
  std::vector<learnsim::simt::Work> nodes;
};
struct CUgraphExec_st : CUgraph_st {};
struct CUstream_st {
  bool is_invalidated = false;
  CUgraph_st graph;
};

namespace learnsim::simt {
namespace {

std::mutex capture_state_mutex;
std::list<CUstream_st> created_streams;
std::set<cudaStream_t> capturing_streams;
thread_local cudaStream_t thread_capture = nullptr;  // the stream that this thread is capturing

bool is_default_stream(cudaStream_t stream) {
  return stream == nullptr || stream == cudaStreamLegacy || stream == cudaStreamPerThread;
}

cudaError_t run_work(const Work& work) {
  ++launch_count;
  return get_settings().runs_kernels ? work() : cudaSuccess;
}

}  // namespace

cudaError_t begin_host_call(const char* name) {
  ++host_call_count;
  if (thread_capture == nullptr) return cudaSuccess;
  const std::lock_guard lock(capture_state_mutex);
  thread_capture->is_invalidated = true;
  return report_fault(cudaErrorStreamCaptureUnsupported,
                      std::string(name) + " is not permitted during a stream capture");
}

cudaError_t submit(cudaStream_t stream, const Work& work) {
  if (stream != nullptr && stream == thread_capture) {
    ++host_call_count;
    stream->graph.nodes.push_back(work);
    return cudaSuccess;
  }
  const cudaError_t status = begin_host_call("work on another stream");
  return status != cudaSuccess ? status : run_work(work);
}

// C linkage makes these the functions that <cuda_runtime_api.h> declares.
extern "C" {

cudaError_t cudaStreamSynchronize(cudaStream_t /*stream*/) { return begin_host_call(__func__); }

cudaError_t cudaDeviceSynchronize() {
  ++host_call_count;
  const std::lock_guard lock(capture_state_mutex);
  if (capturing_streams.empty()) return cudaSuccess;
  for (CUstream_st* stream : capturing_streams) stream->is_invalidated = true;
  return report_fault(cudaErrorStreamCaptureUnsupported,
                      "cudaDeviceSynchronize is not permitted while any thread captures a stream");
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned flags) {
  ++host_call_count;
  if (flags != cudaStreamNonBlocking) {
    return report_fault(cudaErrorNotSupported,
                        "capturing a blocking stream would prohibit the legacy default stream");
  }
  const std::lock_guard lock(capture_state_mutex);
  *stream = &created_streams.emplace_back();
  return cudaSuccess;
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode mode) {
  if (const cudaError_t status = begin_host_call(__func__); status != cudaSuccess) return status;
  if (is_default_stream(stream))
    return report_fault(cudaErrorStreamCaptureUnsupported, "cannot capture a default stream");
  if (mode != cudaStreamCaptureModeThreadLocal) {
    return report_fault(cudaErrorNotSupported,
                        "several threads use the GPU, so the capture mode must be thread-local");
  }
  const std::lock_guard lock(capture_state_mutex);
  capturing_streams.insert(stream);
  thread_capture = stream;
  return cudaSuccess;
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) {
  ++host_call_count;
  if (stream == nullptr || stream != thread_capture)
    return report_fault(cudaErrorStreamCaptureWrongThread, "this thread did not begin the capture");
  const std::lock_guard lock(capture_state_mutex);
  capturing_streams.erase(std::exchange(thread_capture, nullptr));
  CUstream_st captured = std::exchange(*stream, {});
  *graph = captured.is_invalidated ? nullptr : new CUgraph_st(std::move(captured.graph));
  return captured.is_invalidated
             ? report_fault(cudaErrorStreamCaptureInvalidated, "an earlier error ended the capture")
             : cudaSuccess;
}

cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t* executable, cudaGraph_t graph,
                                          unsigned long long /*flags*/) {
  ++host_call_count;
  *executable = new CUgraphExec_st{*graph};
  return cudaSuccess;
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t executable, cudaStream_t /*stream*/) {
  cudaError_t status = begin_host_call(__func__);
  for (const Work& work : executable->nodes) {
    if (status == cudaSuccess) status = run_work(work);
  }
  return status;
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
  ++host_call_count;
  delete graph;
  return cudaSuccess;
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t executable) {
  ++host_call_count;
  delete executable;
  return cudaSuccess;
}

}  // extern "C"

}  // namespace learnsim::simt

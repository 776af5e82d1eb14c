// A CUDA graph, which replays a sequence of kernel launches and cuBLAS calls in one host call.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <type_traits>
#include <utility>

#include "kernels/cuda/launch.cuh"

namespace learnsim::gpu {

class Graph {
 public:
  // Captures the work that enqueue() submits through launch() and Blas, without running it. The
  // arguments are fixed from then on. enqueue() must not allocate, copy or synchronize.
  template <class Enqueue>
  explicit Graph(const Enqueue& enqueue) {
    Handle<cudaGraph_t, cudaGraphDestroy> graph;
    {
      Capture capture;
      enqueue();
      graph.reset(capture.finish());
    }
    cudaGraphExec_t executable = nullptr;
    LEARNSIM_CUDA_CHECK(cudaGraphInstantiateWithFlags(&executable, graph.get(), 0));
    executable_.reset(executable);
  }

  void launch() const { LEARNSIM_CUDA_CHECK(cudaGraphLaunch(executable_.get(), launch_stream)); }

 private:
  template <auto kDestroy>
  struct Deleter {
    template <class T>
    void operator()(T* handle) const {
      kDestroy(handle);
    }
  };
  template <class Pointer, auto kDestroy>
  using Handle = std::unique_ptr<std::remove_pointer_t<Pointer>, Deleter<kDestroy>>;

  // Redirects this thread's launches to a capturing stream. The stream is non-blocking and the mode
  // is thread-local, so that other threads may allocate, copy and use the legacy default stream.
  class Capture {
   public:
    Capture() {
      // One stream per GPU, which is never destroyed, since cuBLAS handles may still refer to it.
      static std::map<int, cudaStream_t> streams;
      cudaStream_t& stream = streams[get_selected_device().index];
      if (stream == nullptr)
        LEARNSIM_CUDA_CHECK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
      LEARNSIM_CUDA_CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal));
      launch_stream = stream;
    }
    Capture(const Capture&) = delete;
    Capture& operator=(const Capture&) = delete;
    ~Capture() {
      cudaGraph_t graph = nullptr;
      if (launch_stream != cudaStreamPerThread && end(graph) == cudaSuccess)
        cudaGraphDestroy(graph);
    }

    cudaGraph_t finish() {
      cudaGraph_t graph = nullptr;
      LEARNSIM_CUDA_CHECK(end(graph));
      return graph;
    }

   private:
    static cudaError_t end(cudaGraph_t& graph) {
      return cudaStreamEndCapture(std::exchange(launch_stream, cudaStreamPerThread), &graph);
    }

    std::lock_guard<std::mutex> lock_{capture_mutex};
  };

  Handle<cudaGraphExec_t, cudaGraphExecDestroy> executable_;
};

}  // namespace learnsim::gpu

#include "host/base/workers.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <exception>
#include <mutex>
#include <thread>
#include <vector>

namespace learnsim {

void run_workers(std::size_t count, Progress& progress,
                 const std::function<void(std::size_t)>& worker_body, const Poll& poll) {
  std::mutex mutex;
  std::condition_variable finished;
  std::size_t running_count = count;
  std::exception_ptr first_exception;
  const auto run_catching_exceptions = [&](const auto& body) {
    try {
      body();
    } catch (...) {
      const std::lock_guard lock(mutex);
      if (!first_exception) first_exception = std::current_exception();
      progress.request_stop();
    }
  };
  std::vector<std::jthread> workers;
  run_catching_exceptions([&] {
    for (std::size_t index = 0; index < count; ++index) {
      workers.emplace_back([&, index] {
        run_catching_exceptions([&] { worker_body(index); });
        const std::lock_guard lock(mutex);
        if (--running_count == 0) finished.notify_one();
      });
    }
    const auto wait_for_workers = [&] {
      std::unique_lock lock(mutex);
      return finished.wait_for(lock, std::chrono::milliseconds(100),
                               [&] { return running_count == 0; });
    };
    while (!wait_for_workers()) {
      if (poll) poll();
    }
  });
  workers.clear();
  if (first_exception) std::rethrow_exception(first_exception);
}

void run_tasks(std::size_t count, std::size_t max_thread_count,
               const std::function<void(std::size_t, const Poll&)>& task, const Poll& poll) {
  std::atomic<std::size_t> next_index = 0;
  const auto worker_body = [&](const Poll& task_poll) {
    for (std::size_t index = next_index++; index < count; index = next_index++) {
      if (task_poll) task_poll();
      task(index, task_poll);
    }
  };
  max_thread_count = std::min(max_thread_count, count);
  if (max_thread_count <= 1) return worker_body(poll);
  Progress progress;
  run_workers(
      max_thread_count, progress,
      [&](std::size_t /*worker*/) { worker_body([&] { progress.advance(0); }); }, poll);
}

}  // namespace learnsim

// Runs worker threads, and cancels all of them when one fails.
#pragma once

#include <cstddef>
#include <functional>

#include "host/base/progress.h"

namespace learnsim {

// A callback that long-running work calls frequently. It may throw to cancel the work.
using Poll = std::function<void()>;

// Runs worker_body(0) to worker_body(count - 1), each on its own thread, and calls poll() on the
// calling thread every 100 ms until they finish. The first exception calls progress.request_stop(),
// and is rethrown after all threads have exited.
void run_workers(std::size_t count, Progress& progress,
                 const std::function<void(std::size_t)>& worker_body, const Poll& poll);

// Runs tasks 0 to count - 1 on at most `max_thread_count` threads. A long task must call the Poll
// that it receives.
void run_tasks(std::size_t count, std::size_t max_thread_count,
               const std::function<void(std::size_t, const Poll&)>& task, const Poll& poll);

}  // namespace learnsim

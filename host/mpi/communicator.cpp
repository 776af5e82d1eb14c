#include "host/mpi/communicator.h"

#include <fmt/format.h>
#include <mpi.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdlib>
#include <thread>

#include "host/base/errors.h"

namespace learnsim::mpi {
namespace {

// MPI element counts are ints, so longer messages are split into chunks.
constexpr std::size_t kMaxChunkBytes = std::size_t{1} << 30;

// Bounds on the polling interval. A large message progresses only while both ranks poll, so
// transfer_chunks() always sleeps for the minimum.
constexpr double kMinSleepSeconds = 20e-6;
constexpr double kMaxSleepSeconds = 5e-3;

// Calls start(&request) and polls until the request completes. Elapsed time is the sum of the
// requested sleeps, not wall time, so that a job suspended by the scheduler does not time out.
template <typename Start>
void wait_for_request(double timeout_seconds, double max_sleep_seconds, const Start& start) {
  MPI_Request request = MPI_REQUEST_NULL;
  start(&request);
  for (double waited_seconds = 0; waited_seconds <= timeout_seconds;) {
    int is_complete = 0;
    MPI_Test(&request, &is_complete, MPI_STATUS_IGNORE);
    if (is_complete != 0) return;
    const double sleep_seconds =
        std::clamp(waited_seconds / 20, kMinSleepSeconds, max_sleep_seconds);
    std::this_thread::sleep_for(std::chrono::duration<double>(sleep_seconds));
    waited_seconds += sleep_seconds;
  }
  throw MachineError(fmt::format(
      "a rank has not answered for {:.0f} s; it has crashed or is unresponsive", timeout_seconds));
}

// Calls start(offset, count, &request) for each chunk of a message, and waits for it to complete.
template <typename Start>
void transfer_chunks(double timeout_seconds, std::size_t bytes, const Start& start) {
  for (std::size_t offset = 0; offset < bytes; offset += kMaxChunkBytes) {
    const auto count = static_cast<int>(std::min(bytes - offset, kMaxChunkBytes));
    wait_for_request(timeout_seconds, kMinSleepSeconds,
                     [&](MPI_Request* request) { start(offset, count, request); });
  }
}

}  // namespace

Communicator::Communicator(int& argc, char**& argv) {
  int provided = 0;
  MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &provided);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank_);
  MPI_Comm_size(MPI_COMM_WORLD, &size_);
  MPI_Comm node_communicator = MPI_COMM_NULL;
  MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, rank_, MPI_INFO_NULL,
                      &node_communicator);
  node_communicator_ = MPI_Comm_c2f(node_communicator);
}

Communicator::~Communicator() { MPI_Finalize(); }

std::string Communicator::get_rank_name() const {
  std::array<char, MPI_MAX_PROCESSOR_NAME> host = {};
  int length = 0;
  MPI_Get_processor_name(host.data(), &length);
  return fmt::format("rank {} on {}", rank_, std::string_view(host.data(), length));
}

void Communicator::broadcast(std::string& bytes, int source_rank) const {
  std::uint64_t length = bytes.size();
  wait_for_request(timeout_seconds_, kMaxSleepSeconds, [&](MPI_Request* request) {
    MPI_Ibcast(&length, 1, MPI_UINT64_T, source_rank, MPI_COMM_WORLD, request);
  });
  bytes.resize(length);
  transfer_chunks(
      timeout_seconds_, length, [&](std::size_t offset, int count, MPI_Request* request) {
        MPI_Ibcast(bytes.data() + offset, count, MPI_BYTE, source_rank, MPI_COMM_WORLD, request);
      });
}

void Communicator::all_reduce_sum(std::span<double> numbers) const {
  wait_for_request(timeout_seconds_, kMaxSleepSeconds, [&](MPI_Request* request) {
    MPI_Iallreduce(MPI_IN_PLACE, numbers.data(), static_cast<int>(numbers.size()), MPI_DOUBLE,
                   MPI_SUM, MPI_COMM_WORLD, request);
  });
}

int Communicator::find_first_rank(bool flag) const {
  int first_rank = flag ? rank_ : size_;
  wait_for_request(timeout_seconds_, kMaxSleepSeconds, [&](MPI_Request* request) {
    MPI_Iallreduce(MPI_IN_PLACE, &first_rank, 1, MPI_INT, MPI_MIN, MPI_COMM_WORLD, request);
  });
  return first_rank;
}

std::vector<int> Communicator::all_gather(int number) const {
  std::vector<int> numbers(size_);
  wait_for_request(timeout_seconds_, kMaxSleepSeconds, [&](MPI_Request* request) {
    MPI_Iallgather(&number, 1, MPI_INT, numbers.data(), 1, MPI_INT, MPI_COMM_WORLD, request);
  });
  return numbers;
}

std::vector<std::vector<std::uint64_t>> Communicator::all_gather_on_node(
    const std::vector<std::uint64_t>& numbers) const {
  MPI_Comm node_communicator = MPI_Comm_f2c(node_communicator_);
  int rank_count = 0;
  MPI_Comm_size(node_communicator, &rank_count);
  const auto count = static_cast<int>(numbers.size());
  std::vector<int> counts(rank_count);
  wait_for_request(timeout_seconds_, kMaxSleepSeconds, [&](MPI_Request* request) {
    MPI_Iallgather(&count, 1, MPI_INT, counts.data(), 1, MPI_INT, node_communicator, request);
  });
  std::vector<int> offsets = {0};
  for (const int value_count : counts) offsets.push_back(offsets.back() + value_count);
  std::vector<std::uint64_t> gathered(offsets.back());
  wait_for_request(timeout_seconds_, kMaxSleepSeconds, [&](MPI_Request* request) {
    MPI_Iallgatherv(numbers.data(), count, MPI_UINT64_T, gathered.data(), counts.data(),
                    offsets.data(), MPI_UINT64_T, node_communicator, request);
  });
  std::vector<std::vector<std::uint64_t>> lists(rank_count);
  for (int rank = 0; rank < rank_count; ++rank) {
    lists[rank].assign(gathered.begin() + offsets[rank], gathered.begin() + offsets[rank + 1]);
  }
  return lists;
}

int Communicator::get_local_rank() const {
  int local_rank = 0;
  MPI_Comm_rank(MPI_Comm_f2c(node_communicator_), &local_rank);
  return local_rank;
}

// The length is sent synchronously, so that fast polling starts only after the receiver has posted
// its receive.
void Communicator::send(std::string_view bytes, int destination_rank) const {
  const std::uint64_t length = bytes.size();
  wait_for_request(timeout_seconds_, kMaxSleepSeconds, [&](MPI_Request* request) {
    MPI_Issend(&length, 1, MPI_UINT64_T, destination_rank, 0, MPI_COMM_WORLD, request);
  });
  transfer_chunks(timeout_seconds_, length,
                  [&](std::size_t offset, int count, MPI_Request* request) {
                    MPI_Isend(bytes.data() + offset, count, MPI_BYTE, destination_rank, 0,
                              MPI_COMM_WORLD, request);
                  });
}

std::string Communicator::receive(int source_rank) const {
  std::uint64_t length = 0;
  wait_for_request(timeout_seconds_, kMaxSleepSeconds, [&](MPI_Request* request) {
    MPI_Irecv(&length, 1, MPI_UINT64_T, source_rank, 0, MPI_COMM_WORLD, request);
  });
  std::string bytes(length, '\0');
  transfer_chunks(
      timeout_seconds_, length, [&](std::size_t offset, int count, MPI_Request* request) {
        MPI_Irecv(bytes.data() + offset, count, MPI_BYTE, source_rank, 0, MPI_COMM_WORLD, request);
      });
  return bytes;
}

void Communicator::abort(int status) {
  MPI_Abort(MPI_COMM_WORLD, status);
  std::_Exit(status);
}

}  // namespace learnsim::mpi

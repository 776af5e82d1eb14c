// The MPI operations that learnsim-mpi uses. A waiting rank sleeps, because MPI's blocking calls
// would spin on a core that another rank could use. Only the main thread may call these.
#pragma once

#include <cstdint>
#include <limits>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace learnsim::mpi {

class Communicator {
 public:
  Communicator(int& argc, char**& argv);
  Communicator(const Communicator&) = delete;
  Communicator& operator=(const Communicator&) = delete;
  ~Communicator();

  int get_rank() const { return rank_; }
  int get_size() const { return size_; }
  // Returns text such as "rank 3 on node17".
  std::string get_rank_name() const;

  // Any later wait that exceeds `seconds` throws MachineError.
  void set_timeout(double seconds) { timeout_seconds_ = seconds; }
  static constexpr double kNoTimeout = std::numeric_limits<double>::infinity();

  // Collective operations: every rank must call them in the same order.
  void broadcast(std::string& bytes, int source_rank = 0) const;
  void all_reduce_sum(std::span<double> numbers) const;
  // Returns the lowest rank whose `flag` is true, or get_size() if there is none.
  int find_first_rank(bool flag) const;
  std::vector<int> all_gather(int number) const;
  // Gathers from the ranks on this node. The result is indexed by node-local rank.
  std::vector<std::vector<std::uint64_t>> all_gather_on_node(
      const std::vector<std::uint64_t>& numbers) const;
  int get_local_rank() const;

  void send(std::string_view bytes, int destination_rank) const;
  std::string receive(int source_rank) const;

  // Records that this rank abandoned a sequence of collective operations. After that, only abort()
  // may be called.
  void mark_desynchronized() { is_synchronized_ = false; }
  bool is_synchronized() const { return is_synchronized_; }
  // Terminates every rank.
  [[noreturn]] static void abort(int status);

 private:
  int rank_ = 0;
  int size_ = 1;
  int node_communicator_ = 0;  // an MPI_Comm_c2f handle, so that mpi.h is not needed here
  double timeout_seconds_ = kNoTimeout;
  bool is_synchronized_ = true;
};

}  // namespace learnsim::mpi

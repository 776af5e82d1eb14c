#include "host/execution/state_encoding.h"

#include <cstdint>
#include <cstring>
#include <numeric>
#include <utility>

#include "kernels/common/assert.h"
#include "kernels/cuda/runtime.h"

namespace learnsim {
namespace {

using ItemLength = std::uint64_t;
using CopyFunction = void (*)(void* destination, const void* source, std::size_t byte_count);

void copy_on_host(void* destination, const void* source, std::size_t byte_count) {
  std::memcpy(destination, source, byte_count);
}

// Calls visit_item(data, byte_count, copy_function) for each item.
template <class VisitItem>
void visit_state_items(const StateTransfer& transfer, bool is_loading, VisitItem visit_item) {
  struct Archive final : StateArchive {
    Archive(bool loads, VisitItem visitor) : loads_state(loads), visit(std::move(visitor)) {}

    bool is_loading() const override { return loads_state; }
    void transfer_bytes(void* data, std::size_t size) override { visit(data, size, copy_on_host); }
    void transfer_gpu_bytes(void* data, std::size_t size) override { visit(data, size, gpu::copy); }

    bool loads_state;
    VisitItem visit;
  };
  Archive archive(is_loading, std::move(visit_item));
  transfer(archive);
}

}  // namespace

std::size_t measure_state(const StateTransfer& transfer) {
  std::size_t total = 0;
  visit_state_items(transfer, /*is_loading=*/false,
                    [&](void* /*data*/, ItemLength length, CopyFunction /*copy*/) {
                      total += sizeof(length) + length;
                    });
  return total;
}

std::string save_state(const StateTransfer& transfer) {
  std::string bytes(measure_state(transfer), '\0');
  std::size_t offset = 0;
  visit_state_items(transfer, /*is_loading=*/false,
                    [&](void* data, ItemLength length, CopyFunction copy) {
                      LEARNSIM_EXPECT(sizeof(length) + length <= bytes.size() - offset);
                      std::memcpy(&bytes[offset], &length, sizeof(length));
                      if (length > 0) copy(&bytes[offset + sizeof(length)], data, length);
                      offset += sizeof(length) + length;
                    });
  return bytes;
}

void load_state(std::string_view bytes, const StateTransfer& transfer) {
  visit_state_items(
      transfer, /*is_loading=*/true, [&](void* data, ItemLength length, CopyFunction copy) {
        StateArchive::require(sizeof(length) + length <= bytes.size() &&
                              std::memcmp(bytes.data(), &length, sizeof(length)) == 0);
        if (length > 0) copy(data, bytes.data() + sizeof(length), length);
        bytes.remove_prefix(sizeof(length) + length);
      });
  StateArchive::require(bytes.empty());
}

void transfer_weight_arrays(StateArchive& archive, std::vector<Array>& arrays,
                            std::size_t trial_count) {
  for (Array& array : arrays) {
    std::visit(
        [&](auto& values) {
          if (archive.is_loading()) {
            array.shape[0] = trial_count;
            values.resize(std::reduce(array.shape.begin(), array.shape.end(), std::size_t{1},
                                      std::multiplies()));
          }
          archive.transfer(values);
        },
        array.values);
  }
}

}  // namespace learnsim

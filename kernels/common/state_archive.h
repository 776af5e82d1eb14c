// Saves or loads the state of a running simulation. One function, by convention transfer_state(),
// lists the state for both directions. It starts with a structured binding of all data members, so
// that a new member does not compile until someone has decided whether it is state.
#pragma once

#include <cstddef>
#include <cstdint>
#include <iterator>
#include <stdexcept>
#include <type_traits>

namespace learnsim {

// The stored bytes do not describe a state of this simulation.
struct InvalidStateError : std::runtime_error {
  InvalidStateError() : std::runtime_error("the stored state does not match the simulation") {}
};

// Loaded bytes come from a file, so a value that is used as an index or a size must be checked.
// After an InvalidStateError the simulation is partly overwritten, and must be discarded.
class StateArchive {
 public:
  virtual ~StateArchive() = default;

  virtual bool is_loading() const = 0;
  // Both throw InvalidStateError if the stored item does not have `byte_count` bytes. The second is
  // for the selected GPU's memory, and waits for the kernels that this thread has launched.
  virtual void transfer_bytes(void* data, std::size_t byte_count) = 0;
  virtual void transfer_gpu_bytes(void* data, std::size_t byte_count) = 0;

  // Each item is a gpu::Buffer, a contiguous container, or a value without pointers. Loading never
  // changes a container's size.
  template <class... Items>
  void transfer(Items&... items) {
    (transfer_item(items), ...);
  }

  template <class Integer>
  void transfer_in_range(Integer& value, std::type_identity_t<Integer> min,
                         std::type_identity_t<Integer> max) {
    transfer(value);
    require(min <= value && value <= max);
  }

  // For a vector whose size is part of the state.
  template <class Vector>
  void transfer_resizable(Vector& vector, std::size_t max_size) {
    std::size_t size = vector.size();
    transfer_in_range(size, 0, max_size);
    vector.resize(size);
    transfer(vector);
  }

  // For a vector that is either empty or has `size` elements.
  template <class Vector>
  void transfer_optional(Vector& vector, std::size_t size) {
    transfer_resizable(vector, size);
    require(vector.empty() || vector.size() == size);
  }

  // Saves a constant that determines the meaning of the state. Loading requires the same value.
  template <class T>
  void transfer_constant(const T& expected) {
    T stored = expected;
    transfer(stored);
    require(stored == expected);
  }

  static void require(bool condition) {
    if (!condition) throw InvalidStateError();
  }

 private:
  template <class Item>
  void transfer_item(Item& item) {
    if constexpr (std::is_same_v<Item, bool>) {
      std::uint8_t byte = item ? 1 : 0;
      transfer_in_range(byte, 0, 1);
      item = byte != 0;
    } else if constexpr (requires { item.download(); }) {
      transfer_gpu_bytes(item.data(), item.size() * sizeof(*item.data()));
    } else if constexpr (requires { std::data(item); }) {
      static_assert(std::is_trivially_copyable_v<std::remove_pointer_t<decltype(std::data(item))>>);
      transfer_bytes(std::data(item), std::size(item) * sizeof(*std::data(item)));
    } else {
      static_assert(std::is_trivially_copyable_v<Item> && !std::is_pointer_v<Item>);
      transfer_bytes(&item, sizeof(item));
    }
  }
};

}  // namespace learnsim

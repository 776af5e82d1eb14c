// Conversions between C++ values and Python objects.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include <cstddef>
#include <memory>
#include <string_view>
#include <utility>
#include <vector>

#include "host/base/value.h"
#include "host/results/data_table.h"

namespace learnsim::python {

namespace nb = nanobind;

template <class T, std::size_t kDimensionCount>
using ArrayView = nb::ndarray<const T, nb::ndim<kDimensionCount>, nb::c_contig, nb::device::cpu>;

// Accepts the types that learnsim/_keys.py produces: bool, int, float, str, list, dict and float64
// arrays.
Table to_table(const nb::dict& dictionary);

// Invalid UTF-8, which a file name may contain, is backslash-escaped.
nb::str to_python(std::string_view text);

inline nb::bytes to_bytes(std::string_view bytes) { return nb::bytes(bytes.data(), bytes.size()); }
inline std::string_view to_string_view(const nb::bytes& bytes) {
  return {bytes.c_str(), bytes.size()};
}

// Returns a dict of NumPy arrays by column name. A text column is a tuple of its distinct values
// and each row's index into them.
nb::dict to_python(DataTable table);

// Calls `work` with the GIL released. `work` must not access Python objects.
auto call_without_gil(const auto& work) {
  const nb::gil_scoped_release gil_release;
  return work();
}

// The returned array takes ownership of `values`.
template <class T, class Item = T>
nb::object to_numpy(std::vector<T> values) {
  const std::size_t size = values.size();
  auto owned_values = std::make_unique<std::vector<T>>(std::move(values));
  const nb::capsule owner(owned_values.get(), [](void* vector) noexcept {
    delete static_cast<std::vector<T>*>(vector);
  });
  void* data = owned_values.release()->data();
  return nb::ndarray<nb::numpy, Item>(data, {size}, owner).cast();
}

}  // namespace learnsim::python

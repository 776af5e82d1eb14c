#include "host/python/datasets.h"

#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <cstdint>
#include <memory>
#include <string>
#include <tuple>
#include <vector>

#include "host/datasets/arrays.h"

namespace learnsim::python {
namespace {

using Bytes = ArrayView<std::uint8_t, 1>;
// The array's key, NumPy dtype string, shape, Fortran-order flag and raw bytes.
using ArrayArgument = std::tuple<std::string, std::string, std::vector<std::size_t>, bool, Bytes>;

// The arrays are borrowed, and are not read until an experiment loads the dataset.
void make_array_set(ArraySet* storage, const std::string& name,
                    const std::vector<ArrayArgument>& arguments, bool is_table) {
  std::vector<std::string> keys;
  std::vector<RawArray> arrays;
  for (const auto& [key, type, shape, fortran_order, bytes] : arguments) {
    keys.push_back(key);
    arrays.push_back({key,
                      ElementType::parse(type),
                      shape,
                      fortran_order,
                      {},
                      {bytes.data(), bytes.size()},
                      std::make_shared<Bytes>(bytes)});
  }
  new (storage)
      ArraySet{name, std::move(keys),
               [raw_arrays = std::move(arrays)](std::size_t index, const LoadPoll& /*poll*/) {
                 return raw_arrays[index];
               },
               is_table};
}

}  // namespace

void bind_datasets(nb::module_& module) {
  nb::class_<ArraySet>(module, "Dataset").def("__init__", make_array_set);
}

void add_datasets(const nb::list& datasets, DatasetCache& dataset_cache) {
  for (const nb::handle dataset : datasets)
    dataset_cache.add_arrays(nb::cast<const ArraySet&>(dataset));
}

}  // namespace learnsim::python

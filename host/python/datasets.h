// Datasets that Python supplies as arrays.
#pragma once

#include "host/python/values.h"
#include "host/study/model_registry.h"

namespace learnsim::python {

void bind_datasets(nb::module_& module);

// Registers each _core.Dataset in `datasets` under its name.
void add_datasets(const nb::list& datasets, DatasetCache& dataset_cache);

}  // namespace learnsim::python

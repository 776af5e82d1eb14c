// Formats a DataTable as CSV.
#pragma once

#include <string>

#include "host/base/workers.h"
#include "host/results/data_table.h"

namespace learnsim {

// `poll` is called every few thousand rows, and may throw.
std::string to_csv(const DataTable& table, const Poll& poll = {});

}  // namespace learnsim

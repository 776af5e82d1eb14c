// Reads the CSV files into a Results whose variants were already read from summary.json.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "host/io/result_tables.h"
#include "host/results/results.h"

namespace learnsim {

// These functions throw InputError if `csv` is invalid. read_curves_csv() returns each variant's
// cells in the columns of the swept keys (the settings that a parameter sweep varies).
std::vector<std::vector<std::string>> read_curves_csv(std::string_view csv, Results& results);
void read_comparisons_csv(std::string_view csv, Results& results);

// summary.json has the measures too, so this only checks that the two agree.
void check_measures_csv(std::string_view csv, const Results& results);

// Throws InputError unless a table has the row count and checksum that were recorded when it was
// written.
void check_table(const TableFingerprint& actual, const TableFingerprint& expected);

}  // namespace learnsim

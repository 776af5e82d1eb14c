// Reads a table of numeric features and one label column from delimited text.
#pragma once

#include <cstddef>
#include <string_view>

#include "host/datasets/byte_reader.h"
#include "host/datasets/table.h"

namespace learnsim {

// A gzip file declares no reliable size, so this limit on the compression ratio rejects a
// decompression bomb early.
inline constexpr size_t kMaxCsvExpansion = 200;
inline constexpr size_t kUncheckedCsvBytes = size_t{16} << 20;  // read before the limit applies

struct CsvTable {
  LabeledArray data;
  size_t target_index = 0;  // the index of the label column
};

// `target_column` selects the label column, as in assign_column_roles(). Error messages begin with
// reader.get_origin().
CsvTable read_csv_table(FileReader& reader, std::string_view target_column,
                        TargetKind target_kind = TargetKind::kClasses);

}  // namespace learnsim

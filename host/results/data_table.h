// A table stored as typed columns. CSV files and Python's NumPy arrays are both made from it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "host/base/value.h"

namespace learnsim {

using NumberCells = std::vector<double>;  // kNoValue where a cell is empty
using IntegerCells = std::vector<std::int64_t>;
using BoolCells = std::vector<std::uint8_t>;

// A dictionary-encoded text column: the text of row i is levels[codes[i]].
struct LabelCells {
  std::vector<std::string> levels;
  std::vector<std::uint32_t> codes;

  std::size_t size() const { return codes.size(); }
};

struct DataColumn {
  std::string name;
  std::variant<NumberCells, IntegerCells, BoolCells, LabelCells> cells;
};

using DataTable = std::vector<DataColumn>;

// Returns a column whose row i is values[codes[i]], in the narrowest cell type that can represent
// all of `values`.
DataColumn make_column(std::string name, const List& values, std::span<const std::uint32_t> codes);

std::size_t count_rows(const DataTable& table);

// A CRC-32 of the numbers and the label codes, in column order. It does not depend on how the cells
// are formatted in a file.
std::uint32_t compute_checksum(const DataTable& table);

}  // namespace learnsim

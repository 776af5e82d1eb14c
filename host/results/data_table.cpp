#include "host/results/data_table.h"

#include <zlib.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "host/statistics/summary.h"

namespace learnsim {
namespace {

template <typename... Types>
bool all_have_types(const List& values) {
  return std::ranges::all_of(
      values, [](const Value& value) { return (std::holds_alternative<Types>(value) || ...); });
}

template <typename Cells, typename Convert>
Cells gather_cells(const List& values, std::span<const std::uint32_t> codes, Convert convert) {
  Cells cells(codes.size());
  std::ranges::transform(codes, cells.begin(),
                         [&](std::uint32_t code) { return convert(values[code]); });
  return cells;
}

class Checksum {
 public:
  std::uint32_t get_crc() const { return crc_; }

  void operator()(const LabelCells& labels) { add_bytes(labels.codes); }
  void operator()(const auto& cells) { add_bytes(cells); }
  // Canonicalizes NaN and -0.0: a CSV file does not preserve a NaN's payload, and loses the sign of
  // zero if it is saved again.
  void operator()(NumberCells numbers) {
    for (double& number : numbers) number = std::isnan(number) ? kNoValue : number + 0.0;
    add_bytes(numbers);
  }

 private:
  void add_bytes(const auto& cells) {
    const auto bytes = std::as_bytes(std::span(cells));
    if (bytes.empty()) return;  // crc32_z() resets the CRC if given a null pointer
    crc_ = crc32_z(crc_, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
  }

  std::uint32_t crc_ = 0;
};

}  // namespace

DataColumn make_column(std::string name, const List& values, std::span<const std::uint32_t> codes) {
  DataColumn column{std::move(name), {}};
  if (all_have_types<std::int64_t>(values)) {
    column.cells = gather_cells<IntegerCells>(
        values, codes, [](const Value& entry) { return std::get<std::int64_t>(entry); });
  } else if (all_have_types<std::int64_t, double, std::monostate>(values)) {
    column.cells = gather_cells<NumberCells>(
        values, codes, [](const Value& entry) { return to_number(entry).value_or(kNoValue); });
  } else if (all_have_types<bool>(values)) {
    column.cells = gather_cells<BoolCells>(
        values, codes, [](const Value& entry) { return std::get<bool>(entry); });
  } else {
    LabelCells labels{{}, {codes.begin(), codes.end()}};
    for (const Value& value : values) labels.levels.push_back(to_text(value));
    column.cells = std::move(labels);
  }
  return column;
}

std::size_t count_rows(const DataTable& table) {
  return std::visit([](const auto& cells) { return cells.size(); }, table.front().cells);
}

std::uint32_t compute_checksum(const DataTable& table) {
  Checksum checksum;
  for (const DataColumn& column : table) std::visit(checksum, column.cells);
  return checksum.get_crc();
}

}  // namespace learnsim

#include "host/io/table_csv.h"

#include <fmt/format.h>

#include <vector>

#include "host/io/csv.h"

namespace learnsim {
namespace {

// Formats the cells of one column. Each distinct string (level) of a text column is escaped only
// once.
class CsvColumnFormatter {
 public:
  explicit CsvColumnFormatter(const DataColumn& column) : column_(&column) {
    if (const auto* labels = std::get_if<LabelCells>(&column.cells)) {
      for (const std::string& level : labels->levels)
        formatted_levels_.push_back(format_text_cell(level));
    }
  }

  void append_cell(std::string& csv, std::size_t row) const {
    std::visit([&](const auto& cells) { csv += format_cell(cells, row); }, column_->cells);
  }

 private:
  static std::string format_cell(const NumberCells& cells, std::size_t row) {
    return format_number_cell(cells[row]);
  }
  static std::string format_cell(const IntegerCells& cells, std::size_t row) {
    return fmt::to_string(cells[row]);
  }
  static const char* format_cell(const BoolCells& cells, std::size_t row) {
    return cells[row] != 0 ? "true" : "false";
  }
  const std::string& format_cell(const LabelCells& cells, std::size_t row) const {
    return formatted_levels_[cells.codes[row]];
  }

  const DataColumn* column_;
  std::vector<std::string> formatted_levels_;
};

}  // namespace

std::string to_csv(const DataTable& table, const Poll& poll) {
  constexpr std::size_t kRowsPerPoll = 4096;
  std::vector<std::string> header;
  std::vector<CsvColumnFormatter> formatters;
  for (const DataColumn& column : table) {
    header.push_back(format_text_cell(column.name));
    formatters.emplace_back(column);
  }
  std::string csv = format_csv_line(header);
  for (std::size_t row = 0, row_count = count_rows(table); row < row_count; ++row) {
    if (poll && row % kRowsPerPoll == 0) poll();
    for (const CsvColumnFormatter& formatter : formatters) {
      formatter.append_cell(csv, row);
      csv += ',';
    }
    csv.back() = '\n';
  }
  return csv;
}

}  // namespace learnsim

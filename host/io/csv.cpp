#include "host/io/csv.h"

#include <csv.h>
#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <utility>
#include <vector>

#include "host/base/errors.h"

namespace learnsim {
namespace {

// Whether a spreadsheet would evaluate `text`, without its leading apostrophes, as a formula.
// Spreadsheets skip leading whitespace, and do not treat a signed number as a formula.
bool looks_like_formula(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of('\''), text.size()));
  const std::size_t first = text.find_first_not_of(" \t\r\n");
  if (first == std::string_view::npos) return false;
  if (!std::string_view("=+-@").contains(text[first])) return false;
  double number = 0;
  const char* end = std::to_address(text.end());
  return std::from_chars(std::to_address(text.begin()), end, number).ptr != end;
}

using Row = std::vector<std::string>;

// Buffers the rows, so that no exception propagates through libcsv's C code.
class CsvParser {
 public:
  CsvParser() {
    csv_init(&parser_, CSV_STRICT | CSV_STRICT_FINI);
    csv_set_space_func(&parser_, [](unsigned char) { return 0; });  // do not trim whitespace
    csv_set_blk_size(&parser_, kChunkBytes);
  }
  CsvParser(const CsvParser&) = delete;
  CsvParser& operator=(const CsvParser&) = delete;
  ~CsvParser() { csv_free(&parser_); }

  // Parses one chunk and removes it from `text`. Returns false if a quotation mark is misplaced.
  bool parse_chunk(std::string_view& text) {
    const std::string_view chunk = text.substr(0, kChunkBytes);
    text.remove_prefix(chunk.size());
    return csv_parse(&parser_, chunk.data(), chunk.size(), on_cell_end, on_row_end, this) ==
               chunk.size() &&
           (!text.empty() || csv_fini(&parser_, on_cell_end, on_row_end, this) == 0);
  }

  std::vector<Row> take_rows() { return std::exchange(rows_, {}); }

 private:
  static constexpr std::size_t kChunkBytes = 1 << 16;

  static void on_cell_end(void* text, std::size_t length, void* self) {
    static_cast<CsvParser*>(self)->row_.emplace_back(static_cast<const char*>(text), length);
  }

  static void on_row_end(int /*terminator*/, void* self) {
    auto* parser = static_cast<CsvParser*>(self);
    parser->rows_.push_back(std::exchange(parser->row_, {}));
  }

  csv_parser parser_{};
  Row row_;
  std::vector<Row> rows_;
};

}  // namespace

std::string format_number_cell(double number) {
  return std::isnan(number) ? std::string() : fmt::to_string(number);
}

std::string format_text_cell(std::string_view text) {
  std::string cell = looks_like_formula(text) ? "'" : "";
  for (const char c : text) cell.append(c == '"' ? 2 : 1, c);
  return cell.find_first_of(",\"\r\n") == std::string::npos ? cell : '"' + cell + '"';
}

std::string parse_text_cell(std::string_view cell) {
  return std::string(cell.substr(cell.starts_with('\'') && looks_like_formula(cell) ? 1 : 0));
}

std::string format_csv_line(std::span<const std::string> cells) {
  return fmt::format("{}\n", fmt::join(cells, ","));
}

void for_each_csv_row(std::string_view csv,
                      const std::function<void(std::span<const std::string>)>& callback) {
  constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";
  if (csv.starts_with(kByteOrderMark)) csv.remove_prefix(kByteOrderMark.size());
  if (csv.contains('\0')) throw InputError("it is UTF-16, or is not text");
  CsvParser parser;
  std::size_t row_number = 1;
  try {
    while (!csv.empty()) {
      const bool is_valid = parser.parse_chunk(csv);
      for (const Row& row : parser.take_rows()) {
        if (!std::ranges::all_of(row, &std::string::empty)) callback(row);
        ++row_number;
      }
      if (!is_valid) throw InputError("a quotation mark is misplaced or unclosed");
    }
  } catch (const InputError& error) {
    throw InputError(fmt::format("row {}: {}", row_number, error.what()));
  }
}

}  // namespace learnsim

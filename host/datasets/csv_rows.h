// Splits delimited text into rows of cells, through libcsv, and infers its delimiter.
#pragma once

#include <csv.h>

#include <cstddef>
#include <exception>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace learnsim {

class CsvRow {
 public:
  size_t line = 1;  // the one-based number of the line on which the row starts

  size_t get_cell_count() const { return ends_.size(); }
  // The cell count without trailing empty cells.
  size_t get_width() const;
  // Returns the cell's text without leading and trailing spaces and tabs.
  std::string_view get_cell(size_t column) const;

 private:
  friend class CsvTokenizer;

  void append_cell(std::string_view text) {
    text_ += text;
    ends_.push_back(text_.size());
  }

  std::string text_;
  std::vector<size_t> ends_;  // the end offset of each cell in text_
};

// Calls `on_row` for each row of the text, except rows whose cells are all empty. The message of
// each InputError that the tokenizer throws begins with "line" and the line number.
class CsvTokenizer {
 public:
  CsvTokenizer(char delimiter, std::function<void(const CsvRow&)> on_row);
  CsvTokenizer(const CsvTokenizer&) = delete;
  CsvTokenizer& operator=(const CsvTokenizer&) = delete;
  ~CsvTokenizer() { csv_free(&parser_); }

  void parse(std::string_view text);
  void finish();

 private:
  // A fast path that is several times faster than libcsv. Returns false, and parses nothing, unless
  // `line` is one complete line without quotes.
  bool parse_unquoted_line(std::string_view line);
  void add_cell(std::string_view text);
  static void end_cell(void* text, size_t length, void* self);
  static void end_row(int terminator, void* self);
  void check_state() const;

  csv_parser parser_{};
  std::function<void(const CsvRow&)> on_row_;
  CsvRow row_;
  int last_terminator_ = 0;
  bool is_at_row_start_ = true;
  std::exception_ptr error_;  // thrown by on_row_; stored so that it does not unwind through libcsv
};

struct CsvDialect {
  char delimiter = ',';
  size_t width = 0;  // the most common cell count of the rows that contain numbers, or 0 if none do
};

// Chooses the delimiter that gives the first rows of `sample` the most numeric cells.
CsvDialect infer_csv_dialect(std::string_view sample);

}  // namespace learnsim

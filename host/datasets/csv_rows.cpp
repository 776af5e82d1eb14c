#include "host/datasets/csv_rows.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <utility>

#include "host/base/errors.h"
#include "host/datasets/labels.h"

namespace learnsim {
namespace {

constexpr size_t kMaxRowBytes = size_t{4} << 20;
constexpr size_t kSampleRowCount = 100;
constexpr size_t kSampleChunkBytes = 4096;

struct DialectScore {
  CsvDialect dialect;
  size_t numeric_cell_count = 0;
};

DialectScore score_delimiter(char delimiter, std::string_view sample) {
  DialectScore score = {{delimiter}};
  std::map<size_t, size_t, std::greater<>> row_count_by_width;
  size_t row_count = 0;
  CsvTokenizer tokenizer(delimiter, [&](const CsvRow& row) {
    const size_t width = row.get_width();
    if (++row_count > kSampleRowCount || width < 2) return;
    size_t count = 0;
    for (size_t column = 0; column < width; ++column)
      count += parse_number(row.get_cell(column)) ? 1 : 0;
    score.numeric_cell_count += count;
    if (count > 0) ++row_count_by_width[width];
  });
  for (size_t start = 0; start < sample.size() && row_count < kSampleRowCount;
       start += kSampleChunkBytes) {
    tokenizer.parse(sample.substr(start, kSampleChunkBytes));
  }
  tokenizer.finish();
  if (row_count_by_width.empty()) return score;
  score.dialect.width = std::ranges::max_element(row_count_by_width, {}, [](const auto& entry) {
                          return entry.second;
                        })->first;
  return score;
}

}  // namespace

size_t CsvRow::get_width() const {
  size_t width = ends_.size();
  while (width > 0 && get_cell(width - 1).empty()) --width;
  return width;
}

std::string_view CsvRow::get_cell(size_t column) const {
  const char* first = text_.data() + (column == 0 ? 0 : ends_[column - 1]);
  const char* end = text_.data() + ends_[column];
  while (first != end && (*first == ' ' || *first == '\t')) ++first;
  while (first != end && (end[-1] == ' ' || end[-1] == '\t')) --end;
  return {first, end};
}

CsvTokenizer::CsvTokenizer(char delimiter, std::function<void(const CsvRow&)> on_row)
    : on_row_(std::move(on_row)) {
  csv_init(&parser_, CSV_REPALL_NL);
  csv_set_delim(&parser_, delimiter);
  csv_set_blk_size(&parser_, size_t{1} << 16);
}

void CsvTokenizer::parse(std::string_view text) {
  while (!text.empty()) {
    const std::string_view line = text.substr(0, std::min(text.find('\n'), text.size() - 1) + 1);
    text.remove_prefix(line.size());
    if (std::exchange(is_at_row_start_, false) && parse_unquoted_line(line)) continue;
    if (csv_parse(&parser_, line.data(), line.size(), end_cell, end_row, this) < line.size()) {
      throw std::bad_alloc();
    }
  }
  check_state();
}

bool CsvTokenizer::parse_unquoted_line(std::string_view line) {
  if (!line.ends_with('\n')) return false;
  line.remove_suffix(line.ends_with("\r\n") ? 2 : 1);
  if (line.contains('"') || line.contains('\r')) return false;
  const char delimiter = static_cast<char>(csv_get_delim(&parser_));
  for (size_t start = 0, end = 0; start <= line.size(); start = end + 1) {
    end = std::min(line.find(delimiter, start), line.size());
    add_cell(line.substr(start, end - start));
  }
  end_row('\n', this);
  return true;
}

void CsvTokenizer::add_cell(std::string_view text) {
  const bool is_space_delimited = csv_get_delim(&parser_) == ' ';
  // numpy.savetxt puts "# " before its header, and can align its columns with spaces.
  if (row_.line == 1 && row_.ends_.empty()) {
    if (is_space_delimited && text == "#") return;
    if (text.starts_with("# ")) text.remove_prefix(2);
  }
  if (!is_space_delimited || !text.empty()) row_.append_cell(text);
}

void CsvTokenizer::finish() {
  csv_fini(&parser_, end_cell, end_row, this);
  check_state();
}

void CsvTokenizer::check_state() const {
  if (error_) std::rethrow_exception(error_);
  if (parser_.entry_pos + row_.text_.size() + row_.ends_.size() <= kMaxRowBytes) return;
  throw InputError(fmt::format(
      "line {} starts a row of more than {} MiB, which is the limit; look for an unclosed quote",
      row_.line, kMaxRowBytes >> 20));
}

void CsvTokenizer::end_cell(void* text, size_t length, void* self) {
  static_cast<CsvTokenizer*>(self)->add_cell({static_cast<const char*>(text), length});
}

void CsvTokenizer::end_row(int terminator, void* self) {
  auto& tokenizer = *static_cast<CsvTokenizer*>(self);
  CsvRow& row = tokenizer.row_;
  tokenizer.is_at_row_start_ = terminator == '\n';
  const int last_terminator = std::exchange(tokenizer.last_terminator_, terminator);
  if (last_terminator == '\r' && terminator == '\n' && row.ends_.empty()) return;
  try {
    if (!tokenizer.error_ && row.get_width() > 0) tokenizer.on_row_(row);
  } catch (...) {
    tokenizer.error_ = std::current_exception();
  }
  row.line += 1 + (row.text_.contains('\n') ? std::ranges::count(row.text_, '\n') : 0);
  row.text_.clear();
  row.ends_.clear();
}

CsvDialect infer_csv_dialect(std::string_view sample) {
  DialectScore best;
  for (const char delimiter : std::string_view("\t;,| ")) {
    const DialectScore score = score_delimiter(delimiter, sample);
    if (score.numeric_cell_count > best.numeric_cell_count) best = score;
  }
  return best.dialect;
}

}  // namespace learnsim

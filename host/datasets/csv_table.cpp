#include "host/datasets/csv_table.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>
#include <optional>
#include <ranges>
#include <utility>

#include "host/base/error_format.h"
#include "host/base/errors.h"
#include "host/datasets/csv_rows.h"

namespace learnsim {
namespace {

constexpr size_t kSampleBytes = size_t{3} << 20;

// A growing matrix. It stores bytes while every value is an integer from 0 to 255, and doubles
// otherwise.
class FeatureMatrix {
 public:
  RawArray array = {"x", kByteType, {0, 0}};
  double fraction_read = 1;  // the fraction of the file read so far, to estimate the final size

  void write_row(size_t row, std::span<const double> values) {
    const auto is_byte = [](double x) { return x >= 0 && x <= 255 && x == static_cast<int>(x); };
    if (array.type == kByteType && !std::ranges::all_of(values, is_byte)) convert_to_doubles();
    const size_t row_bytes = values.size() * array.type.size;
    array.shape = {std::max(array.shape[0], row + 1), values.size()};
    resize(array.storage, array.shape[0] * row_bytes);
    uint8_t* target = &array.storage[row * row_bytes];
    if (array.type == kByteType) {
      std::ranges::copy(values, target);
    } else {
      std::memcpy(target, values.data(), row_bytes);
    }
  }

  void erase_first_row() {
    array.storage.erase(
        array.storage.begin(),
        array.storage.begin() + static_cast<std::ptrdiff_t>(array.shape[1] * array.type.size));
    --array.shape[0];
  }

 private:
  void resize(std::vector<uint8_t>& storage, size_t byte_count) const {
    if (byte_count > kMaxDataFileBytes) {
      throw InputError(fmt::format("its values exceed the limit of {} GiB; use fewer rows",
                                   kMaxDataFileBytes >> 30));
    }
    if (byte_count > storage.capacity()) {
      const double growth = std::max(1.5, 1.1 / fraction_read);
      const auto capacity = static_cast<size_t>(
          std::min<double>(growth * static_cast<double>(byte_count), kMaxDataFileBytes));
      check_available_memory(capacity, "the table");
      storage.reserve(capacity);
    }
    storage.resize(byte_count);
  }

  void convert_to_doubles() {
    std::vector<uint8_t> double_storage;
    resize(double_storage, array.storage.size() * sizeof(double));
    for (size_t index = 0; index < array.storage.size(); ++index) {
      const double value = array.storage[index];
      std::memcpy(&double_storage[index * sizeof(double)], &value, sizeof(double));
    }
    array.storage = std::move(double_storage);
    array.type = kDoubleType;
  }
};

// Tracks whether a point or a comma inside the file's numbers is a decimal separator, or could be a
// thousands separator.
struct SeparatorUsage {
  char separator;
  std::string first_cell = {};  // the location and text of the first cell that contains it
  bool is_decimal = false;      // some cell cannot be read with it as a thousands separator
};

bool could_group_thousands(std::string_view number, char separator) {
  if (number.starts_with('-') || number.starts_with('+')) number.remove_prefix(1);
  const size_t index = number.find(separator);
  return index >= 1 && index <= 3 && number.size() == index + 4 && number[0] != '0' &&
         number.find_first_of("eE") == std::string_view::npos;
}

// Whether `numbers` could be column names, such as years or wavelengths. They must be strictly
// monotonic, and either evenly spaced or too numerous (kMinUnevenCount or more) to be monotonic by
// chance.
bool could_name_columns(std::span<const double> numbers) {
  constexpr size_t kMinUnevenCount = 12;
  if (numbers.size() < 2) return false;
  const double first_gap = numbers[1] - numbers[0];
  return std::ranges::all_of(numbers | std::views::pairwise, [&](const auto& pair) {
    const double gap = std::get<1>(pair) - std::get<0>(pair);
    return gap * first_gap > 0 &&
           (numbers.size() >= kMinUnevenCount || std::abs(gap / first_gap - 1) < 1e-6);
  });
}

// Whether the first row is a header is decided last, since it depends on the labels that follow.
class TableBuilder {
 public:
  TableBuilder(CsvDialect dialect, std::string_view target_column, TargetKind target_kind)
      : dialect_(dialect), target_column_(target_column), target_kind_(target_kind) {}

  void set_fraction_read(double fraction) { matrix_.fraction_read = fraction; }

  void add_row(const CsvRow& row) {
    if (!first_row_ && is_title(row)) return;
    // The first row may be wider than the inferred width, which excludes trailing empty columns.
    if (!first_row_) dialect_.width = std::max(dialect_.width, row.get_width());
    if (row.get_cell_count() < dialect_.width || row.get_width() > dialect_.width) {
      throw InputError(
          fmt::format("line {} has {} cells, but most lines have {}; correct or remove it",
                      row.line, row.get_width(), dialect_.width));
    }
    if (first_row_) return write_example(row, label_codes_.size());
    first_row_ = row;
    std::vector<std::string> names(dialect_.width);
    for (size_t column = 0; column < names.size(); ++column) names[column] = row.get_cell(column);
    roles_ = assign_column_roles(names, target_column_, "the table");
    values_.resize(roles_.features.size());
    label_codes_.push_back(0);
  }

  CsvTable finish() {
    if (label_codes_.size() < 2)
      throw InputError("it has fewer than 2 rows; a table needs a row for each example");
    if (has_header()) {
      matrix_.erase_first_row();
      label_codes_.erase(label_codes_.begin());
      if (!targets_.empty()) targets_.erase(targets_.begin());
    } else {
      // The first row is data, so all its non-label cells must be numbers, including any that
      // assign_column_roles() took for the header of a row-identifier column.
      for (size_t column = 0; column < dialect_.width; ++column) {
        if (column != roles_.target) parse_feature(*first_row_, column);
      }
      write_example(*first_row_, 0);
    }
    check_separators();
    std::string name = describe_column(roles_.target);
    return {{std::move(matrix_.array),
             target_kind_ == TargetKind::kReal
                 ? LabelColumn{std::move(name), std::move(label_codes_), {}, std::move(targets_)}
                 : dictionary_.decode(std::move(name), std::move(label_codes_))},
            roles_.target};
  }

 private:
  // Whether `row` is a title above the table. A row with only one cell too few is more likely a
  // header with a missing name.
  bool is_title(const CsvRow& row) const {
    const size_t width = row.get_width();
    return (width == 1 || width + 1 < dialect_.width) && !parse_number(row.get_cell(0));
  }

  bool has_header() const {
    const std::string_view target = first_row_->get_cell(roles_.target);
    std::vector<double> numbers;
    size_t name_count = 0;
    for (const size_t column : roles_.features) {
      const std::string_view cell = first_row_->get_cell(column);
      const std::optional<double> number = parse_number(cell);
      if (number) numbers.push_back(*number);
      name_count += !number && !cell.empty() ? 1 : 0;
    }
    if (name_count == roles_.features.size()) return true;
    // pandas numbers unnamed columns from 0, and other programs from 1.
    if (const std::optional<double> target_number = parse_number(target)) {
      const int count = static_cast<int>(roles_.features.size());
      if (count < 3) return false;
      return std::ranges::equal(numbers, std::views::iota(0, count)) ||
             (std::ranges::equal(numbers, std::views::iota(1, count + 1)) &&
              *target_number == count + 1 && !dictionary_.contains(target));
    }
    return !target.empty() && !dictionary_.contains(target) &&
           (name_count > 0 || could_name_columns(numbers));
  }

  std::string describe_column(size_t column) const {
    const std::string_view name = first_row_->get_cell(column);
    if (name.empty() || parse_number(name) || dictionary_.contains(name))
      return fmt::format("column {}", column + 1);
    return fmt::format("column {} ({})", column + 1, quote_excerpt(name));
  }

  std::string describe_cell(const CsvRow& row, size_t column) const {
    if (row.line == first_row_->line)
      return fmt::format("line {}, column {}", row.line, column + 1);
    return fmt::format("line {}, {}", row.line, describe_column(column));
  }

  double parse_feature(const CsvRow& row, size_t column) {
    const std::string_view cell = row.get_cell(column);
    const std::optional<double> value = parse_number(cell);
    if (cell.empty()) {
      throw InputError(
          fmt::format("{} is empty; fill it in or remove that row", describe_cell(row, column)));
    }
    if (!value || std::abs(*value) > std::numeric_limits<float>::max()) {
      throw InputError(fmt::format(
          "{} is {}, which is not a number in single precision; correct it or remove that row. If "
          "that column holds the classes, {}",
          describe_cell(row, column), quote_excerpt(cell),
          column == roles_.target ? R"(remove targets = "real")"
                                  : fmt::format("set target_column = {}", column)));
    }
    if (cell.size() == 1) return *value;
    for (SeparatorUsage* usage : {&point_, &comma_}) {
      if (usage->is_decimal || !cell.contains(usage->separator)) continue;
      if (usage->first_cell.empty())
        usage->first_cell =
            fmt::format("{} is {}", describe_cell(row, column), quote_excerpt(cell));
      usage->is_decimal = !could_group_thousands(cell, usage->separator);
    }
    return *value;
  }

  void write_example(const CsvRow& row, size_t index) {
    for (size_t feature = 0; feature < values_.size(); ++feature) {
      values_[feature] = parse_feature(row, roles_.features[feature]);
    }
    matrix_.write_row(index, values_);
    label_codes_.resize(matrix_.array.get_row_count());
    if (target_kind_ == TargetKind::kReal) {
      targets_.resize(label_codes_.size());
      targets_[index] = parse_feature(row, roles_.target);
      return;
    }
    try {
      label_codes_[index] = dictionary_.encode(row.get_cell(roles_.target));
    } catch (const InputError& error) {
      throw InputError(fmt::format("{} {}", describe_cell(row, roles_.target), error.what()));
    }
  }

  void check_separators() const {
    constexpr std::string_view kSeparatorHint =
        "save the file comma-separated, with decimal points and no thousands separators";
    if (!point_.first_cell.empty() && !comma_.first_cell.empty()) {
      throw InputError(
          fmt::format("{}, but {}; {}", comma_.first_cell, point_.first_cell, kSeparatorHint));
    }
    // Semicolons come from locales in which a point groups thousands.
    const SeparatorUsage& usage =
        comma_.first_cell.empty() && dialect_.delimiter == ';' ? point_ : comma_;
    if (usage.first_cell.empty() || usage.is_decimal) return;
    throw InputError(fmt::format("{}, in which '{}' could mark decimals or thousands; {}",
                                 usage.first_cell, usage.separator, kSeparatorHint));
  }

  CsvDialect dialect_;
  std::string_view target_column_;
  TargetKind target_kind_;
  std::optional<CsvRow> first_row_;
  ColumnRoles roles_;
  std::vector<double> values_;  // the feature values of the current row
  FeatureMatrix matrix_;
  LabelDictionary dictionary_;
  std::vector<int32_t> label_codes_;
  std::vector<double> targets_;  // empty unless the targets are real
  SeparatorUsage point_ = {'.'};
  SeparatorUsage comma_ = {','};
};

// Reads the text in chunks, within the size limits.
class TextReader {
 public:
  explicit TextReader(FileReader& reader) : reader_(reader) {}

  // Returns up to `size` bytes, or an empty view at the end of the file. The view is valid until
  // the next call.
  std::string_view read_text(size_t size) {
    chunk_ = reader_.read_up_to(size);
    byte_count_ += chunk_.size();
    if (std::max(byte_count_, reader_.get_file_size()) > kMaxDataFileBytes) {
      reader_.throw_input_error(fmt::format(
          "is beyond the limit of {} GiB for a file. Use fewer rows", kMaxDataFileBytes >> 30));
    }
    if (byte_count_ > std::max(kUncheckedCsvBytes, kMaxCsvExpansion * reader_.get_file_offset())) {
      reader_.throw_input_error(fmt::format(
          "expands beyond the limit of {} times its size. Decompress it first", kMaxCsvExpansion));
    }
    if (chunk_.empty() && reader_.is_truncated())
      reader_.throw_input_error("is truncated. Download or copy it again");
    const std::string_view text(reinterpret_cast<const char*>(chunk_.data()), chunk_.size());
    if (text.contains('\0'))
      reader_.throw_input_error("is UTF-16 or is not text. Save it as CSV in UTF-8");
    return text;
  }

 private:
  FileReader& reader_;
  std::vector<uint8_t> chunk_;
  size_t byte_count_ = 0;
};

}  // namespace

CsvTable read_csv_table(FileReader& reader, std::string_view target_column,
                        TargetKind target_kind) {
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  const auto run_with_file_context = [&](const auto& action) {
    try {
      return action();
    } catch (const InputError& error) {
      throw InputError(fmt::format("{}: {}", reader.get_origin(), error.what()));
    }
  };
  TextReader text_reader(reader);
  std::string_view text = text_reader.read_text(kSampleBytes);
  if (text.starts_with(kByteOrderMark)) text.remove_prefix(kByteOrderMark.size());
  const CsvDialect dialect = infer_csv_dialect(text);
  if (dialect.width == 0) {
    reader.throw_input_error(
        fmt::format("has no rows of numbers separated by commas, semicolons, tabs, bars or spaces; "
                    "it begins {}",
                    quote_excerpt(text)));
  }

  TableBuilder builder(dialect, target_column, target_kind);
  CsvTokenizer tokenizer(dialect.delimiter, [&](const CsvRow& row) { builder.add_row(row); });
  for (; !text.empty(); text = text_reader.read_text(ByteReader::kChunkBytes)) {
    builder.set_fraction_read(static_cast<double>(reader.get_file_offset() + 1) /
                              static_cast<double>(reader.get_file_size() + 1));
    run_with_file_context([&] { tokenizer.parse(text); });
  }
  CsvTable table = run_with_file_context([&] {
    tokenizer.finish();
    return builder.finish();
  });
  table.data.features.name = reader.get_origin();
  table.data.labels.name = fmt::format("{}: {}", reader.get_origin(), table.data.labels.name);
  return table;
}

}  // namespace learnsim

// CSV datasets: dialects that give the same table, and cells that are rejected.
#include <fmt/format.h>

#include <algorithm>
#include <random>

#include "host/datasets/csv_table.h"
#include "tests/datasets/fixture.h"

namespace learnsim {
namespace {

class Csv : public DatasetTest {
 protected:
  CsvTable read_table(const std::string& text, std::string_view target_column = "") const {
    write_bytes(path_, text);
    FileReader reader(path_, "table.csv", [] {});
    return read_csv_table(reader, target_column);
  }

  Dataset load_text(
      const std::string& text, const TableOptions& options = {},
      const LoadPoll& poll = [] {}) const {
    write_bytes(path_, text);
    return load_dataset(path_.string(), {}, poll, options);
  }

  void expect_input_error(const std::string& text, const std::string& expected_substring,
                          const TableOptions& options = {}) const {
    expect_error<InputError>([&] { load_text(text, options); }, {"table.csv", expected_substring});
  }

  const std::filesystem::path path_ = scratch_ / "table.csv";
};

std::vector<double> get_values(const RawArray& array) {
  std::vector<double> values;
  for_each_row_block(
      array, [] {},
      [&](size_t /*first_row*/, std::span<const double> block) {
        values.append_range(block);
        return true;
      });
  return values;
}

TEST_F(Csv, ReadsRandomTablesInEveryDialect) {
  for (int seed = 0; seed < 300; ++seed) {
    std::mt19937 random(seed);
    const auto flip_coin = [&] { return random() % 2 == 0; };
    const char delimiter = std::string_view(",;\t|")[random() % 4];
    const std::string newline = std::array{"\n", "\r\n", "\r", "\n\n"}[random() % 4];
    const bool quoted = flip_coin();
    const bool decimal_comma = (quoted || delimiter != ',') && flip_coin();
    const bool text_labels = flip_coin();
    const size_t feature_count = 2 + random() % 5;
    const size_t target = random() % (feature_count + 1);
    std::string text = flip_coin() ? "\xEF\xBB\xBF" : "";
    if (flip_coin())
      text +=
          "Results for 2024" + std::string(flip_coin() ? feature_count : 0, delimiter) + newline;
    const auto append_row = [&](std::vector<std::string> cells, const std::string& label) {
      cells.insert(cells.begin() + static_cast<std::ptrdiff_t>(target), label);
      for (std::string& cell : cells) cell = quoted ? fmt::format("\"{}\"", cell) : cell;
      text += fmt::format("{}{}", fmt::join(cells, std::string(1, delimiter)), newline);
    };
    const bool has_header = flip_coin();
    if (has_header) append_row(std::vector<std::string>(feature_count, "width"), "Label");
    std::vector<double> expected_values;
    std::vector<std::string> expected_labels;
    const double unit = flip_coin() ? 1 : -0.25;
    for (int row = 0; row < 12; ++row) {
      std::vector<std::string> cells(feature_count);
      for (std::string& cell : cells) {
        cell = fmt::to_string(
            expected_values.emplace_back(unit * static_cast<double>(random() % 270)));
        if (decimal_comma) std::ranges::replace(cell, '.', ',');
      }
      append_row(cells, expected_labels.emplace_back(
                            fmt::format("{}{}", text_labels ? "käse " : "", row % 3)));
    }

    SCOPED_TRACE(text);
    const auto [features, labels] = read_table(flip_coin() ? compress_gzip(text) : text,
                                               has_header ? "" : fmt::to_string(target))
                                        .data;
    ASSERT_EQ(get_values(features), expected_values);
    std::vector<std::string> actual_labels;
    actual_labels.reserve(labels.values.size());
    for (const int32_t label : labels.values)
      actual_labels.push_back(text_labels ? labels.texts.at(label) : fmt::to_string(label));
    ASSERT_EQ(actual_labels, expected_labels);
  }
}

TEST_F(Csv, SkipsNumericHeadersAndRowNames) {
  const std::vector<double> expected = {5, 6, 7, 8, 9, 4};
  for (const char* text :
       {"0,1,2,3\n5,6,7,0\n8,9,4,1\n", ",0,1,2,3\n0,5,6,7,0\n1,8,9,4,1\n",
        "400,410,420,class\n5,6,7,a\n8,9,4,b\n", "Id,a,b,c,d\n1,5,6,7,0\n2,8,9,4,1\n",
        "a,b,c,d,\n5,6,7,0,\n8,9,4,1,\n", "# e\n5 6 7 0\n8 9 4 1\n"}) {
    EXPECT_EQ(get_values(read_table(text).data.features), expected) << text;
  }
}

TEST_F(Csv, ReportsLineAndColumnOfInvalidCell) {
  const std::string start = "Title\r\n\r\n\"a\nb\",c,label\r\n1,2,x\r\n1,2,y\r\n";
  expect_input_error(start + "3,,x\n", R"(line 7, column 2 ("c") is empty)");
  for (const char* cell : {"n/a", "nan", "inf", "1e39", "12 kg", "0x10", "1.2.3", "5%"}) {
    expect_input_error(fmt::format("{}3,{},x\n", start, cell),
                       fmt::format(R"(line 7, column 2 ("c") is "{}")", cell));
  }
  expect_input_error(start + "3,4,\n", R"(line 7, column 3 ("label") is empty)");
  expect_input_error(start + "3,4,NA\n", "missing label");
  expect_input_error(start + "3,4,k\xE4se\n", "not UTF-8");
  expect_input_error(start + "3,4,\"x\n5,6,y\n", "unclosed quote");
  expect_input_error(start + "3,x\n", "line 7 has 2 cells");
  expect_input_error(start + "3,4,5,x\n", "line 7 has 4 cells");
  expect_input_error("a,label,b\n1,x,\n2,y,\n", R"(line 2, column 3 ("b") is empty)");
  expect_input_error("1,3,2,Cat\n1,2,3,cat\n1,2,3,cat\n1,2,3,dog\n1,2,3,dog\n",
                     R"("Cat" only once)");
  expect_input_error("1,oops,x\n1,2,x\n1,2,y\n", "line 1, column 2");
  expect_input_error(",2,x\n1,2,x\n1,2,y\n", "line 1, column 1 is empty");
}

TEST_F(Csv, RejectsAmbiguousSeparators) {
  expect_input_error("\"1,234\",x\n17,x\n", "could mark decimals or thousands");
  expect_input_error("1.234;x\n17;x\n", "could mark decimals or thousands");
  expect_input_error("1.234;0,5;x\n17;2;x\n", R"(is "0,5", but line 1, column 1 is "1.234")");
}

TEST_F(Csv, RejectsInvalidTargetColumn) {
  expect_input_error("0,1,0.5\n1,2,0.7\n", "set target_column");
  expect_input_error("0,1,101\n0,2,102\n1,3,103\n1,4,103\n", "set target_column");
  expect_input_error("0,1,0\n1,2,0\n", "set target_column");
  expect_input_error("a,b\n0,1\n1,2\n", R"("a" and "b")", {"c"});
  expect_input_error("a,b\n0,1\n1,2\n", "from 0 to 1", {"2"});
}

TEST_F(Csv, SplitsEachClassInProportionAndKeepsEveryRow) {
  std::mt19937 random(1);
  for (const double test_fraction : {0.001, 0.2, 0.5, 0.9}) {
    std::string text;
    std::vector<int> labels(200);
    for (int row = 0; int& label : labels) {
      label = static_cast<int>(random() % 7 % 4);
      text += fmt::format("{},{}\n", row++, label);
    }
    const Dataset dataset = load_text(text, {"", test_fraction});
    std::vector<int> actual_labels(labels.size(), -1);
    for (const DatasetSplit& split : {dataset.train, dataset.test}) {
      for (size_t index = 0; index < split.example_count; ++index)
        actual_labels.at(split.pixels[index]) = split.labels[index];
    }
    EXPECT_EQ(actual_labels, labels);
    EXPECT_EQ(dataset.train.example_count + dataset.test.example_count, labels.size());
    for (int label = 0; label < 4; ++label) {
      const double expected =
          std::max(1.0, test_fraction * static_cast<double>(std::ranges::count(labels, label)));
      EXPECT_NEAR(static_cast<double>(std::ranges::count(dataset.test.labels, label)), expected,
                  0.5);
    }
  }
}

TEST_F(Csv, PollsWhileReadingAndRejectsDecompressionBomb) {
  std::string text;
  const std::string row = std::string(1000, '0') + ",0\n";
  while (text.size() < 2 * kUncheckedCsvBytes) text += row;
  expect_input_error(compress_gzip(text), "expands beyond the limit");
  int poll_count = 0;
  const LoadPoll cancel = [&] {
    if (++poll_count == 20) throw Interrupted();
  };
  EXPECT_THROW(load_text(text, {}, cancel), Interrupted);
}

}  // namespace
}  // namespace learnsim

// A libFuzzer target: any file is either read consistently or rejected with an InputError.
// LEARNSIM_FUZZ_FORMAT chooses the reader: idx, csv, npy or npz.
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <numeric>
#include <string>

#include "host/base/errors.h"
#include "host/datasets/csv_table.h"
#include "host/datasets/features.h"
#include "host/datasets/idx.h"
#include "host/datasets/normalization.h"
#include "host/datasets/npy.h"

namespace learnsim {
namespace {

const LoadPoll kNoPoll = [] {};

void require(bool condition) {
  if (!condition) std::abort();
}

void check_dataset(const Dataset& dataset) {
  const size_t width = static_cast<size_t>(dataset.row_count) * dataset.column_count;
  require(width > 0 && width <= kMaxImagePixels);
  require(dataset.class_names.empty() || dataset.class_names.size() == dataset.classes.size());
  std::vector<uint32_t> rows(dataset.train.example_count);
  std::ranges::iota(rows, 0);
  const Normalization normalization =
      fit_normalization(dataset, choose_normalization(dataset, rows, kNoPoll), rows, kNoPoll);
  for (const DatasetSplit* split : {&dataset.train, &dataset.test}) {
    float max_magnitude = 0;
    require(split->example_count > 0 && split->labels.size() == split->example_count);
    require(apply_normalization(dataset, *split, normalization, max_magnitude, kNoPoll).size() ==
            split->example_count * width);
    for (const int32_t label : split->labels)
      require(label >= 0 && std::ranges::binary_search(dataset.classes, label));
  }
}

void check_labels(const RawArray& array) {
  const LabelColumn labels = read_labels(array, kNoPoll);
  require(labels.values.size() == array.get_row_count() && std::ranges::min(labels.values) >= 0);
}

void check_matrix(const RawArray& array) {
  check_dataset(load_arrays(
      {"", {""}, [&](size_t /*index*/, const LoadPoll& /*poll*/) { return array; }}, {}, kNoPoll));
}

void check_file(std::string_view format, const std::string& path) {
  if (format == "npz")
    return check_dataset(load_arrays(NpzReader::open_file(path).get_array_set(), {}, kNoPoll));
  FileReader reader(path, "origin", kNoPoll);
  if (format == "csv") {
    const char* target_column = reader.get_file_size() % 2 == 0 ? "" : "0";
    return check_dataset(
        load_table(read_csv_table(reader, target_column).data, kDefaultTestFraction, kNoPoll));
  }
  const RawArray array =
      format == "npy"
          ? read_npy(reader)
          : read_idx(path, reader.get_file_size() % 2 == 0 ? IdxKind::kLabels : IdxKind::kImages,
                     "origin")
                .array;
  try {
    check_labels(array);
  } catch (const InputError& error) {
    require(std::string_view(error.what()).starts_with("origin"));
  }
  validate_features(array, kNoPoll);
  check_matrix(array);
}

}  // namespace
}  // namespace learnsim

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace learnsim;
  static const int file = memfd_create("dataset", 0);
  static const char* const format = std::getenv("LEARNSIM_FUZZ_FORMAT");
  require(format != nullptr && ftruncate(file, 0) == 0 &&
          pwrite(file, data, size, 0) == static_cast<ssize_t>(size));
  try {
    check_file(format, "/proc/self/fd/" + std::to_string(file));
  } catch (const InputError& error) {
    require(*error.what() != '\0');
  }
  return 0;
}

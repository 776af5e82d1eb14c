#include "host/io/npz.h"

#include <fmt/format.h>
#include <zip.h>

#include <algorithm>
#include <array>
#include <bit>
#include <utility>

#include "host/base/errors.h"
#include "host/datasets/npy.h"

namespace learnsim {
namespace {

static_assert(std::endian::native == std::endian::little,
              "the .npy headers declare little-endian data");

constexpr std::string_view kNpyFormatVersion("\x01\x00", 2);
constexpr std::size_t kNpyPreambleBytes =
    kNpyMagic.size() + kNpyFormatVersion.size() + 2;  // 2 bytes hold the header length

template <typename Number>
std::string format_npy_dictionary(std::span<const std::size_t> shape) {
  return fmt::format("{{'descr': '<{}{}', 'fortran_order': False, 'shape': ({}{}), }}",
                     std::is_integral_v<Number> ? 'i' : 'f', sizeof(Number), fmt::join(shape, ", "),
                     shape.size() == 1 ? "," : "");
}

// Pads the header so that the array data starts at a multiple of kAlignment bytes.
std::string make_npy_header(std::string text) {
  constexpr std::size_t kAlignment = 64;
  text.append(kAlignment - 1 - (kNpyPreambleBytes + text.size()) % kAlignment, ' ') += '\n';
  return std::string(kNpyMagic) + std::string(kNpyFormatVersion) +
         static_cast<char>(text.size() % 256) + static_cast<char>(text.size() / 256) + text;
}

// The archive is built in memory, so a failure means that an allocation failed.
void check_written(bool succeeded) {
  if (!succeeded) throw MachineError("out of memory while building the .npz archive");
}

zip_buffer_fragment_t make_zip_fragment(std::span<const std::byte> bytes) {
  return {reinterpret_cast<zip_uint8_t*>(const_cast<std::byte*>(bytes.data())), bytes.size()};
}

void add_zip_member(zip_t* archive, const std::string& key, std::span<const std::byte> header,
                    std::span<const std::byte> numbers) {
  constexpr zip_uint16_t kFirstOfJanuary1980 = 1 << 5 | 1;
  const std::array fragments = {make_zip_fragment(header), make_zip_fragment(numbers)};
  ZipSource source(zip_source_buffer_fragment(archive, fragments.data(), fragments.size(), 0));
  check_written(source != nullptr);
  const zip_int64_t index =
      zip_file_add(archive, (key + std::string(kNpyExtension)).c_str(), source.get(), 0);
  check_written(index >= 0);
  zip_source_keep(source.get());
  check_written(zip_set_file_compression(archive, index, ZIP_CM_STORE, 0) == 0 &&
                zip_file_set_dostime(archive, index, 0, kFirstOfJanuary1980, 0) == 0);
}

template <typename Number>
bool copy_numbers(const RawArray& raw, NpyArray& array) {
  if (raw.type != ElementType{std::is_integral_v<Number> ? 'i' : 'f', sizeof(Number)}) return false;
  auto& values = array.values.emplace<std::vector<Number>>(raw.storage.size() / sizeof(Number));
  std::ranges::copy(std::as_bytes(std::span(raw.storage)),
                    std::as_writable_bytes(std::span(values)).begin());
  return true;
}

}  // namespace

std::string to_npz(std::span<const NpyView> arrays) {
  const ZipSource memory(zip_source_buffer_create(nullptr, 0, 0, nullptr));
  ZipArchive archive = open_zip_archive(memory, ZIP_TRUNCATE);
  check_written(archive != nullptr);
  std::vector<std::string> headers(arrays.size());  // libzip reads these only in zip_close()
  for (std::size_t i = 0; i < arrays.size(); ++i) {
    std::visit(
        [&]<typename Number>(std::span<const Number> values) {
          headers[i] = make_npy_header(format_npy_dictionary<Number>(arrays[i].shape));
          add_zip_member(archive.get(), arrays[i].key, std::as_bytes(std::span(headers[i])),
                         std::as_bytes(values));
        },
        arrays[i].values);
  }
  check_written(zip_close(archive.get()) == 0);
  [[maybe_unused]] const zip_t* freed = archive.release();

  zip_stat_t archive_stat;
  check_written(zip_source_stat(memory.get(), &archive_stat) == 0 &&
                zip_source_open(memory.get()) == 0);
  std::string bytes(archive_stat.size, '\0');
  check_written(zip_source_read(memory.get(), bytes.data(), bytes.size()) == std::ssize(bytes));
  return bytes;
}

std::vector<NpyArray> parse_npz(std::string_view bytes) {
  const NpzReader reader = NpzReader::open_memory(bytes);
  std::vector<NpyArray> arrays;
  std::size_t remaining_bytes =
      bytes.size();  // bounds the total allocation that headers can request
  for (const NpzReader::Entry& entry : reader.get_entries()) {
    if (entry.is_compressed)
      throw InputError("it is compressed, and only uncompressed archives are supported");
    if (entry.byte_count > remaining_bytes) throw InputError("it is truncated or damaged");
    remaining_bytes -= entry.byte_count;
    const RawArray raw = reader.read_array(arrays.size(), [] {});
    NpyArray& array = arrays.emplace_back(entry.key, raw.shape);
    if (!entry.has_npy_extension || raw.fortran_order ||
        !(copy_numbers<double>(raw, array) || copy_numbers<float>(raw, array) ||
          copy_numbers<std::int64_t>(raw, array))) {
      throw InputError(
          "it has an entry that is not a row-major .npy array of float32, float64 or int64");
    }
  }
  return arrays;
}

}  // namespace learnsim

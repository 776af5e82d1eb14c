#include "host/datasets/npy.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <utility>

#include "host/base/error_format.h"
#include "host/base/errors.h"

namespace learnsim {
namespace {

constexpr size_t kMaxNpyHeaderBytes = size_t{1} << 16;
constexpr size_t kMaxNpyDimensions = 64;
constexpr std::string_view kDamagedNpy = "is damaged or is not a NumPy array. Save it again";

std::string read_text(ByteReader& reader, size_t size) {
  const std::vector<uint8_t> bytes = reader.read_up_to(size);
  if (bytes.size() < size) reader.throw_input_error(kDamagedNpy);
  return {bytes.begin(), bytes.end()};
}

std::string read_npy_header(ByteReader& reader) {
  const std::string start = read_text(reader, kNpyMagic.size() + 2);
  if (!start.starts_with(kNpyMagic)) reader.throw_input_error(kDamagedNpy);
  const bool is_version_1 = start[kNpyMagic.size()] == 1;
  size_t length = 0;
  for (int shift = 0; const char byte : read_text(reader, is_version_1 ? 2 : 4)) {
    length |= size_t{static_cast<uint8_t>(byte)} << shift;
    shift += 8;
  }
  if (length > kMaxNpyHeaderBytes) reader.throw_input_error(kDamagedNpy);
  return read_text(reader, length);
}

// The header is a Python dict literal. Returns the rest of it from the start of the key's value.
std::string_view find_header_value(const ByteReader& reader, std::string_view header,
                                   std::string_view key) {
  const size_t start = header.find_first_not_of(" :", header.find_first_of(':', header.find(key)));
  if (start == std::string_view::npos) reader.throw_input_error(kDamagedNpy);
  return header.substr(start);
}

std::vector<size_t> parse_npy_shape(const ByteReader& reader, std::string_view text) {
  std::vector<size_t> shape;
  while (true) {
    text.remove_prefix(std::min(text.find_first_not_of("(, L"), text.size()));
    if (text.starts_with(')')) return shape;
    const char* first = std::to_address(text.begin());
    const auto [end, error] = std::from_chars(first, first + text.size(), shape.emplace_back());
    if (error != std::errc() || shape.size() > kMaxNpyDimensions)
      reader.throw_input_error(kDamagedNpy);
    text.remove_prefix(end - first);
  }
}

class ZipEntryReader final : public ByteReader {
 public:
  ZipEntryReader(zip_t* archive, size_t index, const NpzReader::Entry& entry, std::string origin,
                 LoadPoll poll)
      : ByteReader(std::move(origin), std::move(poll)),
        entry_(entry),
        file_(zip_fopen_index(archive, index, 0)) {
    if (!file_)
      throw_input_error(fmt::format("cannot be read: {}. Save it again", zip_strerror(archive)));
  }

 protected:
  size_t read_chunk(std::span<uint8_t> buffer) override {
    size_t count = 0;
    while (count < buffer.size()) {
      const zip_int64_t result = zip_fread(file_.get(), &buffer[count], buffer.size() - count);
      if (result == 0) break;
      count += result;
      total_count_ += result;
      if (result < 0 || total_count_ > entry_.byte_count) {
        throw_input_error("cannot be read: it is damaged. Download or copy the file again");
      }
    }
    return count;
  }

  size_t get_size_hint() const override {
    constexpr size_t kMaxDeflateRatio = 1032;
    return std::min(entry_.byte_count, kMaxDeflateRatio * entry_.stored_byte_count);
  }

 private:
  const NpzReader::Entry& entry_;
  std::unique_ptr<zip_file_t, ZipDeleter<zip_fclose>> file_;
  size_t total_count_ = 0;
};

}  // namespace

ZipArchive open_zip_archive(const ZipSource& source, int flags) {
  ZipArchive archive(source ? zip_open_from_source(source.get(), flags, nullptr) : nullptr);
  if (archive) zip_source_keep(source.get());
  return archive;
}

RawArray read_npy(ByteReader& reader) {
  const std::string header = read_npy_header(reader);
  const std::string_view type = find_header_value(reader, header, "descr").substr(1);
  RawArray array = {reader.get_origin(),
                    ElementType::parse(type.substr(0, type.find_first_of("'\""))),
                    parse_npy_shape(reader, find_header_value(reader, header, "shape")),
                    find_header_value(reader, header, "fortran_order").starts_with("True")};
  if (!array.type.is_numeric() && !array.type.is_text()) {
    reader.throw_input_error(
        "holds Python objects, records or complex numbers. Save it with astype(float), or text "
        "labels with astype(str)");
  }
  reader.read_elements(array);
  return array;
}

NpzReader NpzReader::open_file(const std::filesystem::path& path) {
  return {ZipArchive(zip_open(path.c_str(), ZIP_RDONLY, nullptr)),
          std::filesystem::file_size(path)};
}

NpzReader NpzReader::open_memory(std::string_view bytes) {
  const ZipSource source(zip_source_buffer_create(bytes.data(), bytes.size(), 0, nullptr));
  return {open_zip_archive(source, ZIP_RDONLY), bytes.size()};
}

NpzReader::NpzReader(ZipArchive archive, size_t file_size) : archive_(std::move(archive)) {
  const auto require = [](bool condition) {
    if (condition) return;
    throw InputError(
        "it cannot be read as an .npz file. Check its permissions, or save it again with "
        "numpy.savez");
  };
  require(archive_ && file_size > 0);
  for (zip_int64_t index = 0; index < zip_get_num_entries(archive_.get(), 0); ++index) {
    zip_stat_t status;
    require(zip_stat_index(archive_.get(), index, 0, &status) == 0 &&
            status.comp_size <= file_size);
    std::string_view key = status.name;
    const bool has_npy_extension = key.ends_with(kNpyExtension);
    if (has_npy_extension) key.remove_suffix(kNpyExtension.size());
    entries_.push_back({std::string(key), status.size, status.comp_size,
                        status.comp_method != ZIP_CM_STORE, has_npy_extension});
  }
}

RawArray NpzReader::read_array(size_t index, const LoadPoll& poll) const {
  const Entry& entry = entries_.at(index);
  ZipEntryReader reader(archive_.get(), index, entry,
                        fmt::format("array {}", quote_excerpt(entry.key)), poll);
  if (entry.byte_count > kMaxDataFileBytes + kMaxNpyHeaderBytes) {
    reader.throw_input_error(fmt::format(
        "expands to {} bytes, beyond the limit of {} GiB for an array. Use fewer examples or a "
        "narrower type",
        entry.byte_count, kMaxDataFileBytes >> 30));
  }
  RawArray array = read_npy(reader);
  array.name = entry.key;
  return array;
}

ArraySet NpzReader::get_array_set() const {
  ArraySet arrays = {
      "", {}, [this](size_t index, const LoadPoll& poll) { return read_array(index, poll); }};
  for (const Entry& entry : entries_) arrays.keys.push_back(entry.key);
  return arrays;
}

}  // namespace learnsim

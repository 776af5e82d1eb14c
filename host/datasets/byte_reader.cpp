#include "host/datasets/byte_reader.h"

#include <fmt/format.h>
#include <zlib.h>

#include <algorithm>
#include <cerrno>
#include <system_error>

#include "host/base/errors.h"
#include "kernels/common/huge_pages.h"

namespace learnsim {

std::vector<uint8_t> ByteReader::read_up_to(size_t size) {
  std::vector<uint8_t> bytes;
  while (bytes.size() < size) {
    poll_();
    const size_t start = bytes.size();
    const size_t end = std::min(size, start + kChunkBytes);
    if (end > bytes.capacity()) {
      const size_t capacity = std::min(size, std::max(2 * end, get_size_hint()));
      check_available_memory(capacity, origin_);
      bytes.reserve(capacity);
      request_huge_pages(bytes.data(), capacity);
    }
    bytes.resize(end);
    bytes.resize(start + read_chunk(std::span(bytes).subspan(start)));
    if (bytes.size() < end) break;
  }
  return bytes;
}

void ByteReader::read_elements(RawArray& array) {
  const size_t byte_count = get_checked_byte_count(array);
  const size_t row_count = array.get_row_count();
  array.storage = read_up_to(byte_count);
  if (array.storage.size() < byte_count) {
    throw_input_error(fmt::format(
        "is truncated: its header claims {} rows, but it holds {}. Download or copy it again",
        row_count, array.storage.size() * row_count / byte_count));
  }
  // Corruption often lengthens compressed data. Reading a whole chunk further lets the checksum
  // report the actual cause.
  if (!read_up_to(kChunkBytes).empty()) {
    throw_input_error(
        fmt::format("holds more than the {} rows that its header claims. Download or copy it again",
                    row_count));
  }
}

void ByteReader::throw_input_error(std::string_view cause) const {
  throw InputError(fmt::format("{} {}", origin_, cause));
}

FileReader::FileReader(const std::filesystem::path& path, std::string origin, LoadPoll poll)
    : ByteReader(std::move(origin), std::move(poll)), file_(gzopen(path.c_str(), "rbe"), gzclose) {
  if (!file_) throw_input_error("cannot be opened: " + std::generic_category().message(errno));
  file_size_ = std::filesystem::file_size(path);
}

size_t FileReader::get_file_offset() const { return gzoffset(file_.get()); }

bool FileReader::is_truncated() const { return get_status() == Z_BUF_ERROR; }

size_t FileReader::read_chunk(std::span<uint8_t> buffer) {
  const int count = gzread(file_.get(), buffer.data(), buffer.size());
  if (count >= 0) return count;
  if (get_status() == Z_DATA_ERROR)
    throw_input_error("is damaged: it cannot be decompressed. Download or copy it again");
  throw MachineError(
      fmt::format("cannot read {}: {}", get_origin(), std::generic_category().message(errno)));
}

size_t FileReader::get_size_hint() const {
  constexpr size_t kTypicalCompressionRatio = 8;
  return kTypicalCompressionRatio * file_size_;
}

int FileReader::get_status() const {
  int code = Z_OK;
  gzerror(file_.get(), &code);
  return code;
}

}  // namespace learnsim

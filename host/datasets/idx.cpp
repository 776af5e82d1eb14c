// An IDX file is two zero bytes, a type code, the number of dimensions, each dimension's size in
// four bytes, and then the items. Every number is big-endian.
#include "host/datasets/idx.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <utility>

#include "host/datasets/byte_reader.h"
#include "host/datasets/sha256.h"

namespace learnsim {
namespace {

struct IdxType {
  uint8_t code;
  ElementType type;
};

constexpr std::array<IdxType, 6> kIdxTypes = {{{0x08, kByteType},
                                               {0x09, {'i', 1}},
                                               {0x0B, {'i', 2, true}},
                                               {0x0C, {'i', 4, true}},
                                               {0x0D, {'f', 4, true}},
                                               {0x0E, {'f', 8, true}}}};

class HashingFileReader final : public FileReader {
 public:
  using FileReader::FileReader;

  Sha256 digest;

 protected:
  size_t read_chunk(std::span<uint8_t> buffer) override {
    const size_t count = FileReader::read_chunk(buffer);
    digest.update(std::as_bytes(buffer.first(count)));
    return count;
  }
};

// Describes the content that users most often save by mistake instead of an IDX file.
std::string_view describe_non_idx_content(std::string_view start) {
  const size_t text_offset = start.find_first_not_of("\xEF\xBB\xBF \t\r\n");
  if (text_offset != std::string_view::npos && start[text_offset] == '<') {
    return "is a web page (HTML or XML), not IDX data. Download the file itself";
  }
  if (start.starts_with("\x1F\x8B")) return "is compressed twice. Decompress it once with gunzip";
  if (start.starts_with("PK")) return "is a zip archive, not IDX data. Unzip it";
  if (start.starts_with("version ")) return "is a Git LFS pointer, not IDX data. Run git lfs pull";
  return "is not an IDX file: it does not begin with two zero bytes. Download or copy it again";
}

RawArray read_idx_header(FileReader& reader) {
  constexpr std::string_view kTruncated =
      "is truncated within its header. Download or copy it again";
  const std::vector<uint8_t> magic = reader.read_up_to(4);
  if (magic.empty() && !reader.is_truncated())
    reader.throw_input_error("is empty. Download or copy it again");
  if (magic.size() < 4) reader.throw_input_error(kTruncated);
  if (magic[0] != 0 || magic[1] != 0) {
    std::string start(magic.begin(), magic.end());
    start.append_range(reader.read_up_to(256));
    reader.throw_input_error(describe_non_idx_content(start));
  }
  const auto type = std::ranges::find(kIdxTypes, magic[2], &IdxType::code);
  if (type == kIdxTypes.end()) {
    reader.throw_input_error(
        fmt::format("has the unknown IDX type {:#04x}. Download or copy it again", magic[2]));
  }
  RawArray array = {reader.get_origin(), type->type, std::vector<size_t>(magic[3])};
  for (size_t& length : array.shape) {
    const std::vector<uint8_t> bytes = reader.read_up_to(4);
    if (bytes.size() < 4) reader.throw_input_error(kTruncated);
    for (const uint8_t byte : bytes) length = length << 8 | byte;
  }
  return array;
}

}  // namespace

IdxFile read_idx(const std::filesystem::path& path, IdxKind kind, std::string_view origin,
                 const LoadPoll& poll) {
  HashingFileReader reader(path, std::string(origin), poll);
  RawArray array = read_idx_header(reader);
  const bool is_image_file = kind == IdxKind::kImages;
  if (array.shape.empty()) reader.throw_input_error("has 0 dimensions. Download or copy it again");
  if (is_image_file ? array.shape.size() == 1 : array.shape.size() > 2) {
    reader.throw_input_error(
        fmt::format("holds {}. The image and label files may be swapped",
                    is_image_file ? "labels, not images" : "images, not labels"));
  }
  reader.read_elements(array);
  if (reader.is_truncated()) {
    reader.throw_input_error("is truncated within its gzip checksum. Download or copy it again");
  }
  return {std::move(array), reader.digest.finish()};
}

std::vector<uint8_t> encode_idx_header(ElementType type, std::span<const size_t> shape) {
  std::vector<uint8_t> header = {0, 0, std::ranges::find(kIdxTypes, type, &IdxType::type)->code,
                                 static_cast<uint8_t>(shape.size())};
  for (const size_t length : shape) {
    for (const int shift : {24, 16, 8, 0}) header.push_back(length >> shift);
  }
  return header;
}

}  // namespace learnsim

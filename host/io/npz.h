// NumPy's .npz format: an uncompressed zip archive of .npy files, with no pickled objects.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace learnsim {

// A non-owning view of a named array, with its values in row-major order.
struct NpyView {
  std::string key;
  std::vector<std::size_t> shape;
  std::variant<std::span<const double>, std::span<const float>, std::span<const std::int64_t>>
      values;
};

struct NpyArray {
  std::string key;
  std::vector<std::size_t> shape;
  std::variant<std::vector<double>, std::vector<float>, std::vector<std::int64_t>> values;
};

// The output is deterministic. `arrays` must not be empty.
std::string to_npz(std::span<const NpyView> arrays);

// Reads what to_npz() or numpy.savez() wrote, in order. Throws InputError for anything else.
std::vector<NpyArray> parse_npz(std::string_view bytes);

}  // namespace learnsim

// A libFuzzer target: any input either throws InputError, or is a program from which source can be
// generated.
#include <array>
#include <nlohmann/json.hpp>
#include <random>

#include "host/base/errors.h"
#include "host/compiler/source.h"
#include "host/models/custom/kernel.h"

extern "C" std::size_t LLVMFuzzerMutate(std::uint8_t* data, std::size_t size, std::size_t max_size);

namespace learnsim {
namespace {

using Json = nlohmann::ordered_json;

// Changes one field of a program. Random bytes would almost never leave it valid JSON.
class ProgramMutator {
 public:
  ProgramMutator(Json& program, unsigned seed) : random_(seed) { collect_fields(program, ""); }

  void mutate() {
    const Field& field = fields_[draw_index(fields_.size())];
    Json& value = *field.value;
    if (draw_index(3) == 0 || value.is_string() || value.is_object()) {
      value = Json(draw_value_with_key(field.key));
    } else if (value.is_array()) {
      mutate_array(value, field.key);
    } else if (value.is_boolean()) {
      value = !value.get<bool>();
    } else {
      mutate_number(value);
    }
  }

 private:
  // An element of an array has the array's key, followed by "[]".
  struct Field {
    std::string key;
    Json* value;
  };

  void collect_fields(Json& value, const std::string& key) {
    fields_.push_back({key, &value});
    if (!value.is_structured() || key.size() > 32) return;
    for (const auto& item : value.items())
      collect_fields(item.value(), value.is_array() ? key + "[]" : item.key());
  }

  std::size_t draw_index(std::size_t count) { return random_() % count; }

  Json draw_value_with_key(const std::string& key) {
    std::vector<const Json*> candidates;
    for (const Field& field : fields_) {
      if (field.key == key) candidates.push_back(field.value);
    }
    return candidates.empty() ? Json(1) : *candidates[draw_index(candidates.size())];
  }

  void mutate_array(Json& array, const std::string& key) {
    const std::size_t index = draw_index(array.size() + 1);
    if (index < array.size() && draw_index(2) == 0) {
      array.erase(index);
    } else {
      array.insert(array.begin() + static_cast<int>(index), draw_value_with_key(key + "[]"));
    }
  }

  // Replacing every equal number can change an extent in all the shapes that must agree on it.
  void mutate_number(Json& number) {
    constexpr std::array<std::int64_t, 12> kBoundaries = {
        0, 1, 2, -1, 33, 1025, 1 << 22, INT32_MAX, 1LL << 32, 1LL << 62, INT64_MAX, INT64_MIN};
    const std::int64_t replacement = draw_index(2) == 0
                                         ? kBoundaries.at(draw_index(kBoundaries.size()))
                                         : static_cast<std::int64_t>(draw_index(64));
    const Json original = std::exchange(number, replacement);
    if (draw_index(2) == 0) return;
    for (const Field& field : fields_) {
      if (field.key != "args[]" && *field.value == original) *field.value = replacement;
    }
  }

  std::mt19937 random_;
  std::vector<Field> fields_;
};

// For speed, each input is compiled for only one target, which its hash selects.
void compile_program(std::string_view json_text) {
  const compiler::Program program = compiler::read_program(json_text);
  const std::size_t hash = std::hash<std::string_view>()(json_text);
  make_custom_kernel(program, {}, {});
  const bool is_gpu = hash % 2 == 0;
  const compiler::Target target = {is_gpu, is_gpu ? 0 : 16 << hash / 2 % 3, hash / 6 % 2 == 0};
  const compiler::Schedule schedule = schedule_program(program, choose_schedule_options(target));
  generate_source(program, schedule, choose_layout(schedule, program.arrays, target));
}

}  // namespace
}  // namespace learnsim

extern "C" std::size_t LLVMFuzzerCustomMutator(std::uint8_t* data, std::size_t size,
                                               std::size_t max_size, unsigned seed) {
  learnsim::Json program = learnsim::Json::parse(data, data + size, nullptr, false);
  if (!program.is_object() || seed % 8 == 0) return LLVMFuzzerMutate(data, size, max_size);
  learnsim::ProgramMutator(program, seed).mutate();
  const std::string text = program.dump();
  if (text.size() > max_size) return size;
  std::ranges::copy(text, data);
  return text.size();
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace learnsim;
  try {
    compile_program({reinterpret_cast<const char*>(data), size});
  } catch (const InputError&) {  // NOLINT(bugprone-empty-catch)
  }
  return 0;
}

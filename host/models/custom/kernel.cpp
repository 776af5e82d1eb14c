// Compiles a custom model's program for each device on first use. A site is the source line of an
// index check.
#include "host/models/custom/kernel.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "host/base/errors.h"
#include "host/compiler/cost.h"
#include "host/compiler/toolchain.h"
#include "kernels/common/assert.h"

namespace learnsim {
namespace {

AlignedVector<char> pack_arrays(const compiler::Program& program,
                                const std::vector<DoubleArray>& arrays,
                                const compiler::Layout& layout) {
  LEARNSIM_EXPECT(arrays.size() == program.arrays.size());
  AlignedVector<char> bytes(layout.array_offsets.back());
  for (std::size_t index = 0; index < arrays.size(); ++index) {
    const compiler::Declaration& array = program.arrays[index];
    const std::span<const double> values = arrays[index].get_items();
    LEARNSIM_EXPECT(std::ssize(values) == compiler::count_elements(array.shape));
    dispatch_element_type(array.type, layout.real_bytes, [&]<class T>(T) {
      auto* destination = reinterpret_cast<T*>(&bytes[layout.array_offsets[index]]);
      const bool is_mask = array.type == compiler::Type::kBool;
      for (const double value : values) *destination++ = static_cast<T>(is_mask ? -value : value);
    });
  }
  return bytes;
}

}  // namespace

CustomKernel::CustomKernel(compiler::Program program, std::vector<DoubleArray> arrays,
                           std::vector<std::string> sites)
    : program_(std::move(program)),
      arrays_(std::move(arrays)),
      sites_(std::move(sites)),
      schedule_(get_schedule({.vector_bytes = 32, .double_precision = true})),
      step_cost_(estimate_cost(schedule_, compiler::Section::kStep).operation_count),
      record_cost_(estimate_cost(schedule_, compiler::Section::kRecord).operation_count) {
  for (std::size_t index = 0; index < arrays_.size(); ++index) {
    const auto is_inexact = [](double value) { return std::abs(value) >= 0x1p53; };
    if (program_.arrays[index].type == compiler::Type::kInt &&
        std::ranges::any_of(arrays_[index].get_items(), is_inexact)) {
      throw InputError(
          "an integer array of the model has an element of magnitude 2**53 or more, which is not "
          "supported; split it into two arrays of 32 bits");
    }
  }
}

std::pair<std::string, std::int64_t> CustomKernel::describe_site(std::size_t site) const {
  std::int64_t length = 0;
  for (const compiler::Node& node : schedule_.graph.nodes) {
    if (node.op != compiler::Op::kCheckIndex || std::cmp_not_equal(node.integer, site)) continue;
    length = length == 0 || length == node.count ? node.count : -1;
  }
  return {site < sites_.size() ? sites_[site] : "the model", length};
}

bool CustomKernel::has_index_checks() const {
  return std::ranges::contains(schedule_.graph.nodes, compiler::Op::kCheckIndex,
                               &compiler::Node::op);
}

const compiler::Schedule& CustomKernel::get_schedule(const compiler::Target& target) const {
  const compiler::ScheduleOptions options = choose_schedule_options(target);
  const std::scoped_lock lock(schedule_mutex_);
  if (!schedules_.contains(options))
    schedules_.emplace(options, schedule_program(program_, options));
  return schedules_.at(options);
}

const compiler::Layout& CustomKernel::get_layout(const compiler::Target& target) const {
  const std::scoped_lock lock(layout_mutex_);
  if (!layouts_.contains(target))
    layouts_[target] = choose_layout(get_schedule(target), program_.arrays, target);
  return layouts_[target];
}

const CustomCode& CustomKernel::get_code(const compiler::Target& target, const Device& device,
                                         const Poll& poll) const {
  const std::pair key = {
      device.gpu ? device.gpu->compute_capability : std::to_underlying(device.isa), target};
  const std::scoped_lock lock(code_mutex_);
  if (code_.contains(key)) return code_[key];
  poll();
  const compiler::Layout& layout = get_layout(target);
  const std::string source = generate_source(program_, get_schedule(target), layout);
  CustomCode code;
  if (device.gpu) {
    code.gpu_entry = &compiler::load_gpu_entry(source, *device.gpu, poll);
  } else {
    code.cpu_entry = reinterpret_cast<void (*)(custom::Launch)>(
        compiler::load_cpu_entry(source, device.isa, poll));
  }
  code.arrays = pack_arrays(program_, arrays_, layout);
  return code_[key] = std::move(code);
}

std::shared_ptr<const CustomKernel> make_custom_kernel(compiler::Program program,
                                                       std::vector<DoubleArray> arrays,
                                                       std::vector<std::string> sites) {
  return std::make_shared<const CustomKernel>(std::move(program), std::move(arrays),
                                              std::move(sites));
}

}  // namespace learnsim

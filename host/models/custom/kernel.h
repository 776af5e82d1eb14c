// A custom model's program with its read-only arrays, and the code generated from it so far.
// A site is the source line of an index check.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "host/base/value.h"
#include "host/base/workers.h"
#include "host/compiler/source.h"
#include "host/execution/device.h"
#include "kernels/cuda/module.h"
#include "kernels/custom/launch.h"
#include "kernels/simd/aligned.h"

namespace learnsim {

// The compiled code for one device and precision.
struct CustomCode {
  void (*cpu_entry)(custom::Launch) = nullptr;
  const gpu::Module* gpu_entry = nullptr;
  AlignedVector<char> arrays;  // at Layout::array_offsets
};

// Variants that differ only in floats share one object. It is thread-safe.
class CustomKernel {
 public:
  CustomKernel(compiler::Program program, std::vector<DoubleArray> arrays,
               std::vector<std::string> sites);

  const compiler::Program& get_program() const { return program_; }
  // Returns the "file:line" of a `check_index`, and the length of its axis, which is -1 if the line
  // indexes axes of several lengths.
  std::pair<std::string, std::int64_t> describe_site(std::size_t site) const;
  bool has_index_checks() const;
  // The estimated number of multiplications in one step, and in one record.
  double get_step_cost() const { return step_cost_; }
  double get_record_cost() const { return record_cost_; }

  const compiler::Layout& get_layout(const compiler::Target& target) const;
  // Compiles on first use. For a GPU, the calling thread must have selected it.
  const CustomCode& get_code(const compiler::Target& target, const Device& device,
                             const Poll& poll) const;

 private:
  const compiler::Schedule& get_schedule(const compiler::Target& target) const;

  compiler::Program program_;
  std::vector<DoubleArray> arrays_;
  std::vector<std::string> sites_;
  mutable std::mutex schedule_mutex_;
  mutable std::map<compiler::ScheduleOptions, compiler::Schedule> schedules_;
  const compiler::Schedule& schedule_;  // one of those, for what they have in common
  double step_cost_;
  double record_cost_;
  mutable std::mutex layout_mutex_;
  mutable std::map<compiler::Target, compiler::Layout> layouts_;
  mutable std::mutex code_mutex_;
  // By instruction set or else compute capability, and by target.
  mutable std::map<std::pair<int, compiler::Target>, CustomCode> code_;
};

// `arrays` has the values of each of Program::arrays; it may be empty if nothing will be simulated.
// `sites` has the "file:line" of each `site` of the program. Compiles nothing. Throws InputError if
// the program's intermediate arrays exceed their limit.
std::shared_ptr<const CustomKernel> make_custom_kernel(compiler::Program program,
                                                       std::vector<DoubleArray> arrays,
                                                       std::vector<std::string> sites);

// Calls body(T{}), where T stores an element of this type in generated code.
template <class Body>
void dispatch_element_type(compiler::Type type, int real_bytes, const Body& body) {
  if (type == compiler::Type::kReal) return real_bytes == 8 ? body(double{}) : body(float{});
  return type == compiler::Type::kInt || real_bytes == 8 ? body(std::int64_t{})
                                                         : body(std::int32_t{});
}

}  // namespace learnsim

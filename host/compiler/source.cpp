// Runs the compiler's passes and assembles a kernel's source. The kernel runs `init`, the prologue
// (the values that are the same at every step), and then the loop over steps.
#include "host/compiler/source.h"

#include <fmt/format.h>

#include <string_view>
#include <utility>

#include "host/base/errors.h"
#include "host/compiler/kernel_headers.h"
#include "host/compiler/lowering.h"
#include "host/compiler/short_argmax.h"
#include "host/compiler/small_indexing.h"
#include "host/compiler/statements.h"
#include "host/compiler/toolchain.h"

namespace learnsim::compiler {
namespace {

constexpr std::int64_t kMaxTrialElementCount = std::int64_t{1} << 26;

void add_prelude(const Layout& layout, CodeWriter& writer) {
  writer.add_line(fmt::format(
      "#define LEARNSIM_REAL_BYTES {}\n#define LEARNSIM_LANE_COUNT {}\n"
      "#define LEARNSIM_TRIAL_LANE_COUNT {}\n#define LEARNSIM_GROUP_SIZE {}\n"
      "#define LEARNSIM_BLOCK_SIZE {}\n#define LEARNSIM_MEMORY_BYTES {}\n"
      "#define LEARNSIM_SHARED_BYTES {}\n#define LEARNSIM_SLICE_COUNT {}",
      layout.real_bytes, layout.lane_count, layout.trial_lane_count, layout.group_size,
      layout.threads_per_block, layout.memory_bytes, layout.shared_bytes, layout.slice_count));
  const bool is_gpu = layout.mapping == Mapping::kThreadGroup;
  writer.add_line(is_gpu ? "#define LEARNSIM_GENERATED_FOR_GPU" : "");
  const std::string_view path =
      is_gpu ? "kernels/custom/gpu_context.cuh" : "kernels/custom/cpu_context.h";
  writer.add_line(concatenate_headers({&path, 1}));
}

void add_declarations(const Program& program, const Layout& layout, CodeWriter& writer) {
  if (layout.mapping == Mapping::kAcrossTrials) {
    writer.add_line(fmt::format("const Context {} = make_context(launch, {});",
                                format_name("context", true), kSliceMarker));
  }
  for (std::size_t index = 0; index < program.arrays.size(); ++index) {
    writer.add_line(fmt::format("const {0}* const a{1} = (const {0}*)(launch.arrays + {2});",
                                format_type(program.arrays[index].type), index,
                                layout.array_offsets[index]));
  }
}

}  // namespace

ScheduleOptions choose_schedule_options(const Target& target) {
  // A GPU thread keeps an array in registers only if no index is computed at run time.
  if (target.is_gpu) return {BlockOrder::kRows, kMaxStateSize};
  const int lane_count = target.vector_bytes / (target.double_precision ? 8 : 4);
  return {lane_count > kBlockStepCount ? BlockOrder::kRows : BlockOrder::kColumns, lane_count};
}

Schedule schedule_program(Program program, const ScheduleOptions& options) {
  lower_metrics(program);
  lower_short_argmax(program);
  lower_small_indexing(program, options.max_selection_size);
  block_steps(program, options.block_order);
  add_divergence_test(program);
  add_initial_stores(program);
  Schedule schedule = make_schedule(build_graph(program));
  double element_count = 0;
  for (const Buffer& buffer : schedule.buffers) element_count += buffer.is_used ? buffer.size : 0;
  if (element_count > kMaxTrialElementCount) {
    throw InputError(
        fmt::format("the state and the intermediate arrays of one trial have {:.0f} numbers, and "
                    "the limit is {}; "
                    "use smaller sizes",
                    element_count, kMaxTrialElementCount));
  }
  return schedule;
}

std::string generate_source(const Program& program, const Schedule& schedule,
                            const Layout& layout) {
  CodeWriter writer(layout.slice_count);
  add_prelude(layout, writer);
  writer.add_line(fmt::format(
      "using namespace learnsim::custom;\nLEARNSIM_ENTRY({}) {{\nLEARNSIM_DEFINE_CONTEXT();",
      kEntryName));
  add_declarations(program, layout, writer);

  StatementEmitter emitter(schedule, program.metrics, layout, writer);
  emitter.declare_buffers();
  writer.add_line("Int t = launch.first_step;\nif (t == 0) {");
  emitter.emit_section(Section::kInit);
  writer.add_line("} else {");
  emitter.emit_state_transfer(true);
  writer.add_line("}");
  emitter.emit_section(Section::kPrologue);
  writer.add_line(R"(Int column = launch.first_column;
for (Int record = launch.first_record;; ++record) {
const Int record_step = launch.record_steps[record];
for (const Int end = compute_minimum(record_step, launch.end_step); t < end; ++t) {)");
  emitter.emit_section(Section::kStep);
  writer.add_line(R"(}
if (t < record_step) break;
const Int period = record > 0 ? t - launch.record_steps[record - 1] : t;)");
  emitter.emit_section(Section::kRecord);
  writer.add_line(fmt::format("column += t > 0 ? {} : {};\nif (t == launch.end_step) break;\n}}",
                              count_record_columns(program, 1), count_record_columns(program, 0)));
  writer.add_line("if (launch.saves_state) {");
  emitter.emit_state_transfer(false);
  writer.add_line("}\n}");
  return writer.get_text();
}

}  // namespace learnsim::compiler

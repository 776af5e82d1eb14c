#include "host/command/terminal.h"
#include "host/config/presets.h"
#include "host/python/bindings.h"
#include "host/study/study.h"

namespace learnsim::python {
namespace {

nb::dict get_preset_texts() {
  nb::dict texts;
  for (const Preset& preset : get_presets()) texts[to_python(preset.name)] = to_python(preset.text);
  return texts;
}

}  // namespace
}  // namespace learnsim::python

NB_MODULE(_core, module) {
  using namespace learnsim;
  using namespace learnsim::python;
  // A notebook's history or the last traceback may legitimately reference results at shutdown.
  nb::set_leak_warnings(false);
  register_error_translator();
  module.attr("VERSION") = to_python(get_version());
  module.attr("MAX_THREAD_COUNT") = kMaxThreadCount;
  module.attr("MAX_LIST_SIZE") = kMaxArraySize;
  module.def("get_presets", get_preset_texts);
  module.def("format_progress", [](double done, double total, double seconds, const char* unit) {
    return to_python(cli::format_progress(done, total, seconds, unit));
  });
  bind_results(module);
  bind_runs(module);
}

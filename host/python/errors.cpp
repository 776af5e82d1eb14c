// Translates C++ exceptions to the package's exception classes, and formats the options and
// commands in their messages in Python syntax.
#include "host/base/errors.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <exception>

#include "host/python/bindings.h"

namespace learnsim::python {
namespace {

struct PythonFormatter {
  std::string operator()(const std::string& text) const { return text; }
  std::string operator()(const KeyName& key) const { return key.name; }

  std::string operator()(const Option& option) const {
    const std::string keyword = option.name + '=';
    if (const auto* flag = std::get_if<bool>(&option.value))
      return keyword + (*flag ? "True" : "False");
    if (const auto* number = std::get_if<std::uint64_t>(&option.value))
      return keyword + std::to_string(*number);
    const auto* text = std::get_if<std::string>(&option.value);
    return text == nullptr ? keyword : fmt::format("{}{:?}", keyword, *text);
  }

  std::string operator()(const KeyOverride& assignment) const {
    return fmt::format("{}={:?}", assignment.key, assignment.value);
  }

  // A command with no equivalent Python function keeps its command-line syntax, because the package
  // also installs the executable.
  std::string operator()(const Command& command) const {
    constexpr std::array<std::string_view, 4> kFunctions = {"run", "merge", "theory", "presets"};
    if (!std::ranges::contains(kFunctions, command.name)) return format_for_command_line(command);
    std::vector<std::string> arguments;
    arguments.reserve(command.arguments.size() + command.options.size());
    for (const std::string& argument : command.arguments)
      arguments.push_back(fmt::format("{:?}", argument));
    for (const Option& option : command.options) arguments.push_back((*this)(option));
    return fmt::format("learnsim.{}({})", command.name, fmt::join(arguments, ", "));
  }
};

void set_error(const char* class_name, const ErrorMessage& message) {
  std::string text;
  nb::object key = nb::none();
  for (const ErrorMessage::Part& part : message.parts) {
    text += std::visit(PythonFormatter(), part);
    if (const auto* name = std::get_if<KeyName>(&part); name != nullptr && key.is_none()) {
      key = to_python(name->name);
    }
  }
  const nb::object type = nb::module_::import_("learnsim._errors").attr(class_name);
  const nb::object error = type(to_python(text));
  if (!key.is_none()) error.attr("key") = key;
  PyErr_SetObject(type.ptr(), error.ptr());
}

// As on the command line, a runtime error other than InputError is reported as MachineError.
void translate_exception(const std::exception_ptr& caught_exception, void* /*payload*/) {
  try {
    std::rethrow_exception(caught_exception);
  } catch (const InputError& error) {
    set_error("InputError", error.get_message());
  } catch (const MachineError& error) {
    set_error("MachineError", error.get_message());
  } catch (const std::runtime_error& error) {
    set_error("MachineError", error.what());
  }
}

}  // namespace

void register_error_translator() { nb::register_exception_translator(translate_exception); }

}  // namespace learnsim::python

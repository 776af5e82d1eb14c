#include "host/python/values.h"

#include <nanobind/stl/string.h>

#include <cstdint>
#include <string>
#include <variant>

namespace learnsim::python {
namespace {

Value to_value(nb::handle value) {
  if (nb::isinstance<nb::bool_>(value)) return nb::cast<bool>(value);
  if (nb::isinstance<nb::int_>(value)) return nb::cast<std::int64_t>(value);
  if (nb::isinstance<nb::float_>(value)) return nb::cast<double>(value);
  if (nb::isinstance<nb::str>(value)) return nb::cast<std::string>(value);
  if (nb::isinstance<nb::dict>(value)) return to_table(nb::borrow<nb::dict>(value));
  if (nb::isinstance<nb::list>(value)) {
    List items;
    for (const nb::handle item : nb::borrow<nb::list>(value)) items.push_back(to_value(item));
    return items;
  }
  const auto array = nb::cast<ArrayView<double, 1>>(value);
  return DoubleArray({array.data(), array.data() + array.size()});
}

struct ColumnToPython {
  nb::object operator()(NumberCells& cells) const { return to_numpy(std::move(cells)); }
  nb::object operator()(IntegerCells& cells) const { return to_numpy(std::move(cells)); }
  nb::object operator()(BoolCells& cells) const {
    return to_numpy<std::uint8_t, bool>(std::move(cells));
  }
  nb::object operator()(LabelCells& cells) const {
    nb::list levels;
    for (const std::string& level : cells.levels) levels.append(to_python(level));
    return nb::make_tuple(levels, to_numpy(std::move(cells.codes)));
  }
};

}  // namespace

Table to_table(const nb::dict& dictionary) {
  Table table;
  for (const auto [key, value] : dictionary) {
    table.emplace_back(nb::cast<std::string>(key), to_value(value));
  }
  return table;
}

nb::str to_python(std::string_view text) {
  PyObject* decoded = PyUnicode_DecodeUTF8(text.data(), text.size(), "backslashreplace");
  if (decoded == nullptr) throw nb::python_error();
  return nb::steal<nb::str>(decoded);
}

nb::dict to_python(DataTable table) {
  nb::dict columns;
  for (DataColumn& column : table) {
    columns[to_python(column.name)] = std::visit(ColumnToPython(), column.cells);
  }
  return columns;
}

}  // namespace learnsim::python

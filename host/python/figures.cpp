// Converts a Figure to Python dicts and lists, which python/learnsim/_plot.py draws.
#include <fmt/format.h>

#include <functional>

#include "host/plot/canvas.h"
#include "host/plot/series.h"
#include "host/python/bindings.h"

namespace learnsim::python {
namespace {

// The switches have no default case, so the compiler warns if a new Mark or AxisSpacing has no
// name.
const char* get_python_name(Mark mark) {
  switch (mark) {
    case Mark::kBand:
      return "band";
    case Mark::kThinLine:
      return "thin_line";
    case Mark::kLine:
      return "line";
    case Mark::kDashedLine:
      return "dashed_line";
    case Mark::kErrorBar:
      return "error_bar";
    case Mark::kMarker:
      return "marker";
    case Mark::kHollowMarker:
      return "hollow_marker";
    case Mark::kDot:
      return "dot";
    case Mark::kHollowDot:
      return "hollow_dot";
    case Mark::kCross:
      return "cross";
    case Mark::kArrowUp:
      return "arrow_up";
    case Mark::kArrowDown:
      return "arrow_down";
  }
  return "";
}

const char* get_python_name(AxisSpacing spacing) {
  switch (spacing) {
    case AxisSpacing::kLinear:
      return "linear";
    case AxisSpacing::kInteger:
      return "integer";
    case AxisSpacing::kLog:
      return "log";
    case AxisSpacing::kLogFromZero:
      return "log_from_zero";
  }
  return "";
}

nb::list transform_to_list(const auto& items, const auto& convert) {
  nb::list list;
  for (const auto& item : items) list.append(convert(item));
  return list;
}

nb::list to_string_list(const std::vector<std::string>& items) {
  return transform_to_list(items, [](const std::string& text) { return to_python(text); });
}

// The dict entries that every element with a Style has.
nb::dict make_style_dict(Style style) {
  const MarkerStyle& marker_style = get_marker_style(style);
  nb::dict dict;
  dict["style"] = style;
  dict["color"] = to_python(marker_style.color);
  dict["vertices"] = transform_to_list(marker_style.vertices, [](const auto& vertex) {
    return nb::make_tuple(vertex[0], vertex[1]);
  });
  return dict;
}

nb::dict axis_to_dict(const Axis& axis, Interval limits) {
  nb::dict dict;
  dict["label"] = to_python(axis.label);
  dict["spacing"] = get_python_name(axis.spacing);
  dict["limits"] = nb::make_tuple(limits.low, limits.high);
  dict["categories"] = to_string_list(axis.categories);
  return dict;
}

nb::dict series_to_dict(const Series& series) {
  std::vector<double> points;
  for (const Point& point : series.points) {
    points.insert(points.end(), {point.x, point.y, point.low, point.high});
  }
  nb::dict dict = make_style_dict(series.style);
  dict["mark"] = get_python_name(series.mark);
  dict["layer"] = static_cast<int>(series.mark);
  dict["points"] = to_numpy(std::move(points)).attr("reshape")(-1, 4);
  dict["is_subsampled"] = series.is_subsampled;
  dict["label"] = to_python(series.label);
  return dict;
}

nb::dict guide_to_dict(const Guide& guide) {
  nb::dict dict = make_style_dict(guide.style);
  dict["mark"] = get_python_name(guide.mark);
  dict["x"] = guide.x;
  dict["y"] = guide.y;
  return dict;
}

nb::dict panel_to_dict(const Figure& figure, const Panel& panel) {
  const Plot plot = fit_scales(figure, panel);
  nb::dict dict;
  dict["title"] = to_python(panel.title);
  dict["height"] = panel.height;
  dict["x"] = axis_to_dict(panel.x, plot.x.get_limits());
  dict["y"] = axis_to_dict(panel.y, plot.y.get_limits());
  dict["series"] = transform_to_list(panel.series, series_to_dict);
  dict["guides"] = transform_to_list(panel.guides, guide_to_dict);
  dict["heat_map"] =
      nb::make_tuple(to_numpy(panel.heat_map.x_edges), to_numpy(panel.heat_map.y_edges),
                     to_numpy(panel.heat_map.values));
  return dict;
}

nb::dict legend_entry_to_dict(const LegendEntry& entry) {
  nb::dict dict = make_style_dict(entry.style);
  dict["label"] = to_python(entry.label);
  dict["marks"] = transform_to_list(entry.marks, [](Mark mark) { return get_python_name(mark); });
  return dict;
}

nb::object color_bar_to_dict(const ColorBar& bar) {
  if (bar.stops.empty()) return nb::none();
  nb::dict dict = axis_to_dict(bar.axis, {bar.stops.front().value, bar.stops.back().value});
  dict["stops"] = transform_to_list(bar.stops, [](const ColorStop& stop) {
    return nb::make_tuple(stop.value, to_python(fmt::format("#{:06x}", stop.rgb)));
  });
  return dict;
}

}  // namespace

nb::dict figure_to_dict(const Figure& figure) {
  nb::dict dict;
  dict["name"] = to_python(figure.name);
  dict["caption"] = to_python(figure.caption);
  dict["panels"] =
      transform_to_list(figure.panels, std::bind_front(panel_to_dict, std::cref(figure)));
  dict["column_count"] = figure.column_count;
  dict["share_x"] = figure.share_x;
  dict["share_y"] = figure.share_y;
  dict["legend"] = transform_to_list(figure.legend, [](const auto& group) {
    return transform_to_list(group, legend_entry_to_dict);
  });
  dict["notes"] = to_string_list(figure.notes);
  dict["color_bar"] = color_bar_to_dict(figure.color_bar);
  return dict;
}

}  // namespace learnsim::python

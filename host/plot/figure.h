// A description of a figure that is independent of models and file formats. Lengths are in points.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "host/statistics/summary.h"

namespace learnsim {

enum class AxisSpacing {
  kLinear,
  kInteger,  // linear, with no ticks between the integers
  kLog,
  kLogFromZero,  // log(1 + x), for steps counted from an event
};

// The axis range is computed from the data.
struct Axis {
  std::string label = {};
  AxisSpacing spacing = AxisSpacing::kLinear;
  std::vector<double> included_values = {};  // values that the range always includes
  std::vector<std::string> categories = {};  // if not empty, the only tick labels, at 0, 1, 2, ...
  Interval bounds = {};  // the quantity's limits, if any; only the range's padding exceeds them
};

inline Axis make_accuracy_axis(std::string label, std::vector<double> included_values = {}) {
  return {
      .label = std::move(label), .included_values = std::move(included_values), .bounds = {0, 1}};
}

// How a series is drawn. Any number of points may be given; they are downsampled to the display
// resolution. A point that its axis cannot represent (NaN, an infinity, zero on a log axis) leaves
// a gap.
enum class Mark {
  kBand,  // from low to high; an unrepresentable end extends beyond the panel
  kThinLine,
  kLine,
  kDashedLine,
  kErrorBar,  // from low to high, at the points that kMarker would select
  kMarker,    // subsampled along a curve
  kHollowMarker,
  kDot,  // small markers for a scatter plot; downsampling keeps the extremes
  kHollowDot,
  kCross,      // at every point
  kArrowUp,    // at x, on the panel's top edge
  kArrowDown,  // at x, on its bottom edge
};

// An index that selects a color and a marker shape: 0 to kStyleCount - 1, or kNeutralStyle for an
// element that belongs to no particular series.
using Style = int;
inline constexpr Style kStyleCount = 10;
inline constexpr Style kNeutralStyle = kStyleCount;

struct Point {
  double x = kNoValue;
  double y = kNoValue;
  double low = kNoValue;
  double high = kNoValue;
  bool has_diverged = false;  // whether at least one trial diverged
};

using Points = std::vector<Point>;

struct Series {
  Mark mark = Mark::kLine;
  Style style = kNeutralStyle;
  Points points = {};
  bool sets_y_range = true;   // if false, it may extend beyond the panel
  bool is_subsampled = true;  // if false, every point gets a marker or error bar
  std::string label = {};     // drawn on the line, where it is farthest from other labeled lines
};

// A thin line across a panel, at x or at y.
struct Guide {
  double x = kNoValue;
  double y = kNoValue;
  Mark mark = Mark::kLine;  // or kDashedLine
  Style style = kNeutralStyle;
};

// Cells colored by the figure's color bar. They fill the panel, beneath its series.
struct HeatMap {
  std::vector<double> x_edges = {};  // ascending; the size is the column count plus 1
  std::vector<double> y_edges = {};
  std::vector<double> values = {};  // row by row from the bottom; kNoValue leaves a cell blank
};

struct ColorStop {
  double value = 0;
  std::uint32_t rgb = 0;  // 0xRRGGBB
};

// Colors are interpolated linearly along the axis between the stops. A value beyond the first or
// last stop takes that stop's color.
struct ColorBar {
  Axis axis = {};
  std::vector<ColorStop> stops = {};  // ascending; empty if the figure has no heat map
};

struct Panel {
  std::string title = {};
  Axis x = {};
  Axis y = {};
  double height = 180;
  std::vector<Series> series = {};  // drawn in the order of Mark, so that bands are at the back
  std::vector<Guide> guides = {};
  HeatMap heat_map = {};
};

struct LegendEntry {
  std::string label;
  std::vector<Mark> marks;
  Style style = kNeutralStyle;
};

struct Figure {
  std::string name = {};  // the file name, without ".svg"
  std::string caption = {};
  std::vector<Panel> panels = {};  // row by row
  std::size_t column_count = 1;
  bool share_x = false;  // one x range and one x label for all panels
  bool share_y = false;  // one y range for all panels; only the first column has tick labels
  std::vector<std::vector<LegendEntry>> legend = {};  // above the panels; each group starts a line
  std::vector<std::string> notes = {};  // caveats, printed below the panels as part of the image
  ColorBar color_bar = {};              // to the right of the panels
};

// Returns an SVG element 170 mm wide, which is valid both as a file and inline in HTML.
std::string to_svg(const Figure& figure);

}  // namespace learnsim

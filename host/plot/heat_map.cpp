#include "host/plot/heat_map.h"

#include <algorithm>
#include <cmath>

namespace learnsim {
namespace {

std::uint32_t interpolate_color(const ColorBar& bar, const Scale& scale, double fraction) {
  const auto get_stop_fraction = [&](const ColorStop& stop) {
    return scale.to_fraction(stop.value);
  };
  const auto upper_stop = std::ranges::upper_bound(bar.stops, fraction, {}, get_stop_fraction);
  if (upper_stop == bar.stops.begin()) return upper_stop->rgb;
  const ColorStop& lower_stop = *(upper_stop - 1);
  if (upper_stop == bar.stops.end()) return lower_stop.rgb;
  const double weight = (fraction - get_stop_fraction(lower_stop)) /
                        (get_stop_fraction(*upper_stop) - get_stop_fraction(lower_stop));
  std::uint32_t rgb = 0;
  for (const int shift : {16, 8, 0}) {
    const double channel =
        std::lerp((lower_stop.rgb >> shift) & 0xff, (upper_stop->rgb >> shift) & 0xff, weight);
    rgb |= static_cast<std::uint32_t>(std::lround(channel)) << shift;
  }
  return rgb;
}

}  // namespace

Scale make_color_scale(const ColorBar& bar) {
  Scale scale({.spacing = bar.axis.spacing}, RangeFit::kExact);
  for (const ColorStop& stop : bar.stops) scale.include_value(stop.value);
  return scale;
}

void draw_heat_map_cells(Canvas& canvas, const Plot& plot, const HeatMap& map,
                         const ColorBar& bar) {
  const Scale scale = make_color_scale(bar);
  for (std::size_t cell_index = 0; cell_index < map.values.size(); ++cell_index) {
    const std::size_t column = cell_index % (map.x_edges.size() - 1);
    const std::size_t row = cell_index / (map.x_edges.size() - 1);
    const Box box = {plot.to_canvas_x(map.x_edges[column]), plot.to_canvas_y(map.y_edges[row + 1]),
                     plot.to_canvas_x(map.x_edges[column + 1]), plot.to_canvas_y(map.y_edges[row])};
    if (std::isnan(map.values[cell_index]) ||
        !std::isfinite(box.left + box.top + box.right + box.bottom))
      continue;
    canvas.draw_cell(box, interpolate_color(bar, scale, scale.to_fraction(map.values[cell_index])));
  }
}

void draw_color_bar(Canvas& canvas, const Box& box, const Figure& figure) {
  constexpr double kSliceCount = 96;
  const ColorBar& bar = figure.color_bar;
  const Scale scale = make_color_scale(bar);
  const auto get_slice_y = [&](double slice) {
    return std::lerp(box.bottom, box.top, slice / kSliceCount);
  };
  for (int slice = 0; slice < kSliceCount; ++slice) {
    canvas.draw_cell({box.left, get_slice_y(slice + 1), box.right, get_slice_y(slice)},
                     interpolate_color(bar, scale, (slice + 0.5) / kSliceCount));
  }
  bool has_value_above = false;
  bool has_value_below = false;
  for (const Panel& panel : figure.panels) {
    for (const double value : panel.heat_map.values) {
      has_value_above |= value > bar.stops.back().value;
      has_value_below |= value < bar.stops.front().value;
    }
  }
  const double tip_height = 0.7 * (box.right - box.left);
  if (has_value_above)
    canvas.draw_triangle({box.left, box.top - tip_height, box.right, box.top},
                         bar.stops.back().rgb);
  if (has_value_below)
    canvas.draw_triangle({box.left, box.bottom + tip_height, box.right, box.bottom},
                         bar.stops.front().rgb);
  canvas.draw_frame(box);
}

}  // namespace learnsim

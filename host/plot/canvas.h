// SVG drawing primitives. Coordinates are in points from the top left corner.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "host/plot/figure.h"
#include "host/plot/scale.h"

namespace learnsim {

struct Box {
  double left = 0;
  double top = 0;
  double right = 0;
  double bottom = 0;
};

// The color and marker of a Style. `vertices` is a polygon of about unit radius, with y increasing
// downward; if it is empty, the marker is a circle.
struct MarkerStyle {
  std::string_view color;
  std::vector<std::array<double, 2>> vertices;
};

const MarkerStyle& get_marker_style(Style style);

enum class Anchor { kStart, kMiddle, kEnd, kMiddleRotated };

class Canvas {
 public:
  static constexpr double kFontSize = 8.5;
  static constexpr double kInlineLabelFontSize = 7;

  static double estimate_label_width(const Label& label);

  // `points` are in canvas coordinates. Every coordinate that `mark` uses must be finite.
  void draw_marks(Mark mark, Style style, std::span<const Point> points);
  void draw_guide(const Box& endpoints, Mark mark, Style style);
  void draw_axis_line(const Box& endpoints);
  void draw_grid_line(const Box& endpoints);
  void draw_frame(const Box& box);
  void draw_cell(const Box& box, std::uint32_t rgb);
  void draw_triangle(const Box& box, std::uint32_t rgb);  // the apex is at the middle of box.top
  // `y` is the vertical center of the text.
  void draw_text(double x, double y, const Label& label, Anchor anchor);
  // Draws small text centered at (x, y), on a white background that hides the line beneath it.
  void draw_inline_label(double x, double y, std::string_view content, Style style);

  // Clips drawing to `box` until end_clip(). `id` must be unique in the HTML page.
  void begin_clip(std::string_view id, const Box& box);
  void end_clip();

  std::string build_svg(double width, double height, std::string_view description) const;

 private:
  void append_path(std::string_view data, std::string_view attributes);

  std::string body_;
};

}  // namespace learnsim

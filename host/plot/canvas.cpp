#include "host/plot/canvas.h"

#include <fmt/format.h>

#include <array>
#include <cmath>
#include <numbers>
#include <ranges>

#include "host/base/format.h"

namespace learnsim {
namespace {

constexpr double kSuperscriptScale = 0.75;
constexpr double kMillimetersPerPoint = 25.4 / 72;
constexpr std::string_view kForegroundColor = "#222222";
constexpr std::string_view kDashAttribute = R"( stroke-dasharray="3.5 2")";

// Returns the vertices of a star-shaped marker. `rotation` is the angle of one tip from the top, as
// a fraction of a full circle.
std::vector<std::array<double, 2>> make_star_vertices(int tip_count, double inner_radius,
                                                      double rotation) {
  std::vector<std::array<double, 2>> vertices;
  for (int i = 0; i < 2 * tip_count; ++i) {
    const double angle = 2 * std::numbers::pi * (rotation + 0.5 * i / tip_count);
    const double radius = i % 2 == 0 ? 1.65 : inner_radius;
    vertices.push_back({radius * std::sin(angle), -radius * std::cos(angle)});
  }
  return vertices;
}

// The Okabe-Ito palette without its yellow, which is hard to see on white, followed by three colors
// of Paul Tol's muted palette.
const std::array<MarkerStyle, kStyleCount + 1> kMarkerStyles = {{
    {"#0072B2", {}},
    {"#D55E00", {{-0.88, -0.88}, {0.88, -0.88}, {0.88, 0.88}, {-0.88, 0.88}}},
    {"#009E73", {{0, -1.35}, {1.2, 0.8}, {-1.2, 0.8}}},
    {"#CC79A7", {{0, -1.3}, {1.15, 0}, {0, 1.3}, {-1.15, 0}}},
    {"#E69F00", {{0, 1.35}, {1.2, -0.8}, {-1.2, -0.8}}},
    {"#56B4E9", {{1.35, 0}, {-0.8, 1.2}, {-0.8, -1.2}}},
    {"#000000", {{-1.35, 0}, {0.8, 1.2}, {0.8, -1.2}}},
    {"#882255", make_star_vertices(5, 0.75, 0)},
    {"#999933", make_star_vertices(4, 0.65, 0.125)},
    {"#332288", make_star_vertices(4, 0.65, 0)},
    {"#666666", {}},
}};

std::string format_vertex(bool is_first, double x, double y) {
  return fmt::format("{}{:.2f} {:.2f}", is_first ? 'M' : 'L', x, y);
}

std::string format_segment_path(const Box& endpoints) {
  return format_vertex(true, endpoints.left, endpoints.top) +
         format_vertex(false, endpoints.right, endpoints.bottom);
}

std::string format_rectangle_path(const Box& box) {
  return fmt::format("M{0:.2f} {1:.2f}H{2:.2f}V{3:.2f}H{0:.2f}Z", box.left, box.top, box.right,
                     box.bottom);
}

// A single point is drawn as a short dash, so that it is visible.
std::string format_polyline_path(std::span<const Point> points) {
  if (points.size() == 1) return format_vertex(true, points[0].x - 6, points[0].y) + "h12";
  std::string data;
  for (const Point& point : points) data += format_vertex(data.empty(), point.x, point.y);
  return data;
}

std::string format_band_path(std::span<const Point> points) {
  if (points.size() == 1) {
    return format_rectangle_path({points[0].x - 4, points[0].high, points[0].x + 4, points[0].low});
  }
  std::string data;
  for (const Point& point : points) data += format_vertex(data.empty(), point.x, point.high);
  for (const Point& point : points | std::views::reverse)
    data += format_vertex(false, point.x, point.low);
  return data + 'Z';
}

std::string format_error_bar_path(std::span<const Point> points) {
  std::string data;
  for (const Point& point : points) {
    data += fmt::format("M{:.2f} {:.2f}h3m-1.5 0V{:.2f}m-1.5 0h3", point.x - 1.5, point.low,
                        point.high);
  }
  return data;
}

std::string format_marker_path(std::span<const Point> points, const MarkerStyle& marker_style,
                               double radius) {
  std::string data;
  for (const Point& point : points) {
    if (marker_style.vertices.empty()) {
      data += format_vertex(true, point.x - radius, point.y);
      data += fmt::format("a{0} {0} 0 1 0 {1} 0a{0} {0} 0 1 0 -{1} 0", radius, 2 * radius);
    }
    for (const auto& vertex_offset : marker_style.vertices) {
      data +=
          format_vertex(&vertex_offset == &marker_style.vertices.front(),
                        point.x + radius * vertex_offset[0], point.y + radius * vertex_offset[1]);
    }
    data += 'Z';
  }
  return data;
}

std::string format_cross_path(std::span<const Point> points) {
  std::string data;
  for (const Point& point : points) {
    data += format_vertex(true, point.x - 1.5, point.y - 1.5) + "l3 3m0 -3l-3 3";
  }
  return data;
}

// Each arrow is centered on its point. `direction` is -1 for up and 1 for down.
std::string format_arrow_path(std::span<const Point> points, double direction) {
  std::string data;
  for (const Point& point : points) {
    data += format_vertex(true, point.x, point.y - 4 * direction);
    data +=
        fmt::format("v{0}m-2.5 {1}l2.5 {2}l2.5 {1}", 8 * direction, -3 * direction, 3 * direction);
  }
  return data;
}

std::string format_stroke_attributes(std::string_view color, double width, bool is_dashed = false) {
  return fmt::format(R"(fill="none" stroke="{}" stroke-width="{}"{})", color, width,
                     is_dashed ? kDashAttribute : "");
}

std::string format_fill_attributes(std::string_view color, std::string_view edge_color,
                                   double edge_width) {
  return fmt::format(R"(fill="{}" stroke="{}" stroke-width="{}")", color, edge_color, edge_width);
}

}  // namespace

const MarkerStyle& get_marker_style(Style style) { return kMarkerStyles.at(style); }

double Canvas::estimate_label_width(const Label& label) {
  return kFontSize * (estimate_width_in_ems(label.text) +
                      kSuperscriptScale * estimate_width_in_ems(label.exponent));
}

void Canvas::append_path(std::string_view data, std::string_view attributes) {
  body_ += fmt::format("<path {} d=\"{}\"/>\n", attributes, data);
}

void Canvas::draw_marks(Mark mark, Style style, std::span<const Point> points) {
  if (points.empty()) return;
  const MarkerStyle& marker_style = get_marker_style(style);
  switch (mark) {
    case Mark::kBand:
      return append_path(format_band_path(points),
                         fmt::format(R"(fill="{}" fill-opacity="0.18")", marker_style.color));
    case Mark::kThinLine:
      return append_path(format_polyline_path(points),
                         format_stroke_attributes(marker_style.color, 0.45));
    case Mark::kLine:
    case Mark::kDashedLine:
      return append_path(
          format_polyline_path(points),
          format_stroke_attributes(marker_style.color, 1, mark == Mark::kDashedLine));
    case Mark::kErrorBar:
      return append_path(format_error_bar_path(points),
                         format_stroke_attributes(marker_style.color, 0.6));
    case Mark::kMarker:
      return append_path(format_marker_path(points, marker_style, 2.3),
                         format_fill_attributes(marker_style.color, "white", 0.4));
    case Mark::kHollowMarker:
      return append_path(format_marker_path(points, marker_style, 2),
                         format_fill_attributes("white", marker_style.color, 0.7));
    case Mark::kDot:
      return append_path(format_marker_path(points, marker_style, 1.3),
                         format_fill_attributes(marker_style.color, marker_style.color, 0.2));
    case Mark::kHollowDot:
      return append_path(format_marker_path(points, marker_style, 1.3),
                         format_fill_attributes("white", marker_style.color, 0.5));
    case Mark::kCross:
      return append_path(format_cross_path(points),
                         format_stroke_attributes(marker_style.color, 0.6));
    case Mark::kArrowUp:
    case Mark::kArrowDown:
      return append_path(format_arrow_path(points, mark == Mark::kArrowUp ? -1 : 1),
                         format_stroke_attributes(marker_style.color, 1.2));
  }
}

void Canvas::draw_guide(const Box& endpoints, Mark mark, Style style) {
  append_path(
      format_segment_path(endpoints),
      format_stroke_attributes(get_marker_style(style).color, 0.6, mark == Mark::kDashedLine));
}

void Canvas::draw_axis_line(const Box& endpoints) {
  append_path(format_segment_path(endpoints), format_stroke_attributes(kForegroundColor, 0.5));
}

void Canvas::draw_grid_line(const Box& endpoints) {
  append_path(format_segment_path(endpoints), format_stroke_attributes("#ebebeb", 0.4));
}

void Canvas::draw_frame(const Box& box) {
  append_path(format_rectangle_path(box), format_stroke_attributes(kForegroundColor, 0.6));
}

// Anti-aliasing is disabled, because it would show seams between the cells.
void Canvas::draw_cell(const Box& box, std::uint32_t rgb) {
  append_path(format_rectangle_path(box),
              fmt::format(R"(fill="#{:06x}" shape-rendering="crispEdges")", rgb));
}

void Canvas::draw_triangle(const Box& box, std::uint32_t rgb) {
  append_path(format_vertex(true, box.left, box.bottom) +
                  format_vertex(false, (box.left + box.right) / 2, box.top) +
                  format_vertex(false, box.right, box.bottom) + 'Z',
              format_fill_attributes(fmt::format("#{:06x}", rgb), kForegroundColor, 0.6));
}

void Canvas::draw_text(double x, double y, const Label& label, Anchor anchor) {
  if (label.text.empty()) return;
  // SVG editors interpret dominant-baseline and baseline-shift differently, so both offsets are
  // computed here.
  const double baseline = y + 0.35 * kFontSize;
  body_ += fmt::format(R"(<text x="{:.2f}" y="{:.2f}")", x, baseline);
  if (anchor != Anchor::kStart) {
    body_ += fmt::format(R"( text-anchor="{}")", anchor == Anchor::kEnd ? "end" : "middle");
  }
  if (anchor == Anchor::kMiddleRotated) {
    body_ += fmt::format(R"svg( transform="rotate(-90 {:.2f} {:.2f})")svg", x, y);
  }
  body_ += '>' + escape_markup(label.text);
  if (!label.exponent.empty()) {
    body_ += fmt::format(R"(<tspan dy="{:.2f}" font-size="{:.2f}">{}</tspan>)", -0.42 * kFontSize,
                         kSuperscriptScale * kFontSize, escape_markup(label.exponent));
  }
  body_ += "</text>\n";
}

void Canvas::draw_inline_label(double x, double y, std::string_view content, Style style) {
  const double half_width = kInlineLabelFontSize * estimate_width_in_ems(content) / 2 + 0.4;
  const double half_height = 0.45 * kInlineLabelFontSize;
  append_path(
      format_rectangle_path({x - half_width, y - half_height, x + half_width, y + half_height}),
      R"(fill="white")");
  body_ += fmt::format(
      R"(<text x="{:.2f}" y="{:.2f}" text-anchor="middle" font-size="{}" fill="{}">{}</text>)"
      "\n",
      x, y + 0.35 * kInlineLabelFontSize, kInlineLabelFontSize,
      style == kNeutralStyle ? kForegroundColor : get_marker_style(style).color,
      escape_markup(content));
}

void Canvas::begin_clip(std::string_view id, const Box& box) {
  body_ += fmt::format(
      "<clipPath id=\"{0}\"><path d=\"{1}\"/></clipPath>\n<g clip-path=\"url(#{0})\">\n",
      escape_markup(id), format_rectangle_path(box));
}

void Canvas::end_clip() { body_ += "</g>\n"; }

std::string Canvas::build_svg(double width, double height, std::string_view description) const {
  return fmt::format(
      R"(<svg xmlns="http://www.w3.org/2000/svg" role="img" width="{0:.1f}mm" height="{1:.1f}mm" )"
      R"(viewBox="0 0 {2:.2f} {3:.2f}" font-family="Helvetica, Arial, Liberation Sans, sans-serif" )"
      R"(font-size="{4}" fill="{5}" stroke-linejoin="round">)"
      "\n<desc>{6}</desc>\n"
      R"(<rect width="{2:.2f}" height="{3:.2f}" fill="white"/>)"
      "\n{7}</svg>\n",
      width * kMillimetersPerPoint, height * kMillimetersPerPoint, width, height, kFontSize,
      kForegroundColor, escape_markup(description), body_);
}

}  // namespace learnsim

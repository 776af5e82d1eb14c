// Maps a series to canvas coordinates, downsamples it and draws it.
#pragma once

#include "host/plot/canvas.h"
#include "host/plot/figure.h"
#include "host/plot/scale.h"

namespace learnsim {

// A panel's bounding box on the canvas, and its scales.
struct Plot {
  Box box;
  Scale x;
  Scale y;

  double to_canvas_x(double value) const {
    return box.left + x.to_fraction(value) * (box.right - box.left);
  }
  double to_canvas_y(double value) const {
    return box.bottom - y.to_fraction(value) * (box.bottom - box.top);
  }
};

// Computes the scales of `panel`, which is one of the panels of `figure`. The caller must set the
// result's `box`.
Plot fit_scales(const Figure& figure, const Panel& panel);

inline bool is_connected_mark(Mark mark) {
  return mark == Mark::kBand || mark == Mark::kThinLine || mark == Mark::kLine ||
         mark == Mark::kDashedLine;
}

void draw_series(Canvas& canvas, const Plot& plot, const Series& series);

// Draws each series' label on its line. A label is omitted if it would overlap another at every
// position.
void draw_inline_labels(Canvas& canvas, const Plot& plot, const std::vector<Series>& lines);

}  // namespace learnsim

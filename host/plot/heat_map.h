// Draws a heat map's cells and its color bar.
#pragma once

#include "host/plot/canvas.h"
#include "host/plot/figure.h"
#include "host/plot/series.h"

namespace learnsim {

// The scale spans the first stop to the last.
Scale make_color_scale(const ColorBar& bar);

void draw_heat_map_cells(Canvas& canvas, const Plot& plot, const HeatMap& map, const ColorBar& bar);

// Draws the bar without ticks or labels. An end gets a triangle if the value of any cell is beyond
// it.
void draw_color_bar(Canvas& canvas, const Box& box, const Figure& figure);

}  // namespace learnsim

// The HTML report: a self-contained page that needs no other file, JavaScript or network access.
#pragma once

#include <span>
#include <string>

#include "host/results/results.h"

namespace learnsim {

struct RenderedFigure {
  std::string file_name;
  std::string svg;
  std::string caption;
};

std::string render_report_html(const Results& results,
                               std::span<const RenderedFigure> rendered_figures);

}  // namespace learnsim

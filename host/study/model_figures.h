// Selects the variants to draw, and collects the sweep figures and the model's own figures.
#pragma once

#include <string>
#include <vector>

#include "host/plot/figure.h"
#include "host/results/results.h"

namespace learnsim {

struct FigureRequest {
  std::vector<std::string> variant_patterns = {};  // see filter_variants(); empty for all
  std::string metric = {};  // a metric or a measure; if empty, the model chooses
  // If false, the figures have no residuals and no marks of the verdict, and their notes, except
  // those on partial results, are in their captions.
  bool has_diagnostics = true;
};

// The most informative figure comes first. Figures without panels are dropped. The notes of each
// begin with make_result_notes(). Throws InputError if `request` names something that `results`
// lack.
std::vector<Figure> make_figures(const Results& results, const FigureRequest& request = {});

}  // namespace learnsim

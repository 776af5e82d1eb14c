// Writes an EstimateTable in Markdown or LaTeX. A user's text is escaped, so that it stays text.
#pragma once

#include <string>

#include "host/report/estimate_table.h"

namespace learnsim {

enum class TableFormat { kMarkdown, kLatex };

// The caption ends with the notes that accompany every table of `results`. The LaTeX is a `table`
// environment that needs the package booktabs. Throws as make_estimate_table() does.
std::string format_estimate_table(const Results& results, const TableRequest& request,
                                  TableFormat format);

}  // namespace learnsim

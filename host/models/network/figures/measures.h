// The names of a network's measures (scalars that are computed once per trial), and the tables of
// the main ones.
#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "host/results/results.h"
#include "host/results/variant_selection.h"

namespace learnsim {

// The phase switches to show, each identified by the phase that it begins. Phases are numbered from
// 1.
struct PhaseSwitches {
  std::vector<std::size_t> phases;
  std::string note;  // describes the selection; empty if all switches are shown
};

PhaseSwitches select_phase_switches(std::span<const VariantResults* const> variants);

// Returns a name such as "half_life_phase_2".
std::string format_phase_measure_name(std::string_view name, std::size_t phase);

// Returns N if `name` consists of `prefix`, an integer N and `suffix`.
std::optional<int> parse_embedded_number(std::string_view name, std::string_view prefix,
                                         std::string_view suffix = {});

// Whether the `scenario` key names a continual learning scenario ("task", "domain" or "class").
bool has_scenario(const VariantResults& variant);

// The mean accuracy on each task after each phase, indexed [phase − 1][task − 1]. Empty if
// `variant` has no such measures. With joint training, only the last row has values.
std::vector<std::vector<double>> get_accuracy_matrix(const VariantResults& variant);

// Each returns one table for the task measures and one per phase switch. The cells are means, or
// paired differences from the baseline variant, respectively.
MeasureTables make_measure_tables(const VariantSelection& selection);
MeasureTables make_difference_tables(const VariantSelection& selection);

}  // namespace learnsim

#pragma once

#include "talweg/explore.hpp"
#include "talweg/tune.hpp"

// The HTML pages of the command line's --report. Without gnuplot, they have no plots.
namespace talweg {

/// The design must be the fit's, and be made from the table. A plain fit's descent is drawn if it
/// has a history.
void save_report(const Fit& fit, const Design& design, const Table& table, const std::string& path);

void save_report(const Tuning& tuning, const Table& table, const TableTerms& terms,
                 const std::string& path);

void save_report(const Exploration& exploration, const Table& table, const std::string& path);

}  // namespace talweg

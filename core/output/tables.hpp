#pragma once

#include "core/output/text_table.hpp"
#include "talweg/text.hpp"

namespace talweg {

/// It has coefficients that are worth showing, if not usable ones.
inline bool answered(const Fit& fit) {
  return fit.status != Status::diverged && fit.status != Status::no_optimum && !fit.terms.empty();
}

/// Past `most` terms, it shows the first that are not zero.
TextTable coefficient_table(const Fit& fit, std::size_t most);
TextTable metric_table(const std::vector<Metric>& metrics);
TextTable fact_table(const Fit& fit);

/// The best few, the chosen one, and the first few that failed.
TextTable candidate_table(const Tuning& tuning);

TextTable column_table(const Exploration& exploration);
TextTable fact_table(const Minimum& minimum);

}  // namespace talweg

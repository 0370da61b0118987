#pragma once

#include "core/output/printed_form.hpp"
#include "core/output/text_table.hpp"
#include "talweg/text.hpp"

namespace talweg {

/// It has coefficients that are worth showing, if not usable ones.
inline bool answered(const Fit& fit) {
  return fit.status != Status::diverged && fit.status != Status::no_optimum && !fit.terms.empty();
}

/// Past `most` terms, it shows the first that are not zero.
TextTable coefficient_table(const Fit& fit, int digits, std::size_t most);
/// It is always whole, since a part would reproduce nothing.
TextTable coefficient_table(const CentredForm& form);
/// Stands between the two tables of coefficients, and says why there is a second.
std::string centred_caption(const CentredForm& form);
/// Follows the tables, for a PrintedForm::error.
std::string rounding_caption(double error);

TextTable metric_table(const std::vector<Metric>& metrics, const std::string& prefix = "");
TextTable fact_table(const Fit& fit, bool with_message = true,
                     const std::string& metric_prefix = "");

/// The best few, the chosen one, and the first few that failed.
TextTable candidate_table(const Tuning& tuning);

TextTable column_table(const Exploration& exploration);
TextTable fact_table(const Minimum& minimum);

}  // namespace talweg

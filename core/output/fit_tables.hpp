#pragma once

#include "core/output/printed_form.hpp"
#include "core/output/text_table.hpp"
#include "talweg/fit.hpp"

// What the summary and the report say of a fit.
namespace talweg {

/// It has coefficients that are worth showing, if not usable ones.
inline bool answered(const Fit& fit) {
  return fit.status != Status::diverged && fit.status != Status::no_optimum && !fit.terms.empty();
}

/// Such as "Logistic regression of sold".
std::string fit_title(const Fit& fit);
/// The rows, the event, the penalty and the kind of standard errors.
TextTable model_table(const Fit& fit);

/// Those to list: all but the zeros of a lasso.
std::vector<std::size_t> listed_terms(const Fit& fit);
/// A sentence that counts those zeros, and one that names the baselines. Either may be missing.
std::vector<std::string> coefficient_notes(const Fit& fit);

/// What stands beside the coefficients, if they have standard errors.
enum class Beside { everything, no_statistic, no_interval };

TextTable coefficient_table(const Fit& fit, std::span<const std::size_t> terms, int digits,
                            Beside beside = Beside::everything);
TextTable interval_table(const Fit& fit, std::span<const std::size_t> terms);
/// Odds or rate ratios. It has no rows where there are none.
TextTable ratio_table(const Fit& fit, std::span<const std::size_t> terms);
TextTable term_test_table(const Fit& fit);

/// It is always whole, since a part would reproduce nothing.
TextTable coefficient_table(const CentredForm& form);
/// Stands between the two tables of coefficients, and says why there is a second.
std::string centred_caption(const CentredForm& form);
/// Follows the tables, for a PrintedForm::error.
std::string rounding_caption(double error);

TextTable metric_table(const std::vector<Metric>& metrics, const std::string& prefix = "",
                       bool uncentred_r2 = false);

/// A failure's message may be left to the front end, which reports it as an error.
TextTable solver_table(const Fit& fit, bool with_message = true);
/// The objective at each milestone of a plain run.
TextTable trace_table(const Fit& fit);

std::string describe_status(Status status, std::string_view message);
/// Never 0.
std::string format_p_value(std::optional<double> p);

}  // namespace talweg

#include <fmt/format.h>

#include "core/output/many_fits.hpp"
#include "core/output/tables.hpp"

namespace talweg {
namespace {

/// With a blank line after it, unless it is empty.
std::string block(const std::string& text) { return text.empty() ? "" : text + "\n"; }

/// The intervals give way before a name of ordinary length does.
std::string coefficient_tables(const Fit& fit, std::span<const std::size_t> terms, int digits) {
  constexpr std::size_t kOrdinaryName = 32;
  constexpr std::size_t kMostListedTwice = 40;
  for (const Beside beside : {Beside::everything, Beside::no_statistic}) {
    const TextTable table = coefficient_table(fit, terms, digits, beside);
    if (fit.inference.empty() || width_of(table, kOrdinaryName) <= kLineWidth)
      return block(aligned(table));
  }
  const bool twice = terms.size() <= kMostListedTwice && ratio_name(fit).empty();
  return block(aligned(coefficient_table(fit, terms, digits, Beside::no_interval))) +
         (twice ? block(aligned(interval_table(fit, terms))) : "");
}

/// Cuts a list that no one would read. Returns a note that says so, or nothing.
std::string shorten(const Fit& fit, std::vector<std::size_t>& terms) {
  constexpr std::size_t kMostListed = 2000;
  constexpr std::size_t kShown = 50;
  if (terms.size() <= kMostListed) return "";
  const auto rank = [&](std::size_t j) {
    return std::pair(j == 0 || (!fit.inference.empty() && fit.inference[j]),
                     std::abs(fit.coefficients[j]));
  };
  const std::string count = format_count(std::ssize(terms));
  std::ranges::nth_element(terms, terms.begin() + kShown, std::greater(), rank);
  terms.resize(kShown);
  std::ranges::sort(terms);
  return wrapped(fmt::format(
      "These are {} of {} coefficients: the first, {}the largest. The JSON has all.", kShown, count,
      fit.inference.empty() ? "and " : "those with standard errors, and then "));
}

std::string coefficient_text(const Fit& fit) {
  const PrintedForm form = printed_form(fit);
  std::vector<std::size_t> terms = listed_terms(fit);
  std::string notes = shorten(fit, terms);
  std::string text = coefficient_tables(fit, terms, form.digits);
  for (const std::string& note : coefficient_notes(fit)) notes += wrapped(note);
  text += block(notes);
  if (form.centred)
    text += block(wrapped(centred_caption(*form.centred))) +
            block(aligned(coefficient_table(*form.centred)));
  if (form.error) text += block(wrapped(rounding_caption(*form.error)));
  return text + block(aligned(ratio_table(fit, terms))) + block(aligned(term_test_table(fit)));
}

std::string fit_text(const Fit& fit, const std::string& metric_prefix) {
  if (fit.set) return set_text(fit);
  std::string text =
      fit.terms.empty() ? "" : block(wrapped(fit_title(fit)) + aligned(model_table(fit)));
  if (answered(fit))
    text += coefficient_text(fit) + bootstrap_text(fit) +
            block(aligned(metric_table(fit.metrics, metric_prefix, fit.uncentred_r2)));
  // Each front end reports a failure's message as an error, which would then be said twice.
  const bool failed = !usable(fit.status) && fit.status != Status::interrupted;
  return text + aligned(solver_table(fit, !failed));
}

}  // namespace

std::string summary(const Fit& fit) { return fit_text(fit, ""); }

std::string summary(const Tuning& tuning) {
  if (tuning.fit.set && tuning.candidates.empty()) return set_text(tuning.fit);
  const TextTable table = candidate_table(tuning);
  return fmt::format(
      "{}{}{} of {} candidates, on {}\n\n{}",
      tuning.held_out.empty() ? "" : aligned(metric_table(tuning.held_out, "held-out ")) + "\n",
      aligned(table), table.rows.size() - 1, tuning.candidates.size(),
      tuning.folds == 1 ? "one held-out part" : fmt::format("{} folds", tuning.folds),
      fit_text(tuning.fit, "training "));
}

std::string summary(const Comparison& comparison) {
  TextTable runs{{{"run", "on", "status", "objective", "time"}}, "<<<>>>"};
  for (const Contender& run : comparison.contenders) {
    runs.rows.push_back({run.name, run.device, std::string(name_of(run.status)),
                         format_number(run.objective, 15),
                         run.seconds > 0 ? format_duration(run.seconds) : "-"});
    if (!run.distance) continue;
    runs.rows.front().resize(6, "from optimum");
    runs.rows.back().push_back(fmt::format("{:.4g}%", 100 * *run.distance));
  }
  std::string text = aligned(runs);
  for (const Pair& pair : comparison.pairs) {
    TextTable checks{{{"", "difference", "tolerance", "", "tolerance from"}}, "<>><<"};
    for (const Check& check : pair.checks) {
      checks.rows.push_back({check.quantity, fmt::format("{:.1e}", check.difference),
                             fmt::format("{:.1e}", check.tolerance),
                             check.passed() ? "ok" : "FAILS", check.source});
    }
    text += fmt::format("\n{} against {}\n{}", pair.a, pair.b, aligned(checks, "  "));
  }
  text += "\n";
  for (const NotChecked& item : comparison.not_checked)
    text += wrapped(fmt::format("{} was not checked: {}", item.name, item.reason));
  if (comparison.agree) return text + "All that was checked agrees.\n";
  if (!comparison.interrupted && !comparison.pairs.empty()) return text + "The answers DISAGREE.\n";
  return text + fmt::format("Nothing was confirmed: {}.\n",
                            comparison.interrupted ? "interrupted" : "a run gave no answer");
}

std::string summary(const Exploration& exploration) {
  std::string text = block(aligned(column_table(exploration))) +
                     block(aligned(shape_table(exploration))) + "Suggested formula:\n" +
                     wrapped(exploration.formula, "  ");
  if (!exploration.advice.empty()) text += "\nThe suggestion has:\n";
  for (const std::string& reason : exploration.advice)
    text += wrapped(reason, "    ").replace(2, 1, "-");
  return text;
}

std::string summary(const Minimum& minimum) {
  TextTable path{{{"step"}}, std::string(minimum.names.size() + 1, '>')};
  path.rows[0].insert(path.rows[0].end(), minimum.names.begin(), minimum.names.end());
  for (const std::vector<double>& point : minimum.path) {
    auto& row = path.rows.emplace_back(1, std::to_string(path.rows.size() - 1));
    for (const double value : point) row.push_back(format_number(value, 15));
  }
  return (minimum.path.empty() ? "" : aligned(path) + "\n") + aligned(fact_table(minimum));
}

std::string summary(const std::vector<BackendStatus>& backends) {
  TextTable table{{}, "<<<", false};
  for (const BackendStatus& backend : backends) {
    table.rows.push_back({backend.name, backend.available ? "available" : "unavailable",
                          backend.available ? backend.device : backend.reason});
  }
  TextTable rates{{{"backend", "rate", "measured", "estimated"}}, "<<>>"};
  for (const BackendStatus& backend : backends) {
    for (MeasuredRate rate : backend.rates) {
      std::ranges::replace(rate.name, '_', ' ');
      rates.rows.push_back({backend.name, rate.name, format_number(rate.measured, 2),
                            format_number(rate.estimated, 2)});
    }
  }
  return aligned(table) + (rates.rows.size() > 1 ? "\n" + aligned(rates) : "");
}

}  // namespace talweg

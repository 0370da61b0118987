#include <fmt/format.h>

#include "core/output/many_fits.hpp"
#include "core/output/tables.hpp"

namespace talweg {
namespace {

std::string coefficient_text(const Fit& fit) {
  const PrintedForm form = printed_form(fit);
  std::string text = aligned(coefficient_table(fit, form.digits, fit.terms.size())) + "\n";
  if (form.centred)
    text +=
        centred_caption(*form.centred) + "\n\n" + aligned(coefficient_table(*form.centred)) + "\n";
  if (form.error) text += rounding_caption(*form.error) + "\n\n";
  return text;
}

std::string fit_text(const Fit& fit, const std::string& metric_prefix) {
  if (fit.set) return set_text(fit);
  // Each front end reports a failure's message as an error, which would then be said twice.
  const bool failed = !usable(fit.status) && fit.status != Status::interrupted;
  return (answered(fit) ? coefficient_text(fit) + bootstrap_text(fit) : "") +
         aligned(fact_table(fit, !failed, metric_prefix));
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
    text += fmt::format("{} was not checked: {}\n", item.name, item.reason);
  if (comparison.agree) return text + "All that was checked agrees.\n";
  if (!comparison.interrupted && !comparison.pairs.empty()) return text + "The answers DISAGREE.\n";
  return text + fmt::format("Nothing was confirmed: {}.\n",
                            comparison.interrupted ? "interrupted" : "a run gave no answer");
}

std::string summary(const Exploration& exploration) {
  return fmt::format("{}\nSuggested formula:\n  {}\n", aligned(column_table(exploration)),
                     printable(exploration.formula));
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

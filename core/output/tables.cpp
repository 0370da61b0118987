#include "core/output/tables.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <numeric>

#include "core/objective/family.hpp"

namespace talweg {
namespace {

std::string describe_status(Status status, std::string_view message) {
  return fmt::format("{}{}{}", name_of(status), message.empty() ? "" : ": ", message);
}

std::string describe_steps(const Fit& fit) {
  std::string text = std::to_string(fit.steps);
  if (fit.step) text += " of size " + format_number(fit.step, 6);
  return fit.fast_forward ? text + ", fast-forwarded" : text;
}

std::string describe_gap(const Fit& fit) {
  if (!fit.gap) return "unknown";
  std::string text = format_number(fit.gap, 3) + " in the objective";
  if (fit.distance) text += fmt::format(", {:.3g}% in the coefficients", 100 * *fit.distance);
  return text;
}

std::string describe_loss(const Fit& fit) {
  std::string text(name_of(fit.options.loss));
  if (fit.huber_delta) text += ", with δ = " + format_number(fit.huber_delta, 6);
  if (!fit.model.labels.names.empty())
    text += fmt::format(", for the probability of {} against {}", fit.model.labels.names[1],
                        fit.model.labels.names[0]);
  return text;
}

std::string describe_penalty(const FitOptions& options) {
  return fmt::format("λ = {:.6g}, p = {:g}{}", options.lambda, options.p,
                     options.l1_ratio > 0 ? fmt::format(", l1 ratio {:g}", options.l1_ratio) : "");
}

}  // namespace

TextTable coefficient_table(const Fit& fit, int digits, std::size_t most) {
  TextTable table{{{"term", "coefficient"}}, "<>>>>>>"};
  auto& rows = table.rows;
  if (!fit.inference.empty())
    rows[0].insert(rows[0].end(), {"std. error", fit.options.loss == Loss::squared ? "t" : "z", "p",
                                   "95% from", "to"});
  for (std::size_t j = 0; j < fit.terms.size() && rows.size() <= most; ++j) {
    if (fit.terms.size() > most && fit.coefficients[j] == 0) continue;
    auto& row =
        rows.emplace_back(std::vector{fit.terms[j], format_number(fit.coefficients[j], digits)});
    const std::optional<Inference> inference =
        fit.inference.empty() ? std::nullopt : fit.inference[j];
    if (!inference) continue;
    row.insert(row.end(),
               {format_number(inference->standard_error, 4), format_number(inference->statistic, 3),
                format_number(inference->p_value, 2), format_number(inference->lower, 5),
                format_number(inference->upper, 5)});
  }
  if (rows.size() <= fit.terms.size())
    rows.push_back({fmt::format("and {} more", fit.terms.size() + 1 - rows.size())});
  return table;
}

TextTable coefficient_table(const CentredForm& form) {
  TextTable table{{{"centred term", "coefficient"}}, "<>"};
  for (std::size_t j = 0; j < form.names.size(); ++j)
    table.rows.push_back({form.names[j], format_number(form.coefficients[j], form.digits)});
  return table;
}

std::string centred_caption(const CentredForm& form) {
  return fmt::format(
      "The terms above cancel, so their rounded coefficients do not reproduce the fit. {} does:",
      form.newton ? "Its Newton form" : "This form");
}

std::string rounding_caption(double error) {
  return fmt::format(
      "In float64, these coefficients give the fit only to about {:.1g}. Centre the columns that "
      "lie far from 0.",
      error);
}

TextTable metric_table(const std::vector<Metric>& metrics, const std::string& prefix) {
  static const std::map<std::string, std::string> kLabels{
      {"mae", "MAE"},
      {"rmse", "RMSE"},
      {"r2", "R²"},
      {"adjusted_r2", "adjusted R²"},
      {"log_loss", "log loss"},
      {"majority_share", "larger class's share"},
      {"auc", "AUC"},
      {"mean_deviance", "mean deviance"}};
  TextTable table{{}, "<<", false};
  for (const Metric& metric : metrics) {
    table.rows.push_back(
        {prefix + (kLabels.contains(metric.name) ? kLabels.at(metric.name) : metric.name),
         metric.value ? format_number(metric.value, 8) : "undefined"});
  }
  return table;
}

TextTable fact_table(const Fit& fit, bool with_message, const std::string& metric_prefix) {
  TextTable table =
      metric_table(answered(fit) ? fit.metrics : std::vector<Metric>(), metric_prefix);
  auto& rows = table.rows;
  for (auto& row : rows) {
    if (fit.uncentred_r2 && row[0].ends_with("R²")) row[0] += " (uncentred)";
  }
  rows.insert(rows.begin(),
              {"status", describe_status(fit.status, with_message ? fit.message : "")});
  if (fit.terms.empty()) return table;
  if (answered(fit)) {
    rows.push_back({"objective", fit.objective ? format_number(fit.objective, 12)
                                               : "beyond the range of float64"});
    rows.push_back({"from optimum", describe_gap(fit)});
  }
  if (fit.options.loss != Loss::squared) rows.push_back({"loss", describe_loss(fit)});
  if (fit.options.lambda > 0) rows.push_back({"penalty", describe_penalty(fit.options)});
  rows.push_back({"rows", fit.rows_dropped > 0
                              ? fmt::format("{} ({} dropped)", fit.rows, fit.rows_dropped)
                              : std::to_string(fit.rows)});
  if (fit.observations != fit.rows)
    rows.push_back({"observations", std::to_string(fit.observations)});
  rows.push_back({"steps", describe_steps(fit)});
  rows.push_back({"backend", fmt::format("{} ({})", fit.backend, fit.backend_reason)});
  if (!fit.plan.empty()) rows.push_back({"plan", fit.plan});
  if (fit.seconds > 0) rows.push_back({"time", format_duration(fit.seconds)});
  return table;
}

TextTable candidate_table(const Tuning& tuning) {
  constexpr std::size_t kBest = 20;
  constexpr std::size_t kFailed = 5;
  const std::vector<Candidate>& all = tuning.candidates;
  std::vector<std::size_t> order(all.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {},
                           [&](std::size_t k) { return all[k].error.value_or(HUGE_VAL); });
  const bool squares = family_of(tuning.fit.options.loss).of_residual;
  const bool stepped = tuning.fit.options.method == Method::plain;
  TextTable table{{{"rank", "degree", "λ", "p", "l1 ratio", "step",
                    squares ? "held-out MSE" : "held-out deviance", "std. error", ""}},
                  ">>>>>>>><"};
  std::size_t failed = 0;
  for (std::size_t rank = 0; rank < order.size(); ++rank) {
    const Candidate& candidate = all[order[rank]];
    const bool chosen = tuning.best == order[rank];
    if (!(chosen || rank < kBest || (!candidate.error && ++failed <= kFailed))) continue;
    table.rows.push_back({candidate.error ? std::to_string(rank + 1) : "-",
                          std::to_string(candidate.degree), format_number(candidate.lambda, 4),
                          format_number(candidate.p, 4), format_number(candidate.l1_ratio, 4),
                          candidate.step ? format_number(candidate.step, 4) : "1/L",
                          format_number(candidate.error, 7), format_number(candidate.error_se, 3),
                          chosen                     ? "chosen"
                          : usable(candidate.status) ? ""
                                                     : std::string(name_of(candidate.status))});
  }
  const auto drop_column = [&](Index column) {
    table.alignment.erase(column, 1);
    for (auto& row : table.rows) row.erase(row.begin() + column);
  };
  if (!stepped) drop_column(5);
  if (std::ranges::count(all, 1, &Candidate::degree) == std::ssize(all)) drop_column(1);
  return table;
}

TextTable column_table(const Exploration& exploration) {
  TextTable table{{{"column", "missing", "mean", "deviation", "least", "median", "greatest",
                    "outliers", "R²", "best as"}},
                  "<>>>>>>>><"};
  for (const ColumnSummary& column : exploration.columns) {
    if (column.kind == ColumnKind::unread) continue;
    const auto shown = [&](std::optional<double> value) {
      return column.kind == ColumnKind::number ? format_number(value, 5) : "-";
    };
    std::string verdict = column.shapes.empty() ? "(the target)"
                          : column.kind == ColumnKind::text
                              ? fmt::format("{} levels", column.levels)
                              : column.shapes[0].name;
    if (!column.left_out.empty()) verdict = "left out: it " + column.left_out;
    table.rows.push_back(
        {column.name, std::to_string(column.missing), shown(column.mean), shown(column.deviation),
         shown(column.least), shown(column.median), shown(column.greatest),
         column.kind == ColumnKind::number ? std::to_string(column.outliers) : "-",
         column.shapes.empty() ? "-" : fmt::format("{:.3f}", column.shapes[0].r2), verdict});
  }
  return table;
}

TextTable fact_table(const Minimum& minimum) {
  TextTable table{{{"status", describe_status(minimum.status, minimum.message)}}, "<<", false};
  for (std::size_t j = 0; j < minimum.names.size(); ++j)
    table.rows.push_back({minimum.names[j], format_number(minimum.point[j], 15)});
  table.rows.push_back({"value", format_number(minimum.value, 15)});
  table.rows.push_back({"gradient", format_number(minimum.gradient_norm, 3)});
  table.rows.push_back({"steps", std::to_string(minimum.steps)});
  return table;
}

}  // namespace talweg

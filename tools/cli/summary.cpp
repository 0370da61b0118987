#include "tools/cli/summary.hpp"

#include <fmt/format.h>

#include <map>

#include "tools/cli/console.hpp"
#include "tools/cli/text_table.hpp"

namespace talweg::cli {
namespace {

using Rows = std::vector<std::vector<std::string>>;

void print_coefficients(const Fit& fit) {
  Rows rows{{"term", "coefficient"}};
  if (!fit.inference.empty())
    rows[0].insert(rows[0].end(), {"std. error", "t", "p", "95% from", "to"});
  for (std::size_t j = 0; j < fit.terms.size(); ++j) {
    auto& row =
        rows.emplace_back(std::vector{fit.terms[j], format_number(fit.coefficients[j], 10)});
    if (fit.inference.empty() || !fit.inference[j]) continue;
    const Inference& inference = *fit.inference[j];
    row.insert(row.end(),
               {format_number(inference.standard_error, 4), format_number(inference.statistic, 3),
                format_number(inference.p_value, 2), format_number(inference.lower, 5),
                format_number(inference.upper, 5)});
  }
  print_table(rows, "<>>>>>>");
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

}  // namespace

void print_summary(const Fit& fit) {
  static const std::map<std::string, std::string> kLabels{
      {"mae", "MAE"}, {"rmse", "RMSE"}, {"r2", "R²"}, {"adjusted_r2", "adjusted R²"}};
  Rows facts{{"status", fmt::format("{}: {}", name_of(fit.status), fit.message)}};
  if (fit.status != Status::diverged) {
    print_coefficients(fit);
    fmt::print("\n");
    for (const Metric& metric : fit.metrics) {
      facts.push_back(
          {kLabels.at(metric.name), metric.value ? format_number(metric.value, 8) : "undefined"});
    }
    facts.push_back({"objective", fit.objective ? format_number(fit.objective, 12)
                                                : "beyond the range of float64"});
    facts.push_back({"from optimum", describe_gap(fit)});
  }
  facts.push_back({"rows", fit.rows_dropped > 0
                               ? fmt::format("{} ({} dropped)", fit.rows, fit.rows_dropped)
                               : std::to_string(fit.rows)});
  facts.push_back({"steps", describe_steps(fit)});
  facts.push_back({"backend", fmt::format("{} ({})", fit.backend, fit.backend_reason)});
  facts.push_back({"time", format_duration(fit.seconds)});
  print_table(facts, "<<");
}

void print_complaints(const Fit& fit) {
  std::fflush(stdout);
  for (const std::string& warning : fit.warnings)
    fmt::print(stderr, "warning: {}\n", printable(warning));
  if (!usable(fit.status) && fit.status != Status::interrupted) print_error(fit.message);
}

}  // namespace talweg::cli

#include "core/output/fit_tables.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <ranges>
#include <set>

#include "core/base/if_finite.hpp"
#include "core/formula/recipe.hpp"
#include "core/model/absorbed.hpp"
#include "core/objective/family.hpp"

namespace talweg {
namespace {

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

std::string first_few(std::span<const std::string> items) {
  constexpr std::size_t kShown = 8;
  const std::string list =
      fmt::format("{}", fmt::join(items.first(std::min(items.size(), kShown)), ", "));
  return items.size() > kShown ? fmt::format("{} and {} more", list, items.size() - kShown) : list;
}

std::string describe_penalty(const FitOptions& options) {
  const std::string strength = fmt::format("λ = {:.6g}", options.lambda);
  if (options.p == 1 || options.l1_ratio == 1) return "lasso, " + strength;
  if (options.p == 2 && options.l1_ratio == 0) return "ridge, " + strength;
  const std::string ratio =
      options.l1_ratio > 0 ? fmt::format(", l1 ratio {:g}", options.l1_ratio) : "";
  if (options.p == 2) return "elastic net, " + strength + ratio;
  return fmt::format("{}, p = {:g}{}", strength, options.p, ratio);
}

std::string describe_factors(const FitOptions& options) {
  std::vector<std::string> items;
  items.reserve(options.penalty_factors.size());
  for (const auto& [term, factor] : options.penalty_factors)
    items.push_back(fmt::format("{}{}{:g}", term, term.empty() ? "" : " × ", factor));
  return first_few(items);
}

std::string describe_bounds(const FitOptions& options) {
  std::vector<std::string> items;
  if (options.nonnegative) items.emplace_back("each slope ≥ 0");
  Index place = 0;
  for (const auto& [term, lower, upper] : options.bounds) {
    const std::string name = !term.empty()                ? term
                             : options.bounds.size() == 1 ? "each slope"
                                                          : fmt::format("slope {}", ++place);
    items.push_back(upper == HUGE_VAL    ? fmt::format("{} ≥ {:g}", name, lower)
                    : lower == -HUGE_VAL ? fmt::format("{} ≤ {:g}", name, upper)
                                         : fmt::format("{:g} ≤ {} ≤ {:g}", lower, name, upper));
  }
  return first_few(items);
}

/// Empty for the usual ones.
std::string describe_errors(const Fit& fit) {
  if (fit.inference.empty()) return "";
  if (fit.bootstrap) return fmt::format("from {} resamples", format_count(fit.options.bootstrap));
  std::vector<std::string> ways;
  ways.reserve(fit.clusters.size());
  for (const Clustering& way : fit.clusters)
    ways.push_back(fmt::format("{} ({} clusters)", way.name, format_count(way.count)));
  if (!ways.empty()) return fmt::format("clustered by {}", fmt::join(ways, " and "));
  return fit.options.errors == Errors::hc1   ? "robust (HC1)"
         : fit.options.errors == Errors::hc3 ? "robust (HC3)"
                                             : "";
}

/// Those of an unpenalised multinomial's first label, which are all zero.
std::size_t baseline_coefficients(const Fit& fit) {
  const Model& model = fit.model;
  const bool first_is_baseline =
      model.basis.stacked() && fit.options.lambda == 0 && model.weights[0] == 0;
  return first_is_baseline ? model.basis.size() / model.basis.margins() : 0;
}

std::optional<Inference> inference_of(const Fit& fit, std::size_t term) {
  return fit.inference.empty() ? std::nullopt : fit.inference[term];
}

}  // namespace

std::string describe_status(Status status, std::string_view message) {
  return fmt::format("{}{}{}", name_of(status), message.empty() ? "" : ": ", message);
}

std::string format_p_value(std::optional<double> p) {
  // As in R. So far out, the normal theory behind a p-value has long stopped holding.
  return p && *p < 2e-16 ? "<2e-16" : format_number(p, 2);
}

std::string fit_title(const Fit& fit) {
  std::string kind(fit.options.loss == Loss::squared ? "linear" : name_of(fit.options.loss));
  std::ranges::replace(kind, '-', ' ');
  if (fit.model.basis.stacked()) kind.insert(0, "multinomial ");
  kind[0] = static_cast<char>(std::toupper(kind[0]));
  const Recipe* recipe = fit.model.recipe.get();
  return kind + " regression" +
         (recipe != nullptr ? " of " + spell(recipe->target, Spelling::label) : "");
}

TextTable model_table(const Fit& fit) {
  TextTable table{{}, "<<", false};
  if (fit.terms.empty()) return table;
  auto& rows = table.rows;
  rows.push_back({"rows", format_count(fit.rows)});
  if (fit.rows_dropped > 0)
    rows[0][1] += fmt::format(" ({} dropped)", format_count(fit.rows_dropped));
  if (fit.observations > fit.rows) rows.push_back({"observations", format_count(fit.observations)});
  if (const std::vector<std::string>& labels = fit.model.labels.names; labels.size() == 2)
    rows.push_back({"event", fmt::format("{}, against {}", labels[1], labels[0])});
  for (const auto& [variable, levels] : absorbed_levels(fit.model))
    rows.push_back({"absorbed", fmt::format("{} ({} {})", variable, format_count(levels),
                                            levels == 1 ? "level" : "levels")});
  if (fit.huber_delta) rows.push_back({"Huber's δ", format_number(fit.huber_delta, 6)});
  if (const ShapeOption* shape = shape_option(fit.options.loss);
      shape != nullptr && !(fit.set && estimates_shape(fit.options))) {
    rows.push_back(
        {shape->name,
         (fit.model.shape < kPoissonTheta ? format_number(fit.model.shape, 6) : "infinite") +
             (estimates_shape(fit.options) ? " (estimated)" : "")});
  }
  if (fit.options.lambda > 0) rows.push_back({"penalty", describe_penalty(fit.options)});
  if (!fit.options.penalty_factors.empty())
    rows.push_back({"penalty factors", describe_factors(fit.options)});
  if (const std::string bounds = describe_bounds(fit.options); !bounds.empty())
    rows.push_back({"bounds", bounds});
  if (const std::string errors = describe_errors(fit); !errors.empty())
    rows.push_back({"std. errors", errors});
  return table;
}

std::vector<std::size_t> listed_terms(const Fit& fit) {
  const bool sparse = fit.options.lambda > 0 && (fit.options.p == 1 || fit.options.l1_ratio > 0);
  std::vector<std::size_t> terms;
  for (std::size_t j = baseline_coefficients(fit); j < fit.terms.size(); ++j) {
    if (!sparse || fit.coefficients[j] != 0) terms.push_back(j);
  }
  return terms;
}

std::vector<std::string> coefficient_notes(const Fit& fit) {
  constexpr std::size_t kMostZeros = 5;
  constexpr std::size_t kMostBaselines = 50;
  std::vector<std::string> notes;
  if (baseline_coefficients(fit) > 0) {
    notes.push_back(fmt::format("Each label is measured against {}.", fit.model.labels.names[0]));
  } else if (const std::size_t zeros = fit.terms.size() - listed_terms(fit).size(); zeros > 0) {
    std::vector<std::string_view> names;
    for (std::size_t j = 0; j < fit.terms.size() && zeros <= kMostZeros; ++j) {
      if (fit.coefficients[j] == 0) names.emplace_back(fit.terms[j]);
    }
    notes.push_back(fmt::format("{} of the {} coefficients {} 0{}{}.",
                                format_count(static_cast<Index>(zeros)),
                                format_count(std::ssize(fit.terms)), zeros == 1 ? "is" : "are",
                                names.empty() ? "" : ": ", fmt::join(names, ", ")));
  }
  if (!fit.at_bounds.empty())
    notes.push_back(fmt::format("At a bound: {}.", first_few(fit.at_bounds)));
  const std::vector<Baseline> baselines = baselines_of(fit.model);
  std::vector<std::string> levels;
  for (const Baseline& baseline :
       std::span(baselines).first(std::min(baselines.size(), kMostBaselines)))
    levels.push_back(baseline.variable + " = " + baseline.level);
  if (levels.size() < baselines.size())
    levels.push_back(fmt::format("and {} more", baselines.size() - levels.size()));
  if (!levels.empty())
    notes.push_back(
        fmt::format("Baseline{}: {}.", levels.size() > 1 ? "s" : "", fmt::join(levels, "; ")));
  return notes;
}

TextTable coefficient_table(const Fit& fit, std::span<const std::size_t> terms, int digits,
                            Beside beside) {
  TextTable table{{{"term", "coefficient"}}, "<>>>>>>"};
  if (!fit.inference.empty()) {
    const bool t = fit.degrees_of_freedom || (fit.options.loss == Loss::squared && !fit.bootstrap);
    table.rows[0].insert(table.rows[0].end(), {"std. error", t ? "t" : "z", "p", "2.5%", "97.5%"});
  }
  for (const std::size_t j : terms) {
    auto& row = table.rows.emplace_back(
        std::vector{fit.terms[j], format_number(fit.coefficients[j], digits)});
    if (const std::optional<Inference> found = inference_of(fit, j)) {
      row.insert(row.end(), {format_number(found->standard_error, 4),
                             format_number(found->statistic, 3), format_p_value(found->p_value),
                             format_number(found->lower, 5), format_number(found->upper, 5)});
    }
  }
  if (beside == Beside::no_statistic) table.erase_columns(3, 1);
  if (beside == Beside::no_interval) table.erase_columns(5, 2);
  return table;
}

TextTable interval_table(const Fit& fit, std::span<const std::size_t> terms) {
  TextTable table = coefficient_table(fit, terms, 1);
  table.erase_columns(1, 4);
  table.rows[0][0] = "95% interval";
  return table;
}

TextTable ratio_table(const Fit& fit, std::span<const std::size_t> terms) {
  const std::vector<Ratio> all = ratios(fit);
  TextTable table{{{"term", fmt::format("{} ratio", ratio_name(fit)), "2.5%", "97.5%"}}, "<>>>"};
  // With a penalty, a multinomial has no baseline for the odds to be against.
  if (all.empty() || (fit.model.basis.stacked() && fit.options.lambda > 0)) return {};
  const std::set<std::string_view> names(
      std::from_range,
      fit.terms | std::views::filter([](const std::string& name) { return name.contains('^'); }));
  // One more of x is not one more of x², nor of a spline's function.
  const auto has_meaning = [&](std::size_t j) {
    const std::string& name = fit.terms[j];
    return !name.ends_with("(intercept)") && !name.contains('^') && !name.starts_with("bs(") &&
           !name.starts_with("ns(") && !name.contains(": bs(") && !name.contains(": ns(") &&
           !names.contains(name + "^2");
  };
  for (const std::size_t j : terms) {
    if (!has_meaning(j)) continue;
    table.rows.push_back({fit.terms[j], format_number(all[j].value, 5),
                          format_number(all[j].lower, 5), format_number(all[j].upper, 5)});
  }
  if (fit.inference.empty()) table.erase_columns(2, 2);
  if (table.rows.size() == 1) table.rows.clear();
  return table;
}

TextTable term_test_table(const Fit& fit) {
  TextTable table{{}, "<>>>"};
  for (const TermTest& test : fit.term_tests) {
    if (test.df == 1) continue;  // Its coefficient's own p-value says the same.
    table.rows.push_back({test.name, std::to_string(test.df), format_number(test.statistic, 4),
                          format_p_value(test.p_value)});
  }
  if (!table.rows.empty())
    table.rows.insert(table.rows.begin(),
                      {"joint test", "df", fit.degrees_of_freedom ? "F" : "χ²", "p"});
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

TextTable metric_table(const std::vector<Metric>& metrics, const std::string& prefix,
                       bool uncentred_r2) {
  static const std::map<std::string, std::string> kLabels{
      {"mae", "MAE"},
      {"rmse", "RMSE"},
      {"r2", "R²"},
      {"adjusted_r2", "adjusted R²"},
      {"within_r2", "within R²"},
      {"auc", "AUC"},
      {"majority_share", "larger class's share"},
      {"aic", "AIC"},
      {"bic", "BIC"},
      {"f", "F"},
      {"residual_se", "residual SE"},
      {"theta_se", "SE of theta"},
      {"df_residual", "residual df"},
      {"log_likelihood", "log-likelihood"}};
  const auto value_of = [&](std::string_view name) {
    const auto found = std::ranges::find(metrics, name, &Metric::name);
    return found == metrics.end() ? std::nullopt : found->value;
  };
  TextTable table{{}, "<<", false};
  for (const Metric& metric : metrics) {
    if (metric.name == "df_model" || metric.name == "f_p_value") continue;
    std::string label = kLabels.contains(metric.name) ? kLabels.at(metric.name) : metric.name;
    std::ranges::replace(label, '_', ' ');
    if (uncentred_r2 && label.ends_with("R²")) label += " (uncentred)";
    std::string value = metric.value ? format_number(metric.value, 8) : "undefined";
    if (metric.name == "f" && metric.value) {
      const std::string p = format_p_value(value_of("f_p_value"));
      value = fmt::format("{} on {} df, p {}", format_number(metric.value, 6),
                          format_number(value_of("df_model"), 8),
                          p.starts_with('<') ? "< " + p.substr(1) : "= " + p);
    }
    table.rows.push_back({prefix + label, value});
  }
  return table;
}

TextTable solver_table(const Fit& fit, bool with_message) {
  TextTable table{
      {{"status", describe_status(fit.status, with_message ? fit.message : "")}}, "<<", false};
  auto& rows = table.rows;
  if (fit.terms.empty()) return table;
  if (answered(fit)) {
    rows.push_back({"objective", fit.objective ? format_number(fit.objective, 12)
                                               : "beyond the range of float64"});
    rows.push_back({"from optimum", describe_gap(fit)});
  }
  rows.push_back({"steps", describe_steps(fit)});
  rows.push_back({"backend", fmt::format("{} ({})", fit.backend, fit.backend_reason)});
  if (!fit.plan.empty()) rows.push_back({"plan", fit.plan});
  if (fit.seconds > 0) rows.push_back({"time", format_duration(fit.seconds)});
  return table;
}

TextTable trace_table(const Fit& fit) {
  const bool plain = fit.options.method == Method::plain;
  TextTable table{{{"step", "objective", plain ? "distance to the optimum" : "gap"}}, ">>>"};
  for (const Milestone& milestone : fit.history) {
    table.rows.push_back({std::to_string(milestone.steps), format_number(milestone.objective, 12),
                          format_number(if_finite(milestone.distance), 4)});
  }
  if (!plain) table.erase_columns(1, 1);
  return table;
}

}  // namespace talweg

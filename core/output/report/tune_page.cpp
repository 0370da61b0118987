#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <numeric>

#include "core/objective/family.hpp"
#include "core/output/report/reports.hpp"
#include "core/output/report/sections.hpp"
#include "core/output/tables.hpp"

namespace talweg::report {
namespace {

struct Axis {
  const char* name;
  const char* label;
  bool logarithmic;
  double (*of)(const Candidate&);
};

constexpr Axis kLambda{"lambda", "λ", true,
                       [](const Candidate& candidate) { return candidate.lambda; }};
constexpr Axis kDegree{"degree", "degree", false, [](const Candidate& candidate) {
                         return static_cast<double>(candidate.degree);
                       }};
constexpr Axis kStep{"step", "step size", true,
                     [](const Candidate& candidate) { return candidate.step.value_or(0); }};
constexpr Axis kPower{"p", "p", false, [](const Candidate& candidate) { return candidate.p; }};
constexpr Axis kRatio{"l1-ratio", "l1 ratio", false,
                      [](const Candidate& candidate) { return candidate.l1_ratio; }};

/// The best candidate at each value. Each degree and p has its own path of λ, so along λ it keeps
/// to the winner's.
std::map<double, const Candidate*> best_along(const Axis& axis, const Tuning& tuning,
                                              const Candidate& winner) {
  std::map<double, const Candidate*> best;
  for (const Candidate& candidate : tuning.candidates) {
    if (!candidate.error || (axis.logarithmic && axis.of(candidate) <= 0)) continue;
    if (&axis == &kLambda && std::tie(candidate.degree, candidate.p, candidate.l1_ratio) !=
                                 std::tie(winner.degree, winner.p, winner.l1_ratio))
      continue;
    const Candidate*& place = best[axis.of(candidate)];
    if (place == nullptr || candidate.error < place->error) place = &candidate;
  }
  return best;
}

Figure error_figure(const Axis& axis, const Tuning& tuning, const Candidate& winner) {
  Figure figure(
      fmt::format("error-by-{}", axis.name),
      fmt::format("The least held-out error at each {}, with one standard error either way.",
                  axis.label));
  const auto best = best_along(axis, tuning, winner);
  if (best.size() < 2) return figure;
  Points points;
  for (const auto& [value, candidate] : best) {
    const double error = candidate->error.value_or(0);
    const double spread = candidate->error_se.value_or(0);
    points.push_back({value, error, std::max(error - spread, error / 10), error + spread});
  }
  const Loss loss = tuning.fit.options.loss;
  figure.axes(axis.label, family_of(loss).has_corner    ? "held-out pinball loss"
                          : family_of(loss).of_residual ? "held-out mean squared error"
                                                        : "held-out deviance");
  const auto [least, most] =
      std::ranges::minmax(points, {}, [](const auto& point) { return point[1]; });
  if (least[1] > 0 && most[1] > 30 * least[1]) figure.make_logarithmic("y");
  if (axis.logarithmic) figure.make_logarithmic("x");
  if (&axis == &kDegree) {
    figure.set(
        fmt::format("xtics {}", 1 + static_cast<int>(points.back()[0] - points.front()[0]) / 16));
    figure.set(fmt::format("xrange [{}:{}]", points.front()[0] - 0.5, points.back()[0] + 0.5));
  }
  figure.set("errorbars 0");
  figure.add(points, "yerrorbars ps 0 lw 1.5 lc rgb '#a9c5e0'");
  figure.add(points, "linespoints pt 7 ps 0.45 lw 1.5 " + colour(0), "", "1:2");
  if (!axis.logarithmic || axis.of(winner) > 0)
    figure.add({{axis.of(winner), winner.error.value_or(0)}},
               "points pt 6 ps 1.8 lw 2.5 " + colour(1), "chosen");
  return figure;
}

Figure path_figure(const Tuning& tuning, const Candidate& winner, const Design& design) {
  constexpr std::size_t kNamed = 6;
  constexpr std::size_t kDrawn = 60;
  const auto slopes = static_cast<std::size_t>(design.terms.size() - design.terms.first_slope());
  Figure figure(
      "coefficient-paths",
      fmt::format("{} times its term's SD, as the penalty grows.{}",
                  slopes > kDrawn ? fmt::format("The {} largest of {} coefficients, each", kDrawn,
                                                format_count(static_cast<Index>(slopes)))
                                  : "Each coefficient",
                  winner.lambda > 0 ? " The dashed line marks the choice." : ""));
  // A power or a product cannot change while its factors stay as they are.
  if (!design.terms.linear() || design.margins() > 1) return figure;
  std::vector<double> lambdas;
  for (const auto& entry : best_along(kLambda, tuning, winner))
    lambdas.insert(lambdas.begin(), entry.first);
  if (lambdas.size() < 2) return figure;
  const FitOptions options = to_optimum(tuning.fit.options);
  const std::vector<std::vector<double>> path = coefficient_path(design, options, lambdas);
  const std::vector<double> deviations = RowSample(design).deviations(design.terms);
  std::vector<Index> terms(design.terms.size() - design.terms.first_slope());
  std::iota(terms.begin(), terms.end(), design.terms.first_slope());
  std::ranges::stable_sort(terms, std::greater(), [&](Index j) {
    return std::abs(tuning.fit.coefficients[j] * deviations[j]);
  });
  figure.axes("λ", "effect of one SD");
  figure.make_logarithmic("x");
  figure.set("autoscale y");
  if (winner.lambda > 0)
    figure.set(fmt::format("arrow from {0:e}, graph 0 to {0:e}, graph 1 nohead dt 2 lw 1.5",
                           winner.lambda));
  for (std::size_t k = std::min(terms.size(), kDrawn); k-- > 0;) {
    Points points;
    for (std::size_t at = 0; at < path.size(); ++at) {
      if (!path[at].empty())
        points.push_back({lambdas[at], path[at][terms[k]] * deviations[terms[k]]});
    }
    figure.add(points, k < kNamed ? "lines lw 2 " + colour(k) : "lines lc rgb '#c8c8c8'",
               k < kNamed ? design.term_names[terms[k]] : "");
  }
  return figure;
}

void add_curves(Page& page, const Tuning& tuning, const Candidate& winner, const Table& table,
                TableTerms terms) {
  constexpr std::size_t kMost = 18;
  const auto best = best_along(kDegree, tuning, winner);
  if (best.size() < 2) return;
  page.heading(best.size() > kMost ? "The curve at some of the degrees"
                                   : "The curve at each degree");
  std::size_t count = 0;
  for (const auto& [degree, least] : best) {
    const Candidate& candidate = least->degree == winner.degree ? winner : *least;
    if (count++ % ((best.size() + kMost - 1) / kMost) != 0 && &candidate != &winner) continue;
    terms.degree = candidate.degree;
    const Design design = make_design(table, terms);
    FitOptions options = tuning.fit.options;
    std::tie(options.lambda, options.p, options.l1_ratio, options.plain.step) =
        std::tie(candidate.lambda, candidate.p, candidate.l1_ratio, candidate.step);
    const Fit fitted = fit(design, options);
    const RowSample sample(design, 400);
    if (!sample.has_one_predictor() || !usable(fitted.status)) continue;
    Figure figure(fmt::format("degree-{}", candidate.degree),
                  fmt::format("Degree {}: held-out error {}{}.{}", candidate.degree,
                              format_number(candidate.error, 4),
                              &candidate == &winner ? " (chosen)" : "", sample.note()),
                  370, 250);
    figure.unset("key");
    sample.draw(figure);
    figure.add(sample.curve(fitted.model), "lines lw 2 " + colour(1));
    page.figure(std::move(figure), true);
  }
}

}  // namespace

Page tune_page(const Tuning& tuning, const Table& table, TableTerms terms) {
  const Fit& fit = tuning.fit;
  Page page(fit.terms.empty() ? "Cross-validation"
                              : fit_title(fit) + ", chosen by cross-validation");
  if (!terms.formula.empty()) page.code(terms.formula);
  if (!usable(fit.status)) page.warning("there is no usable answer: " + fit.message);
  page.paragraph(verdict(fit, tuning.held_out, "held-out rows"));
  page.table(model_table(fit));
  for (const std::string& warning : fit.warnings) page.warning(warning);
  for (const std::string& notice : fit.notices) page.paragraph("Note: " + notice);
  if (tuning.best && usable(fit.status) && answered(fit)) {
    const Candidate& winner = tuning.candidates[*tuning.best];
    terms.degree = winner.degree;
    terms.loss = fit.options.loss;
    const Design design = make_design(table, terms);
    const RowSample sample(design);
    add_effects(page, fit, design, table, sample);
    page.heading("The choice");
    page.table(metric_table(tuning.held_out, "held-out "));
    for (const Axis* axis : {&kDegree, &kLambda, &kStep, &kPower, &kRatio})
      page.figure(error_figure(*axis, tuning, winner));
    page.figure(path_figure(tuning, winner, design));
    if (design.column_names.size() == 1 && design.margins() == 1)
      add_curves(page, tuning, winner, table, terms);
    page.heading("How well it fits the rows that it was trained on");
    add_diagnostics(page, fit, design, sample);
    page.table(metric_table(fit.metrics, "training ", fit.uncentred_r2));
    page.heading("The winner's coefficients");
    add_coefficients(page, fit);
  }
  page.heading(fmt::format("The best of {} candidates", tuning.candidates.size()));
  page.table(candidate_table(tuning));
  page.heading("How the winner was solved");
  page.table(solver_table(fit, usable(fit.status)));
  return page;
}

}  // namespace talweg::report

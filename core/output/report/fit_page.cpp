#include <fmt/format.h>

#include <algorithm>
#include <numeric>

#include "core/output/report/reports.hpp"
#include "core/output/report/row_sample.hpp"
#include "core/output/tables.hpp"

namespace talweg::report {
namespace {

constexpr const char* kDashes = "lines lw 2 dt 2 lc rgb '#222222'";

/// The comparator's own answer where that is quick, and otherwise the optimum of a plain run.
void add_optimum(Figure& figure, const Fit& fit, const Design& design, const RowSample& sample) {
  FitOptions options = to_optimum(fit.options);
  options.backend = BackendChoice::cpu;
  const bool closed = options.loss == Loss::squared &&
                      (options.lambda == 0 || (options.p == 2 && options.l1_ratio == 0));
  if (closed && !design.stream && design.row_count() >= 30 &&
      design.row_count() * design.terms.size() <= 500'000) {
    const std::vector<double> exact = compare(design, options).contenders.back().predictions;
    Points points = exact.empty() ? Points() : sample.points();
    for (std::size_t i = 0; i < points.size(); ++i) points[i][1] = exact[sample.rows()[i]];
    std::ranges::sort(points);
    figure.add(points, kDashes, "closed form");
  } else if (fit.options.method == Method::plain && design.ranks() == nullptr) {
    const Fit optimum = talweg::fit(design, options);
    if (usable(optimum.status)) figure.add(sample.curve(optimum.model), kDashes, "optimum");
  }
}

void add_fit_figures(Page& page, const Fit& fit, const Design& design, const RowSample& sample) {
  if (sample.has_one_predictor()) {
    Figure figure("fit", (answered(fit) ? "The data and the fitted curve."
                                        : "The data, and where the descent should have gone.") +
                             sample.note());
    sample.draw(figure);
    if (answered(fit)) figure.add(sample.curve(fit.model), "lines lw 2.5 " + colour(1), "fit");
    add_optimum(figure, fit, design, sample);
    page.figure(std::move(figure));
  }
  if (!answered(fit) || sample.size() == 0) return;
  const std::vector<double> predictions = sample.predictions(fit.model);
  Points actual(predictions.size());
  Points residuals(predictions.size());
  for (std::size_t i = 0; i < predictions.size(); ++i) {
    actual[i] = {predictions[i], sample.target()[i]};
    residuals[i] = {predictions[i], sample.target()[i] - predictions[i]};
  }
  const auto [low, high] = std::ranges::minmax(predictions);
  if (!sample.has_one_predictor()) {
    Figure figure("fit",
                  "Predicted against actual. A perfect fit lies on the line." + sample.note());
    figure.axes("predicted " + design.target_name, "actual " + design.target_name);
    figure.add(actual, kDots);
    figure.add({{low, low}, {high, high}}, "lines lw 2 " + colour(1));
    page.figure(std::move(figure));
  }
  Figure figure("residuals", "Residuals. A pattern here is something that the terms have missed.");
  figure.axes("predicted " + design.target_name, "actual − predicted");
  figure.add(residuals, kDots);
  figure.add({{low, 0}, {high, 0}}, "lines lw 2 " + colour(1));
  page.figure(std::move(figure));
}

Figure descent_figure(const Fit& fit) {
  const bool plain = fit.options.method == Method::plain;
  std::string caption =
      plain ? "The coefficients' distance from the optimum, over the optimum's own size."
            : "How far the objective was above its least, at each pass over the rows.";
  if (fit.status == Status::diverged && fit.stable_step) {
    caption = fmt::format("The blow-up at step size {}. Sizes under about {} are stable.",
                          format_number(fit.step, 6), format_number(fit.stable_step, 3));
  }
  Figure figure("descent", caption);
  Points points;
  for (const Milestone& milestone : fit.history) {
    if (milestone.distance > 0)
      points.push_back(
          {static_cast<double>(milestone.steps + (plain ? 0 : 1)), milestone.distance});
  }
  std::erase_if(points, [](const auto& point) { return point[0] == 0; });
  if (points.empty()) return figure;
  figure.axes(plain ? "steps" : "pass", plain ? "distance to the optimum" : "gap to the optimum");
  figure.unset("offsets");
  figure.set("autoscale");
  figure.set("logscale xy");
  figure.set("format '%g'");
  figure.set(fmt::format("xrange [1:{:e}]", std::max(10.0, points.back()[0])));
  figure.add(points, "linespoints lw 2 pt 7 ps 0.5 " + colour(0));
  return figure;
}

Figure coefficient_figure(const Fit& fit, const Design& design, const RowSample& sample) {
  constexpr std::size_t kMost = 25;
  const std::vector<double> deviations = sample.deviations();
  std::vector<Index> shown(fit.terms.size() - design.terms.first_slope());
  std::iota(shown.begin(), shown.end(), design.terms.first_slope());
  const bool all = shown.size() <= kMost;
  std::ranges::stable_sort(shown, std::greater(),
                           [&](Index j) { return std::abs(fit.coefficients[j] * deviations[j]); });
  shown.resize(std::min(shown.size(), kMost));
  std::ranges::sort(shown, std::greater());
  Figure figure("coefficients",
                fmt::format("{} times its term's deviation{}.",
                            all ? "Each coefficient" : "The largest coefficients, each",
                            fit.inference.empty() ? "" : ", with its 95% interval"),
                560, std::max(200, 90 + 19 * static_cast<int>(shown.size())));
  if (shown.empty()) return figure;
  Points points;
  std::vector<std::string> names;
  for (const Index j : shown) {
    const double value = fit.coefficients[j];
    const Inference found = (fit.inference.empty() ? std::nullopt : fit.inference[j])
                                .value_or(Inference{.lower = value, .upper = value});
    points.push_back({value * deviations[j], static_cast<double>(names.size()),
                      found.lower * deviations[j], found.upper * deviations[j]});
    names.push_back(fit.terms[j]);
  }
  const auto top = static_cast<double>(names.size());
  figure.set("xlabel " + figure.text("effect of one deviation"));
  figure.name_ticks("y", names, 24);
  figure.set(fmt::format("yrange [-0.7:{}]", top - 0.3));
  figure.add({{0, -1}, {0, top}}, "lines lc rgb '#999999'");
  figure.add(points, "xerrorbars pt 7 ps 0.6 lw 1.5 " + colour(0));
  return figure;
}

}  // namespace

void add_coefficients(Page& page, const Fit& fit) {
  constexpr std::size_t kMostTerms = 500;
  const PrintedForm form = printed_form(fit);
  page.table(coefficient_table(fit, form.digits, kMostTerms));
  if (form.centred) {
    page.paragraph(centred_caption(*form.centred));
    page.table(coefficient_table(*form.centred));
  }
  if (form.error) page.paragraph(rounding_caption(*form.error));
}

Page fit_page(const Fit& fit, const Design& design) {
  const RowSample sample(design, std::clamp<Index>(4'000'000 / design.terms.size(), 100, 3000));
  Page page("A fit of " + design.target_name);
  page.table(fact_table(fit));
  for (const std::string& warning : fit.warnings) page.paragraph("Warning: " + warning);
  for (const std::string& notice : fit.notices) page.paragraph("Note: " + notice);
  page.heading("The fit and the descent");
  add_fit_figures(page, fit, design, sample);
  page.figure(descent_figure(fit));
  if (!answered(fit)) return page;
  page.figure(coefficient_figure(fit, design, sample));
  page.heading("Coefficients");
  add_coefficients(page, fit);
  return page;
}

}  // namespace talweg::report

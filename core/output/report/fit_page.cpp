#include <fmt/format.h>

#include <algorithm>

#include "core/model/absorbed.hpp"
#include "core/output/fit_tables.hpp"
#include "core/output/report/reports.hpp"
#include "core/output/report/sections.hpp"

namespace talweg::report {
namespace {

/// Steps are on a logarithmic axis, which has no place for the start.
Figure history_figure(std::string name, std::string caption, Points points, std::string_view y) {
  std::erase_if(points, [](const auto& point) { return point[0] == 0 || !(point[1] > 0); });
  Figure figure(std::move(name), std::move(caption));
  if (points.empty()) return figure;
  const auto [least, most] =
      std::ranges::minmax(points, {}, [](const auto& point) { return point[1]; });
  figure.axes("steps", y);
  figure.make_logarithmic("x");
  if (most[1] > 10 * least[1]) figure.make_logarithmic("y");
  figure.set(fmt::format("xrange [1:{:e}]", std::max(10.0, points.back()[0])));
  figure.add(points, "linespoints lw 2 pt 7 ps 0.4 " + colour(0));
  return figure;
}

void add_descent(Page& page, const Fit& fit) {
  Points objectives;
  Points distances;
  for (const Milestone& milestone : fit.history) {
    objectives.push_back({static_cast<double>(milestone.steps), milestone.objective.value_or(NAN)});
    distances.push_back({static_cast<double>(milestone.steps), milestone.distance});
  }
  page.heading("The descent");
  const std::string_view what = fit.options.lambda > 0 ? "loss and penalty" : "loss";
  page.figure(history_figure(
      "loss",
      fit.status == Status::diverged && fit.stable_step
          ? fmt::format("The {} blowing up at step size {}. Sizes under about {} are stable.", what,
                        format_number(fit.step, 6), format_number(fit.stable_step, 3))
          : fmt::format("The {} against the steps taken.", what),
      objectives, what));
  page.figure(history_figure(
      "descent", "The coefficients' distance from the optimum, over the optimum's own size.",
      distances, "distance to the optimum"));
}

void add_missed_curve(Page& page, const Fit& fit, const Design& design, const RowSample& sample) {
  if (!sample.has_one_predictor()) return;
  Figure figure("fit", "The data." + sample.note());
  sample.draw(figure);
  draw_optimum(figure, fit, design, sample);
  page.figure(std::move(figure));
}

}  // namespace

void draw_optimum(Figure& figure, const Fit& fit, const Design& design, const RowSample& sample) {
  if (fit.options.method != Method::plain || design.ranks() != nullptr) return;
  FitOptions options = to_optimum(fit.options);
  options.backend = BackendChoice::cpu;
  const Fit optimum = talweg::fit(design, options);
  if (usable(optimum.status))
    figure.add(sample.curve(optimum.model), "lines lw 2 dt 2 lc rgb '#222222'", "the optimum");
}

std::string verdict(const Fit& fit, const std::vector<Metric>& metrics, std::string_view rows) {
  const Fit scored{.metrics = metrics};
  const auto percent = [](double share) {
    return share > 0.9995 && share < 1 ? std::string("over 99.9%")
                                       : fmt::format("{:.3g}%", 100 * share);
  };
  const std::optional<std::string> changed = transformed_target(fit.model);
  const auto r2 = scored.metric("r2");
  if (const auto error = scored.metric("mae"); error && r2 && !fit.uncentred_r2) {
    return fmt::format(
        "On {}, the model explains {} of the variance{}, and its predictions{} are off by {} on "
        "average.",
        rows, percent(std::max(*r2, 0.0)), changed ? " of " + *changed : "",
        changed ? " of that" : "", format_plainly(*error, 3));
  }
  if (const auto pinball = scored.metric("pinball_loss")) {
    return fmt::format(
        "The model predicts the value that {} of the targets lie under. On {}, its pinball loss is "
        "{}.",
        percent(fit.model.shape), rows, format_plainly(*pinball, 3));
  }
  const auto accuracy = scored.metric("accuracy");
  if (const auto majority = scored.metric("majority_share"); majority && accuracy) {
    return fmt::format(
        "On {}, the model gets {} of the labels right. Always guessing the commonest would get {}.",
        rows, percent(*accuracy), percent(*majority));
  }
  const auto deviance = scored.metric("deviance");
  if (const auto null = scored.metric("null_deviance"); null && deviance && *null > 0)
    return fmt::format("On {}, the model explains {} of the deviance.", rows,
                       percent(1 - *deviance / *null));
  return "";
}

void add_coefficients(Page& page, const Fit& fit) {
  constexpr std::size_t kMostOpen = 40;
  constexpr std::size_t kMostListed = 5000;
  const PrintedForm form = printed_form(fit);
  std::vector<std::size_t> terms = listed_terms(fit);
  const std::string count = format_count(std::ssize(terms));
  const std::string which =
      terms.size() > kMostListed
          ? fmt::format("The first {} of {}", format_count(kMostListed), count)
          : "All " + count;
  const bool folded = terms.size() > kMostOpen;
  terms.resize(std::min(terms.size(), kMostListed));
  for (const std::string& note : coefficient_notes(fit)) page.paragraph(note);
  page.table(coefficient_table(fit, terms, form.digits), folded ? which + " coefficients" : "");
  if (form.centred) {
    page.paragraph(centred_caption(*form.centred));
    page.table(coefficient_table(*form.centred), folded ? "The centred form" : "");
  }
  if (form.error) page.paragraph(rounding_caption(*form.error));
  page.table(ratio_table(fit, terms),
             folded ? fmt::format("Their {} ratios", ratio_name(fit)) : "");
  const TextTable tests = term_test_table(fit);
  page.table(tests, tests.rows.size() > kMostOpen ? "The joint tests" : "");
}

Page fit_page(const Fit& fit, const Design& design, const Table& table) {
  if (design.absorbed_terms > 0) {
    Fit shown = fit;
    shown.model.covariance = nullptr;  // Bands and leverages would need the levels' own.
    return fit_page(shown, absorbed_design(design, table, fit.model), table);
  }
  Page page(fit_title(fit));
  const std::optional<TableTerms> asked = terms_of(fit.model);
  if (asked && !asked->formula.empty()) page.code(asked->formula);
  if (!usable(fit.status)) page.warning("there is no usable answer: " + fit.message);
  if (answered(fit)) page.paragraph(verdict(fit, fit.metrics, "the rows that it was fitted to"));
  page.table(model_table(fit));
  for (const std::string& warning : fit.warnings) page.warning(warning);
  for (const std::string& notice : fit.notices) page.paragraph("Note: " + notice);

  const RowSample sample(design);
  if (answered(fit)) {
    add_effects(page, fit, design, table, sample);
  } else {
    add_missed_curve(page, fit, design, sample);
  }
  if (fit.options.method == Method::plain) add_descent(page, fit);
  if (answered(fit)) {
    page.heading("How well it fits");
    add_diagnostics(page, fit, design, sample);
    page.table(metric_table(fit.metrics, "", fit.uncentred_r2));
    page.heading("Coefficients");
    add_coefficients(page, fit);
  }
  page.heading("How it was solved");
  page.table(solver_table(fit, usable(fit.status)));
  return page;
}

}  // namespace talweg::report

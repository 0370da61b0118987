#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "core/output/report/effects.hpp"
#include "core/output/report/sections.hpp"

namespace talweg::report {
namespace {

constexpr std::size_t kMostDrawn = 12;
/// More would hide each other.
constexpr std::size_t kMostBands = 4;

void draw_levels(Figure& figure, const Effect& effect, const std::string& predicted) {
  const auto count = static_cast<double>(effect.levels.size());
  const auto curves = static_cast<double>(effect.curves.size());
  std::vector<double> ends;
  for (std::size_t c = 0; c < effect.curves.size(); ++c) {
    Points points;
    for (std::size_t k = 0; k < effect.levels.size(); ++k) {
      const auto [value, lower, upper] = effect.curves[c].points[k];
      const double place =
          static_cast<double>(k) + 0.7 * ((static_cast<double>(c) + 0.5) / curves - 0.5);
      points.push_back(
          {value, place, std::isnan(lower) ? value : lower, std::isnan(upper) ? value : upper});
      ends.insert(ends.end(), {points.back()[2], points.back()[3]});
    }
    figure.add(points, "xerrorbars pt 7 ps 0.8 lw 2 " + colour(c), effect.curves[c].label);
  }
  figure.set("xlabel " + figure.text("predicted " + predicted));
  if (effect.column->name.size() <= 24) figure.set("ylabel " + figure.text(effect.column->name));
  figure.set("errorbars 0");
  figure.name_ticks("y", effect.levels, 26);
  figure.space_ticks("x", ends, 4);
  figure.set(fmt::format("yrange [{}:-0.6]", count - 0.4));
}

void draw_curves(Figure& figure, const Effect& effect, const std::string& predicted, bool bands,
                 std::size_t first_colour = 0) {
  figure.axes(effect.column->name, predicted.size() > 26 ? predicted : "predicted " + predicted);
  figure.space_ticks("x", effect.values, 6, effect.column->kind == ColumnKind::date);
  for (std::size_t c = 0; c < effect.curves.size(); ++c) {
    Points points;
    for (std::size_t k = 0; k < effect.values.size(); ++k) {
      const auto [value, lower, upper] = effect.curves[c].points[k];
      points.push_back({effect.values[k], value, bands ? lower : value, bands ? upper : value});
    }
    if (bands)
      figure.add(points,
                 "filledcurves fs transparent solid 0.2 noborder " + colour(first_colour + c), "",
                 "1:3:4");
    figure.add(points, "lines lw 2.5 " + colour(first_colour + c), effect.curves[c].label, "1:2");
  }
}

Figure effect_figure(const Effects& effects, const Effect& effect, std::string name) {
  const bool bands =
      effects.bands && (effect.curves.size() <= kMostBands || !effect.levels.empty());
  std::string caption = "By " + effect.column->name;
  if (effect.all_levels > std::ssize(effect.levels))
    caption += fmt::format(" ({} common levels of {})", effect.levels.size(),
                           format_count(effect.all_levels));
  if (!effect.partner.empty())
    caption += fmt::format(", at {} values of {}", effect.curves.size(), effect.partner);
  if (bands) caption += effect.levels.empty() ? ", with a 95% band" : ", with 95% intervals";
  const auto marks =
      static_cast<int>(effect.levels.size() * std::max<std::size_t>(effect.curves.size(), 3));
  Figure figure(std::move(name), caption + ".", 560, std::clamp(110 + 6 * marks, 300, 700));
  if (effect.levels.empty()) {
    draw_curves(figure, effect, effects.predicted, bands);
  } else {
    draw_levels(figure, effect, effects.predicted);
  }
  return figure;
}

TextTable effect_table(const Effects& effects) {
  TextTable table{{{"variable", "from", "to", "predicted, from", "to", "change"}}, "<>>>>>"};
  for (const Effect& effect : effects.largest) {
    const auto [from, to] = effect.end_predictions;
    table.rows.push_back({effect.column->name, effect.ends[0], effect.ends[1],
                          format_plainly(from, 4), format_plainly(to, 4),
                          (to > from ? "+" : "") + format_plainly(to - from, 3)});
  }
  return table;
}

/// With one numeric variable, the rows themselves can be drawn beside its curve.
Figure lone_figure(const Fit& fit, const Design& design, const RowSample& sample,
                   const Effects& effects) {
  Effect effect = effects.largest[0];
  effect.curves[0].label = "fit";
  Figure figure("fit",
                fmt::format("The data and the fitted curve{}.{}",
                            effects.bands ? ", with a 95% band for the mean" : "", sample.note()));
  sample.draw(figure);
  draw_curves(figure, effect, effects.predicted, effects.bands, 1);
  figure.axes(effect.column->name, design.target_name);
  draw_optimum(figure, fit, design, sample);
  return figure;
}

}  // namespace

void add_effects(Page& page, const Fit& fit, const Design& design, const Table& table,
                 const RowSample& sample) {
  if (fit.model.basis.stacked()) return;
  if (design.rows.columns.compressed()) return;  // A libsvm file has no columns to vary.
  const Effects effects = find_effects(fit, table, sample.term_sizes(fit.model), kMostDrawn);
  if (effects.columns == 0) return;
  page.heading(effects.columns == 1 ? "The fitted relation" : "What each variable does");
  const auto listed = std::ssize(effects.largest);
  if (effects.without_effect > 0) {
    page.paragraph(fmt::format("{} of the {} variables have no effect: their coefficients are 0.",
                               format_count(effects.without_effect),
                               format_count(effects.columns)));
  }
  if (listed == 0) return;
  const Effect& first = effects.largest[0];
  if (sample.has_one_predictor() && first.levels.empty() &&
      design.column_names[0] == first.column->name && !transformed_target(fit.model)) {
    page.figure(lone_figure(fit, design, sample, effects));
    return;
  }
  const std::size_t drawn = std::min(effects.largest.size(), kMostDrawn);
  page.paragraph(fmt::format(
      "Each plot shows the predicted {} as one variable changes{}.{}{}", effects.predicted,
      effects.typical.size() > 1
          ? fmt::format(", while the others stay at their medians or commonest levels ({}{})",
                        fmt::join(effects.typical, "; "),
                        std::cmp_less(drawn, effects.columns) ? "; …" : "")
          : "",
      std::cmp_less(drawn, effects.columns - effects.without_effect)
          ? fmt::format(" The {} largest of {} effects are drawn.", drawn,
                        format_count(effects.columns - effects.without_effect))
          : "",
      effects.bands ? "" : " This fit has no standard errors, so there are no bands."));
  for (std::size_t k = 0; k < drawn; ++k)
    page.figure(effect_figure(effects, effects.largest[k], fmt::format("effect-{}", k + 1)));
  if (listed == 1) return;
  page.paragraph(
      fmt::format("{}, from the 5th to the 95th percentile of a number (or over its range, if "
                  "those are equal), "
                  "and from a category's lowest level to its highest:",
                  listed < effects.columns - effects.without_effect
                      ? fmt::format("The {} largest effects", listed)
                      : "The same in figures"));
  page.table(effect_table(effects));
}

}  // namespace talweg::report

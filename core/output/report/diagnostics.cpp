#include <fmt/format.h>

#include <algorithm>
#include <boost/math/special_functions/erf.hpp>
#include <numbers>
#include <numeric>

#include "core/base/moments.hpp"
#include "core/objective/family.hpp"
#include "core/output/report/sections.hpp"

namespace talweg::report {
namespace {

/// The predictions are split into this many stretches, with about as many rows in each.
constexpr std::size_t kStretches = 200;
constexpr std::size_t kCalibrationGroups = 10;
constexpr std::size_t kMostCounts = 40;

Points paired(std::span<const double> x, std::span<const double> y) {
  Points points(x.size());
  for (std::size_t i = 0; i < x.size(); ++i) points[i] = {x[i], y[i]};
  return points;
}

Figure scatter(std::string name, const std::string& caption, const RowSample& sample,
               std::span<const double> x, std::span<const double> y) {
  Figure figure(std::move(name), caption + sample.note());
  figure.space_ticks("x", x, 6);
  figure.add(paired(x, y), kDots);
  return figure;
}

Figure residual_figure(const RowSample& sample, const std::string& target,
                       std::span<const double> means, std::span<const double> residuals,
                       std::string_view kind) {
  Figure figure = scatter("residuals",
                          "Residuals against predictions. A curve is something that the terms have "
                          "missed, and a funnel is uneven variance.",
                          sample, means, residuals);
  figure.axes("predicted " + target, kind);
  figure.add({{std::ranges::min(means), 0}, {std::ranges::max(means), 0}}, kGuide);
  return figure;
}

Figure normal_figure(const RowSample& sample, std::vector<double> standardised) {
  std::ranges::sort(standardised);
  std::vector<double> normal(standardised.size());
  for (std::size_t i = 0; i < normal.size(); ++i) {
    const double share = (static_cast<double>(i) + 0.5) / static_cast<double>(normal.size());
    normal[i] = -std::numbers::sqrt2 * boost::math::erfc_inv(2 * share);
  }
  Figure figure =
      scatter("qq", "Normal Q-Q plot. Residuals that are normal lie along the dashed line.", sample,
              normal, standardised);
  figure.axes("normal quantile", "standardised residual");
  figure.add({{normal.front(), normal.front()}, {normal.back(), normal.back()}}, kGuide);
  return figure;
}

void add_residual_plots(Page& page, const Fit& fit, const Design& design, const RowSample& sample) {
  const std::vector<double> means = sample.predictions(fit.model);
  std::vector<double> residuals(means.size());
  std::vector<double> standardised(means.size());
  for (std::size_t i = 0; i < means.size(); ++i) {
    residuals[i] = sample.target()[i] - means[i];
    standardised[i] = residuals[i] * std::sqrt(sample.precisions()[i]);
  }
  Figure actual =
      scatter("actual", "Actual against predicted. A perfect fit lies on the dashed line.", sample,
              means, sample.target());
  actual.axes("predicted " + design.target_name, "actual " + design.target_name);
  const auto [low, high] = std::ranges::minmax(means);
  actual.add({{low, low}, {high, high}}, kGuide);
  page.figure(std::move(actual));
  page.figure(residual_figure(sample, design.target_name, means, residuals, "actual − predicted"));

  const std::vector<double> leverages = sample.leverages(fit.model);
  const double noise = fit.metric("residual_se").value_or(Moments::of(standardised).deviation());
  // A quantile fit assumes nothing of the residuals' shape.
  if (!(noise > 0) || family_of(fit.options.loss).has_corner) return;
  for (std::size_t i = 0; i < means.size(); ++i) {
    const double freedom = leverages.empty() ? 1 : 1 - leverages[i];
    standardised[i] = freedom > 1e-8 ? standardised[i] / noise / std::sqrt(freedom) : 0;
  }
  page.figure(normal_figure(sample, standardised));
  if (leverages.empty()) return;
  Figure figure =
      scatter("leverage",
              "Leverage. A row far to the right, and far from the dashed line, moves the "
              "fit by itself.",
              sample, leverages, standardised);
  figure.axes("leverage", "standardised residual");
  figure.add({{0, 0}, {std::ranges::max(leverages), 0}}, kGuide);
  page.figure(std::move(figure));
}

/// Weighted sums over all the rows.
struct Tally {
  /// For each stretch of the predictions, from the lowest.
  std::vector<double> weights, targets, means;
  std::vector<double> confusion = std::vector<double>(4);  ///< By actual and then predicted label.
  /// How many rows have each count, and how many Poisson's law expects. The last is for all above.
  std::vector<double> observed = std::vector<double>(kMostCounts + 1), expected = observed;
};

void tally_count(Tally& tally, double target, double mean, double weight) {
  tally.observed[static_cast<std::size_t>(std::min<double>(std::round(target), kMostCounts))] +=
      weight;
  double chance = weight * std::exp(-mean);
  tally.expected.back() += weight;
  for (std::size_t count = 0; count < kMostCounts; chance *= mean / static_cast<double>(++count)) {
    tally.expected[count] += chance;
    tally.expected.back() -= chance;
  }
}

Tally tally_rows(const Fit& fit, const Design& design, const RowSample& sample) {
  std::vector<double> sampled = joined(design.ranks(), sample.predictions(fit.model));
  std::ranges::sort(sampled);
  std::vector<double> edges;
  for (std::size_t k = 1; k < kStretches && !sampled.empty(); ++k)
    edges.push_back(sampled[k * sampled.size() / kStretches]);
  const std::vector<double> zeros(kStretches);
  Tally tally{zeros, zeros, zeros};
  const bool labels = !fit.model.labels.names.empty();
  design.for_each_block([&](const RowBlock& block) {
    const std::vector<double> means =
        predict(fit.model, block.columns, fit.options.threads, block.offsets);
    for (Index i = 0; i < std::ssize(means); ++i) {
      const double weight = block.weight(i);
      const double target = block.target[i];
      const auto stretch = std::ranges::upper_bound(edges, means[i]) - edges.begin();
      tally.weights[stretch] += weight;
      tally.targets[stretch] += weight * target;
      tally.means[stretch] += weight * means[i];
      if (labels) {
        tally.confusion[means[i] > 0.5 ? 1 : 0] += weight * (1 - target);
        tally.confusion[means[i] > 0.5 ? 3 : 2] += weight * target;
      } else if (fit.options.loss == Loss::poisson) {
        tally_count(tally, target, means[i], weight);
      }
    }
  });
  for (std::vector<double>* sums : {&tally.weights, &tally.targets, &tally.means, &tally.confusion,
                                    &tally.observed, &tally.expected})
    *sums = added(design.ranks(), std::move(*sums));
  return tally;
}

Figure calibration_figure(const Tally& tally, const std::string& what) {
  constexpr std::size_t kEach = kStretches / kCalibrationGroups;
  Points points;
  std::vector<double> all;
  for (std::size_t first = 0; first < kStretches; first += kEach) {
    const auto sum = [&](const std::vector<double>& sums) {
      return std::accumulate(&sums[first], &sums[first] + kEach, 0.0);
    };
    if (sum(tally.weights) == 0) continue;
    points.push_back(
        {sum(tally.means) / sum(tally.weights), sum(tally.targets) / sum(tally.weights)});
    all.append_range(points.back());
  }
  Figure figure(
      "calibration",
      fmt::format("Calibration: all the rows, in {} groups by their predictions. Where the "
                  "model is right, a group lies on the dashed line.",
                  points.size()));
  if (points.size() < 2) return figure;
  const auto [low, high] = std::ranges::minmax(all);
  figure.axes("expected " + what, "observed " + what);
  figure.space_ticks("x", all, 6);
  figure.add({{low, low}, {high, high}}, kGuide);
  figure.add(points, "linespoints pt 7 ps 0.8 lw 2 " + colour(0));
  return figure;
}

Figure roc_figure(const Fit& fit, const Tally& tally) {
  const double positives = tally.confusion[2] + tally.confusion[3];
  const double negatives = tally.confusion[0] + tally.confusion[1];
  Points points{{0, 0}};
  for (std::size_t k = kStretches; k-- > 0;) {
    points.push_back({points.back()[0] + (tally.weights[k] - tally.targets[k]) / negatives,
                      points.back()[1] + tally.targets[k] / positives});
  }
  Figure figure(
      "roc", fmt::format("ROC curve, with an area of {} under it. Guessing gives the dashed line.",
                         format_number(fit.metric("auc"), 3)));
  figure.axes("false positive rate", "true positive rate");
  figure.add({{0, 0}, {1, 1}}, kGuide);
  figure.add(points, "lines lw 2.5 " + colour(0));
  return figure;
}

void add_label_plots(Page& page, const Fit& fit, const Tally& tally) {
  const std::vector<std::string>& labels = fit.model.labels.names;
  page.figure(roc_figure(fit, tally));
  page.figure(calibration_figure(tally, fmt::format("share with label {}", labels[1])));
  page.paragraph(fmt::format(
      "The confusion matrix, with {} predicted where its probability is over 0.5:", labels[1]));
  TextTable table{{{"", "predicted " + labels[0], "predicted " + labels[1], "right"}}, "<>>>"};
  for (std::size_t actual = 0; actual < 2; ++actual) {
    const double* row = &tally.confusion[2 * actual];
    table.rows.push_back(
        {"actual " + labels[actual], format_plainly(row[0], 6), format_plainly(row[1], 6),
         row[0] + row[1] > 0 ? fmt::format("{:.1f}%", 100 * row[actual] / (row[0] + row[1]))
                             : "-"});
  }
  page.table(table);
}

/// Empty if most counts are too large to have bars of their own.
Figure frequency_figure(const Tally& tally, const std::string& target) {
  const double total = std::accumulate(tally.observed.begin(), tally.observed.end(), 0.0);
  std::size_t last = kMostCounts;
  std::array tail{tally.observed.back(), tally.expected.back()};
  for (; last > 2 && tail[0] + tally.observed[last - 1] < 0.005 * total; --last)
    tail = {tail[0] + tally.observed[last - 1], tail[1] + tally.expected[last - 1]};
  Figure figure("counts",
                fmt::format("How many of all the rows have each count, against how many the "
                            "model expects. The last bar is for {} or more.",
                            last));
  if (tail[0] > 0.2 * total) return figure;
  Points points;
  for (std::size_t count = 0; count < last; ++count)
    points.push_back({static_cast<double>(count), tally.observed[count], tally.expected[count]});
  points.push_back({static_cast<double>(last), tail[0], tail[1]});
  figure.axes(target, "rows");
  figure.unset("offsets");
  figure.set(fmt::format("xrange [-0.6:{}.6]\nset xtics {}\nset yrange [0:*]\nset boxwidth 0.8",
                         last, 1 + last / 12));
  figure.set("offsets 0, 0, graph 0.05, 0");
  figure.add(points, "boxes fs solid 0.35 noborder " + colour(0), "observed", "1:2");
  figure.add(points, "linespoints pt 7 ps 0.7 lw 2 " + colour(1), "expected", "1:3");
  return figure;
}

void add_mean_plots(Page& page, const Fit& fit, const Design& design, const RowSample& sample,
                    const Tally& tally) {
  const Family& family = family_of(fit.options.loss);
  if (fit.options.loss == Loss::poisson) page.figure(frequency_figure(tally, design.target_name));
  page.figure(calibration_figure(tally, "mean " + design.target_name));
  if (sample.size() == 0) return;
  const std::vector<double> means = sample.predictions(fit.model);
  std::vector<double> residuals(means.size());
  for (std::size_t i = 0; i < means.size(); ++i) {
    const double target = sample.target()[i];
    const double deviance =
        family.deviance(family.link(means[i]), target, loss_of(fit.model)) * sample.precisions()[i];
    residuals[i] = std::copysign(std::sqrt(std::max(deviance, 0.0)), target - means[i]);
  }
  page.figure(residual_figure(sample, design.target_name, means, residuals, "deviance residual"));
}

}  // namespace

void add_diagnostics(Page& page, const Fit& fit, const Design& design, const RowSample& sample) {
  const Family& family = family_of(fit.options.loss);
  if (design.margins() > 1) {
    add_multinomial_diagnostics(page, fit, design);
  } else if (family.of_residual) {
    if (sample.size() > 0) add_residual_plots(page, fit, design, sample);
  } else if (!fit.model.labels.names.empty()) {
    add_label_plots(page, fit, tally_rows(fit, design, sample));
  } else {
    add_mean_plots(page, fit, design, sample, tally_rows(fit, design, sample));
  }
}

}  // namespace talweg::report

// How well a multinomial fits: which labels it confuses, and whether its probabilities hold.

#include <fmt/format.h>

#include <numeric>

#include "core/base/across_ranks.hpp"
#include "core/output/report/sections.hpp"
#include "core/output/text_table.hpp"

namespace talweg::report {
namespace {

constexpr Index kChanceBins = 10;
constexpr Index kMostLabelsShown = 20;
constexpr Index kMostLabelsDrawn = 6;

struct LabelTally {
  std::vector<double> confusion;  ///< For each actual label, the weight of each predicted one.
  /// For each label and bin of its probability: the weight, and that times the probability and the
  /// outcome.
  std::vector<double> bins;
};

LabelTally tally_labels(const Fit& fit, const Design& design) {
  constexpr Index kStretch = 16384;
  const Index labels = design.margins();
  LabelTally tally{std::vector<double>(labels * labels),
                   std::vector<double>(3 * labels * kChanceBins)};
  design.for_each_block([&](const RowBlock& block) {
    for (Index first = 0; first < block.columns.rows; first += kStretch) {
      const RowBlock rows = block.slice(first, std::min(kStretch, block.columns.rows - first));
      const std::vector<double> chances = predict(fit.model, rows.columns, fit.options.threads);
      for (Index i = 0; i < rows.columns.rows; ++i) {
        const double weight = rows.weight(i);
        if (weight == 0) continue;
        const auto own = std::span(chances).subspan(i * labels, labels);
        const auto actual = static_cast<Index>(rows.target[i]);
        tally.confusion[actual * labels + (std::ranges::max_element(own) - own.begin())] += weight;
        for (Index k = 0; k < labels; ++k) {
          double* bin =
              &tally.bins[3 * (k * kChanceBins + std::min(static_cast<Index>(own[k] * kChanceBins),
                                                          kChanceBins - 1))];
          bin[0] += weight;
          bin[1] += weight * own[k];
          bin[2] += k == actual ? weight : 0;
        }
      }
    }
  });
  return {added(design.ranks(), std::move(tally.confusion)),
          added(design.ranks(), std::move(tally.bins))};
}

Figure label_calibration_figure(const std::vector<std::string>& labels, const LabelTally& tally) {
  const Index drawn = std::min(std::ssize(labels), kMostLabelsDrawn);
  Figure figure(
      "calibration",
      fmt::format(
          "Calibration of {} labels, with the rows in groups by each one's probability. Where "
          "the model is right, a group lies on the dashed line.",
          drawn < std::ssize(labels) ? fmt::format("the first {}", drawn) : "the"));
  figure.axes("expected share", "observed share");
  figure.add({{0, 0}, {1, 1}}, kGuide);
  for (Index k = 0; k < drawn; ++k) {
    Points points;
    for (Index at = 3 * k * kChanceBins; at < 3 * (k + 1) * kChanceBins; at += 3) {
      if (const double weight = tally.bins[at]; weight > 0)
        points.push_back({tally.bins[at + 1] / weight, tally.bins[at + 2] / weight});
    }
    figure.add(points, "linespoints pt 7 ps 0.8 lw 2 " + colour(k), labels[k]);
  }
  return figure;
}

}  // namespace

void add_multinomial_diagnostics(Page& page, const Fit& fit, const Design& design) {
  const std::vector<std::string>& labels = fit.model.labels.names;
  const Index count = std::ssize(labels);
  const Index shown = count <= kMostLabelsShown ? count : 0;
  const LabelTally tally = tally_labels(fit, design);
  page.figure(label_calibration_figure(labels, tally));
  page.paragraph(shown > 0 ? "The confusion matrix, with each row's likeliest label predicted:"
                           : "How often each label is the likeliest in its own rows:");
  TextTable table{{{""}}, "<" + std::string(shown + 1, '>')};
  for (Index k = 0; k < shown; ++k) table.rows[0].push_back("predicted " + labels[k]);
  table.rows[0].emplace_back("right");
  for (Index actual = 0; actual < count; ++actual) {
    const auto row = std::span(tally.confusion).subspan(actual * count, count);
    const double total = std::accumulate(row.begin(), row.end(), 0.0);
    auto& cells = table.rows.emplace_back(1, "actual " + labels[actual]);
    for (const double weight : row.first(shown)) cells.push_back(format_plainly(weight, 6));
    cells.push_back(total > 0 ? fmt::format("{:.1f}%", 100 * row[actual] / total) : "-");
  }
  page.table(table, shown > 0 ? "" : fmt::format("All {} labels", count));
}

}  // namespace talweg::report

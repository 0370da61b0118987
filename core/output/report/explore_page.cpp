#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "core/output/report/reports.hpp"
#include "core/output/tables.hpp"
#include "talweg/backend/hashing.hpp"

namespace talweg::report {
namespace {

constexpr std::size_t kMostPlots = 60;

/// Rows of one level are spread a little, so that they do not hide each other.
double placed(const Column& column, Index row, std::uint64_t salt) {
  return column.values(row, 0) +
         (column.kind == ColumnKind::text
              ? std::ldexp(static_cast<double>(mixed(2 * row + salt)), -65) - 0.25
              : 0);
}

Figure column_figure(const Exploration& exploration, const Table& table, std::size_t j,
                     Index most_points) {
  const Column& column = table.columns[j];
  const Column& target = table.columns[exploration.target];
  std::string caption = column.name + ". R²";
  for (const Shape& shape : exploration.columns[j].shapes)
    caption += fmt::format("{} {} {:.2f}", caption.ends_with("R²") ? " alone:" : ",",
                           shape_name(shape), shape.r2);
  Figure figure(fmt::format("column-{}", j + 1), caption, 370, 280);
  figure.axes(column.name, target.name);
  const Index count = std::min(table.rows, most_points);
  Points points(count);
  for (Index k = 0; k < count; ++k)
    points[k] = {placed(column, k * table.rows / count, 0),
                 placed(target, k * table.rows / count, 1)};
  if (column.kind == ColumnKind::text && column.levels.size() <= 12) {
    figure.name_ticks("x", column.levels, 10, column.levels.size() > 3);
  } else if (column.kind == ColumnKind::text) {
    figure.unset("xtics");
  } else {
    const ColumnSummary& summary = exploration.columns[j];
    figure.space_ticks("x", std::array{summary.least.value_or(0), summary.greatest.value_or(0)}, 4);
  }
  const ColumnSummary& own = exploration.columns[exploration.target];
  figure.space_ticks("y", std::array{own.least.value_or(0), own.greatest.value_or(0)}, 6);
  if (target.kind == ColumnKind::text) figure.name_ticks("y", target.levels, 10);
  figure.add(points, kDots);
  return figure;
}

Figure heat_map(const Exploration& exploration) {
  const std::size_t size = exploration.correlated.size();
  Figure figure(
      "correlations",
      fmt::format("Correlations among the target and the {} numeric columns closest to it. "
                  "Columns that go together share their effect.",
                  size - 1),
      560, 520);
  if (size < 2) return figure;
  std::vector<std::string> names;
  Points cells;
  for (std::size_t i = 0; i < size; ++i) {
    names.push_back(exploration.columns[exploration.correlated[i]].name);
    for (std::size_t j = 0; j < size; ++j)
      cells.push_back(
          {static_cast<double>(j), static_cast<double>(i), exploration.correlations[i * size + j]});
  }
  figure.name_ticks("x", names, 16, true);
  figure.name_ticks("y", names, 16);
  for (const char* setting : {"grid", "border", "offsets", "rmargin"}) figure.unset(setting);
  const double edge = static_cast<double>(size) - 0.5;
  figure.set(fmt::format("xrange [-0.5:{0}]\nset yrange [{0}:-0.5]\nset tics scale 0 font ',{1}'",
                         edge, size > 14 ? 10 : 13));
  figure.set(
      "cbrange [-1:1]\nset cbtics 0.5\nset palette defined (-1 '#4a8ac4', 0 'white', 1 '#ee7f33')");
  figure.add(cells, "boxxyerror fs solid 1 noborder lc palette", "", "1:2:(0.49):(0.49):3");
  if (size <= 12) figure.add(cells, "labels font ',10'", "", "1:2:(sprintf('%.2f', $3))");
  return figure;
}

}  // namespace

Page explore_page(const Exploration& exploration, const Table& table, const std::string& command) {
  Page page("What explains " + exploration.columns[exploration.target].name);
  for (const std::string& warning : exploration.warnings) page.warning(warning);
  page.heading("A model to start from");
  page.code(command);
  for (const std::string& reason : exploration.advice) page.paragraph("It has " + reason + ".");
  page.heading("The columns");
  const bool many = exploration.columns.size() > kMostPlots;
  page.table(column_table(exploration), many ? "Each column's summary" : "");
  page.table(shape_table(exploration), many ? "How well each column fits alone" : "");
  for (const std::string& notice : exploration.notices) page.paragraph("Note: " + notice);

  std::vector<std::size_t> drawn;
  for (std::size_t j = 0; j < exploration.columns.size(); ++j) {
    if (!exploration.columns[j].shapes.empty()) drawn.push_back(j);
  }
  std::ranges::stable_sort(drawn, std::greater(),
                           [&](std::size_t j) { return exploration.columns[j].shapes[0].r2; });
  page.heading(drawn.size() > kMostPlots
                   ? fmt::format("The {} closest columns against the target", kMostPlots)
                   : "Each column against the target, the closest first");
  drawn.resize(std::min(drawn.size(), kMostPlots));
  const Index points = std::min<Index>(1500, 8000 / std::max<Index>(std::ssize(drawn), 1));
  if (points < table.rows)
    page.paragraph(fmt::format("The points are a sample: {} of the {} rows.", format_count(points),
                               format_count(table.rows)));
  for (const std::size_t j : drawn) page.figure(column_figure(exploration, table, j, points), true);
  if (exploration.correlated.size() > 1) page.heading("Correlations");
  page.figure(heat_map(exploration));
  return page;
}

}  // namespace talweg::report

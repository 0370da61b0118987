#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "core/output/report/reports.hpp"
#include "core/output/tables.hpp"

namespace talweg::report {
namespace {

constexpr const char* kPath = "linespoints lw 1.5 pt 7 ps 0.5 lc rgb '#d95f02'";
constexpr const char* kStart = "points pt 6 ps 1.5 lw 2 lc rgb '#222222'";
constexpr const char* kEnd = "points pt 7 ps 1 lc rgb '#222222'";

Points with_values(Points points, const Minimum& minimum, const std::string& expression) {
  const std::vector<double> values = evaluate(expression, minimum.names, points);
  for (std::size_t k = 0; k < points.size(); ++k) points[k].push_back(values[k]);
  return points;
}

/// A span that holds the path, with room around it.
std::pair<double, double> frame(const Points& path, std::size_t variable) {
  const auto [low, high] =
      std::ranges::minmax(path, {}, [&](const auto& point) { return point[variable]; });
  const double room = std::max(0.4 * (high[variable] - low[variable]),
                               0.25 * std::max(std::abs(low[variable]), 1.0));
  return {low[variable] - room, high[variable] + room};
}

void add_path(Figure& figure, const Points& path, const std::string& columns,
              const std::string& flags = "") {
  figure.add(path, kPath + flags, "path", columns);
  figure.add({path.front()}, kStart + flags, "start", columns);
  figure.add({path.back()}, kEnd + flags, "end", columns);
}

Figure curve_figure(const Points& path, const Minimum& minimum, const std::string& expression) {
  Figure figure("path", "The path on the curve.");
  const auto [low, high] = frame(path, 0);
  Points curve;
  for (const double x : grid(low, high, 400)) curve.push_back({x});
  figure.axes(minimum.names[0], expression);
  figure.add(with_values(curve, minimum, expression), "lines lw 2 " + colour(0));
  add_path(figure, path, "1:2");
  return figure;
}

Figure surface_figure(const Points& path, const Minimum& minimum, const std::string& expression,
                      bool flat) {
  Figure figure(flat ? "contours" : "surface",
                flat ? "The path on a contour map." : "The path on the surface.", 560, 460);
  const auto [left, right] = frame(path, 0);
  const auto [bottom, top] = frame(path, 1);
  const int count = flat ? 120 : 32;
  Points mesh;
  std::vector<double> heights;
  for (const double x : grid(left, right, count)) {
    Points line;
    for (const double y : grid(bottom, top, count)) line.push_back({x, y});
    for (const auto& point : with_values(line, minimum, expression)) {
      if (std::isfinite(mesh.emplace_back(point)[2])) heights.push_back(point[2]);
    }
    mesh.emplace_back();
  }
  std::ranges::sort(heights);
  if (heights.empty() || heights.front() == heights.back()) return figure;
  figure.make_three_dimensional();
  figure.axes(minimum.names[0], minimum.names[1]);
  figure.unset("offsets");
  figure.unset("rmargin");
  figure.set(
      fmt::format("xrange [{:.17e}:{:.17e}]\nset yrange [{:.17e}:{:.17e}]\nset format '%.5g'", left,
                  right, bottom, top));
  if (flat) {
    std::string levels;
    for (const double share :
         {0.002, 0.01, 0.03, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.97}) {
      levels += fmt::format(
          "{}{:.17e}", levels.empty() ? "" : ",",
          heights[static_cast<std::size_t>(share * static_cast<double>(heights.size()))]);
    }
    figure.set(
        "view map\nset border 15\nset contour base\nset cntrlabel onecolor\nset cntrparam levels "
        "discrete " +
        levels);
    figure.unset("grid");
    figure.set("key at screen 0.5, screen 0.97 center top horizontal");
    figure.add(mesh, "lines nosurface " + colour(0));
  } else {
    figure.set(
        "view 55, 320\nset xyplane 0.05\nset border 31\nset xlabel offset 0, -1\nset ylabel offset "
        "0, -1\nset zlabel 'value' rotate parallel offset -1, 0");
    figure.add(mesh, "lines lw 0.6 lc rgb '#7fa9d2'");
  }
  add_path(figure, path, "1:2:3", " nocontours");
  return figure;
}

}  // namespace

Page minimize_page(const Minimum& minimum, const std::string& expression) {
  Page page("Descent on " + expression);
  page.table(fact_table(minimum));
  page.heading("The path");
  // Every early step, then ever fewer, and none that has run far away.
  Points path;
  Points history;
  const auto near = [](double value) { return std::abs(value) < 1e12; };
  for (std::size_t k = 0; k < minimum.path.size();
       k = std::min(k + 1 + k / 200, std::max(k + 1, minimum.path.size() - 1))) {
    if (k > 0 && !std::ranges::all_of(minimum.path[k], near)) break;
    path.push_back(with_values({minimum.path[k]}, minimum, expression).front());
    history.push_back({static_cast<double>(k), path.back().back()});
  }
  if (minimum.names.size() == 1) page.figure(curve_figure(path, minimum, expression));
  if (minimum.names.size() == 2) {
    for (const bool flat : {true, false})
      page.figure(surface_figure(path, minimum, expression, flat));
  }
  Figure values("values", minimum.path.size() > history.size()
                              ? "The value after some of the steps."
                              : "The value after each step.");
  values.axes("steps", expression);
  values.add(history, kPath);
  page.figure(std::move(values));
  return page;
}

}  // namespace talweg::report

#include "core/output/tables.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>

#include "core/base/option.hpp"
#include "core/objective/family.hpp"

namespace talweg {

TextTable candidate_table(const Tuning& tuning) {
  constexpr std::size_t kBest = 20;
  constexpr std::size_t kFailed = 5;
  const std::vector<Candidate>& all = tuning.candidates;
  std::vector<std::size_t> order(all.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {},
                           [&](std::size_t k) { return all[k].error.value_or(HUGE_VAL); });
  const Family& family = family_of(tuning.fit.options.loss);
  const bool stepped = tuning.fit.options.method == Method::plain;
  TextTable table{{{"rank", "degree", "λ", "p", "l1 ratio", "step",
                    family.has_corner    ? "held-out pinball"
                    : family.of_residual ? "held-out MSE"
                                         : "held-out deviance",
                    "std. error", ""}},
                  ">>>>>>>><"};
  std::size_t failed = 0;
  for (std::size_t rank = 0; rank < order.size(); ++rank) {
    const Candidate& candidate = all[order[rank]];
    const bool chosen = tuning.best == order[rank];
    if (!(chosen || rank < kBest || (!candidate.error && ++failed <= kFailed))) continue;
    table.rows.push_back({candidate.error ? std::to_string(rank + 1) : "-",
                          std::to_string(candidate.degree), format_number(candidate.lambda, 4),
                          format_number(candidate.p, 4), format_number(candidate.l1_ratio, 4),
                          candidate.step ? format_number(candidate.step, 4) : "1/L",
                          format_number(candidate.error, 7), format_number(candidate.error_se, 3),
                          chosen                     ? "chosen"
                          : usable(candidate.status) ? ""
                                                     : std::string(name_of(candidate.status))});
  }
  if (!stepped) table.erase_columns(5, 1);
  if (std::ranges::all_of(all, [](const Candidate& each) { return each.l1_ratio == 0; }))
    table.erase_columns(4, 1);
  if (std::ranges::count(all, 1, &Candidate::degree) == std::ssize(all)) table.erase_columns(1, 1);
  return table;
}

TextTable column_table(const Exploration& exploration) {
  TextTable table{{{"column", "missing", "mean", "SD", "min", "median", "max", "outliers"}},
                  "<>>>>>>>"};
  for (const ColumnSummary& column : exploration.columns) {
    if (column.kind == ColumnKind::unread) continue;
    auto& row = table.rows.emplace_back(std::vector{column.name, std::to_string(column.missing)});
    if (column.kind != ColumnKind::number) continue;
    // Whole numbers, such as years and prices, keep all their digits while there is room.
    for (const auto& value :
         {column.mean, column.deviation, column.least, column.median, column.greatest}) {
      const double size = std::abs(value.value_or(0));
      row.push_back(size >= 1e3 && size < 1e8
                        ? fmt::format("{:.0f}", value.value_or(0))
                        : format_number(value, size >= 1e-2 && size < 1e3 ? 4 : 2));
    }
    row.push_back(std::to_string(column.outliers));
  }
  return table;
}

std::string shape_name(const Shape& shape) { return shape.name == "plain" ? "linear" : shape.name; }

TextTable shape_table(const Exploration& exploration) {
  TextTable table{{{"column", "R² alone", "best as"}}, "<><"};
  for (const ColumnSummary& column : exploration.columns) {
    if (column.kind == ColumnKind::unread || (column.shapes.empty() && column.left_out.empty()))
      continue;
    table.rows.push_back(
        {column.name, column.shapes.empty() ? "-" : fmt::format("{:.3f}", column.shapes[0].r2),
         !column.left_out.empty()          ? "left out: it " + column.left_out
         : column.kind == ColumnKind::text ? fmt::format("{} levels", column.levels)
                                           : shape_name(column.shapes[0])});
  }
  return table;
}

std::vector<std::string> suggested_options(const Exploration& exploration) {
  std::vector<std::string> options;
  if (exploration.loss != Loss::squared)
    options.push_back(spelt(Option::loss, name_of(exploration.loss)));
  if (exploration.lambda > 0)
    options.push_back(spelt(Option::lambda, format_number(exploration.lambda, 6)));
  if (exploration.errors != Errors::classical) options.push_back(spelt(Option::errors, "hc3"));
  return options;
}

TextTable fact_table(const Minimum& minimum) {
  TextTable table{{{"status", describe_status(minimum.status, minimum.message)}}, "<<", false};
  for (std::size_t j = 0; j < minimum.names.size(); ++j)
    table.rows.push_back({minimum.names[j], format_number(minimum.point[j], 15)});
  table.rows.push_back({"value", format_number(minimum.value, 15)});
  table.rows.push_back({"gradient", format_number(minimum.gradient_norm, 3)});
  table.rows.push_back({"steps", std::to_string(minimum.steps)});
  return table;
}

}  // namespace talweg

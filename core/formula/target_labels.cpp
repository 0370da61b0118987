#include "core/formula/target_labels.hpp"

#include <fmt/ranges.h>

#include "core/base/across_ranks.hpp"
#include "core/base/option.hpp"
#include "core/formula/level_finder.hpp"
#include "talweg/error.hpp"

namespace talweg {
namespace {

struct TargetValues {
  std::vector<double> first;  ///< Up to three different ones, sorted.
  bool whole = true;
  Index rows = 0;

  void add(double value) {
    whole = whole && value == std::floor(value);
    if (first.size() < 3 && !std::ranges::contains(first, value)) first.push_back(value);
  }
};

TargetValues values_of_target(const Expression& target, const TrainingRows& rows) {
  TargetValues own;
  rows.for_each([&](const RowSelection& some, std::span<const double>) {
    own.rows += some.size();
    for (const double value : some.evaluate(target, {})) own.add(value);
  });
  Ranks* ranks = rows.table.ranks.get();
  TargetValues all{.whole = !on_any(ranks, !own.whole), .rows = total_of(ranks, own.rows)};
  for (const double value : joined(ranks, own.first)) all.add(value);
  std::ranges::sort(all.first);
  return all;
}

}  // namespace

Levels learn_labels(const Expression& target, const TrainingRows& rows) {
  constexpr Index kFewRows = 20;
  const TargetValues values = values_of_target(target, rows);
  if (target.kind != Expression::Kind::name)
    return values.whole ? numeric_levels({0, 1}) : Levels();

  const Column& column = rows.table.columns[rows.names.at(target.text)];
  const bool text = column.kind == ColumnKind::text;
  if (!column.fault.empty() && !(text && values.first.size() == 2)) throw InputError(column.fault);
  if (values.first.size() == 1) {
    if (!text && (values.first[0] == 0 || values.first[0] == 1)) return numeric_levels({0, 1});
    throw InputError(
        fmt::format("column {} has only one label, and logistic loss needs two", column.name));
  }
  if (!text && values.first.size() == 2) return numeric_levels(values.first);
  if (!values.whole) return {};
  Levels labels = rows.levels(column.name);
  if (values.rows > kFewRows && 2 * std::ssize(labels.names) > values.rows) {
    throw InputError(fmt::format(
        "column {} has {} different values in {} rows, too many to be the labels of logistic loss",
        column.name, labels.names.size(), values.rows));
  }
  return labels;
}

void choose_event(const std::string& event, const Expression& target, Levels& labels) {
  if (labels.names.size() != 2 || target.kind != Expression::Kind::name) {
    throw InputError(fmt::format("{} needs a target column of two labels, and {}", Option::event,
                                 spelt(Option::loss, "logistic")));
  }
  const std::optional<Index> place = LevelFinder(labels.names, true).find(event);
  if (!place) {
    throw InputError(fmt::format("{} is '{}', but the labels of column {} are {}", Option::event,
                                 event, target.text, fmt::join(labels.names, " and ")));
  }
  if (*place == 1) return;
  std::ranges::reverse(labels.names);
  std::ranges::reverse(labels.numbers);
}

}  // namespace talweg

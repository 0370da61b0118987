#include <fmt/format.h>

#include <cmath>
#include <set>

#include <Eigen/Core>
#include <algorithm>

#include "core/base/threads.hpp"
#include "core/table/cells.hpp"
#include "core/table/csv/piece.hpp"
#include "core/table/names.hpp"
#include "core/table/text_column.hpp"
#include "talweg/error.hpp"

namespace talweg {
namespace {

/// Writes each row's position in the texts that it returns.
std::vector<std::string> number_texts(const ColumnData& data, const MissingValues& missing,
                                      double* to) {
  TextSet texts;
  std::vector<double> numbers;
  numbers.reserve(data.texts.size());
  for (const std::string& text : data.texts)
    numbers.push_back(missing.has(trimmed(text)) && !data.category
                          ? NAN
                          : static_cast<double>(texts.add(trimmed(text))));
  for (const double value : data.values) {
    if (value >= 0 && value < static_cast<double>(std::ssize(numbers))) {
      *to++ = numbers[static_cast<Index>(value)];
    } else if (std::isnan(value) || data.texts.empty()) {
      *to++ = std::isnan(value) ? value : static_cast<double>(texts.add(fmt::format("{}", value)));
    } else {
      throw InputError(
          fmt::format("column {} points past its {} texts", data.name, numbers.size()));
    }
  }
  return {texts.texts().begin(), texts.texts().end()};
}

void copy_column(const ColumnData& data, ColumnUse use, const MissingValues& missing, TextColumn to,
                 Column& column, Table& table) {
  if (std::ssize(data.values) != table.rows)
    throw InputError(fmt::format("column {} has {} rows, but another has {}", data.name,
                                 data.values.size(), table.rows));
  const std::span values(to.values, table.rows);
  column.values = MatrixView::by_columns(to.values, table.rows, 1);
  column.kind = data.date ? ColumnKind::date : ColumnKind::number;
  if (data.date) column.unfit = "holds dates or times";
  if (!data.texts.empty() || use == ColumnUse::text) {
    to.texts = number_texts(data, missing, to.values);
    column.complete = std::ranges::none_of(values, [](double value) { return std::isnan(value); });
    interpret(std::move(to), data.category && use != ColumnUse::number ? ColumnUse::text : use, '.',
              column, table);
    return;
  }
  column.complete = true;
  constexpr Index kPart = 2048;
  for (Index first = 0; first < table.rows; first += kPart) {
    const auto from = Eigen::ArrayXd::Map(&data.values[first], std::min(kPart, table.rows - first));
    Eigen::ArrayXd::Map(&values[first], from.size()) = from;
    if (std::isfinite(from.sum()) && !missing.has_numbers()) continue;
    for (Index row = first; row < first + from.size(); ++row) {
      if (missing.has(values[row])) values[row] = NAN;
      if (!std::isfinite(values[row])) note_not_finite(values[row], row, column, table);
    }
  }
}

}  // namespace

Table make_table(std::span<const ColumnData> columns, const ReadOptions& options) {
  Table table{.place = [](Index row) { return fmt::format("row {}", row + 1); },
              .missing = options.missing,
              .threads = options.threads};
  std::vector<std::string> names;
  std::set<std::string_view> seen;
  for (const ColumnData& data : columns) {
    if (!seen.insert(data.name).second)
      throw InputError(
          fmt::format("two columns have the duplicate name '{}'; rename one", data.name));
    names.push_back(data.name);
  }
  const std::vector<ColumnUse> uses =
      options.select ? options.select(names) : std::vector(names.size(), ColumnUse::infer);
  for (std::size_t j = 0; j < columns.size(); ++j) {
    if (uses[j] != ColumnUse::skip)
      table.rows = std::max(table.rows, std::ssize(columns[j].values));
  }
  const auto store = std::make_shared<ColumnStore>(
      std::ssize(uses) - std::ranges::count(uses, ColumnUse::skip), table.rows, false);
  table.storage = store;
  table.columns.resize(columns.size());
  std::vector<double*> values(columns.size());
  Index next = 0;
  for (const bool last : {false, true}) {  // As in a file's table, so that predictors lie evenly.
    for (std::size_t j = 0; j < columns.size(); ++j) {
      if (uses[j] != ColumnUse::skip && (uses[j] >= ColumnUse::label) == last)
        values[j] = store->column(next++);
    }
  }
  const MissingValues missing(options.missing, '.');
  std::vector<std::vector<std::string>> notices(columns.size());
  const bool large = next * table.rows > 200'000;
  for_each_index(std::ssize(columns), large ? options.threads : 1, [&](Index j) {
    table.columns[j].name = columns[j].name;
    if (uses[j] == ColumnUse::skip) return;
    Table own{.rows = table.rows, .place = table.place};  // For its notices to keep their order.
    DateOrder order{};
    copy_column(columns[j], uses[j], missing, {*store, values[j], {}, order}, table.columns[j],
                own);
    notices[j] = std::move(own.notices);
  });
  for (const std::vector<std::string>& own : notices)
    std::ranges::copy(own, std::back_inserter(table.notices));
  return table;
}

}  // namespace talweg

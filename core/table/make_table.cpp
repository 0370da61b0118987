#include <fmt/format.h>

#include <cmath>
#include <set>

#include <algorithm>
#include "core/table/cells.hpp"
#include "core/table/names.hpp"
#include "core/table/piece.hpp"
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
    if (!std::isnan(value) && !data.texts.empty() &&
        !(value >= 0 && value < static_cast<double>(numbers.size()))) {
      throw InputError(
          fmt::format("column {} points past its {} texts", data.name, numbers.size()));
    }
    *to++ = std::isnan(value)    ? value
            : data.texts.empty() ? static_cast<double>(texts.add(fmt::format("{}", value)))
                                 : numbers[static_cast<std::size_t>(value)];
  }
  return {texts.texts().begin(), texts.texts().end()};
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
  const MissingValues missing(options.missing, '.');
  Index next = 0;
  for (const bool last : {false, true}) {  // As in a file's table, so that predictors lie evenly.
    for (std::size_t j = 0; j < columns.size(); ++j) {
      const ColumnData& data = columns[j];
      Column& column = table.columns[j];
      column.name = data.name;
      if (uses[j] == ColumnUse::skip || (uses[j] >= ColumnUse::label) != last) continue;
      if (std::ssize(data.values) != table.rows)
        throw InputError(fmt::format("column {} has {} rows, but another has {}", data.name,
                                     data.values.size(), table.rows));
      double* values = store->column(next++);
      column.values = MatrixView::by_columns(values, table.rows, 1);
      column.kind = data.date ? ColumnKind::date : ColumnKind::number;
      if (data.date) column.unfit = "holds dates or times";
      if (!data.texts.empty() || uses[j] == ColumnUse::text) {
        interpret({*store, values, number_texts(data, missing, values)},
                  data.category && uses[j] != ColumnUse::number ? ColumnUse::text : uses[j], '.',
                  column, table);
        continue;
      }
      column.complete = true;
      for (Index row = 0; row < table.rows; ++row) {
        values[row] = missing.has(data.values[row]) ? NAN : data.values[row];
        note_if_not_finite(values[row], row, column, table);
      }
    }
  }
  return table;
}

}  // namespace talweg

#include "core/table/identifiers.hpp"

#include <cmath>

#include "core/base/across_ranks.hpp"
#include "core/table/limits.hpp"
#include "core/table/names.hpp"
#include "core/table/stretches.hpp"
#include "talweg/backend/hashing.hpp"

namespace talweg {
namespace {

bool is_named_as_identifier(const std::string& name) {
  if (name.size() < 2 || folded(name.substr(name.size() - 2)) != "id") return false;
  const char before = name.size() > 2 ? name[name.size() - 3] : ' ';
  return before == ' ' || before == '_' ||
         (before >= 'a' && before <= 'z' && name[name.size() - 2] == 'I');
}

template <class Visit>
void for_each_number(const Table& table, const Column& column, Visit visit) {
  in_stretches(table, [&](Index first, Index count) {
    for (Index row = first; row < first + count; ++row) {
      if (const double value = column.values(row, 0); !std::isnan(value)) visit(value);
    }
  });
}

/// Each pass takes the values of one hash, so that they fit in memory.
bool has_repeats(const Table& table, const Column& column, Index count) {
  const double bytes = 8 * static_cast<double>(count);
  const auto passes = static_cast<std::uint64_t>(
      greatest_of(table.ranks.get(), std::ceil(4 * bytes / memory_budget(table.memory, bytes))));
  for (std::uint64_t pass = 0; pass < std::max<std::uint64_t>(passes, 1); ++pass) {
    std::vector<double> values;
    for_each_number(table, column, [&](double value) {
      // Longer numbers may be equal only because they were rounded.
      if (value < kFirstInexactInteger &&
          (passes < 2 || mixed(static_cast<std::uint64_t>(value)) % passes == pass))
        values.push_back(value);
    });
    values = joined(table.ranks.get(), std::move(values));
    std::ranges::sort(values);
    if (std::ranges::adjacent_find(values) != values.end()) return true;
  }
  return false;
}

}  // namespace

bool numbers_rows(const Table& table, const Column& column) {
  struct Sequence {
    Index count = 0;
    double first = 0;
    double last = -1;
    bool whole = true;
    bool rising = true;
  };
  Sequence own;
  for_each_number(table, column, [&](double value) {
    if (own.count++ == 0) own.first = value;
    own.whole = own.whole && value >= 0 && value == std::floor(value);
    own.rising = own.rising && value > own.last;
    own.last = value;
  });
  Sequence all;
  for (const Sequence& part : joined(table.ranks.get(), std::vector{own})) {
    if (part.count == 0) continue;
    all = {all.count + part.count, 0, part.last, all.whole && part.whole,
           all.rising && part.rising && part.first > all.last};
  }
  return all.count > 1 && all.whole && (all.rising || !has_repeats(table, column, all.count));
}

void mark_identifiers(Table& table) {
  for (Column& column : table.columns) {
    if (column.kind == ColumnKind::number && column.unfit.empty() &&
        is_named_as_identifier(column.name) && numbers_rows(table, column))
      column.unfit = "numbers the rows";
  }
}

}  // namespace talweg

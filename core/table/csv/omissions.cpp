#include "core/table/csv/omissions.hpp"

#include <fmt/format.h>

#include "core/base/across_ranks.hpp"

namespace talweg {

Omissions& Omissions::operator+=(const Omissions& later) {
  for (std::size_t kind = 0; kind < tallies_.size(); ++kind) {
    const Tally& tally = later.tallies_.at(kind);
    add(static_cast<Omission>(kind), [&] { return tally.first_place; }, tally.lines);
  }
  return *this;
}

void Omissions::report(Table& table) const {
  static constexpr std::array kNames{"row of units",  "blank line",
                                     "comment",       "repeat of the header",
                                     "row of totals", "note below the data"};
  static_assert(kNames.size() == std::tuple_size_v<decltype(tallies_)>);
  std::vector<std::string> notices;
  for (std::size_t kind = 0; kind < tallies_.size(); ++kind) {
    const Tally& own = tallies_.at(kind);
    const Index lines = total_of(table.ranks.get(), own.lines);
    if (lines == 0) continue;
    const std::vector<std::string> places =
        joined(table.ranks.get(),
               own.lines > 0 ? std::vector{own.first_place} : std::vector<std::string>());
    notices.push_back(fmt::format("{}: left out this {}{}", places.front(), kNames.at(kind),
                                  lines > 1 ? fmt::format(", and {} more", lines - 1) : ""));
    table.rows_dropped += lines;
  }
  table.notices.insert(table.notices.begin(), notices.begin(), notices.end());
}

}  // namespace talweg

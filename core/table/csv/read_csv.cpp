#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <deque>
#include <utility>

#include "core/base/memory.hpp"
#include "core/table/csv/assemble.hpp"
#include "core/table/csv/csv.hpp"
#include "core/table/csv/footer.hpp"
#include "talweg/error.hpp"
#include "talweg/ranks.hpp"

namespace talweg {

Table read_csv(std::vector<std::shared_ptr<Source>> sources, const ReadOptions& options) {
  std::deque<Layout> layouts;
  std::vector<std::string> notices;
  for (const std::shared_ptr<Source>& source : sources) {
    const Layout& layout = layouts.emplace_back(read_layout(*source, options));
    if (layout.names != layouts.front().names) {
      throw InputError(fmt::format("{} does not have the same columns, in the same order, as {}",
                                   layout.file, layouts.front().file));
    }
    notices.insert(notices.end(), layout.notices.begin(), layout.notices.end());
  }
  // One part of a table may be a header alone.
  for (Index k = std::ssize(layouts) - 1; k >= 0 && layouts.size() > 1; --k) {
    if (layouts[k].has_rows) continue;
    layouts.erase(layouts.begin() + k);
    sources.erase(sources.begin() + k);
  }
  require_rows(layouts.front());
  // A file of whole numbers says nothing of its decimal mark, so the files share one.
  if (std::ranges::any_of(layouts,
                          [](const Layout& layout) { return layout.syntax.decimal == ','; })) {
    for (Layout& layout : layouts) {
      if (layout.marks_decimals && layout.syntax.decimal != ',') {
        throw InputError(fmt::format(
            "{} has decimal points, and another of the files has decimal commas", layout.file));
      }
      layout.syntax.decimal = ',';
    }
  }
  const std::vector<ColumnUse> uses = uses_of(layouts.front(), options);

  // Ranks can start anywhere in plain files. Others must be read from the top, so each is one
  // rank's.
  Ranks* ranks = options.ranks.get();
  const bool plain =
      std::ranges::all_of(sources, [](const auto& source) { return !source->mapping().empty(); });
  double text_bytes = 0;
  for (const auto& source : sources)
    text_bytes +=
        source->mapping().empty() ? HUGE_VAL : static_cast<double>(source->mapping().size());
  const double budget = memory_budget(options.memory, 8 * text_bytes) /
                        (ranks != nullptr && !options.memory ? ranks->local_size() : 1);
  std::vector<Body> bodies;
  std::vector<Footer> footers;
  for (std::size_t k = 0; k < sources.size(); ++k) {
    if (ranks != nullptr && !plain &&
        std::cmp_not_equal(k * ranks->size() / sources.size(), ranks->rank()))
      continue;
    const std::string_view text =
        sources[k]->whole_within(budget / 8 / static_cast<double>(sources.size()));
    const Footer& footer = footers.emplace_back(footer_of(text, layouts[k], uses));
    bodies.push_back({&layouts[k], text.substr(0, footer.begin), layouts[k].first_line,
                      text_bytes > budget / 4 ? sources[k]->mapping() : ""});
  }
  // A piece's numbers can take four times the room of its text.
  const int threads = reading_threads(options);
  const auto piece_bytes = static_cast<std::size_t>(std::clamp(budget / 32 / threads, 4096.0, 4e6));
  std::vector<Piece> pieces =
      cut_into_pieces(bodies, piece_bytes, threads, plain ? ranks : nullptr);
  Omissions omissions;
  // Ranks that share a file all see its ends, so the first counts for them.
  for (std::size_t k = 0; k < bodies.size() && !(plain && ranks != nullptr && ranks->rank() > 0);
       ++k) {
    omissions += bodies[k].layout->omissions;
    footers[k].count(omissions, *bodies[k].layout, bodies[k].next_line);
  }
  Table table =
      assemble(layouts.front(), std::move(pieces), uses, options, Rows::data, budget, omissions);
  omissions.report(table);
  table.notices.insert(table.notices.begin(), notices.begin(), notices.end());
  return table;
}

}  // namespace talweg

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <deque>
#include <utility>

#include "core/base/memory.hpp"
#include "core/table/csv/assemble.hpp"
#include "core/table/npy.hpp"
#include "talweg/error.hpp"
#include "talweg/ranks.hpp"

namespace talweg {

Table read_table(const std::vector<std::string>& paths, const ReadOptions& options) {
  if (paths.empty()) throw InputError("name a file to read");
  if (options.ranks && std::ranges::count(paths, "-") > 0)
    throw InputError("ranks cannot share standard input; name a file");
  if (options.memory && !(*options.memory >= 65536))
    throw InputError("--memory must be at least 64K");
  std::vector<std::shared_ptr<Source>> sources;
  std::deque<Layout> layouts;

  std::vector<std::string> notices;
  for (const std::string& path : paths) {
    const auto& source = sources.emplace_back(std::make_shared<Source>(path, options.encoding));
    if (is_npy(*source)) {
      if (paths.size() > 1)
        throw InputError(fmt::format("{} is a .npy file, which must be read alone", path));
      return read_npy(source, options);
    }
    const Layout& layout = layouts.emplace_back(read_layout(*source, options));
    if (layout.names != layouts.front().names) {
      throw InputError(fmt::format("{} does not have the same columns, in the same order, as {}",
                                   layout.file, layouts.front().file));
    }

    notices.insert(notices.end(), layout.notices.begin(), layout.notices.end());
    if (layout.has_rows || (sources.size() == 1 && &path == &paths.back())) continue;
    // One part of a table may be a header alone.
    layouts.pop_back();
    sources.pop_back();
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
  for (std::size_t k = 0; k < sources.size(); ++k) {
    if (ranks != nullptr && !plain &&
        std::cmp_not_equal(k * ranks->size() / sources.size(), ranks->rank()))
      continue;
    const std::string_view text =
        sources[k]->whole_within(budget / 8 / static_cast<double>(sources.size()));
    bodies.push_back({&layouts[k], text, layouts[k].first_line,
                      text_bytes > budget / 4 ? sources[k]->mapping() : ""});
  }
  // A piece's numbers can take four times the room of its text.
  const int threads = reading_threads(options);
  const auto piece_bytes = static_cast<std::size_t>(std::clamp(budget / 32 / threads, 4096.0, 4e6));
  Table table = assemble(layouts.front(),
                         cut_into_pieces(bodies, piece_bytes, threads, plain ? ranks : nullptr),
                         uses, options, Rows::data, budget);
  table.notices.insert(table.notices.begin(), notices.begin(), notices.end());
  return table;
}

}  // namespace talweg

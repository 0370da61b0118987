#include <fmt/format.h>

#include <algorithm>
#include <deque>

#include <cmath>
#include <utility>
#include "core/memory.hpp"
#include "core/table/assemble.hpp"
#include "core/table/npy.hpp"
#include "talweg/error.hpp"
#include "talweg/ranks.hpp"

namespace talweg {
namespace {

std::vector<ColumnUse> uses_of(const Layout& layout, const ReadOptions& options) {
  if (!options.select) return {layout.names.size(), ColumnUse::infer};
  try {
    return options.select(layout.names);
  } catch (const InputError& error) {
    // A name is often missed because the file was not read as its owner expects.
    if (layout.header.empty() || layout.names.size() == 1) {
      throw InputError(fmt::format("{}\n({} was read as {})", error.what(), layout.file,
                                   layout.header.empty()
                                       ? "having no header; --header says that it has one"
                                       : "one column; --delimiter sets what separates its fields"));
    }
    throw;
  }
}

void require_rows(const Layout& layout) {
  if (!layout.has_rows)
    throw InputError(fmt::format("{} has a header but no rows of data", layout.file));
}

}  // namespace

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

void stream_table(const std::string& path, const ReadOptions& options,
                  const std::function<void(const Table&)>& consume) {
  const auto source = std::make_shared<Source>(path, options.encoding);
  if (is_npy(*source)) return consume(read_npy(source, options));
  Layout layout = read_layout(*source, options);
  require_rows(layout);
  const std::vector<ColumnUse> uses = uses_of(layout, options);
  constexpr std::size_t kWindow = std::size_t{8} << 20U;
  Index line = layout.first_line;
  for (std::size_t window = kWindow; !source->peek(1).empty();) {
    const std::string_view available = source->peek(window + 1);
    std::string_view text = available.substr(0, window);
    if (text.size() < available.size()) {
      const std::size_t end = record_end(text, layout.syntax, window / 2);
      text = text.substr(0, end == std::string_view::npos ? 0 : end + 1);
      if (text.empty() && window > 2 * kMaxRecordBytes) {
        throw InputError(fmt::format(
            "{}, line {}: a line is longer than the limit of 64 MiB, or a quote is never closed",
            layout.file, line));
      }
      window = text.empty() ? 2 * window : kWindow;
      if (text.empty()) continue;
    }
    const Body body{&layout, text, line, {}};
    std::vector<Piece> pieces =
        cut_into_pieces({&body, 1}, text.size(), reading_threads(options), nullptr);
    line = pieces.back().first_line + pieces.back().rows;
    Table table = assemble(layout, std::move(pieces), uses, options, Rows::all, HUGE_VAL);
    table.notices = std::exchange(layout.notices, {});
    consume(table);

    source->consume(text.size());
  }
}

}  // namespace talweg

#include <fmt/format.h>

#include <algorithm>
#include <deque>

#include "core/table/assemble.hpp"
#include "core/table/npy.hpp"
#include "talweg/error.hpp"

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
                                   layout.header.empty() ? "having no header; --header says that it has one"
                                                         : "one column; --delimiter sets what separates its fields"));
    }
    throw;
  }
}

}  // namespace

Table read_table(const std::vector<std::string>& paths, const ReadOptions& options) {
  if (paths.empty()) throw InputError("name a file to read");
  std::vector<std::shared_ptr<Source>> sources;
  std::deque<Layout> layouts;
  std::vector<Body> bodies;
  std::vector<std::string> notices;
  for (const std::string& path : paths) {
    const auto& source = sources.emplace_back(std::make_shared<Source>(path, options.encoding));
    if (is_npy(*source)) {
      if (paths.size() > 1) throw InputError(fmt::format("{} is a .npy file, which must be read alone", path));
      return read_npy(source, options);
    }
    const Layout& layout = layouts.emplace_back(read_layout(*source, options));
    if (layout.names != layouts.front().names) {
      throw InputError(fmt::format("{} does not have the same columns, in the same order, as {}", layout.file, layouts.front().file));
    }
    bodies.push_back({&layout, source->whole(), layout.first_line});
    notices.insert(notices.end(), layout.notices.begin(), layout.notices.end());
  }
  // A file of whole numbers says nothing of its decimal mark, so the files share one.
  if (std::ranges::any_of(layouts, [](const Layout& layout) { return layout.syntax.decimal == ','; })) {
    for (Layout& layout : layouts) {
      if (layout.marks_decimals && layout.syntax.decimal != ',') {
        throw InputError(fmt::format("{} has decimal points, and another of the files has decimal commas", layout.file));
      }
      layout.syntax.decimal = ',';
    }
  }
  Table table = assemble(bodies, uses_of(layouts.front(), options), options, Rows::data);
  table.notices.insert(table.notices.begin(), notices.begin(), notices.end());
  return table;
}

void stream_table(const std::string& path, const ReadOptions& options, const std::function<void(const Table&)>& consume) {
  const auto source = std::make_shared<Source>(path, options.encoding);
  if (is_npy(*source)) return consume(read_npy(source, options));
  Layout layout = read_layout(*source, options);
  const std::vector<ColumnUse> uses = uses_of(layout, options);
  constexpr std::size_t kWindow = std::size_t{8} << 20U;
  Index line = layout.first_line;
  for (std::size_t window = kWindow; !source->peek(1).empty();) {
    const std::string_view available = source->peek(window + 1);
    std::string_view text = available.substr(0, window);
    if (text.size() < available.size()) {
      text.remove_suffix(split_records(text, layout.syntax, window / 16).back().size());
      if (text.empty() && window > kMaxRecordBytes) {
        throw InputError(fmt::format("{}, line {}: a line is longer than the limit of 64 MiB, or a quote is never closed", layout.file, line));
      }
      window = text.empty() ? 2 * window : kWindow;
      if (text.empty()) continue;
    }
    const Body body{&layout, text, line};
    Table table = assemble({&body, 1}, uses, options, Rows::all);
    table.notices = std::exchange(layout.notices, {});
    consume(table);
    line += std::ranges::count(text, layout.syntax.newline);
    source->consume(text.size());
  }
}

}  // namespace talweg

#include "core/table/stream_table.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <set>
#include <utility>

#include "core/table/assemble.hpp"
#include "core/table/npy.hpp"
#include "core/table/scratch_file.hpp"
#include "talweg/error.hpp"

namespace talweg {
namespace {

// No cut depends on the count of threads, so no result does.
constexpr std::size_t kWindow = std::size_t{16} << 20U;
constexpr std::size_t kBytesForEachName = 4096;

/// Reads on until each column of dates has shown its order. Returns false if some has not.
bool find_date_orders(std::string_view text, std::string_view mapping,
                      std::span<const ColumnUse> uses, Layout& layout) {
  constexpr Index kSampledRows = 60;
  std::set<std::size_t> open;
  const char* released = text.data();
  FieldCursor cursor(text, layout.syntax);
  for (Index row = 0; !cursor.done() && (row < kSampledRows || !open.empty()); ++row) {
    const std::vector<std::string> fields = cursor.record();
    for (std::size_t j = 0; j < uses.size() && fields.size() >= uses.size(); ++j) {
      if (uses[j] == ColumnUse::skip || layout.date_orders[j] != DateOrder::unknown) continue;
      const std::optional<DateOrder> order = order_shown_by(fields[j]);
      if (!order) continue;
      layout.date_orders[j] = *order;
      open.erase(j);
      if (*order == DateOrder::unknown) open.insert(j);
    }
    if (std::cmp_greater(cursor.position() - released, kWindow))
      release_pages(mapping, {std::exchange(released, cursor.position()), cursor.position()});
  }
  return open.empty();
}

/// One piece alone may not tell whether 01/02/2024 has the day or the month first.
void settle_dates(Source& source, std::span<const ColumnUse> uses, Layout& layout) {
  layout.date_orders.assign(uses.size(), DateOrder::unknown);
  if (find_date_orders(source.peek(kWindow).substr(0, kWindow), {}, uses, layout)) return;
  const std::string_view whole = source.whole_within(kWindow);
  find_date_orders(whole, source.mapping(), uses, layout);
}

/// The source's next lines, about a window of them. With `carefully`, it reads all of them, so
/// that they do not end inside quotes.
std::string_view next_window(Source& source, const Layout& layout, Index line, bool carefully) {
  constexpr std::size_t kLeast = kWindow - kWindow / 8;
  for (std::size_t bytes = kWindow;; bytes *= 2) {
    const std::string_view available = source.peek(bytes + 1);
    if (available.size() <= bytes) return available;
    const std::string_view text = available.substr(0, bytes);

    const std::size_t end = carefully ? record_end(text, layout.syntax, kLeast)
                                      : text.find(layout.syntax.newline, kLeast);
    if (end != std::string_view::npos) return available.substr(0, end + 1);
    if (bytes - kLeast >= kMaxRecordBytes) {
      throw InputError(fmt::format(
          "{}, line {}: a line is longer than the limit of 64 MiB, or a quote is never closed",
          layout.file, line));
    }
  }
}

}  // namespace

void stream_in_parallel(const std::string& path, const ReadOptions& options, Index names,
                        const std::function<PieceFinish(const Table&)>& work) {
  const auto source = std::make_shared<Source>(path, options.encoding);
  if (is_npy(*source)) {
    const Table table = read_npy(source, options);
    return work(table)(table.notices);
  }
  Layout layout = read_layout(*source, options);
  require_rows(layout);
  const std::vector<ColumnUse> uses = uses_of(layout, options);
  settle_dates(*source, uses, layout);
  const int threads = reading_threads(options);

  ReadOptions alone = options;
  alone.threads = 1;
  // A notice is given once, though its example, in quotes, differs from piece to piece.
  std::set<std::string> noticed;
  const auto repeats = [&](const std::string& notice) {
    return !noticed.insert(notice.substr(0, notice.find(" '"))).second;
  };
  bool carefully = false;
  for (Index line = layout.first_line; !source->peek(1).empty();) {
    Body body{&layout, next_window(*source, layout, line, carefully), line, {}};
    body.least_piece_bytes =
        std::max(body.least_piece_bytes, kBytesForEachName * (names + uses.size()));
    std::vector<Piece> pieces = cut_into_pieces({&body, 1}, kWindow / 4, threads, nullptr);
    if (pieces.front().cut_carefully && !std::exchange(carefully, true)) continue;
    line = pieces.back().first_line + pieces.back().census.lines;
    std::vector<std::pair<std::vector<std::string>, PieceFinish>> done(pieces.size());
    for_each_piece(pieces, threads, [&](const Piece& piece) {
      const Table table = assemble(layout, {piece.unparsed()}, uses, alone, Rows::all, HUGE_VAL);
      done[&piece - pieces.data()] = {table.notices, work(table)};
    });
    for (auto& [notices, finish] : done) {
      std::erase_if(notices, repeats);
      notices.insert(notices.begin(), layout.notices.begin(), layout.notices.end());
      layout.notices.clear();
      finish(notices);
    }
    source->consume(body.text.size());
  }
}

void stream_table(const std::string& path, const ReadOptions& options,
                  const std::function<void(const Table&)>& consume) {
  stream_in_parallel(path, options, kMaxLevels, [&](const Table& piece) {
    return [&, table = piece](std::span<const std::string> notices) mutable {
      table.notices.assign(notices.begin(), notices.end());
      table.threads = options.threads;
      consume(table);
    };
  });
}

}  // namespace talweg

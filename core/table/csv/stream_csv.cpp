#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <set>
#include <utility>

#include "core/table/csv/assemble.hpp"
#include "core/table/csv/csv.hpp"
#include "core/table/csv/footer.hpp"
#include "talweg/error.hpp"

namespace talweg {
namespace {

// No cut depends on the count of threads, so no result does.
constexpr std::size_t kWindowBytes = std::size_t{16} << 20U;
constexpr std::size_t kBytesForEachName = 4096;

/// Goes through delimited text a window at a time. Threads share each window's pieces.
class Streamer {
 public:
  Streamer(Source& source, ReadOptions options, Index names)
      : source_(source),
        options_(std::move(options)),
        layout_(read_layout(source, options_)),
        threads_(reading_threads(options_)) {
    require_rows(layout_);
    uses_ = uses_of(layout_, options_);
    date_orders_.resize(uses_.size());
    least_piece_bytes_ = std::max(kLeastPieceBytes, kBytesForEachName * (names + uses_.size()));
    options_.threads = 1;
  }

  void run(const PieceVisitor& work) {
    struct Done {
      std::vector<std::string> notices;
      PieceFinish finish;
    };
    Omissions omissions = layout_.omissions;
    for (Index line = layout_.first_line; !source_.peek(1).empty();) {
      Window window = window_at(0, line);
      std::vector<Done> done(window.pieces.size());
      if (!read(window,
                [&](Index k, const Table& table) { done[k] = {table.notices, work(table)}; })) {
        look_ahead(window.bytes, window.next_line);
        continue;
      }
      for (const Piece& piece : window.pieces) omissions += piece.omissions;
      if (window.footer) {
        window.footer->count(omissions, layout_, window.next_line);
        Table left_out;
        omissions.report(left_out);
        std::ranges::move(left_out.notices, std::back_inserter(done.back().notices));
      }
      for (auto& [notices, finish] : done) finish(new_notices(std::move(notices)));
      line = window.next_line;
      source_.consume(window.bytes);
    }
  }

 private:
  struct Window {
    std::vector<Piece> pieces;  ///< At least one, though it may be empty.
    std::size_t bytes;
    Index next_line;
    std::optional<Footer> footer;  ///< Only the last has one.
  };

  /// Lines from `offset` bytes into what is left of the source.
  std::string_view lines_at(std::size_t offset, Index line) const {
    constexpr std::size_t kLeast = kWindowBytes - kWindowBytes / 8;
    for (std::size_t bytes = kWindowBytes;; bytes *= 2) {
      const std::string_view available = source_.peek(offset + bytes + 1).substr(offset);
      if (available.size() <= bytes) return available;
      const std::string_view text = available.substr(0, bytes);
      const std::size_t end = carefully_ ? record_end(text, layout_.syntax, kLeast)
                                         : text.find(layout_.syntax.newline, kLeast);
      if (end != std::string_view::npos) return text.substr(0, end + 1);
      if (bytes - kLeast >= kMaxRecordBytes) {
        throw InputError(fmt::format(
            "{}, line {}: a line is longer than the limit of 64 MiB, or a quote is never closed",
            layout_.file, line));
      }
    }
  }

  Window window_at(std::size_t offset, Index line) {
    const std::size_t bytes = lines_at(offset, line).size();
    const std::string_view available = source_.peek(offset + bytes + 1).substr(offset);
    const bool last = available.size() == bytes;
    const Footer footer = footer_of(available.substr(0, bytes), layout_, uses_);
    // Lines that could be a footer wait for the next window, which shows what follows them.
    Body body{&layout_, available.substr(0, last || footer.begin > 0 ? footer.begin : bytes), line,
              offset > 0 ? source_.mapping() : "", least_piece_bytes_};
    std::vector<Piece> pieces = cut_into_pieces({&body, 1}, kWindowBytes / 4, threads_, nullptr);
    if (pieces.empty())
      pieces.push_back({.layout = &layout_, .text = body.text, .first_line = line});
    if (pieces.front().cut_carefully && !std::exchange(carefully_, true))
      return window_at(offset, line);
    return {std::move(pieces), last ? bytes : body.text.size(), body.next_line,
            last ? std::optional(footer) : std::nullopt};
  }

  /// Returns false if the window showed something new of the order of some dates. Then only some
  /// of its pieces were visited.
  bool read(Window& window, const std::function<void(Index, const Table&)>& visit) {
    std::vector<std::vector<DateOrder>> shown(window.pieces.size(), date_orders_);
    for_each_piece(window.pieces, threads_, [&](Piece& piece) {
      const Index k = &piece - window.pieces.data();
      const Table table = assemble(layout_, {piece.unparsed()}, uses_, options_, Rows::all,
                                   HUGE_VAL, piece.omissions, shown[k]);
      if (shown[k] == date_orders_) visit(k, table);
    });
    const std::vector<DateOrder> before = date_orders_;
    for (const std::vector<DateOrder>& orders : shown) {
      for (std::size_t j = 0; j < orders.size(); ++j) {
        if (!settled(date_orders_[j])) date_orders_[j] = std::max(date_orders_[j], orders[j]);
      }
    }
    return date_orders_ == before;
  }

  /// Only a later date may tell whether 01/02/2024 has the day or the month first.
  void look_ahead(std::size_t offset, Index line) {
    while (std::ranges::count(date_orders_, DateOrder::ambiguous) > 0 &&
           offset < source_.whole_within(2 * kWindowBytes).size()) {
      Window window = window_at(offset, line);
      read(window, [](Index, const Table&) {});
      offset += window.bytes;
      line = window.next_line;
    }
  }

  /// A notice is given once, though its example, in quotes, differs from piece to piece.
  std::vector<std::string> new_notices(std::vector<std::string> notices) {
    std::erase_if(notices, [&](const std::string& notice) {
      return !noticed_.insert(notice.substr(0, notice.find(" '"))).second;
    });
    notices.insert(notices.begin(), layout_.notices.begin(), layout_.notices.end());
    layout_.notices.clear();
    return notices;
  }

  Source& source_;
  ReadOptions options_;  ///< For one piece.
  Layout layout_;
  int threads_;
  std::vector<ColumnUse> uses_;
  std::vector<DateOrder> date_orders_;
  std::size_t least_piece_bytes_ = 0;
  bool carefully_ = false;  ///< Some quote may run over the end of a line.
  std::set<std::string> noticed_;
};

}  // namespace

void stream_csv(Source& source, const ReadOptions& options, Index names, const PieceVisitor& work) {
  Streamer(source, options, names).run(work);
}

}  // namespace talweg

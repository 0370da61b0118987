// Each line has a target, and then index:value pairs. Pieces of the text are read twice, in
// parallel: once to count their rows and pairs, and once to put them in their places.

#include "core/table/libsvm.hpp"

#include <fast_float/fast_float.h>
#include <fmt/format.h>

#include <charconv>
#include <cmath>
#include <utility>

#include "core/base/across_ranks.hpp"
#include "core/base/memory.hpp"
#include "core/base/threads.hpp"
#include "core/table/column_store.hpp"
#include "core/table/names.hpp"
#include "talweg/design.hpp"
#include "talweg/error.hpp"

namespace talweg {
namespace {

/// The next word of a line, which is then consumed. Empty at its end, or at a comment. A ranking
/// file's qid:N is passed over.
std::string_view next_word(std::string_view& line) {
  const auto blank = [](char letter) { return letter == ' ' || letter == '\t' || letter == '\r'; };
  for (;;) {
    const auto* first = std::ranges::find_if_not(line, blank);
    const auto* end = std::find_if(first, line.end(),
                                   [&](char letter) { return blank(letter) || letter == '#'; });
    line = {end, line.end()};
    if (const std::string_view word(first, end); !word.starts_with("qid:")) return word;
  }
}

/// Calls visit(first word, the rest) for each line that has a word.
template <class Visit>
void for_each_record(std::string_view text, Visit visit) {
  while (!text.empty()) {
    std::string_view line = text.substr(0, text.find('\n'));
    text.remove_prefix(std::min(text.size(), line.size() + 1));
    if (const std::string_view word = next_word(line); !word.empty()) visit(word, line);
  }
}

bool read_finite(std::string_view word, double& value) {
  if (word.starts_with('+')) word.remove_prefix(1);
  const auto [end, error] = fast_float::from_chars(word.data(), word.data() + word.size(), value);
  return error == std::errc() && end == word.data() + word.size() && std::isfinite(value);
}

bool read_pair(std::string_view word, Index& index, double& value) {
  const char* last = word.data() + word.size();
  const auto [colon, error] = std::from_chars(word.data(), word.data() + word.size(), index);
  return error == std::errc() && index >= 0 && colon != last && *colon == ':' &&
         read_finite({colon + 1, last}, value);
}

struct LibsvmPiece {
  const Source* source;
  std::string_view whole;
  std::string_view text;
  Index rows = 0;
  Index entries = 0;
  Index first_row = 0;
  Index first_entry = 0;
  Index least_index = 1;
  Index most_index = 0;

  [[noreturn]] void fail(std::string_view word, std::string_view problem) const {
    throw InputError(fmt::format(
        "{}, line {}: '{:.40}' {}", source->name(),
        std::ranges::count(whole.substr(0, word.data() - whole.data()), '\n') + 1, word, problem));
  }
  void release() const { release_pages(source->mapping(), text); }
};

/// This rank's share of the files, cut between lines.
std::vector<LibsvmPiece> cut_libsvm(const std::vector<std::shared_ptr<Source>>& sources,
                                    const ReadOptions& options, double budget) {
  const std::size_t ranks = options.ranks ? options.ranks->size() : 1;
  const std::size_t rank = options.ranks ? options.ranks->rank() : 0;
  std::vector<LibsvmPiece> pieces;
  for (const std::shared_ptr<Source>& source : sources) {
    const std::string_view whole = source->whole_within(budget / 4);
    const std::size_t length = std::min<std::size_t>(whole.size() / (16 * ranks), 1 << 20);
    for (std::string_view rest = whole; !rest.empty();
         rest.remove_prefix(pieces.back().text.size()))
      pieces.push_back({source.get(), whole,
                        rest.substr(0, std::min(rest.find('\n', length), rest.size()) + 1)});
  }
  const auto at = [&](std::size_t share) {
    return pieces.begin() + static_cast<Index>(pieces.size() * share / ranks);
  };
  return {at(rank), at(rank + 1)};
}

void count_piece(LibsvmPiece& piece) {
  for_each_record(piece.text, [&](std::string_view, std::string_view rest) {
    ++piece.rows;
    for (std::string_view word = next_word(rest); !word.empty(); word = next_word(rest)) {
      if (word.starts_with('0') && word.find_first_not_of('0') == word.find(':'))
        piece.least_index = 0;
      ++piece.entries;
    }
  });
  piece.release();
}

/// The arrays of a compressed matrix, in memory or in scratch files.
struct LibsvmStore {
  LibsvmStore(Index rows, Index entries, bool on_disk)
      : by_row(2, rows + 1, on_disk),
        by_entry(1, entries, on_disk),
        indices(1, entries / 2 + 1, on_disk) {}

  double* targets() const { return by_row.column(0); }
  Index* starts() const { return reinterpret_cast<Index*>(by_row.column(1)); }
  double* values() const { return by_entry.column(0); }
  std::int32_t* places() const { return reinterpret_cast<std::int32_t*>(indices.column(0)); }

  void release(Index first_row, Index rows, Index first_entry, Index entries) const {
    by_entry.release(first_entry, entries);
    indices.release(first_entry / 2, entries / 2);
    by_row.release(first_row, rows);
  }

  ColumnStore by_row;
  ColumnStore by_entry;
  ColumnStore indices;
};

void convert_piece(LibsvmPiece& piece, Index first_index, const LibsvmStore& store) {
  Index row = piece.first_row;
  Index entry = piece.first_entry;
  for_each_record(piece.text, [&](std::string_view target, std::string_view rest) {
    if (!read_finite(target, store.targets()[row]))
      piece.fail(target, "is not a number, as a libsvm file's target must be");
    Index last = -1;
    for (std::string_view word = next_word(rest); !word.empty(); word = next_word(rest)) {
      Index index = 0;
      if (!read_pair(word, index, store.values()[entry]) || index < first_index)
        piece.fail(word, "is not an index and a finite number, such as 7:0.5");
      if (index <= last) piece.fail(word, "is out of order; the indices must rise along a line");
      if (index >= kMaxStoredTerms - 1)
        piece.fail(word, fmt::format("is beyond the limit of {} terms", kMaxStoredTerms));
      store.places()[entry++] = static_cast<std::int32_t>(index - first_index);
      last = index;
    }
    piece.most_index = std::max(piece.most_index, last);
    store.starts()[++row] = entry;
  });
  piece.release();
  store.release(piece.first_row, piece.rows, piece.first_entry, piece.entries);
}

}  // namespace

bool looks_like_libsvm(std::string_view head) {
  Index pairs = 0;
  bool others = false;
  // The head may end inside a word, and a fault further down is the reader's to report.
  for_each_record(head.substr(0, head.find_last_of(" \t\n")), [&](std::string_view target,
                                                                  std::string_view rest) {
    if (pairs > 0) return;
    double value = 0;
    others = others || !read_finite(target, value);
    for (auto word = next_word(rest); !word.empty(); word = next_word(rest), ++pairs) {
      Index index = 0;
      others = others || !read_pair(word, index, value);
    }
  });
  return pairs > 0 && !others;
}

Table read_libsvm(const std::vector<std::shared_ptr<Source>>& sources, const ReadOptions& options) {
  Ranks* ranks = options.ranks.get();
  const double budget = memory_budget(options.memory, HUGE_VAL);
  std::vector<LibsvmPiece> pieces = cut_libsvm(sources, options, budget);
  for_each_index(std::ssize(pieces), options.threads, [&](Index k) { count_piece(pieces[k]); });
  Index rows = 0;
  Index entries = 0;
  for (LibsvmPiece& piece : pieces) {
    piece.first_row = std::exchange(rows, rows + piece.rows);
    piece.first_entry = std::exchange(entries, entries + piece.entries);
  }
  const Index first_index =
      on_any(ranks, std::ranges::contains(pieces, 0, &LibsvmPiece::least_index)) ? 0 : 1;
  const bool large = 12 * static_cast<double>(entries + 4 * rows) > budget / 2;
  const auto store = std::make_shared<LibsvmStore>(rows, entries, large);
  store->starts()[0] = 0;
  for_each_index(std::ssize(pieces), options.threads,
                 [&](Index k) { convert_piece(pieces[k], first_index, *store); });
  Index most_index = first_index;
  for (const LibsvmPiece& piece : pieces) most_index = std::max(most_index, piece.most_index);
  most_index = static_cast<Index>(greatest_of(ranks, static_cast<double>(most_index)));

  const std::vector<Index> by_rank = joined(ranks, std::vector{rows});
  const Index before =
      std::reduce(by_rank.begin(), by_rank.begin() + (ranks != nullptr ? ranks->rank() : 0));
  Table table{
      .columns = {{"y", ColumnKind::number, MatrixView::by_columns(store->targets(), rows, 1),
                   true}},
      .rows = rows,
      .place = [file = sources.size() == 1 ? sources.front()->name() + ", " : "",
                before](Index row) { return fmt::format("{}row {}", file, before + row + 1); },
      .storage = store,
      .memory = large ? budget : options.memory,
      .threads = options.threads,
      .ranks = options.ranks,
      .features = MatrixView::compressed_rows(store->values(), store->places(), store->starts(),
                                              rows, most_index + 1 - first_index),
      .first_feature = first_index};
  if (large) {
    table.release = [store](Index first, Index count) {
      const Index* starts = store->starts();
      store->release(first, count, starts[first], starts[first + count] - starts[first]);
    };
  }
  for (const std::string& name : options.verbatim) {
    Column& column = table.columns[ColumnNames(table).at(name)];
    column.verbatim.clear();
    for (Index row = 0; row < rows; ++row)
      column.verbatim.push_back(fmt::format("{}", store->targets()[row]));
  }
  return table;
}

}  // namespace talweg

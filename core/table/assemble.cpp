#include "core/table/assemble.hpp"

#include <fmt/format.h>
#include <omp.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <utility>

#include "core/memory.hpp"
#include "core/table/names.hpp"
#include "core/table/piece.hpp"
#include "core/table/text_column.hpp"
#include "core/table/totals.hpp"
#include "talweg/backend/large_vector.hpp"
#include "talweg/error.hpp"

namespace talweg {
namespace {

using Action = ColumnPlan::Action;

/// Rows that stand on consecutive lines of one file.
struct Stretch {
  Index row;
  Index line;
  std::size_t file;
};

Index count_lines(std::string_view text, char newline) {
  Index lines = 0;
  for (std::size_t at = 0; (at = text.find(newline, at)) != std::string_view::npos; ++at) ++lines;
  return lines;
}

bool counts_upward(std::span<const double> values) {
  for (std::size_t i = 0; i < values.size(); ++i) {
    if (values[i] != std::floor(values[i]) || values[i] < 0) return false;
  }
  // Sorting or filtering a frame leaves its index in any order, but still without repeats.
  std::vector<double> sorted(values.begin(), values.end());
  if (!std::ranges::is_sorted(sorted)) std::ranges::sort(sorted);
  return std::ranges::adjacent_find(sorted) == sorted.end();
}

class Assembler {
 public:
  Assembler(std::span<const Body> bodies, std::span<const ColumnUse> uses, const ReadOptions& options, Rows wanted)
      : bodies_(bodies),
        layout_(*bodies.front().layout),
        uses_(uses),
        wanted_(wanted),
        missing_(options.missing, layout_.syntax.decimal),
        threads_(options.threads > 0 ? options.threads : omp_get_max_threads()),
        plans_(uses.size()) {
    for (std::size_t j = 0; j < uses.size(); ++j) {
      if (uses[j] != ColumnUse::skip) plans_[j].action = uses[j] == ColumnUse::text || layout_.mostly_words[j] ? Action::text : Action::number;
    }
    if (options.verbatim.empty()) return;
    const ColumnNames names(layout_.names);
    for (const std::string& name : options.verbatim) plans_[names.at(name)].verbatim = true;
  }

  Table run() {
    cut();
    parse();
    // A word among numbers is rare, and is judged beside all the column's other texts.
    bool words = false;
    for (const Piece& piece : pieces_) {
      for (const Index j : piece.word_columns) plans_[j].action = Action::text;
      words = words || !piece.word_columns.empty();
    }
    if (words) parse();
    join();
    if (wanted_ == Rows::data && !labelled_.empty()) drop_totals();
    describe_columns();
    return std::move(table_);
  }

 private:
  template <class Work>
  void for_each_piece(Work work) {
    std::exception_ptr failure;
#pragma omp parallel for schedule(dynamic) num_threads(threads_) if (pieces_.size() > 1)
    for (std::size_t k = 0; k < pieces_.size(); ++k) {
      try {
        work(pieces_[k]);
      } catch (...) {
#pragma omp critical
        failure = std::current_exception();
      }
    }
    if (failure) std::rethrow_exception(failure);
  }

  /// A piece has at most as many rows as lines, so each can write straight to its place.
  void cut() {
    for (const Body& body : bodies_) {
      const std::size_t bytes = std::clamp<std::size_t>(body.text.size() / 64, std::size_t{1} << 19U, std::size_t{1} << 23U);
      for (const std::string_view text : split_records(body.text, body.layout->syntax, bytes)) pieces_.push_back({body.layout, text});
    }
    for_each_piece([](Piece& piece) { piece.rows = count_lines(piece.text, piece.layout->syntax.newline); });
    auto body = bodies_.begin();
    Index line = body->first_line;
    for (Piece& piece : pieces_) {
      while (piece.layout != body->layout) line = (++body)->first_line;
      piece.first_line = line;
      piece.first_row = capacity_;
      line += piece.rows;
      // A row has at least a delimiter for each column, so short lines cannot claim much memory.
      const Index lines = piece.rows + (piece.text.ends_with(piece.layout->syntax.newline) ? 0 : 1);
      const Index named = std::max<Index>(1, std::ranges::count(layout_.unnamed, false));
      capacity_ += std::min(lines, std::ssize(piece.text) / named + 2);
    }
    const Index stored = std::ranges::count_if(plans_, [](const ColumnPlan& plan) { return plan.action != Action::skip; });
    require_memory(8.0 * static_cast<double>(stored) * static_cast<double>(capacity_), layout_.file);
    const std::shared_ptr<double[]> storage(new double[stored * capacity_]);
    prefer_huge_pages(storage.get(), sizeof(double) * stored * capacity_);
    table_.storage = storage;
    // The column that is asked for as numbers, which is the target, goes last. The predictors then
    // lie evenly, and a design can use them where they are.
    double* next = storage.get();
    for (const bool last : {false, true}) {
      for (std::size_t j = 0; j < plans_.size(); ++j) {
        if (plans_[j].action == Action::skip || (uses_[j] == ColumnUse::number) != last) continue;
        plans_[j].values = std::exchange(next, next + capacity_);
      }
    }
  }

  void parse() {
    for_each_piece([&](Piece& piece) { parse_piece(piece, plans_, missing_, wanted_ == Rows::all); });
    for (const Piece& piece : pieces_) {
      if (!piece.error.empty()) throw InputError(piece.error);
    }
  }

  /// Closes the gaps between pieces, and numbers each column's texts across them all.
  void join() {
    table_.columns.resize(plans_.size());
    for (Column& column : table_.columns) column.complete = true;
    std::map<Index, TextSet> texts;
    for (Piece& piece : pieces_) {
      const auto file = static_cast<std::size_t>(std::ranges::find(bodies_, piece.layout, &Body::layout) - bodies_.begin());
      stretches_.push_back({table_.rows, piece.first_line, file});
      for (const auto& [row, line] : piece.line_jumps) stretches_.push_back({table_.rows + row, piece.first_line + line, file});
      for (const Index row : piece.labelled_rows) labelled_.push_back(table_.rows + row);
      for (const Index j : piece.gap_columns) table_.columns[j].complete = false;
      for (auto& [j, fields] : piece.verbatim) std::ranges::move(fields, std::back_inserter(table_.columns[j].verbatim));
      for (const auto& [j, own] : piece.texts) {
        std::vector<double> numbers;
        for (const std::string& text : own.texts()) numbers.push_back(static_cast<double>(texts[j].add(text)));
        for (double& value : std::span(plans_[j].values + piece.first_row, piece.rows)) {
          if (!std::isnan(value)) value = numbers[static_cast<std::size_t>(value)];
        }
      }
      move_rows(piece.first_row, piece.rows, table_.rows);
      table_.rows += piece.rows;
    }
    for (const auto& [j, all] : texts) texts_[j].assign(all.texts().begin(), all.texts().end());
    set_places({});
  }

  void move_rows(Index from, Index count, Index to) const {
    for (const ColumnPlan& plan : plans_) {
      if (plan.values != nullptr && from != to) std::copy_n(plan.values + from, count, plan.values + to);
    }
  }

  void set_places(std::vector<Index> dropped) {
    std::vector<std::string> files;
    for (const Body& body : bodies_) files.push_back(body.layout->file);
    table_.place = [stretches = stretches_, files = std::move(files), dropped = std::move(dropped)](Index row) {
      for (const Index gone : dropped) row += gone <= row ? 1 : 0;
      const Stretch& stretch = *std::prev(std::ranges::upper_bound(stretches, row, {}, &Stretch::row));
      return fmt::format("{}, line {}", files[stretch.file], stretch.line + row - stretch.row);
    };
  }

  void drop_totals() {
    std::vector<NumberAt> columns;
    for (Index j = 0; j < std::ssize(plans_); ++j) {
      const double* values = plans_[j].values;
      if (plans_[j].action == Action::number) columns.emplace_back([values](Index row) { return values[row]; });
      if (plans_[j].action != Action::text) continue;
      std::vector<double> numbers;
      for (const std::string& text : texts_[j]) numbers.push_back(parse_number(text, layout_.syntax.decimal).value_or(NAN));
      columns.emplace_back([values, numbers = std::move(numbers)](Index row) {
        return std::isnan(values[row]) ? values[row] : numbers[static_cast<std::size_t>(values[row])];
      });
    }
    std::vector<Index> totals = rows_of_totals(labelled_, columns, table_.rows);
    if (totals.empty() || std::ssize(totals) == table_.rows) return;
    table_.notices.push_back(fmt::format("{}: left out this row of totals{}", table_.place(totals.front()),
                                         totals.size() > 1 ? fmt::format(", and {} more", totals.size() - 1) : ""));
    for (Index k = 0; k < std::ssize(totals); ++k) {
      const Index end = k + 1 < std::ssize(totals) ? totals[k + 1] : table_.rows;
      move_rows(totals[k] + 1, end - totals[k] - 1, totals[k] - k);
      for (Column& column : table_.columns) {
        if (!column.verbatim.empty()) column.verbatim.erase(column.verbatim.begin() + totals[k] - k);
      }
    }
    table_.rows -= std::ssize(totals);
    set_places(std::move(totals));
  }

  void describe_columns() {
    for (Index j = 0; j < std::ssize(plans_); ++j) {
      Column& column = table_.columns[j];
      column.name = layout_.names[j];
      if (plans_[j].action == Action::skip) continue;
      const std::span<double> values(plans_[j].values, table_.rows);
      column.values = MatrixView::by_columns(values.data(), table_.rows, 1);
      column.kind = ColumnKind::number;
      if (plans_[j].action == Action::text) interpret({values, std::move(texts_[j])}, uses_[j], layout_.syntax.decimal, column, table_);
      if (!column.complete && std::ranges::all_of(values, [](double value) { return std::isnan(value); })) {
        column.unfit = "is empty";
        if (layout_.unnamed[j]) column.kind = ColumnKind::unread;
      } else if (layout_.unnamed[j] && column.kind == ColumnKind::number && counts_upward(values)) {
        column.unfit = "has no name, and numbers the rows";
      }
    }
  }

  std::span<const Body> bodies_;
  const Layout& layout_;
  std::span<const ColumnUse> uses_;
  Rows wanted_;
  MissingValues missing_;
  int threads_;
  std::vector<ColumnPlan> plans_;
  std::vector<Piece> pieces_;
  Index capacity_ = 0;
  std::vector<Stretch> stretches_;
  std::vector<Index> labelled_;
  std::map<Index, std::vector<std::string>> texts_;
  Table table_;
};

}  // namespace

Table assemble(std::span<const Body> bodies, std::span<const ColumnUse> uses, const ReadOptions& options, Rows wanted) {
  return Assembler(bodies, uses, options, wanted).run();
}

}  // namespace talweg

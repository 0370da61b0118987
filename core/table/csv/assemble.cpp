#include "core/table/csv/assemble.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <mutex>
#include <utility>

#include "core/base/across_ranks.hpp"
#include "core/table/csv/totals.hpp"
#include "core/table/identifiers.hpp"
#include "core/table/names.hpp"
#include "core/table/text_column.hpp"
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

class Assembler {
 public:
  Assembler(const Layout& layout, std::vector<Piece> pieces, std::span<const ColumnUse> uses,
            const ReadOptions& options, Rows wanted, std::span<DateOrder> date_orders)
      : layout_(layout),
        uses_(uses),
        wanted_(wanted),
        date_orders_(date_orders),
        missing_(options.missing, layout.syntax.decimal, options.not_missing),
        threads_(reading_threads(options)),
        ranks_(options.ranks.get()),
        plans_(uses.size()),
        pieces_(std::move(pieces)) {
    table_.missing = options.missing;
    table_.not_missing = options.not_missing;
    table_.memory = options.memory;
    table_.threads = options.threads;
    table_.ranks = options.ranks;
    table_.columns.resize(uses.size());
    for (std::size_t j = 0; j < uses.size(); ++j) {
      const bool text = uses[j] == ColumnUse::category || uses[j] >= ColumnUse::text;
      if (uses[j] != ColumnUse::skip)
        plans_[j].action = text || layout.mostly_words[j] ? Action::text : Action::number;
    }
    if (options.verbatim.empty()) return;
    const ColumnNames names(layout.names);
    for (const std::string& name : options.verbatim) plans_[names.at(name)].verbatim = true;
  }

  Table run(double budget, Omissions& omissions) {
    allocate(budget);
    parse();
    if (const bool words = turn_words_to_text(); turn_marks_to_text() || words) parse();
    join();
    for (const Piece& piece : pieces_) omissions += piece.omissions;
    const bool labelled = std::ranges::any_of(
        pieces_, [](const Piece& piece) { return !piece.labelled_rows.empty(); });
    if (wanted_ == Rows::data && on_any(ranks_, labelled)) drop_totals(omissions);
    for (Index j = 0; j < std::ssize(plans_); ++j) describe_column(j);
    return std::move(table_);
  }

 private:
  /// A piece has at most as many rows as lines, so each can write straight to its place.
  void allocate(double budget) {
    // A row has at least a delimiter for each column, so short lines cannot claim much memory.
    const Index named = std::max<Index>(1, std::ranges::count(layout_.unnamed, false));
    for (Piece& piece : pieces_) {
      piece.capacity = std::min(piece.capacity, std::ssize(piece.text) / named + 2);
      piece.first_row = std::exchange(capacity_, capacity_ + piece.capacity);
    }
    const ColumnPlaces places = allocate_columns(table_, uses_, capacity_, budget);
    store_ = places.store;
    for (std::size_t j = 0; j < plans_.size(); ++j) plans_[j].values = places.values[j];
  }

  void parse() {
    texts_.clear();
    for_each_piece(pieces_, threads_, [&](Piece& piece) {
      std::vector<ColumnPlan> plans = plans_;
      thread_local std::vector<double> buffer;
      buffer.resize(store_->on_disk()
                        ? piece.capacity * std::ranges::count_if(plans, &ColumnPlan::values)
                        : 0);
      Index next = 0;
      for (ColumnPlan& plan : plans) {
        if (plan.values != nullptr)
          plan.values =
              store_->on_disk() ? &buffer[next++ * piece.capacity] : plan.values + piece.first_row;
      }
      parse_piece(piece, plans, missing_);
      for (const auto& [j, own] : std::exchange(piece.texts, {}))
        share_texts(j, own, {plans[j].values, plans[j].values + piece.rows});
      for (std::size_t j = 0; j < plans.size() && store_->on_disk(); ++j) {
        if (plans[j].values != nullptr)
          store_->write(plans_[j].values + piece.first_row,
                        {plans[j].values, plans[j].values + piece.rows});
      }
    });
  }

  /// From a piece's own numbers for its texts to the whole column's.
  void share_texts(Index column, const TextSet& own, std::span<double> values) {
    // Only dates need every text, and they are used only if they are named.
    const bool bounded = uses_[column] == ColumnUse::other ||
                         (store_->on_disk() && uses_[column] != ColumnUse::category);
    std::unique_lock lock(texts_mutex_);
    const std::vector<double> numbers = texts_[column].add_all(own.texts(), bounded);
    lock.unlock();
    renumber(values, numbers);
  }

  bool has_number(const ColumnPlan& plan) const {
    return std::ranges::any_of(pieces_, [&](const Piece& piece) {
      const std::span<const double> values(plan.values + piece.first_row, piece.rows);
      const bool found =
          std::ranges::any_of(values, [](double value) { return !std::isnan(value); });
      store_->release(values);
      return found;
    });
  }

  /// Marks with no number among them, such as ratings in stars, are levels.
  bool turn_marks_to_text() {
    std::vector<Index> marks(plans_.size());
    for (const Piece& piece : pieces_) {
      for (const Index j : piece.marked_columns) ++marks[j];
    }
    marks = added(ranks_, std::move(marks));
    bool again = false;
    for (std::size_t j = 0; j < plans_.size(); ++j) {
      if (marks[j] == 0 || plans_[j].action != Action::number ||
          on_any(ranks_, has_number(plans_[j])))
        continue;
      plans_[j].action = Action::text;
      again = true;
    }
    return again;
  }

  /// A word among numbers is judged beside all the column's other texts, unless the column is so
  /// long and varied that it can only be a stray one. Returns true if any must be read again.
  bool turn_words_to_text() {
    std::vector<Index> counts(2 * plans_.size());
    for (const Piece& piece : pieces_) {
      for (const Word& word : piece.words) ++counts[word.column];
    }
    for (std::size_t j = 0;
         j < plans_.size() && !pieces_.empty() && capacity_ > kMaxGuessedLevels / 2; ++j) {
      if (counts[j] == 0) continue;
      std::vector<double> first(plans_[j].values,
                                plans_[j].values + std::min<Index>(pieces_.front().rows, 1000));
      std::erase_if(first, [](double value) { return std::isnan(value); });
      std::ranges::sort(first);
      counts[plans_.size() + j] =
          2 * (std::unique(first.begin(), first.end()) - first.begin()) > std::ssize(first) ? 1 : 0;
    }
    counts = added(ranks_, std::move(counts));
    bool again = false;
    for (std::size_t j = 0; j < plans_.size(); ++j) {
      if (counts[j] == 0 || (counts[j] < kWordsKept && counts[plans_.size() + j] > 0)) continue;
      plans_[j].action = Action::text;
      again = true;
    }
    return again;
  }

  /// Closes the gaps between pieces.
  void join() {
    for (Column& column : table_.columns) column.complete = true;
    for (Piece& piece : pieces_) {
      if (files_.empty() || files_.back() != piece.layout->file)
        files_.push_back(piece.layout->file);
      stretches_.push_back({table_.rows, piece.first_line, files_.size() - 1});
      for (const auto& [row, line] : piece.line_jumps)
        stretches_.push_back({table_.rows + row, piece.first_line + line, files_.size() - 1});
      for (const auto& [j, counts] : piece.signs) {
        for (const auto& [sign, count] : counts) signs_[j][sign] += count;
      }
      for (const Word& word : piece.words)
        strays_.push_back({word.column, table_.rows + word.row, word.text});
      for (const Index j : piece.gap_columns) table_.columns[j].complete = false;
      for (auto& [j, fields] : piece.verbatim)
        std::ranges::move(fields, std::back_inserter(table_.columns[j].verbatim));
      move_rows(piece.first_row, piece.rows, table_.rows);
      table_.rows += piece.rows;
    }
    set_places({});
    place_as_read_ = table_.place;
  }

  void move_rows(Index from, Index rows, Index to) const {
    for (const ColumnPlan& plan : plans_) {
      if (plan.values == nullptr || from == to) continue;
      store_->scan(plan.values + from, rows, [&](Index first, Index count) {
        double* moved = plan.values + to + first;
        store_->release({moved, std::copy_n(plan.values + from + first, count, moved)});
      });
    }
  }

  void set_places(std::vector<Index> dropped) {
    table_.place = [stretches = stretches_, files = files_,
                    dropped = std::move(dropped)](Index row) {
      for (const Index gone : dropped) row += gone <= row ? 1 : 0;
      const Stretch& stretch =
          *std::prev(std::ranges::upper_bound(stretches, row, {}, &Stretch::row));
      return fmt::format("{}, line {}", files[stretch.file], stretch.line + row - stretch.row);
    };
  }

  void drop_totals(Omissions& omissions) {
    Totals found = find_totals(layout_, pieces_, missing_, threads_, ranks_);
    const std::vector<std::string> doubts =
        joined(ranks_, found.doubted ? std::vector{table_.place(*found.doubted)}
                                     : std::vector<std::string>());
    if (!doubts.empty()) {
      table_.notices.push_back(
          doubts.front() + ": kept as data the rows with this label, which do not all hold sums");
    }
    std::vector<Index>& totals = found.rows;
    omissions.add(
        Omission::total, [&] { return table_.place(totals.front()); }, std::ssize(totals));
    for (Index k = 0; k < std::ssize(totals); ++k) {
      const Index end = k + 1 < std::ssize(totals) ? totals[k + 1] : table_.rows;
      move_rows(totals[k] + 1, end - totals[k] - 1, totals[k] - k);
      for (Column& column : table_.columns) {
        if (!column.verbatim.empty())
          column.verbatim.erase(column.verbatim.begin() + totals[k] - k);
      }
    }
    std::erase_if(strays_,
                  [&](const Word& word) { return std::ranges::binary_search(totals, word.row); });
    table_.rows -= std::ssize(totals);
    set_places(std::move(totals));
  }

  /// Whether test(values) holds for all of a column, on all ranks.
  template <class Test>
  bool holds_throughout(const double* values, Test test) const {
    bool holds = true;
    store_->scan(values, table_.rows, [&](Index first, Index count) {
      holds = holds && test(std::span(values + first, count));
    });
    return !on_any(ranks_, !holds);
  }

  void describe_column(Index j) {
    Column& column = table_.columns[j];
    column.name = layout_.names[j];
    if (plans_[j].action == Action::skip) return;
    double* values = plans_[j].values;
    column.values = MatrixView::by_columns(values, table_.rows, 1);
    column.kind = ColumnKind::number;
    if (plans_[j].action == Action::text) {
      DateOrder own_order{};
      interpret(
          {*store_, values, texts_[j].list(), date_orders_.empty() ? own_order : date_orders_[j]},
          uses_[j], layout_.syntax.decimal, column, table_);
    } else if (const auto stray = std::ranges::find(strays_, j, &Word::column);
               stray != strays_.end()) {
      column.complete = false;
      column.fault = stray_word_fault(place_as_read_(stray->row), column.name, stray->text,
                                      layout_.syntax.decimal);
    }
    if (plans_[j].action == Action::number) note_signs(signs_[j], *store_, column, table_);
    if (holds_throughout(values, [](auto part) {
          return std::ranges::all_of(part, [](double value) { return std::isnan(value); });
        })) {
      column.unfit = "is empty";
      if (layout_.unnamed[j] && uses_[j] == ColumnUse::other) column.kind = ColumnKind::unread;
    } else if (layout_.unnamed[j] && column.kind == ColumnKind::number &&
               numbers_rows(table_, column)) {
      column.unfit = "has no name, and numbers the rows";
    }
  }

  const Layout& layout_;
  std::span<const ColumnUse> uses_;
  Rows wanted_;
  std::span<DateOrder> date_orders_;
  MissingValues missing_;
  int threads_;
  Ranks* ranks_;
  std::vector<ColumnPlan> plans_;
  std::vector<Piece> pieces_;
  std::shared_ptr<ColumnStore> store_;
  Index capacity_ = 0;
  std::vector<std::string> files_;
  std::vector<Stretch> stretches_;
  std::function<std::string(Index)> place_as_read_;
  std::map<Index, SignCounts> signs_;
  std::vector<Word> strays_;
  std::mutex texts_mutex_;
  std::map<Index, TextSet> texts_;
  Table table_;
};

}  // namespace

Table assemble(const Layout& layout, std::vector<Piece> pieces, std::span<const ColumnUse> uses,
               const ReadOptions& options, Rows wanted, double budget, Omissions& omissions,
               std::span<DateOrder> date_orders) {
  return Assembler(layout, std::move(pieces), uses, options, wanted, date_orders)
      .run(budget, omissions);
}

}  // namespace talweg

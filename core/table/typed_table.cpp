#include "core/table/typed_table.hpp"

#include <fmt/format.h>

#include <Eigen/Core>
#include <algorithm>
#include <cmath>
#include <mutex>
#include <numeric>
#include <unordered_set>

#include "core/base/across_ranks.hpp"
#include "core/base/threads.hpp"
#include "core/table/cells.hpp"
#include "core/table/names.hpp"
#include "talweg/error.hpp"

namespace talweg {
namespace {

/// A sum is finite only if all its terms are, and is quicker to find than each.
bool is_all_finite(const MatrixView& column) {
  return column.visit([&]<class T>(const T* values) {
    return std::isfinite(Eigen::Array<T, Eigen::Dynamic, 1>::Map(values, column.rows).sum());
  });
}

class TypedTableMaker {
 public:
  TypedTableMaker(std::shared_ptr<const TypedSource> source, const Selection& selection,
                  BatchRange batches, const ReadOptions& options)
      : source_(std::move(source)),
        selection_(selection),
        batches_(batches),
        missing_(options.missing, '.'),
        table_{.columns = std::vector<Column>(selection.names.size()),
               .missing = options.missing,
               .memory = options.memory,
               .threads = options.threads,
               .ranks = options.ranks} {
    const std::vector<Index> rows = source_->batch_rows();
    const Index above = std::reduce(rows.begin(), rows.begin() + batches.first);
    for (Index k = 0; k < batches.count; ++k)
      starts_.push_back(starts_.back() + rows[batches.first + k]);
    table_.rows = starts_.back();
    table_.place = [place = source_->places(), above](Index row) { return place(above + row); };
    whole_ = batches.count == std::ssize(rows);
  }

  Table run(double budget) {
    plan(budget);
    const Index columns = std::ssize(parts_);
    const int threads = columns * table_.rows > 200'000 ? table_.threads : 1;
    for_each_index(columns * batches_.count, threads,
                   [&](Index task) { read(parts_[task / batches_.count], task % batches_.count); });
    for (Part& part : parts_) {
      if (part.use != ColumnUse::category || !part.type.long_integers || part.as_text) continue;
      // Codes that a double cannot tell apart are read again, digit by digit.
      part.as_text = on_any(table_.ranks.get(), part.inexact);
      for_each_index(part.as_text ? batches_.count : 0, threads,
                     [&](Index batch) { read(part, batch); });
    }
    // Ranks exchange each column's texts, which they must do in step.
    for_each_index(columns, table_.ranks ? 1 : threads, [&](Index k) { describe(parts_[k]); });
    for (Part& part : parts_) std::ranges::move(part.notices, std::back_inserter(table_.notices));
    for (Index j = 0; j < std::ssize(table_.columns); ++j) {
      if (selection_.verbatim[j]) keep_verbatim(j);
    }
    return std::move(table_);
  }

 private:
  /// A column that is being read.
  struct Part {
    Index column;
    ColumnUse use;
    ColumnType type;
    bool as_text;
    double* values = nullptr;  ///< Null if it is borrowed.
    TextSet texts;
    std::map<Index, std::vector<std::string>> orders;  ///< As each batch declares it.
    bool gaps = false;
    bool inexact = false;  ///< A category has a number beyond 2⁵³.
    Index first_infinite = std::numeric_limits<Index>::max();
    std::vector<std::string> notices;
  };

  void plan(double budget) {
    std::vector<ColumnUse> stored = selection_.uses;
    bool borrows = false;
    for (Index j = 0; j < std::ssize(stored); ++j) {
      Column& column = table_.columns[j];
      column.name = selection_.names[j];
      const ColumnUse use = stored[j];
      if (use == ColumnUse::skip) continue;
      const ColumnType type = source_->type(j);
      const bool as_text = type.kind == ColumnKind::text || use >= ColumnUse::text ||
                           (use == ColumnUse::category && type.fractions);
      parts_.push_back({j, use, type, as_text});
      const std::optional<MatrixView> view =
          whole_ && !as_text && !missing_.has_numbers() ? source_->borrow(j) : std::nullopt;
      if (!view) continue;
      column.values = *view;
      stored[j] = ColumnUse::skip;
      borrows = true;
    }
    const ColumnPlaces places = allocate_columns(table_, stored, table_.rows, budget);
    store_ = places.store;
    if (borrows)
      table_.storage =
          std::make_shared<std::pair<decltype(store_), decltype(source_)>>(store_, source_);
    for (Part& part : parts_) {
      if (stored[part.column] == ColumnUse::skip) continue;
      part.values = places.values[part.column];
      table_.columns[part.column].values = MatrixView::by_columns(part.values, table_.rows, 1);
    }
  }

  std::vector<std::string> write_texts(Index column, const ColumnType& type, Index batch,
                                       std::span<double> values) const {
    std::vector<std::string> texts = source_->write(batches_.first + batch, column, true, values);
    if (type.kind == ColumnKind::text || type.long_integers) return texts;
    return spell_numbers(values, type.form);
  }

  void read(Part& part, Index batch) {
    const Index first = starts_[batch];
    const Index count = starts_[batch + 1] - first;
    if (part.values == nullptr) return check(part, first, count);
    const std::span<double> values(part.values + first, count);
    if (part.as_text) {
      read_texts(part, batch, values);
    } else {
      source_->write(batches_.first + batch, part.column, false, values);
      if (part.use == ColumnUse::category &&
          std::ranges::any_of(values, [](double value) { return std::abs(value) >= 0x1p53; })) {
        const std::lock_guard lock(mutex_);
        part.inexact = true;
      }
      if (missing_.has_numbers())
        std::ranges::replace_if(values, [&](double value) { return missing_.has(value); }, NAN);
    }
    check(part, first, count);
    store_->release(values);
  }

  void read_texts(Part& part, Index batch, std::span<double> values) {
    std::vector<std::string> texts = write_texts(part.column, part.type, batch, values);
    std::unique_lock lock(mutex_);
    std::vector<double> numbers =
        part.texts.add_all(texts, part.use == ColumnUse::other ||
                                      (store_->on_disk() && part.use != ColumnUse::category));
    if (part.type.ordered) part.orders[batch] = texts;
    lock.unlock();
    for (std::size_t k = 0; k < texts.size() && !table_.missing.empty(); ++k) {
      if (missing_.has_extra(texts[k]) || missing_.has(parse_number(texts[k], '.').value_or(NAN)))
        numbers[k] = NAN;
    }
    renumber(values, numbers);
  }

  void check(Part& part, Index first, Index count) {
    const MatrixView values = table_.columns[part.column].values.slice(first, count);
    if (is_all_finite(values)) return;
    bool gaps = false;
    Index infinite = std::numeric_limits<Index>::max();
    for (Index row = count - 1; row >= 0; --row) {
      gaps = gaps || std::isnan(values(row, 0));
      if (std::isinf(values(row, 0))) infinite = first + row;
    }
    const std::lock_guard lock(mutex_);
    part.gaps = part.gaps || gaps;
    part.first_infinite = std::min(part.first_infinite, infinite);
  }

  void describe(Part& part) {
    Column& column = table_.columns[part.column];
    const ColumnType& type = part.type;
    column.kind = type.kind;
    column.complete = !part.gaps;
    column.input_precision = type.precision;
    if (part.as_text) {
      interpret_texts(part);
    } else {
      column.notation.form = type.form;
      if (type.kind == ColumnKind::date) column.unfit = "holds dates or times";
      if (part.first_infinite < table_.rows)
        note_not_finite(HUGE_VAL, part.first_infinite, column, table_);
    }
    if (!type.unfit.empty()) column.unfit = type.unfit;
    if (!type.readable) column.fault = fmt::format("column {} {}", column.name, type.unfit);
  }

  void interpret_texts(Part& part) {
    TextSet order;
    for (const auto& entry : part.orders) order.add_all(entry.second, false);
    // Long integers were spelt out only to tell them apart, so they are read as a file's are.
    const TextOrigin origin = part.type.category                   ? TextOrigin::category
                              : part.type.kind == ColumnKind::text ? TextOrigin::strings
                                                                   : TextOrigin::file;
    Table own{.rows = table_.rows, .place = table_.place, .ranks = table_.ranks};
    DateOrder date_order{};
    interpret({*store_, part.values, part.texts.list(), date_order, origin,
               joined(table_.ranks.get(), order.list())},
              part.use, '.', table_.columns[part.column], own);
    part.notices = std::move(own.notices);
  }

  void keep_verbatim(Index column) {
    const ColumnType type = source_->type(column);
    if (!type.readable)
      throw InputError(fmt::format("column {} {}", selection_.names[column], type.unfit));
    for (Index batch = 0; batch < batches_.count; ++batch) {
      std::vector<double> positions(starts_[batch + 1] - starts_[batch]);
      const std::vector<std::string> texts = write_texts(column, type, batch, positions);
      for (const double at : positions)
        table_.columns[column].verbatim.push_back(std::isnan(at) ? ""
                                                                 : texts[static_cast<Index>(at)]);
    }
  }

  std::shared_ptr<const TypedSource> source_;
  const Selection& selection_;
  BatchRange batches_;
  MissingValues missing_;
  Table table_;
  std::vector<Index> starts_{0};  ///< The first row of each batch, and then the count of rows.
  bool whole_ = false;            ///< It takes all of the source.
  std::deque<Part> parts_;
  std::shared_ptr<ColumnStore> store_;
  std::mutex mutex_;
};

}  // namespace

std::function<std::string(Index)> TypedSource::places() const {
  return [](Index row) { return fmt::format("row {}", row + 1); };
}

Selection::Selection(std::vector<std::string> column_names, const ReadOptions& options)
    : names(std::move(column_names)), verbatim(names.size()) {
  if (std::ssize(names) > kMaxColumns)
    throw InputError(fmt::format("the table has more than the limit of {} columns", kMaxColumns));
  std::unordered_set<std::string_view> seen;
  for (const std::string& name : names) {
    if (!seen.insert(name).second)
      throw InputError(fmt::format("two columns have the duplicate name '{}'; rename one", name));
  }
  uses = options.select ? options.select(names) : std::vector(names.size(), ColumnUse::infer);
  if (options.verbatim.empty()) return;
  const ColumnNames columns(names);
  for (const std::string& name : options.verbatim) verbatim[columns.at(name)] = true;
}

Table typed_table(const std::shared_ptr<const TypedSource>& source, const Selection& selection,
                  BatchRange batches, const ReadOptions& options, double budget) {
  return TypedTableMaker(source, selection, batches, options).run(budget);
}

std::vector<std::string> spell_numbers(std::span<double> values, Notation::Form form) {
  std::unordered_map<double, double> known;
  std::vector<std::string> texts;
  for (double& value : values) {
    if (std::isnan(value)) continue;
    const auto [entry, fresh] = known.emplace(value, texts.size());
    if (fresh) {
      texts.push_back(form == Notation::Form::date      ? spell_date(value)
                      : form == Notation::Form::boolean ? (value != 0 ? "True" : "False")
                                                        : fmt::format("{}", value + 0.0));
    }
    value = entry->second;
  }
  return texts;
}

}  // namespace talweg

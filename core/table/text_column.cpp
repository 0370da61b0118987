#include "core/table/text_column.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <unordered_map>

#include "core/base/across_ranks.hpp"
#include "core/table/cells.hpp"
#include "core/table/csv/layout.hpp"
#include "core/table/dates.hpp"
#include "core/table/names.hpp"
#include "talweg/backend/rows.hpp"

namespace talweg {
namespace {

/// Some of a column's different texts.
struct Share {
  Index texts = 0;
  Index rows = 0;
  Index first = kNone;  ///< The text that comes first in the table.
};

/// Where a text stands.
struct Tally {
  Index rows;
  Index first_row;
  Index rank;
  std::size_t number;  ///< In that rank's values.
};

class Interpreter {
 public:
  Interpreter(TextColumn text, char decimal, Column& column, Table& table)
      : text_(std::move(text)),
        decimal_(decimal),
        column_(column),
        table_(table),
        ranks_(table.ranks.get()),
        places_(text_.texts.size(), kNone) {
    // Texts that stood only in rows since left out are forgotten.

    std::vector<Index> own_counts(text_.texts.size());
    std::vector<Tally> tallies;
    text_.store.scan(text_.values, table.rows, [&](Index first, Index count) {
      const double* values = text_.values;
      for (Index row = first; row < first + count; ++row) {
        const double value = values[row];
        if (!(value >= 0)) {
          partial_ = partial_ || value == kUnlistedText;
          continue;
        }
        if (own_counts[static_cast<Index>(value)]++ > 0) continue;

        tallies.push_back(
            {0, row, ranks_ != nullptr ? ranks_->rank() : 0, static_cast<std::size_t>(value)});
      }
    });
    std::vector<std::string> texts;
    for (Tally& tally : tallies) {
      tally.rows = own_counts[tally.number];
      texts.push_back(std::move(text_.texts[tally.number]));
    }
    partial_ = on_any(ranks_, partial_);
    merge(joined(ranks_, std::move(texts)), joined(ranks_, std::move(tallies)));
  }

  void run(ColumnUse use) {
    if (use == ColumnUse::text) return as_levels();
    const auto is_number = [&](const std::string& text) {
      return parse_number(text, decimal_).has_value();
    };
    const Share words = share_of(std::not_fn(is_number));
    if (words.rows == 0 && partial_) {
      column_.fault = fmt::format(
          "column {} has many words among its numbers; correct them, or name them with --missing",
          column_.name);
      return as_levels();
    }
    if (words.rows == 0) {
      std::vector<double> numbers;
      numbers.reserve(texts_.size());
      for (const std::string& text : texts_)
        numbers.push_back(parse_number(text, decimal_).value_or(0));
      return translate(numbers, ColumnKind::number);
    }
    const auto is_true = [](const std::string& text) { return folded(text) == "true"; };
    if (use == ColumnUse::number && std::ranges::all_of(texts_, [&](const std::string& text) {
          return is_true(text) || folded(text) == "false";
        })) {
      std::vector<double> truths(texts_.size());
      std::ranges::transform(texts_, truths.begin(), is_true);
      return translate(truths, ColumnKind::number);
    }
    if (2 * share_of(looks_like_date).rows > filled_) return as_dates();

    const Index numbers = std::ssize(texts_) - words.texts;
    const Index with_units =
        share_of([&](const auto& text) { return is_number_with_unit(text, decimal_); }).rows;
    const bool foreign = 2 * share_of([&](const auto& text) {
                               return parse_number(text, decimal_ == '.' ? ',' : '.').has_value();
                             }).rows >
                         filled_;
    // Codes such as ticket numbers mix many words with their numbers. A measurement has few.
    const bool codes = words.texts >= 20 && 10 * words.rows >= filled_ && !foreign;
    const bool stray =
        numbers > 0 && (2 * words.rows <= filled_ || numbers > words.texts) && !codes;
    const bool measured =
        2 * with_units > filled_ &&
        (words.texts > 8 || texts_[words.first].find_first_of("$%") != std::string::npos);
    if (use == ColumnUse::number || stray || measured || (foreign && !codes))
      complain(words.first, measured, use);
    as_levels();
  }

 private:
  template <class Test>
  Share share_of(Test test) const {
    Share share;
    for (std::size_t k = 0; k < texts_.size(); ++k) {
      if (!test(texts_[k])) continue;
      if (share.texts++ == 0) share.first = static_cast<Index>(k);
      share.rows += tallies_[k].rows;
    }
    return share;
  }

  void merge(std::vector<std::string> texts, const std::vector<Tally>& tallies) {
    std::unordered_map<std::string, Index> known;
    for (std::size_t k = 0; k < texts.size(); ++k) {
      const Index place = ranks_ != nullptr
                              ? known.emplace(texts[k], std::ssize(texts_)).first->second
                              : std::ssize(texts_);
      if (place == std::ssize(texts_)) {
        texts_.push_back(std::move(texts[k]));
        tallies_.push_back(tallies[k]);
      } else {
        tallies_[place].rows += tallies[k].rows;
      }
      if (ranks_ == nullptr || tallies[k].rank == ranks_->rank())
        places_[tallies[k].number] = place;
      filled_ += tallies[k].rows;
    }
  }

  /// Where a text first stands.
  std::string place_of(Index text) const {
    const Tally& tally = tallies_[text];
    const bool here = ranks_ == nullptr || tally.rank == ranks_->rank();
    return joined(ranks_,
                  here ? std::vector{table_.place(tally.first_row)} : std::vector<std::string>())
        .front();
  }

  void complain(Index text, bool measured, ColumnUse use) {
    const std::string place = place_of(text);
    column_.fault = measured ? fmt::format(
                                   "{}, column {}: '{:.40}' is not a number; save the column as "
                                   "plain numbers, without its unit",
                                   place, column_.name, texts_[text])
                             : stray_word_fault(place, column_.name, texts_[text], decimal_);
    if (use < ColumnUse::label)
      column_.fault +=
          fmt::format(" (for categories, write factor({}) in a formula)", column_.name);
  }

  void translate(const std::vector<double>& meanings, ColumnKind kind) {
    std::vector<double> by_value(places_.size() + 1);  // From kUnlistedText on.
    for (std::size_t k = 0; k < places_.size(); ++k)
      by_value[k + 1] = places_[k] == kNone ? 0 : meanings[places_[k]];
    text_.store.scan(text_.values, table_.rows, [&](Index first, Index count) {
      for (double& value : std::span(text_.values + first, count)) {
        if (!std::isnan(value)) value = by_value[static_cast<Index>(value) + 1];
      }
    });
    column_.kind = kind;
  }

  void as_dates() {
    const Days days = partial_ ? Days{{},
                                      fmt::format("over {} different dates cannot be read within "
                                                  "--memory; save them as numbers",
                                                  kMaxLevels)}
                               : to_days(texts_, text_.date_order);
    if (days.fault.empty()) {
      translate(days.values, ColumnKind::date);
    } else {
      column_.fault = fmt::format("column {}: {}", column_.name, days.fault);
      as_levels();
    }
    column_.unfit = "holds dates or times";
  }

  /// Texts that differ only in case or Unicode form are one level, under its commonest spelling.
  void as_levels() {
    const Index count = std::ssize(texts_);
    if (count > kMaxLevels || partial_) {
      std::vector<double> unchanged(count);
      std::iota(unchanged.begin(), unchanged.end(), 0.0);
      translate(unchanged, ColumnKind::text);
      column_.levels = std::move(texts_);
      if (!column_.fault.empty()) return;
      column_.unfit =
          fmt::format("has over {} different texts, as a name or an identifier does", kMaxLevels);
      column_.fault =
          fmt::format("column {} has more than the limit of {} levels", column_.name, kMaxLevels);
      return;
    }
    std::map<std::string, std::vector<Index>> groups;
    for (Index k = 0; k < count; ++k) {
      if (std::ranges::any_of(texts_[k], [](unsigned char byte) { return byte >= 0x80; })) {
        require_utf8(texts_[k], [&] { return place_of(k); });
      }
      groups[folded(texts_[k])].push_back(k);
    }
    std::vector<double> levels(count);
    std::string merged;
    for (const auto& [key, members] : groups) {
      const Index commonest = std::ranges::max(members, [&](Index a, Index b) {
        return std::tie(tallies_[a].rows, texts_[b]) < std::tie(tallies_[b].rows, texts_[a]);
      });
      for (const Index k : members) {
        levels[k] = static_cast<double>(column_.levels.size());
        if (k != commonest && merged.empty())
          merged = fmt::format("'{:.40}' as '{:.40}'", texts_[k], texts_[commonest]);
      }
      column_.levels.push_back(texts_[commonest]);
    }
    translate(levels, ColumnKind::text);
    // Numbers that could not be read have many different texts too, but are not to be left out.
    if (!column_.fault.empty()) return;
    const Index distinct = std::ssize(groups);
    if (distinct > 1000 || (distinct > 20 && 2 * distinct > filled_) ||
        (distinct > 4 && distinct == filled_)) {
      column_.unfit = fmt::format(
          "has {} different texts in {} rows, as a name or an identifier does", distinct, filled_);
    } else if (!merged.empty()) {
      table_.notices.push_back(fmt::format(
          "column {}: merged texts that differ only in case or Unicode form, such as {}",
          column_.name, merged));
    }
    const auto stopped = std::ranges::find_if(
        groups, [&](const auto& group) { return groups.contains(group.first + "."); });
    if (column_.unfit.empty() && stopped != groups.end()) {
      table_.notices.push_back(
          fmt::format("column {0}: '{1:.40}' and '{1:.40}.' are different levels", column_.name,
                      texts_[stopped->second.front()]));
    }
  }

  TextColumn text_;
  char decimal_;
  Column& column_;
  Table& table_;
  Ranks* ranks_;
  std::vector<Index> places_;  ///< In `texts_`, of each of this rank's own numbers.
  std::vector<std::string> texts_;
  std::vector<Tally> tallies_;
  bool partial_ = false;  ///< Some texts are not listed.
  Index filled_ = 0;
};

}  // namespace

void interpret(TextColumn text, ColumnUse use, char decimal, Column& column, Table& table) {
  Interpreter(std::move(text), decimal, column, table).run(use);
}

std::string stray_word_fault(const std::string& place, const std::string& column,
                             const std::string& text, char decimal) {
  require_utf8(text, [&] { return place; });
  return fmt::format(
      "{}, column {}: '{:.40}' is not a number; {}", place, column, text,
      parse_number(text, decimal == '.' ? ',' : '.')
          ? fmt::format("the file's decimal mark was taken to be '{}', which --decimal sets",
                        decimal)
          : "correct it, or name it with --missing");
}

void note_not_finite(double value, Index row, Column& column, const Table& table) {
  column.complete = false;
  if (std::isinf(value) && column.fault.empty())
    column.fault =
        fmt::format("{}, column {}: the value is infinite", table.place(row), column.name);
}

bool could_number_rows(std::span<const double> values) {
  if (std::ranges::any_of(values,
                          [](double value) { return value != std::floor(value) || value < 0; }))
    return false;
  std::vector<double> sorted(values.begin(), values.end());
  if (!std::ranges::is_sorted(sorted)) std::ranges::sort(sorted);
  return std::ranges::adjacent_find(sorted) == sorted.end();
}

}  // namespace talweg

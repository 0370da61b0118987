#include "core/table/text_column.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <unordered_map>

#include "core/base/across_ranks.hpp"
#include "core/base/option.hpp"
#include "core/table/cells.hpp"
#include "core/table/dates.hpp"
#include "core/table/letter_case.hpp"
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
    use_ = use;
    if (use >= ColumnUse::text || (text_.origin != TextOrigin::file && use != ColumnUse::number))
      return as_levels();
    const Index filled = filled_ - share_of(marks_gap).rows;
    if (filled == 0 && filled_ > 0 && use != ColumnUse::number) return as_levels();
    const Share words = share_of(
        [&](const auto& text) { return !parse_amount(text, decimal_) && !marks_gap(text); });
    if (words.rows == 0 && partial_) {
      column_.fault = fmt::format(
          "column {} has many words among its numbers; correct them, or name them with {}",
          column_.name, Option::missing);
      return as_levels();
    }
    if (words.rows == 0) return as_numbers();
    const auto is_truth = [](const std::string& text) {
      return folded(text) == "true" || folded(text) == "false";
    };
    if (use == ColumnUse::number && share_of(is_truth).rows == filled) return as_truths();
    if (2 * share_of(looks_like_date).rows > filled) return as_dates();

    const Index numbers = std::ssize(texts_) - words.texts - share_of(marks_gap).texts;
    const Index with_units =
        share_of([&](const auto& text) {
          return !parse_amount(text, decimal_) && is_number_with_unit(text, decimal_);
        }).rows;
    const bool foreign = 2 * share_of([&](const auto& text) {
                               return parse_amount(text, decimal_ == '.' ? ',' : '.').has_value();
                             }).rows >
                         filled;
    // Codes such as ticket numbers mix many words with their numbers. A measurement has few.
    const bool codes = words.texts >= 20 && 10 * words.rows >= filled && !foreign;
    const bool stray = numbers > 0 && (2 * words.rows <= filled || numbers > words.texts) && !codes;
    const bool measured =
        2 * with_units > filled &&
        (words.texts > 8 || texts_[words.first].find_first_of("$%") != std::string::npos);
    if (use == ColumnUse::number || stray || measured || (foreign && !codes))
      complain(words.first, measured);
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

  void complain(Index text, bool measured) {
    const std::string place = place_of(text);
    column_.fault = measured ? fmt::format(
                                   "{}, column {}: '{:.40}' is not a number; save the column as "
                                   "plain numbers, without its unit",
                                   place, column_.name, texts_[text])
                             : stray_word_fault(place, column_.name, texts_[text], decimal_);
    if (use_ < ColumnUse::label) {
      column_.fault += fmt::format(" (for categories, write factor({}) in a formula)",
                                   formula_name(column_.name));
    }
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
    if (std::ranges::any_of(meanings, [](double meaning) { return std::isnan(meaning); }))
      column_.complete = false;
  }

  void as_numbers() {
    std::vector<double> numbers;
    SignCounts signs;
    for (std::size_t k = 0; k < texts_.size(); ++k) {
      const Amount amount = parse_amount(texts_[k], decimal_).value_or(Amount{NAN});
      numbers.push_back(amount.value);
      // The tallies are already those of all ranks.
      if (!amount.sign.empty() && (ranks_ == nullptr || ranks_->rank() == 0))
        signs[std::string(amount.sign)] += amount.value != 0 ? tallies_[k].rows : 0;
    }
    if (use_ == ColumnUse::category && as_numbered_levels(numbers)) return;
    translate(numbers, ColumnKind::number);
    note_signs(signs, text_.store, column_, table_);
  }

  void as_truths() {
    std::vector<double> truths(texts_.size());
    std::ranges::transform(texts_, truths.begin(), [](const std::string& text) -> double {
      return marks_gap(text) ? NAN : folded(text) == "true" ? 1 : 0;
    });
    translate(truths, ColumnKind::number);
    column_.notation.form = Notation::Form::truth_words;
  }

  void as_dates() {
    std::vector<std::string> dates;
    std::ranges::remove_copy_if(texts_, std::back_inserter(dates), marks_gap);
    const Days days =
        partial_ ? Days{{},
                        fmt::format("over {} different dates cannot be read within {}; save them "
                                    "as numbers",
                                    kMaxGuessedLevels, Option::memory)}
                 : to_days(dates, text_.date_order);
    if (days.fault.empty()) {
      std::vector<double> numbers(texts_.size());
      std::ranges::transform(
          texts_, numbers.begin(),
          [next = days.values.begin()](const std::string& text) mutable -> double {
            return marks_gap(text) ? NAN : *next++;
          });
      if (use_ != ColumnUse::category || !as_numbered_levels(numbers)) {
        translate(numbers, ColumnKind::date);
        column_.notation.form = Notation::Form::date;
      }
    } else {
      column_.fault = fmt::format("column {}: {}", column_.name, days.fault);
      as_levels();
    }
    column_.unfit = "holds dates or times";
  }

  /// Levels in the order of their numbers, if those could not tell them apart. Returns false if
  /// they can.
  bool as_numbered_levels(const std::vector<double>& numbers) {
    std::vector<Index> order;
    for (Index k = 0; k < std::ssize(numbers); ++k) {
      if (!std::isnan(numbers[k])) order.push_back(k);
    }
    std::ranges::sort(order, {}, [&](Index k) { return std::tie(numbers[k], texts_[k]); });
    const auto twin = std::ranges::adjacent_find(order, {}, [&](Index k) { return numbers[k]; });
    const auto inexact = std::ranges::find_if(
        order, [&](Index k) { return std::abs(numbers[k]) >= kFirstInexactInteger; });
    if (twin == order.end() && inexact == order.end()) return false;
    if (inexact == order.end()) note_different(twin[0], twin[1]);
    column_.fault = fmt::format(
        "column {} cannot be both a category and a number, since '{:.40}' is a level of its own "
        "but no number of its own",
        column_.name, texts_[twin != order.end() ? *twin : *inexact]);
    std::vector<double> levels(texts_.size(), NAN);
    for (const Index k : order) {
      levels[k] = static_cast<double>(column_.levels.size());
      column_.levels.push_back(texts_[k]);
    }
    translate(levels, ColumnKind::text);
    return true;
  }

  void note_different(Index one, Index other) {
    table_.notices.push_back(fmt::format("column {}: '{:.40}' and '{:.40}' are different levels",
                                         column_.name, texts_[one], texts_[other]));
  }

  void as_too_many_levels() {
    std::vector<double> unchanged(texts_.size());
    std::iota(unchanged.begin(), unchanged.end(), 0.0);
    translate(unchanged, ColumnKind::text);
    column_.levels = std::move(texts_);
    if (!column_.fault.empty()) return;
    column_.unfit = fmt::format("has over {} different texts, as a name or an identifier does",
                                kMaxGuessedLevels);
    column_.fault =
        std::ssize(column_.levels) > kMaxLevels
            ? fmt::format("column {} has more than the limit of {} levels", column_.name,
                          kMaxLevels)
            : fmt::format(
                  "column {0} has over {1} different texts; if it is a category, write factor({0})",
                  column_.name, kMaxGuessedLevels);
  }

  /// A level's place in a declared order, its folded text, and what else tells it from others.
  using LevelKey = std::tuple<std::size_t, std::string, std::string>;
  using Groups = std::map<LevelKey, std::vector<Index>>;

  /// The texts of each level, in the levels' order.
  Groups group_texts() {
    const bool written = text_.origin == TextOrigin::file;
    const bool inferred = written && use_ != ColumnUse::category && use_ < ColumnUse::text;
    const bool words = use_ == ColumnUse::words || (inferred && are_words(texts_));
    if (words) column_.notation.form = Notation::Form::words;
    std::unordered_map<std::string_view, std::size_t> declared;
    for (const std::string& text : text_.order) declared.emplace(text, declared.size());
    Groups groups;
    for (Index k = 0; k < std::ssize(texts_); ++k) {
      const std::string& text = texts_[k];
      if (std::ranges::any_of(text, [](unsigned char byte) { return byte >= 0x80; }))
        require_utf8(text, [&] { return place_of(k); });
      groups[{declared.empty() ? 0 : declared[text], folded(text),
              words && written ? ""
              : inferred       ? composed(text)
                               : text}]
          .push_back(k);
    }
    return groups;
  }

  /// Texts that make one level take its commonest spelling.
  void as_levels() {
    if (std::ssize(texts_) > (use_ == ColumnUse::other ? kMaxGuessedLevels : kMaxLevels) ||
        partial_)
      return as_too_many_levels();
    const Groups groups = group_texts();
    std::vector<double> levels(texts_.size());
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
    if (!column_.fault.empty() || text_.origin == TextOrigin::category) return;
    const Index distinct = std::ssize(groups);
    if (distinct > 1000 || (distinct > 20 && 2 * distinct > filled_) ||
        (distinct > 4 && distinct == filled_)) {
      column_.unfit = fmt::format(
          "has {} different texts in {} rows, as a name or an identifier does", distinct, filled_);
    }
    if (!column_.unfit.empty() && use_ == ColumnUse::other) return;
    if (!merged.empty()) {
      table_.notices.push_back(fmt::format(
          "column {}: merged texts that differ only in case or Unicode form, such as {}",
          column_.name, merged));
    }
    if (text_.origin == TextOrigin::file && use_ != ColumnUse::category && use_ < ColumnUse::text)
      note_near_twins(groups);
  }

  /// Two levels that differ only in case, or by a full stop, may be one that was mistyped.
  void note_near_twins(const Groups& groups) {
    std::unordered_map<std::string_view, Index> seen;
    for (const auto& [key, members] : groups) {
      std::string_view text = std::get<1>(key);
      if (text.ends_with('.')) text.remove_suffix(1);
      if (const auto [twin, fresh] = seen.emplace(text, members.front()); !fresh)
        return note_different(twin->second, members.front());
    }
  }

  TextColumn text_;
  char decimal_;
  ColumnUse use_ = ColumnUse::infer;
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
      parse_amount(text, decimal == '.' ? ',' : '.')
          ? fmt::format("the file's decimal mark was taken to be '{}', which {} sets", decimal,
                        Option::decimal)
          : "correct it, or call it missing with " + spelt(Option::missing, text));
}

void note_not_finite(double value, Index row, Column& column, const Table& table) {
  column.complete = false;
  if (std::isinf(value) && column.fault.empty())
    column.fault =
        fmt::format("{}, column {}: the value is infinite", table.place(row), column.name);
}

void note_signs(const SignCounts& signs, const ColumnStore& store, Column& column, Table& table) {
  Ranks* ranks = table.ranks.get();
  std::vector<std::string> all;
  Index signed_numbers = 0;
  for (const auto& [sign, count] : signs) {
    all.push_back(sign);
    signed_numbers += count;
  }
  all = joined(ranks, std::move(all));
  if (all.empty()) return;
  const auto [sign, other] = std::ranges::minmax(all);
  column.notation.sign = sign;
  // Accounts print a currency on only some rows, but 0.15 beside 10% may or may not be 15%.
  Index numbers = 0;
  if (const auto* values = static_cast<const double*>(column.values.data); sign == "%") {
    store.scan(values, table.rows, [&](Index first, Index count) {
      numbers += std::count_if(values + first, values + first + count,
                               [](double value) { return std::abs(value) > 0; });
    });
  }
  const bool partly = total_of(ranks, numbers - signed_numbers) > 0;
  if (!column.fault.empty()) return;
  if (sign != other || partly) {
    column.fault = fmt::format("column {} has numbers with {} and with {}; save them in one unit",
                               column.name, sign, sign != other ? other : "no sign");
  } else {
    table.notices.push_back(
        fmt::format("column {}: read its numbers without their symbol, so {} is 10", column.name,
                    sign == "%" ? "10%" : sign + "10"));
  }
}

}  // namespace talweg

#include "core/table/text_column.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "core/table/cells.hpp"
#include "core/table/dates.hpp"
#include "core/table/layout.hpp"
#include "core/table/names.hpp"

namespace talweg {
namespace {

/// Some of a column's different texts.
struct Share {
  Index texts = 0;
  Index rows = 0;
  Index first_row = kNone;
};

class Interpreter {
 public:
  Interpreter(TextColumn text, char decimal, Column& column, Table& table)
      : values_(text.values), decimal_(decimal), column_(column), table_(table) {
    // Texts that stood only in rows since left out are forgotten.
    std::vector<double> moved(text.texts.size(), -1);
    for (Index row = 0; row < std::ssize(values_); ++row) {
      double& value = values_[row];
      if (std::isnan(value)) continue;
      const auto old = static_cast<std::size_t>(value);
      if (moved[old] < 0) {
        moved[old] = static_cast<double>(texts_.size());
        texts_.push_back(std::move(text.texts[old]));
        first_rows_.push_back(row);
        counts_.push_back(0);
      }
      value = moved[old];
      ++counts_[static_cast<std::size_t>(value)];
      ++filled_;
    }
  }

  void run(ColumnUse use) {
    if (use == ColumnUse::text) return as_levels();
    const auto is_number = [&](const std::string& text) { return parse_number(text, decimal_).has_value(); };
    const Share words = share_of(std::not_fn(is_number));
    if (words.rows == 0) {
      std::vector<double> numbers;
      numbers.reserve(texts_.size());
      for (const std::string& text : texts_) numbers.push_back(parse_number(text, decimal_).value_or(0));
      return translate(numbers, ColumnKind::number);
    }
    if (2 * share_of(looks_like_date).rows > filled_) return as_dates();

    const Index numbers = std::ssize(texts_) - words.texts;
    const Index with_units = share_of([&](const auto& text) { return is_number_with_unit(text, decimal_); }).rows;
    const bool foreign = 2 * share_of([&](const auto& text) { return parse_number(text, decimal_ == '.' ? ',' : '.').has_value(); }).rows > filled_;
    // Codes such as ticket numbers mix many words with their numbers. A measurement has few.
    const bool codes = words.texts >= 20 && 10 * words.rows >= filled_ && !foreign;
    const bool stray = numbers > 0 && (2 * words.rows <= filled_ || numbers > words.texts) && !codes;
    const bool measured = 2 * with_units > filled_ && (words.texts > 8 || text_at(words.first_row).find_first_of("$%") != std::string::npos);
    if (use == ColumnUse::number || stray || measured || (foreign && !codes)) complain(words.first_row, measured, use);
    as_levels();
  }

 private:
  template <class Test>
  Share share_of(Test test) const {
    Share share;
    for (std::size_t k = 0; k < texts_.size(); ++k) {
      if (!test(texts_[k])) continue;
      if (share.texts++ == 0) share.first_row = first_rows_[k];
      share.rows += counts_[k];
    }
    return share;
  }

  const std::string& text_at(Index row) const { return texts_[static_cast<std::size_t>(values_[row])]; }

  void complain(Index row, bool measured, ColumnUse use) {
    const std::string& text = text_at(row);
    require_utf8(text, table_.place(row));
    std::string advice = "correct it, or name it with --missing";
    if (parse_number(text, decimal_ == '.' ? ',' : '.')) {
      advice = fmt::format("the file's decimal mark was taken to be '{}', which --decimal sets", decimal_);
    } else if (measured) {
      advice = "save the column as plain numbers, without its unit";
    }
    if (use != ColumnUse::number) advice += fmt::format(" (for categories, write factor({}) in a formula)", column_.name);
    column_.fault = fmt::format("{}, column {}: '{:.40}' is not a number; {}", table_.place(row), column_.name, text, advice);
  }

  void translate(const std::vector<double>& meanings, ColumnKind kind) {
    for (double& value : values_) value = std::isnan(value) ? value : meanings[static_cast<std::size_t>(value)];
    column_.kind = kind;
  }

  void as_dates() {
    const Days days = to_days(texts_);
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
    if (count > kMaxLevels) {
      if (column_.fault.empty()) column_.unfit = fmt::format("has {} different texts, as a name or an identifier does", count);
      column_.levels = std::move(texts_);
      column_.kind = ColumnKind::text;
      return;
    }
    std::map<std::string, std::vector<Index>> groups;
    for (Index k = 0; k < count; ++k) {
      if (std::ranges::any_of(texts_[k], [](unsigned char byte) { return byte >= 0x80; })) {
        require_utf8(texts_[k], table_.place(first_rows_[k]));
      }
      groups[folded(texts_[k])].push_back(k);
    }
    std::vector<double> levels(count);
    std::string merged;
    for (const auto& [key, members] : groups) {
      const Index commonest = std::ranges::max(members, [&](Index a, Index b) {
        return std::tie(counts_[a], texts_[b]) < std::tie(counts_[b], texts_[a]);
      });
      for (const Index k : members) {
        levels[k] = static_cast<double>(column_.levels.size());
        if (k != commonest && merged.empty()) merged = fmt::format("'{:.40}' as '{:.40}'", texts_[k], texts_[commonest]);
      }
      column_.levels.push_back(texts_[commonest]);
    }
    translate(levels, ColumnKind::text);
    // Numbers that could not be read have many different texts too, but are not to be left out.
    if (!column_.fault.empty()) return;
    const Index distinct = std::ssize(groups);
    if (distinct > 1000 || (distinct > 20 && 2 * distinct > filled_) || (distinct > 4 && distinct == filled_)) {
      column_.unfit = fmt::format("has {} different texts in {} rows, as a name or an identifier does", distinct, filled_);
    } else if (!merged.empty()) {
      table_.notices.push_back(fmt::format("column {}: merged texts that differ only in case or Unicode form, such as {}", column_.name, merged));
    }
  }

  std::span<double> values_;
  char decimal_;
  Column& column_;
  Table& table_;
  std::vector<std::string> texts_;
  std::vector<Index> first_rows_;
  std::vector<Index> counts_;
  Index filled_ = 0;
};

}  // namespace

void interpret(TextColumn text, ColumnUse use, char decimal, Column& column, Table& table) {
  Interpreter(std::move(text), decimal, column, table).run(use);
}

}  // namespace talweg

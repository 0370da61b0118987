#include "core/table/csv/piece.hpp"

#include <fast_float/fast_float.h>
#include <fmt/format.h>

#include <algorithm>
#include <cstring>
#include <limits>
#include <utility>

#include "core/base/option.hpp"
#include "core/table/csv/field_index.hpp"
#include "core/table/csv/plain_numbers.hpp"
#include "core/table/csv/sample.hpp"
#include "talweg/error.hpp"

namespace talweg {
namespace {

using Action = ColumnPlan::Action;

constexpr double kMissing = std::numeric_limits<double>::quiet_NaN();

class PieceParser {
 public:
  PieceParser(Piece& piece, std::span<const ColumnPlan> plans, const MissingValues& missing)
      : piece_(piece),
        plans_(plans),
        missing_(missing),
        syntax_(piece.layout->syntax),
        header_start_(piece.layout->header.empty() ? '\0' : piece.layout->header[0][0]),
        skips_(std::ranges::count(plans, Action::skip, &ColumnPlan::action) > 0),
        cursor_(piece.text, syntax_),
        seen_(plans.size()) {
    // Batches look both ways, so the piece's ends are read a record at a time.
    const std::size_t last =
        piece.text.size() <= FieldIndex::kOverrun
            ? std::string_view::npos
            : piece.text.rfind(syntax_.newline, piece.text.size() - FieldIndex::kOverrun - 1);
    const bool simple = syntax_.decimal != syntax_.delimiter && syntax_.delimiter != ' ';
    quick_end_ = piece.text.data() + (simple && last != std::string_view::npos ? last : 0);
  }

  void parse() {
    for (Index expected_line = 0; !cursor_.done();) {
      const Index line = cursor_.lines();
      if (const std::optional<Omission> kind = skip_if_not_data(cursor_)) {
        piece_.omissions.add(*kind, [&] { return piece_.layout->place(piece_.first_line + line); });
        continue;
      }
      Index rows = parse_batch();
      if (rows == 0) {
        parse_record(line);
        rows = 1;
      }
      if (line != expected_line) piece_.line_jumps.emplace_back(piece_.rows, line);
      expected_line = line + rows;
      piece_.rows += rows;
    }
    std::vector<LabelledRow>& labelled = piece_.labelled_rows;
    std::ranges::stable_sort(labelled, {}, &LabelledRow::row);
    labelled.erase(std::ranges::unique(labelled, {}, &LabelledRow::row).begin(), labelled.end());
    for (Index j = 0; j < std::ssize(seen_); ++j) {
      if (seen_[j].gap) piece_.gap_columns.push_back(j);
      if (seen_[j].mark) piece_.marked_columns.push_back(j);
    }
  }

 private:
  struct Seen {
    bool gap = false;
    bool mark = false;
    bool label = false;  ///< Such as Total.
    int words = 0;
    TextSet* texts = nullptr;
  };

  /// A text column's field as it was written, and what it was stored as.
  struct Remembered {
    std::string_view field;
    Index column = -1;
    double value = 0;
  };

  /// As a number does, and the header does not.
  bool starts_as_data(char first) const {
    return first >= '-' && first <= '9' && first != syntax_.delimiter && first != header_start_;
  }

  /// Moves past a line that is no row, and returns what it was.
  std::optional<Omission> skip_if_not_data(FieldCursor& cursor) const {
    const Layout& layout = *piece_.layout;
    const std::string_view rest(cursor.position(), piece_.text.data() + piece_.text.size());
    if (starts_as_data(rest[0])) return std::nullopt;
    const bool hash = rest[0] == '#';
    const bool like_header = !layout.header.empty() && !layout.header[0].empty() &&
                             rest.substr(rest[0] == '"' ? 1 : 0).starts_with(layout.header[0]);
    const auto* content = std::ranges::find_if(rest, [&](char letter) {
      return letter == syntax_.newline ||
             !(letter == syntax_.delimiter || letter == '"' || (letter > 0 && letter <= ' '));
    });
    if (!hash && !like_header && content != rest.end() && *content != syntax_.newline)
      return std::nullopt;

    FieldCursor after = cursor;
    std::vector<std::string> fields;
    if (rest.starts_with("# ")) {  // A quote in a comment must not swallow the lines below it.
      after.skip_line();
      fields = FieldCursor({cursor.position(), after.position()}, syntax_).record();
    } else {
      fields = after.record();
    }
    // Only over numbers is it certain that a name is not also a value.
    const bool header =
        fields == layout.header && std::ranges::any_of(layout.value_columns, [&](std::size_t j) {
          return j < fields.size() && !is_value(fields[j]);
        });
    if (!header && (layout.fits(fields) || !(hash || are_blank(fields)))) return std::nullopt;
    cursor = after;
    return header ? Omission::header : hash ? Omission::comment : Omission::blank;
  }

  /// The hot path. It reads a run of ordinary rows a column at a time, and returns their count.
  Index parse_batch() {
    constexpr std::size_t kLeastBytes = 256;
    constexpr std::size_t kUsualBytes = 12288;  // They and their index stay in the first cache.
    constexpr std::size_t kLeastRows = 16;      // Unless the lines are very long.
    constexpr std::size_t kLongestLine = std::size_t{1} << 22U;
    const char* const start = cursor_.position();
    if (start >= quick_end_ || start - piece_.text.data() < 16 || --pause_ >= 0) return 0;
    const std::string_view rest(start, quick_end_ + 1);
    const std::size_t bytes =
        rest.find(syntax_.newline, std::min(batch_bytes_, rest.size() - 1)) + 1;
    index_.scan(rest.substr(0, std::min(bytes, kLongestLine)), syntax_, piece_.census.has_quotes);

    const Index columns = std::ssize(plans_);
    const Index regular = index_.regular_rows(columns);
    Index rows = std::min<Index>(regular, 1);
    for (FieldCursor probe = cursor_; rows < regular; ++rows) {
      if (starts_as_data(*index_.start(rows * columns))) continue;
      probe.skip_to(index_.start(rows * columns), 0);
      if (skip_if_not_data(probe)) break;
    }
    // Where few rows are ordinary, little is scanned in vain.
    if (rows == 0) {
      pause_ = ++misses_ / 4;
      batch_bytes_ = kLeastBytes;
      return 0;
    }
    misses_ = 0;
    record_ = nullptr;
    // A skipped column is read only for labels of totals.
    const bool words = skips_ && may_hold_words({start, index_.start(rows * columns)});
    for (Index j = 0; j < columns; ++j) {
      if (plans_[j].action != Action::skip || plans_[j].verbatim || words) parse_column(j, rows);
    }
    cursor_.skip_to(index_.start(rows * columns), rows);
    const std::size_t read = cursor_.position() - start;
    batch_bytes_ = std::clamp(
        2 * read, kLeastBytes,
        std::clamp<std::size_t>(kLeastRows * read / rows, kUsualBytes, kLongestLine / 4));
    return rows;
  }

  void parse_column(Index column, Index rows) {
    const Index columns = std::ssize(plans_);
    const Index first_row = piece_.rows;
    const ColumnPlan plan = plans_[column];
    // What `read` does not settle goes the general way.
    const auto for_each_field = [&](auto read) {
      for (Index i = 0; i < rows; ++i) {
        const std::string_view field = index_.field(i * columns + column);
        if (!read(field, first_row + i)) [[unlikely]]
          store_written(field, column, first_row + i);
      }
    };
    if (plan.verbatim) {
      for_each_field([](std::string_view, Index) { return false; });
    } else if (plan.action == Action::skip) {
      for_each_field([](std::string_view field, Index) {
        const char* start = field.data();
        const char first = start[*start == '"' ? 1 : 0];
        return first > '"' && first <= '~' && !may_start_totals_word(first);
      });
    } else if (plan.action == Action::text) {
      for_each_field([&](std::string_view field, Index row) { return recall(field, column, row); });
    } else {
      parse_numbers(column, {plan.values + first_row, static_cast<std::size_t>(rows)});
    }
  }

  void parse_numbers(Index column, std::span<double> values) {
    const Index columns = std::ssize(plans_);
    if (read_plain_numbers(index_, column, columns, syntax_.decimal, values) &&
        !missing_.has_numbers())
      return;
    const auto unsettled = [&](double value) { return std::isnan(value) || missing_.has(value); };
    const fast_float::parse_options format(fast_float::chars_format::general, syntax_.decimal);
    for (auto value = values.begin();
         (value = std::find_if(value, values.end(), unsettled)) != values.end(); ++value) {
      const Index row = value - values.begin();
      const std::string_view field = index_.field(row * columns + column);
      const char* const start = index_.start(row * columns + column);
      const char* const end = start + field.size() - (field.ends_with('\r') ? 1 : 0);
      const auto [stop, error] = fast_float::from_chars_advanced(start, end, *value, format);
      if (stop != end || error != std::errc() || !std::isfinite(*value) || missing_.has(*value))
        store_written(field, column, piece_.rows + row);
    }
  }

  /// Stores a text field, at once if one that was written alike is remembered.
  bool recall(std::string_view field, Index column, Index row) {
    constexpr unsigned kSlotBits = 10;
    if (field.empty() || seen_[column].label) return false;
    remembered_.resize(std::size_t{1} << kSlotBits);
    std::array<std::uint64_t, 2> ends{};
    std::memcpy(&ends[0], field.data(), 8);
    std::memcpy(&ends[1], field.data() + field.size() - 8, 8);
    const std::uint64_t key =
        field.size() < 8 ? ends[0] << (64 - 8 * field.size()) : ends[0] + 31 * ends[1];
    Remembered& slot =
        remembered_[(key ^ key >> 32U ^ column) * 0x9E3779B97F4A7C15 >> (64 - kSlotBits)];
    double& value = plans_[column].values[row];
    if (slot.column == column && slot.field == field) {
      value = slot.value;
    } else {
      store_written(field, column, row);
      slot = {field, column, value};
    }
    return true;
  }

  [[gnu::noinline]] void store_written(std::string_view field, Index column, Index row) {
    const auto solid = [](char letter) { return letter > '"' && letter <= '~'; };
    if (field.empty() || (solid(field.front()) && solid(field.back())))
      return store(field, false, column, row);
    FieldCursor cursor(field, syntax_);
    const std::string_view text = cursor.field();
    store(text, cursor.was_quoted(), column, row);
  }

  void parse_record(Index line) {
    const Index row = piece_.rows;
    const char* const start = record_ = cursor_.position();
    const Index columns = std::ssize(plans_);
    Index j = 0;
    do {
      const std::string_view text = cursor_.field();
      store(text, cursor_.was_quoted(), j++, row);
    } while (j < columns && !cursor_.record_ended());

    Index fields = j;
    for (Index extra = j; !cursor_.record_ended();) {
      ++extra;
      if (!cursor_.field().empty()) fields = extra;
    }
    // As Layout::fits allows.
    for (; fields < columns && piece_.layout->unnamed[fields]; ++fields)
      store("", false, fields, row);
    if (fields == columns && !cursor_.unclosed() &&
        std::cmp_less_equal(cursor_.position() - start, kMaxRecordBytes))
      return;
    const Layout& layout = *piece_.layout;
    const Index number = piece_.first_line + line;
    if (cursor_.unclosed() || fields == columns) {
      throw InputError(layout.place(number) +
                       (cursor_.unclosed() ? ": a quote is never closed"
                                           : ": the line is longer than the limit of 64 MiB"));
    }
    throw InputError(fmt::format(
        "{}: the row has {} field{}, but the table has {} columns; correct it, or if the table "
        "ends above it, give {}",
        layout.place(number), fields, fields == 1 ? "" : "s", columns,
        spelt(Option::rows, fmt::format("{}:{}", layout.top_line, number - 1))));
  }

  void store(std::string_view field, bool quoted, Index column, Index row) {
    const ColumnPlan& plan = plans_[column];
    if (plan.verbatim) piece_.verbatim[column].emplace_back(field);
    if (!field.empty() && may_start_totals_word(field[0])) note_label(field, column, row);
    if (plan.action == Action::skip) return;
    const double value = missing_.has(field, quoted)   ? kMissing
                         : plan.action == Action::text ? text_number(field, column)
                                                       : number_of(field, column, row);
    plan.values[row] = value;
    seen_[column].gap = seen_[column].gap || std::isnan(value);
  }

  void note_label(std::string_view field, Index column, Index row) {
    const std::optional<int> word = totals_word(field);
    if (!word) return;
    seen_[column].label = true;
    piece_.labelled_rows.push_back(
        {row, record_ != nullptr ? record_ : index_.start((row - piece_.rows) * std::ssize(plans_)),
         *word});
  }

  double text_number(std::string_view field, Index column) {
    if (missing_.has_numbers()) {
      const std::optional<Amount> amount = parse_amount(field, syntax_.decimal);
      if (amount && missing_.has(amount->value)) return kMissing;
    }
    TextSet*& texts = seen_[column].texts;
    if (texts == nullptr) texts = &piece_.texts[column];
    return static_cast<double>(texts->add(field));
  }

  double number_of(std::string_view field, Index column, Index row) {
    if (const std::optional<Amount> amount = parse_amount(field, syntax_.decimal)) {
      if (missing_.has(amount->value)) return kMissing;
      if (!amount->sign.empty())
        piece_.signs[column][std::string(amount->sign)] += amount->value != 0 ? 1 : 0;
      return amount->value;
    }
    if (marks_gap(field)) {
      seen_[column].mark = true;
    } else if (++seen_[column].words <= kWordsKept) {
      piece_.words.push_back({column, row, std::string(field.substr(0, 200))});
    }
    return kMissing;
  }

  Piece& piece_;
  std::span<const ColumnPlan> plans_;
  const MissingValues& missing_;
  Syntax syntax_;
  char header_start_;
  bool skips_;
  FieldCursor cursor_;
  const char* quick_end_;
  const char* record_ = nullptr;  ///< The start of the one being read. Null in a batch.
  std::vector<Seen> seen_;
  FieldIndex index_;
  std::vector<Remembered> remembered_;
  std::size_t batch_bytes_ = 0;
  Index misses_ = 0;  ///< Batches in a row that found nothing.
  Index pause_ = 0;   ///< Records to read before the next is tried.
};

}  // namespace

void parse_piece(Piece& piece, std::span<const ColumnPlan> plans, const MissingValues& missing) {
  piece = piece.unparsed();
  PieceParser(piece, plans, missing).parse();
}

}  // namespace talweg

#include "core/table/csv/piece.hpp"

#include <fast_float/fast_float.h>
#include <fmt/format.h>

#include <algorithm>
#include <cstring>
#include <limits>
#include <utility>

#include "core/table/csv/field_index.hpp"
#include "core/table/csv/plain_numbers.hpp"
#include "talweg/error.hpp"

namespace talweg {
namespace {

using Action = ColumnPlan::Action;

constexpr double kMissing = std::numeric_limits<double>::quiet_NaN();

class PieceParser {
 public:
  PieceParser(Piece& piece, std::span<const ColumnPlan> plans, const MissingValues& missing,
              bool keep_empty)
      : piece_(piece),
        plans_(plans),
        missing_(missing),
        keep_empty_(keep_empty),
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
      if (skip_if_not_data(cursor_)) continue;
      Index rows = parse_batch();
      if (rows == 0) {
        parse_record(line);
        rows = 1;
      }
      if (line != expected_line) piece_.line_jumps.emplace_back(piece_.rows, line);
      expected_line = line + rows;
      piece_.rows += rows;
    }
    std::vector<Index>& labelled = piece_.labelled_rows;
    std::ranges::sort(labelled);
    labelled.erase(std::unique(labelled.begin(), labelled.end()), labelled.end());
    for (Index j = 0; j < std::ssize(seen_); ++j) {
      if (seen_[j].gap) piece_.gap_columns.push_back(j);
    }
  }

 private:
  struct Seen {
    bool gap = false;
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

  bool skip_if_not_data(FieldCursor& cursor) const {
    const std::string_view rest(cursor.position(), piece_.text.data() + piece_.text.size());
    const std::vector<std::string>& header = piece_.layout->header;
    const char first = rest[0];
    if (starts_as_data(first)) return false;
    if (rest.starts_with("# ")) {
      cursor.skip_line();
      return true;
    }
    const std::string_view unquoted = rest.substr(first == '"' ? 1 : 0);
    const bool like_header =
        !header.empty() && !header[0].empty() && unquoted.starts_with(header[0]);
    const bool blank_start = first == syntax_.delimiter || first == '\r' || first == '\n' ||
                             first == '\t' || first == '\x1A' || rest.starts_with("\"\"");
    const std::size_t content = rest.substr(0, 256).find_first_not_of(' ');
    const bool only_spaces =
        first == ' ' && (content == std::string_view::npos || rest[content] == '\r' ||
                         rest[content] == '\n' || rest[content] == syntax_.delimiter);
    if (!like_header && first != '#' && !(blank_start && first != ' ') && !only_spaces)
      return false;
    FieldCursor trial = cursor;
    const std::vector<std::string> fields = trial.record();
    const bool empty = std::ranges::all_of(
        fields, [](const std::string& field) { return field.empty() || field == "\x1A"; });
    const bool kept =
        keep_empty_ && fields.size() == plans_.size() && (fields.size() > 1 || first == '"');
    const bool numbered_header = like_header && parse_number(header[0], '.');
    if ((empty && !kept) || (fields == header && !numbered_header) ||
        (first == '#' && fields.size() != plans_.size())) {
      cursor = trial;
      return true;
    }
    return false;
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
        return first > '"' && first <= '~' && !may_start_totals_label(first);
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
      return store(field, column, row);
    store(FieldCursor(field, syntax_).field(), column, row);
  }

  void parse_record(Index line) {
    const Index row = piece_.rows;
    const char* const start = cursor_.position();
    const Index columns = std::ssize(plans_);
    Index j = 0;
    do {
      store(cursor_.field(), j++, row);
    } while (j < columns && !cursor_.record_ended());

    Index fields = j;
    for (Index extra = j; !cursor_.record_ended();) {
      ++extra;
      if (!cursor_.field().empty()) fields = extra;  // Empty ones past the last column are let be.
    }
    // Some programs leave out a row's empty last fields. That is safe to allow only under no name.
    for (; fields < columns && piece_.layout->unnamed[fields]; ++fields) store("", fields, row);
    if (fields == columns && !cursor_.unclosed() &&
        std::cmp_less_equal(cursor_.position() - start, kMaxRecordBytes))
      return;
    throw InputError(fmt::format(
        "{}, line {}: {}", piece_.layout->file, piece_.first_line + line,
        cursor_.unclosed()  ? "a quote is never closed"
        : fields == columns ? "the line is longer than the limit of 64 MiB"
                            : fmt::format("the row has {} field{}, but the table has {} columns",
                                          fields, fields == 1 ? "" : "s", columns)));
  }

  void store(std::string_view field, Index column, Index row) {
    const ColumnPlan& plan = plans_[column];
    if (plan.verbatim) piece_.verbatim[column].emplace_back(field);
    Seen& seen = seen_[column];
    if (plan.action == Action::text && seen.texts != nullptr && !seen.label) {
      if (const std::optional<Index> known = seen.texts->find(field)) {
        plan.values[row] = static_cast<double>(*known);
        return;
      }
    }
    if (!field.empty() && may_start_totals_label(field[0]) && is_totals_label(field)) {
      seen.label = true;
      piece_.labelled_rows.push_back(row);
    }
    if (plan.action == Action::skip) return;
    const std::optional<double> number = parse_number(field, syntax_.decimal);
    double& value = plan.values[row];
    if (number ? missing_.has(*number) : missing_.has(field)) {
      value = kMissing;
      seen.gap = true;
    } else if (plan.action == Action::text) {
      seen.texts = &piece_.texts[column];
      value = static_cast<double>(seen.texts->add(field));
    } else {
      value = number.value_or(kMissing);
      if (!number && ++seen.words <= kWordsKept)
        piece_.words.push_back({column, row, std::string(field.substr(0, 200))});
    }
  }

  Piece& piece_;
  std::span<const ColumnPlan> plans_;
  const MissingValues& missing_;
  bool keep_empty_;
  Syntax syntax_;
  char header_start_;
  bool skips_;
  FieldCursor cursor_;
  const char* quick_end_;
  std::vector<Seen> seen_;
  FieldIndex index_;
  std::vector<Remembered> remembered_;
  std::size_t batch_bytes_ = 0;
  Index misses_ = 0;  ///< Batches in a row that found nothing.
  Index pause_ = 0;   ///< Records to read before the next is tried.
};

}  // namespace

void parse_piece(Piece& piece, std::span<const ColumnPlan> plans, const MissingValues& missing,
                 bool keep_empty) {
  piece = piece.unparsed();
  PieceParser(piece, plans, missing, keep_empty).parse();
}

}  // namespace talweg

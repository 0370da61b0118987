#include "core/table/piece.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <limits>
#include <utility>
#include "core/table/quick_scan.hpp"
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
        cursor_(piece.text, syntax_),
        seen_(plans.size()) {
    // The quick scan looks both ways, so the piece's ends are left to the careful one.
    const std::size_t last =
        piece.text.size() <= FieldEnds::kBlock
            ? std::string_view::npos
            : piece.text.rfind(syntax_.newline, piece.text.size() - FieldEnds::kBlock - 1);
    const bool simple = syntax_.decimal != syntax_.delimiter && syntax_.delimiter != ' ';
    quick_end_ = piece.text.data() + (simple && last != std::string_view::npos ? last : 0);
  }

  void parse() {
    for (Index expected_line = 0; !cursor_.done();) {
      const Index line = cursor_.lines();
      if (skip_if_not_data()) continue;
      parse_record(line);
      if (line != expected_line) piece_.line_jumps.emplace_back(piece_.rows, line);
      expected_line = line + 1;
      ++piece_.rows;
    }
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

  /// Looks closely only at a record that starts in an unusual way.
  bool skip_if_not_data() {
    const std::string_view rest(cursor_.position(), piece_.text.data() + piece_.text.size());
    const std::vector<std::string>& header = piece_.layout->header;
    const char first = rest[0];
    const bool numeric = first >= '-' && first <= '9' && first != syntax_.delimiter;
    if (numeric && (header.empty() || !header[0].starts_with(first))) return false;
    if (rest.starts_with("# ")) {
      cursor_.skip_line();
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
    FieldCursor trial = cursor_;
    const std::vector<std::string> fields = trial.record();
    const bool empty = std::ranges::all_of(
        fields, [](const std::string& field) { return field.empty() || field == "\x1A"; });
    const bool kept =
        keep_empty_ && fields.size() == plans_.size() && (fields.size() > 1 || first == '"');
    const bool numbered_header = like_header && parse_number(header[0], '.');
    if ((empty && !kept) || (fields == header && !numbered_header) ||
        (first == '#' && fields.size() != plans_.size())) {
      cursor_ = trial;
      return true;
    }
    return false;
  }

  /// The hot path. It goes on from a column while fields have no quotes or padding, and returns the
  /// column that it stopped before.
  Index parse_bare_fields(Index column, Index row) {
    const char decimal = syntax_.decimal;
    const char newline = syntax_.newline;
    const char* from = cursor_.position();
    FieldEnds ends(syntax_);
    ends.start_at(from);
    for (const ColumnPlan& plan : plans_.subspan(column)) {
      const char* const end = ends.next();
      const bool last = *end == newline;
      const char* const stop = last && end > from && end[-1] == '\r' ? end - 1 : end;
      double value = 0;
      if (plan.verbatim) break;
      if (plan.action == Action::number && read_plain_number(from, stop, decimal, value) &&
          !missing_.has(value)) {
        plan.values[row] = value;
      } else if (plan.action != Action::skip || *from < '-' || *from > '9') {
        const auto solid = [](char letter) { return letter > '"' && letter <= '~'; };
        if (stop > from && !(solid(*from) && solid(stop[-1]))) break;
        store({from, stop}, column, row);
      }
      ++column;
      from = end + 1;
      if (last) break;
    }
    if (from != cursor_.position()) cursor_.finish_at(from - 1);
    return column;
  }

  void parse_record(Index line) {
    const Index row = piece_.rows;
    const char* const start = cursor_.position();
    const Index columns = std::ssize(plans_);
    Index j = 0;
    do {
      if (cursor_.position() < quick_end_ && cursor_.position() - piece_.text.data() >= 16) {
        j = parse_bare_fields(j, row);
        if (j == columns || (cursor_.record_ended() && cursor_.position() != start)) break;
      }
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
    if (!field.empty() && (field[0] | ' ') >= 'g' && (field[0] | ' ') <= 't' &&
        is_totals_label(field)) {
      seen.label = true;
      if (piece_.labelled_rows.empty() || piece_.labelled_rows.back() != row)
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
  FieldCursor cursor_;
  const char* quick_end_;
  std::vector<Seen> seen_;
};

}  // namespace

void parse_piece(Piece& piece, std::span<const ColumnPlan> plans, const MissingValues& missing,
                 bool keep_empty) {
  piece = {piece.layout,     piece.text,      piece.mapping,
           piece.first_line, piece.first_row, piece.capacity};
  PieceParser(piece, plans, missing, keep_empty).parse();
}

}  // namespace talweg

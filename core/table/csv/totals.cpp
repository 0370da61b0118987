#include "core/table/csv/totals.hpp"

#include <charconv>
#include <cmath>
#include <limits>
#include <map>

#include "core/base/across_ranks.hpp"
#include "core/table/csv/cutting.hpp"

namespace talweg {
namespace {

/// Of one column, over some rows.
struct Sum {
  double value = 0;
  double magnitude = 0;
  Index terms = 0;

  Sum& operator+=(const Sum& other) {
    return *this = {value + other.value, magnitude + other.magnitude, terms + other.terms};
  }
};

struct PrintedNumber {
  double value = NAN;
  double last_place = 0;  ///< What its last digit counts, such as 0.01.

  bool is_rounding_of(const Sum& sum) const {
    const double error_of_sum =
        std::numeric_limits<double>::epsilon() * static_cast<double>(sum.terms) * sum.magnitude;
    return std::abs(value - sum.value) <= last_place / 2 + error_of_sum;
  }
};

PrintedNumber printed_number(std::string_view text, char decimal) {
  const std::optional<Amount> amount = parse_amount(text, decimal);
  if (!amount) return {};
  text.remove_prefix(text.find_first_of(std::string("0123456789") + decimal));
  const std::size_t mark = std::min(text.find(decimal), text.size());
  const std::string_view fraction = text.substr(std::min(mark + 1, text.size()));
  const auto decimals = std::ranges::find_if_not(fraction, is_digit) - fraction.begin();
  int exponent = 0;
  if (const std::size_t at = text.find_first_of("eE"); at != std::string_view::npos) {
    const std::string_view digits = text.substr(at + (text.substr(at + 1, 1) == "+" ? 2 : 1));
    std::from_chars(digits.data(), digits.data() + digits.size(), exponent);
  }
  return {amount->value, std::pow(10.0, static_cast<double>(exponent - decimals))};
}

std::vector<std::string> fields_of(const Piece& piece, const LabelledRow& row) {
  std::vector<std::string> fields =
      FieldCursor({row.record, piece.text.data() + piece.text.size()}, piece.layout->syntax)
          .record();
  fields.resize(piece.layout->names.size());
  return fields;
}

/// Those in which some labelled row has a number.
std::vector<Index> summed_columns(const Layout& layout, std::span<const Piece> pieces,
                                  Ranks* ranks) {
  std::vector<Index> numbers(layout.names.size());
  for (const Piece& piece : pieces) {
    for (const LabelledRow& row : piece.labelled_rows) {
      const std::vector<std::string> fields = fields_of(piece, row);
      for (std::size_t j = 0; j < fields.size(); ++j)
        numbers[j] += parse_amount(fields[j], layout.syntax.decimal) ? 1 : 0;
    }
  }
  numbers = added(ranks, std::move(numbers));
  std::vector<Index> columns;
  for (Index j = 0; j < std::ssize(numbers); ++j) {
    if (numbers[j] > 0) columns.push_back(j);
  }
  return columns;
}

/// For each section of the piece, a sum for each column. Labelled rows part the sections. The piece
/// is read again, since the fit may not use these columns.
std::vector<Sum> section_sums(Piece& copy, std::span<const LabelledRow> labelled,
                              std::span<const Index> columns, const MissingValues& missing) {
  std::vector<double> values(columns.size() * copy.capacity);
  std::vector<ColumnPlan> plans(copy.layout->names.size());
  for (std::size_t k = 0; k < columns.size(); ++k)
    plans[columns[k]] = {ColumnPlan::Action::number, false, values.data() + k * copy.capacity};
  parse_piece(copy, plans, missing);
  std::vector<Sum> sums((labelled.size() + 1) * columns.size());
  for (std::size_t k = 0; k < columns.size(); ++k) {
    std::size_t section = 0;
    for (Index row = 0; row < copy.rows; ++row) {
      const double value = values[k * copy.capacity + row];
      if (section < labelled.size() && row == labelled[section].row) {
        ++section;
      } else if (!std::isnan(value)) {
        sums[section * columns.size() + k] += {value, std::abs(value), 1};
      }
    }
  }
  return sums;
}

/// Joins parts' sums, where each part's first section goes on from the last one before it.
void append_sections(std::vector<Sum>& whole, std::span<const Sum> part, std::size_t columns) {
  for (std::size_t k = 0; k < columns; ++k) whole[whole.size() - columns + k] += part[k];
  whole.insert(whole.end(), part.begin() + static_cast<Index>(columns), part.end());
}

/// The sums of all ranks' sections, and how many of them end on earlier ranks.
std::pair<std::vector<Sum>, std::size_t> all_sections(std::span<const Piece> pieces,
                                                      std::span<const Index> columns,
                                                      const MissingValues& missing, int threads,
                                                      Ranks* ranks) {
  const std::size_t width = columns.size();
  std::vector<Piece> copies;
  for (const Piece& piece : pieces) copies.push_back(piece.unparsed());
  std::vector<std::vector<Sum>> parts(pieces.size());
  for_each_piece(copies, threads, [&](Piece& copy) {
    const std::size_t k = &copy - copies.data();
    parts[k] = section_sums(copy, pieces[k].labelled_rows, columns, missing);
  });
  std::vector<Sum> own(width);
  for (const std::vector<Sum>& part : parts) append_sections(own, part, width);

  const std::vector<std::size_t> sizes = joined(ranks, std::vector{own.size()});
  const std::vector<Sum> by_rank = joined(ranks, std::move(own));
  std::vector<Sum> whole(width);
  std::size_t earlier = 0;
  std::span<const Sum> rest = by_rank;
  for (int rank = 0; rank < std::ssize(sizes); ++rank) {
    if (ranks != nullptr && rank == ranks->rank()) earlier = whole.size() / width - 1;
    append_sections(whole, rest.first(sizes[rank]), width);
    rest = rest.subspan(sizes[rank]);
  }
  return {std::move(whole), earlier};
}

/// How many rows the numbers add up, or 0 if they are not the sums.
Index rows_summed(std::span<const PrintedNumber> numbers, std::span<const Sum> sums) {
  Index rows = 0;
  for (std::size_t k = 0; k < numbers.size(); ++k) {
    if (std::isnan(numbers[k].value)) continue;
    if (!numbers[k].is_rounding_of(sums[k])) return 0;
    rows = std::max(rows, sums[k].terms);
  }
  return rows;
}

}  // namespace

Totals find_totals(const Layout& layout, std::span<const Piece> pieces,
                   const MissingValues& missing, int threads, Ranks* ranks) {
  const std::vector<Index> columns = summed_columns(layout, pieces, ranks);
  if (columns.empty()) return {};
  const std::size_t width = columns.size();
  const auto [sums, earlier] = all_sections(pieces, columns, missing, threads, ranks);
  std::vector<Sum> grand(width);
  for (std::size_t k = 0; k < sums.size(); ++k) grand[k % width] += sums[k];

  struct Candidate {
    Index row;
    int word;
    Index rows_summed;
  };
  std::vector<Candidate> candidates;
  std::span<const Sum> sections = std::span(sums).subspan(earlier * width);
  Index first_row = 0;
  for (const Piece& piece : pieces) {
    for (const LabelledRow& row : piece.labelled_rows) {
      const std::vector<std::string> fields = fields_of(piece, row);
      std::vector<PrintedNumber> numbers(width);
      for (std::size_t k = 0; k < width; ++k)
        numbers[k] = printed_number(fields[columns[k]], layout.syntax.decimal);
      if (!std::ranges::all_of(numbers,
                               [](const auto& number) { return std::isnan(number.value); })) {
        candidates.push_back({first_row + row.row, row.word,
                              std::max({rows_summed(numbers, sections), rows_summed(numbers, grand),
                                        rows_summed(numbers, sections.subspan(width))})});
      }
      sections = sections.subspan(width);
    }
    first_row += piece.rows;
  }

  // A copy of one row proves nothing by itself, but it is a subtotal among others.
  std::map<int, std::pair<Index, Index>> least_and_most;
  for (const Candidate& each : joined(ranks, candidates)) {
    auto& [least, most] = least_and_most.try_emplace(each.word, each.rows_summed, 0).first->second;
    least = std::min(least, each.rows_summed);
    most = std::max(most, each.rows_summed);
  }
  Totals totals;
  for (const Candidate& each : candidates) {
    const auto [least, most] = least_and_most[each.word];
    if (least > 0 && most > 1) {
      totals.rows.push_back(each.row);
    } else if (!totals.doubted) {
      totals.doubted = each.row;
    }
  }
  return totals;
}

}  // namespace talweg

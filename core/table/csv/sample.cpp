#include "core/table/csv/sample.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "core/base/option.hpp"
#include "core/table/cells.hpp"
#include "core/table/dates.hpp"
#include "talweg/error.hpp"

namespace talweg {
namespace {

/// Notes hold no numbers, so they follow the last of several like rows that do.
std::size_t records_above_notes(std::span<const Record> records) {
  std::size_t last = 0;
  for (std::size_t k = records.size(); k > 0; --k) {
    const std::vector<std::string>& fields = records[k - 1].fields;
    if (fields.size() < 2 || std::ranges::none_of(fields, is_value)) continue;
    if (last == 0) {
      last = k;
    } else if (fields.size() == records[last - 1].fields.size()) {
      return last;
    }
  }
  return records.size();
}

std::size_t commonest_width(std::span<const Record> records) {
  std::map<std::size_t, std::size_t> widths;
  std::size_t weight = 100;  // Lines further down count for a little more, since titles come first.
  for (const Record& record : records) {
    if (!record.comment) widths[record.fields.size()] += weight++;
  }
  if (widths.empty()) return records.empty() ? 0 : records.back().fields.size();
  return std::ranges::max_element(widths, {}, [](const auto& entry) { return entry.second; })
      ->first;
}

RecordSample split_by(std::string_view text, bool unfinished, const Syntax& syntax) {
  constexpr std::size_t kRecords = 60;
  constexpr std::size_t kFields = 20'000;
  RecordSample sample{syntax};
  std::size_t counted = 0;
  std::size_t fields = 0;
  for (FieldCursor cursor(text, syntax);
       !cursor.done() && counted < kRecords && (fields < kFields || counted < 4);) {
    Record record{.begin = static_cast<std::size_t>(cursor.position() - text.data()),
                  .line = cursor.lines(),
                  .comment = *cursor.position() == '#'};
    if (record.comment) {  // A quote in a comment must not swallow the lines below it.
      cursor.skip_line();
      record.fields = FieldCursor({text.data() + record.begin, cursor.position()}, syntax).record();
    } else {
      record.fields = cursor.record();
    }
    record.end = cursor.position() - text.data();
    record.next_line = cursor.lines();
    if ((cursor.done() && unfinished) || are_blank(record.fields)) continue;
    if (!record.comment) {
      ++counted;
      fields += record.fields.size();
    } else if (sample.records.size() > 100 && sample.records.back().comment) {
      sample.records.pop_back();
    }
    sample.records.push_back(std::move(record));
  }
  sample.body = records_above_notes(sample.records);
  sample.width = commonest_width(std::span(sample.records).first(sample.body));
  return sample;
}

/// Higher for a delimiter that gives rows of equal width, made of whole numbers and dates.
double fitness(const RecordSample& sample) {
  double records = 0;
  double even = 0;
  double fields = 0;
  double clean = 0;
  for (const Record& record : sample.records) {
    if (record.comment) continue;
    ++records;
    even += record.fields.size() == sample.width ? 1 : 0;
    for (const std::string& field :
         std::span(record.fields).first(std::min<std::size_t>(record.fields.size(), 20))) {
      ++fields;
      clean += is_value(field) ? 1 : field.find_first_of(";\t|\"") == std::string::npos ? 0.5 : 0;
    }
  }
  if (records == 0) return sample.width > 1 ? 0.1 : 0;
  const double score = (even / records + clean / fields) / 2;
  // One column always looks even, and spaces also stand inside text.
  return sample.width < 2 ? score * 0.6 : sample.syntax.delimiter == ' ' ? score * 0.85 : score;
}

}  // namespace

bool is_numeric(std::string_view field) {
  return parse_amount(field, '.') || parse_amount(field, ',');
}

bool is_value(std::string_view field) { return is_numeric(field) || looks_like_date(field); }

bool are_blank(std::span<const std::string> fields) {
  return std::ranges::all_of(
      fields, [](const std::string& field) { return field.empty() || field == "\x1A"; });
}

RecordSample sample_records(std::string_view text, bool unfinished, Syntax syntax,
                            std::optional<char> delimiter) {
  RecordSample best;
  double best_fitness = -1;
  // A tie goes to the earlier: "1,5;2,5" has two decimal commas, not three fields.
  for (const char candidate : delimiter ? std::string(1, *delimiter) : "\t;,| ") {
    if (!delimiter && candidate != ',' && text.find(candidate) == std::string_view::npos) continue;
    syntax.delimiter = candidate;
    RecordSample sample = split_by(text, unfinished, syntax);
    const double score = fitness(sample) + (sample.width < 2 && candidate == ',' ? 1e-9 : 0);
    if (score <= best_fitness) continue;
    best_fitness = score;
    best = std::move(sample);
  }
  return best;
}

std::optional<char> find_decimal(std::string_view text, const Syntax& syntax,
                                 const std::string& file, Index first_line) {
  constexpr int kDecisive = 50;
  int points = 0;
  int commas = 0;
  std::string doubt;
  for (FieldCursor cursor(text, syntax); !cursor.done() && points + commas < kDecisive;) {
    const Index line = first_line + cursor.lines();
    const std::string_view field = cursor.field();
    if (field.find_first_of(".,") == std::string_view::npos) continue;
    const std::optional<Amount> with_point = parse_amount(field, '.');
    const std::optional<Amount> with_comma = parse_amount(field, ',');
    points += with_point && !with_comma ? 1 : 0;
    commas += with_comma && !with_point ? 1 : 0;
    // 1.234 is taken at its word, unless semicolons suggest a country where it means 1234.
    if (with_point && with_comma && doubt.empty() &&
        (field.find(',') != std::string_view::npos || syntax.delimiter == ';')) {
      doubt = fmt::format("{}, line {}: '{}' could be {} or {}; give {} or {}", file, line, field,
                          with_point->value, with_comma->value, spelt(Option::decimal, "."),
                          spelt(Option::decimal, ","));
    }
  }
  if (points + commas == 0 && !doubt.empty()) throw InputError(doubt);
  if (points + commas == 0) return std::nullopt;
  return commas > points ? ',' : '.';
}

}  // namespace talweg

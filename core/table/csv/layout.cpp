#include "core/table/csv/layout.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <unordered_map>
#include <utility>

#include "core/base/option.hpp"
#include "core/base/threads.hpp"
#include "core/table/cells.hpp"
#include "core/table/csv/field_index.hpp"
#include "core/table/csv/sample.hpp"
#include "core/table/dates.hpp"
#include "core/table/names.hpp"
#include "talweg/error.hpp"

namespace talweg {
namespace {

using Records = std::span<const Record>;

void require_text(std::string_view head, const std::string& file) {
  if (head.substr(0, 65536).find('\0') != std::string_view::npos) {
    throw InputError(
        fmt::format("{} is a binary file, or text that needs its encoding named, such as {}", file,
                    spelt(Option::encoding, "utf-16")));
  }
}

/// Enough of the start for a few whole records, and whether more follows.
std::pair<std::string_view, bool> head_of(Source& source) {
  for (std::size_t bytes = std::size_t{1} << 18U;; bytes *= 4) {
    const std::string_view available = source.peek(bytes + 1);
    const std::string_view head = available.substr(0, bytes);
    require_text(head, source.name());
    const auto breaks = census_of(head, {}).lines + census_of(head, {.newline = '\r'}).lines;
    if (head.size() == available.size() || breaks >= 12 ||
        (breaks >= 2 && bytes >= kMaxRecordBytes)) {
      return {head, head.size() < available.size()};
    }
    if (bytes >= kMaxRecordBytes)
      throw InputError(fmt::format("{} has a line longer than the limit of 64 MiB", source.name()));
  }
}

std::size_t filled(const Record& record) {
  return record.fields.size() - std::ranges::count(record.fields, "");
}

class Reader {
 public:
  Reader(Source& source, const ReadOptions& options)
      : source_(source), options_(options), missing_(options.missing, '.') {
    layout_.file = source.name();
    layout_.missing = options.missing;
  }

  Layout read() {
    if (source_.peek(3).starts_with("\xEF\xBB\xBF")) source_.consume(3);
    const std::string_view start = head_of(source_).first;
    layout_.syntax.newline =
        start.find('\n') == std::string_view::npos && start.find('\r') != std::string_view::npos
            ? '\r'
            : '\n';
    if (options_.rows) keep_lines(*options_.rows);
    while (layout_.first_line <= options_.skip.value_or(0) && !source_.peek(1).empty()) skip_line();
    const std::optional<char> declared = declared_delimiter();

    const auto [head, unfinished] = head_of(source_);
    const RecordSample sample = sample_records(head, unfinished, layout_.syntax,
                                               options_.delimiter ? options_.delimiter : declared);
    if (sample.records.empty() && unfinished)
      throw InputError(fmt::format("{}: a quote near the start is never closed", layout_.file));
    if (sample.records.empty()) {
      throw InputError(fmt::format("{} is empty{}", layout_.file,
                                   options_.rows   ? " within " + spelt(Option::rows)
                                   : options_.skip ? " after " + spelt(Option::skip)
                                                   : ""));
    }
    if (std::cmp_greater(sample.width, kMaxColumns)) {
      throw InputError(
          fmt::format("{} has more than the limit of {} columns", layout_.file, kMaxColumns));
    }
    layout_.syntax = sample.syntax;
    width_ = sample.width;
    classify_columns(Records(sample.records).first(sample.body));
    const Start data = take_header(sample.records);
    const std::string_view rows = head.substr(data.byte);
    layout_.has_rows =
        unfinished || rows.find_first_not_of(" \t\r\n\x1A") != std::string_view::npos;
    layout_.first_line += data.line;
    const std::optional<char> decimal =
        options_.decimal ? options_.decimal
                         : find_decimal(rows, layout_.syntax, layout_.file, layout_.first_line);
    layout_.marks_decimals = decimal.has_value();
    layout_.syntax.decimal = decimal.value_or('.');
    source_.consume(data.byte);
    return std::move(layout_);
  }

 private:
  /// Where the data starts in the sample.
  struct Start {
    std::size_t byte;
    Index line;
  };

  std::string place(const Record& record) const {
    return layout_.place(layout_.first_line + record.line);
  }

  void keep_lines(const LineRange& lines) {
    const std::string_view text = source_.whole_within(32e6);
    std::size_t at = 0;
    const auto pass = [&](Index count) {
      for (; count > 0 && at < text.size(); --count)
        at = std::min(text.find(layout_.syntax.newline, at), text.size() - 1) + 1;
      return at;
    };
    above_ = text.substr(0, pass(lines.first - 1));
    source_.end_after(lines.last == LineRange().last ? text.size()
                                                     : pass(lines.last - lines.first + 1));
    source_.consume(above_.size());
    layout_.top_line = layout_.first_line = lines.first;
  }

  void skip_line() {
    const std::string_view head = head_of(source_).first;
    const std::size_t end = head.find(layout_.syntax.newline);
    source_.consume(end == std::string_view::npos ? head.size() : end + 1);
    ++layout_.first_line;
  }

  /// Spreadsheets read a first line such as "sep=;".
  std::optional<char> declared_delimiter() {
    std::string_view start = source_.peek(6);
    if (start.starts_with('"')) start.remove_prefix(1);
    if (!start.starts_with("sep=") || start.size() < 5) return std::nullopt;
    const char delimiter = start[4];
    skip_line();
    return delimiter;
  }

  bool is_gap(const std::string& field) const {
    return marks_gap(field) || missing_.has_extra(field);
  }
  bool is_word(const std::string& field) const { return !is_gap(field) && !is_value(field); }

  /// Which columns hold mostly numbers or dates, in the later records.
  void classify_columns(Records records) {
    std::vector<int> values(width_);
    layout_.mostly_words.assign(width_, false);
    std::vector<int> words(width_);
    for (const Record& record : records.subspan(records.size() / 2)) {
      for (std::size_t j = 0; j < width_ && record.fields.size() == width_; ++j) {
        if (is_gap(record.fields[j])) continue;
        const bool number = is_numeric(record.fields[j]);
        values[j] += number || looks_like_date(record.fields[j]) ? 1 : -1;
        words[j] += number ? -1 : 1;
      }
    }
    for (std::size_t j = 0; j < width_; ++j) {
      if (values[j] > 0) value_columns_.push_back(j);
      layout_.mostly_words[j] = words[j] > 0;
    }
  }

  /// How many of the columns of numbers or dates have one in this record.
  std::size_t values_in(const Record& record) const {
    return std::ranges::count_if(value_columns_, [&](std::size_t j) {
      return j < record.fields.size() && is_value(record.fields[j]);
    });
  }

  /// How many have a word, or a date over numbers.
  std::size_t words_in(const Record& record) const {
    return std::ranges::count_if(value_columns_, [&](std::size_t j) {
      return j < record.fields.size() &&
             (is_word(record.fields[j]) ||
              (!layout_.mostly_words[j] && looks_like_date(record.fields[j])));
    });
  }

  /// A line above the header that fills few of the columns, as a title or a note does.
  bool is_title(Records records, std::size_t usual) const {
    const Record& record = records.front();
    const std::size_t fields = record.fields.size();
    const bool words_follow =
        records.size() > 1 && !value_columns_.empty() && values_in(records[1]) == 0;
    if (record.comment && !words_follow && fields == width_ && values_in(record) > 0 &&
        words_in(record) == 0)
      return false;
    if (options_.header == false) return record.comment;
    if (record.comment)
      return words_follow || records.size() == 1 || records[1].comment || fields < width_ ||
             fields > width_ + 1;
    if (std::ranges::all_of(record.fields,
                            [&](const std::string& field) { return !is_word(field); }))
      return false;
    if (fields != width_ && !words_follow) {
      // One name may stand over rows that end in a delimiter.
      return fields == 1 && (width_ > 2 || !records[1].fields.back().empty());
    }
    return words_follow && (fields < width_ - 1 || 2 * filled(record) <= usual ||
                            (fields != width_ && records[1].fields.size() == width_));
  }

  /// Its numbers are years in order, as the names of a wide table's columns are.
  bool lists_years(const Record& record) const {
    std::vector<double> years;
    for (const std::size_t j : value_columns_) {
      if (j >= record.fields.size() || record.fields[j].size() != 4) return false;
      years.push_back(parse_number(record.fields[j], '.').value_or(0));
      if (years.back() < 1700 || years.back() > 2100) return false;
    }
    return width_ > 1 &&
           (std::ranges::is_sorted(years) || std::ranges::is_sorted(years, std::greater()));
  }

  /// Words over numbers make a header. So do years or other numbers beside a word.
  bool is_header(const Record& record, Records below) const {
    if (options_.header) return *options_.header;
    if (value_columns_.empty() || below.empty())
      return std::ranges::any_of(record.fields, [&](const auto& field) { return is_word(field); });
    if (words_in(record) > 0) return true;
    if (values_in(record) == 0) return filled(record) > 0;
    if (lists_years(record) && 2 * std::ranges::count_if(below, [&](const Record& row) {
                                 return lists_years(row);
                               }) < std::ssize(below)) {
      throw InputError(fmt::format("{} could be a header of years or a row of data; give {} or {}",
                                   place(record), Option::header, Option::no_header));
    }
    // pandas numbers the columns of a bare array.
    const std::size_t first = record.fields[0].empty() ? 1 : 0;
    for (std::size_t j = first; j < record.fields.size(); ++j) {
      if (record.fields[j] != std::to_string(j - first)) return false;
    }
    return record.fields.size() > 2 && std::ranges::all_of(below, [](const Record& other) {
             return std::ranges::any_of(other.fields, [](const auto& field) {
               return field.find_first_of(".e") != std::string::npos;
             });
           });
  }

  /// Takes the titles, the header and any units.
  Start take_header(Records records) {
    const std::size_t usual =
        filled(std::ranges::max(records.subspan(records.size() / 2), {}, filled));
    Index titles = 0;
    for (; !options_.skip && records.size() > 1 && is_title_or_above_one(records, usual);
         records = records.subspan(1)) {
      titles += records.front().comment ? 0 : 1;
    }
    if (titles > 0)
      layout_.notices.push_back(
          fmt::format("{}: skipped the title above this line", place(records.front())));

    const Record& top = records.front();
    if (!is_header(top, records.subspan(1))) {
      name_columns_from_above();
      return {top.begin, top.line};
    }
    name_columns(top, records.size() > 1);
    if (records.size() <= 2 || !is_units(records[1])) return {top.end, top.next_line};
    layout_.omissions.add(Omission::units, [&] { return place(records[1]); });
    return {records[1].end, records[1].next_line};
  }

  /// The nearest line of names above the chosen lines. Of two together, the lower has the units.
  std::optional<Record> header_above() const {
    std::optional<Record> found;
    Index line = layout_.top_line - layout_.first_line;
    for (std::string_view rest = above_; !rest.empty();) {
      const std::size_t start = rest.substr(0, rest.size() - 1).rfind(layout_.syntax.newline) + 1;
      const Record record{.fields = FieldCursor(rest.substr(start), layout_.syntax).record(),
                          .line = --line,
                          .comment = rest[start] == '#'};
      rest = rest.substr(0, start);
      if (record.fields.size() == width_ && 2 * words_in(record) > value_columns_.size() &&
          2 * filled(record) > width_) {
        if (std::exchange(found, record)) break;
      } else if (found) {
        break;
      }
    }
    return found;
  }

  void name_columns_from_above() {
    if (const std::optional<Record> header = options_.header ? std::nullopt : header_above()) {
      layout_.notices.push_back(place(*header) + ": took the names of the columns from this line");
      return name_columns(*header, true);
    }
    name_columns({std::vector<std::string>(width_)}, false);
    layout_.header.clear();
    layout_.unnamed.assign(width_, false);
    if (!options_.header)
      layout_.notices.push_back(
          fmt::format("{} has no header, so its columns are c1 to c{}", layout_.file, width_));
  }

  /// A title can have several lines, of which only the last stands on the header.
  bool is_title_or_above_one(Records records, std::size_t usual) const {
    if (is_title(records, usual)) return true;
    const Record& record = records.front();
    if (record.fields.size() == width_ && 2 * filled(record) > usual) return false;
    return records.size() > 2 &&
           std::ranges::any_of(record.fields, [&](const auto& field) { return is_word(field); }) &&
           options_.header != false && is_title_or_above_one(records.subspan(1), usual);
  }

  bool is_units(const Record& record) const {
    return !record.comment && words_in(record) > 0 && values_in(record) == 0;
  }

  void name_columns(const Record& header, bool has_data) {
    std::vector<std::string>& names = layout_.names = header.fields;
    if (header.comment &&
        (names[0] == "#" ? layout_.syntax.delimiter == ' ' || names.size() > width_
                         : names[0].starts_with("# "))) {
      names[0] = trimmed_comment(names[0]);  // NumPy writes its header as a comment.
      if (names[0].empty()) names.erase(names.begin());
    }
    while (names.size() > width_ && names.back().empty()) names.pop_back();
    if (names.size() != width_ && has_data) check_width(header);
    layout_.header = header.fields;
    width_ = names.size();
    layout_.mostly_words.resize(width_);
    std::erase_if(value_columns_, [&](std::size_t j) { return j >= width_; });

    std::unordered_map<std::string, std::size_t> seen;
    for (std::size_t j = 0; j < width_; ++j) {
      require_utf8(names[j], [&] { return place(header); });
      layout_.unnamed.push_back(names[j].empty() || names[j] == "#" ||
                                names[j].starts_with("Unnamed: "));
      if (names[j].empty()) names[j] = fmt::format("c{}", j + 1);
      if (const auto [earlier, fresh] = seen.emplace(names[j], j); !fresh) {
        throw InputError(
            fmt::format("{}: columns {} and {} have the duplicate name '{:.60}'; rename one",
                        place(header), earlier->second + 1, j + 1, names[j]));
      }
    }
  }

  static std::string trimmed_comment(const std::string& field) {
    return field.substr(std::min(field.size(), field.find_first_not_of("# ")));
  }

  /// Rows may end in a delimiter that the header lacks. Any other difference is an error.
  void check_width(const Record& header) const {
    const std::size_t names = layout_.names.size();
    if (names + 1 == width_ && !layout_.mostly_words.back() &&
        (value_columns_.empty() || value_columns_.back() != names))
      return;
    throw InputError(
        fmt::format("{}: the header has {} names, but the rows have {} fields; correct it, or read "
                    "the rows alone with {} {}",
                    place(header), names, width_,
                    spelt(Option::skip, std::to_string(layout_.first_line + header.next_line - 1)),
                    Option::no_header));
  }

  Source& source_;
  const ReadOptions& options_;
  MissingValues missing_;
  Layout layout_;
  std::size_t width_ = 0;
  std::vector<std::size_t>& value_columns_ = layout_.value_columns;
  std::string_view above_;  ///< The lines before those that were chosen.
};

}  // namespace

std::string Layout::place(Index line) const { return fmt::format("{}, line {}", file, line); }

bool Layout::fits(std::span<const std::string> fields) const {
  if (fields.size() == 1 && fields[0] == "\x1A") return false;
  if (fields.size() >= names.size())
    return std::ranges::all_of(fields.subspan(names.size()), &std::string::empty);
  return std::all_of(unnamed.begin() + std::ssize(fields), unnamed.end(), std::identity());
}

bool Layout::is_extra_missing(const std::string& field) const {
  return std::ranges::find(missing, field) != missing.end();
}

int reading_threads(const ReadOptions& options) { return thread_count(options.threads); }

Layout read_layout(Source& source, const ReadOptions& options) {
  if (options.decimal && options.decimal != '.' && options.decimal != ',')
    throw InputError(spelt(Option::decimal) + " must be . or ,");
  if (options.delimiter &&
      std::string_view("\"\r\n").find(*options.delimiter) != std::string_view::npos) {
    throw InputError(spelt(Option::delimiter) + " cannot be a quote or a line break");
  }
  if (options.skip.value_or(0) < 0) throw InputError(spelt(Option::skip) + " must be 0 or more");
  if (options.rows && (options.rows->first < 1 || options.rows->last < options.rows->first))
    throw InputError(spelt(Option::rows) +
                     " must run from line 1 or later to a line that is no earlier");
  return Reader(source, options).read();
}

std::vector<ColumnUse> uses_of(const Layout& layout, const ReadOptions& options) {
  if (!options.select) return {layout.names.size(), ColumnUse::infer};
  try {
    return options.select(layout.names);
  } catch (const InputError& error) {
    // A name is often missed because the file was not read as its owner expects.
    const auto explained = [&](std::string_view reading) {
      return InputError(fmt::format("{}\n({} was read as {})", error.what(), layout.file, reading));
    };
    if (layout.header.empty())
      throw explained(fmt::format("having no header; {} says that it has one", Option::header));
    if (layout.names.size() == 1)
      throw explained(
          fmt::format("one column; {} sets what separates its fields", Option::delimiter));
    const std::string whole_header = fmt::format("'{}'", fmt::join(layout.names, " "));
    if (layout.syntax.delimiter == ' ' &&
        std::string_view(error.what()).find(whole_header) != std::string_view::npos)
      throw explained("parted by spaces; for one column, give " + spelt(Option::delimiter, ","));
    throw;
  }
}

void require_rows(const Layout& layout) {
  if (!layout.has_rows)
    throw InputError(fmt::format("{} has a header but no rows of data", layout.file));
}

}  // namespace talweg

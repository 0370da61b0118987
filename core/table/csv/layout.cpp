#include "core/table/csv/layout.hpp"

#include <fmt/format.h>
#include <utf8proc.h>

#include <algorithm>
#include <unordered_map>

#include <omp.h>
#include <utility>

#include "core/table/cells.hpp"
#include "core/table/csv/field_index.hpp"
#include "core/table/csv/sample.hpp"
#include "core/table/dates.hpp"
#include "talweg/error.hpp"

namespace talweg {
namespace {

using Records = std::span<const Record>;

void require_text(std::string_view head, const std::string& file) {
  if (head.starts_with("PK\x03\x04") || head.starts_with("\xD0\xCF\x11\xE0")) {
    throw InputError(fmt::format("{} is a workbook or a zip archive; save the sheet as CSV", file));
  }
  if (head.substr(0, 65536).find('\0') != std::string_view::npos) {
    throw InputError(fmt::format(
        "{} is a binary file, or text that needs --encoding, such as --encoding utf-16", file));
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
  }

  Layout read() {
    if (source_.peek(3).starts_with("\xEF\xBB\xBF")) source_.consume(3);
    const std::string_view start = head_of(source_).first;
    layout_.syntax.newline =
        start.find('\n') == std::string_view::npos && start.find('\r') != std::string_view::npos
            ? '\r'
            : '\n';
    for (Index line = 0; line < options_.skip.value_or(0) && !source_.peek(1).empty(); ++line)
      skip_line();
    const std::optional<char> declared = declared_delimiter();

    const auto [head, unfinished] = head_of(source_);
    const RecordSample sample = sample_records(head, unfinished, layout_.syntax,
                                               options_.delimiter ? options_.delimiter : declared);
    if (sample.records.empty() && unfinished)
      throw InputError(fmt::format("{}: a quote near the start is never closed", layout_.file));
    if (sample.records.empty())
      throw InputError(
          fmt::format("{} is empty{}", layout_.file, options_.skip ? " after --skip" : ""));
    if (std::cmp_greater(sample.width, kMaxColumns)) {
      throw InputError(
          fmt::format("{} has more than the limit of {} columns", layout_.file, kMaxColumns));
    }
    layout_.syntax = sample.syntax;
    width_ = sample.width;
    const Records data = take_header(sample.records);
    layout_.has_rows = !data.empty();
    if (data.empty()) return std::move(layout_);
    layout_.first_line += data.front().line;
    const std::optional<char> decimal =
        options_.decimal ? options_.decimal
                         : find_decimal(head.substr(data.front().begin), layout_.syntax,
                                        layout_.file, layout_.first_line);
    layout_.marks_decimals = decimal.has_value();
    layout_.syntax.decimal = decimal.value_or('.');
    source_.consume(data.front().begin);
    return std::move(layout_);
  }

 private:
  std::string place(const Record& record) const {
    return fmt::format("{}, line {}", layout_.file, layout_.first_line + record.line);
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

  bool is_value(const std::string& field) const {
    return is_numeric(field) || looks_like_date(field);
  }
  bool is_word(const std::string& field) const { return !missing_.has(field) && !is_value(field); }

  /// Which columns hold mostly numbers or dates, in the later records.
  void classify_columns(Records records) {
    std::vector<int> values(width_);
    layout_.mostly_words.assign(width_, false);
    std::vector<int> words(width_);
    for (const Record& record : records.subspan(records.size() / 2)) {
      for (std::size_t j = 0; j < width_ && record.fields.size() == width_ && !record.comment;
           ++j) {
        if (missing_.has(record.fields[j])) continue;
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

  std::size_t count_in_value_columns(const Record& record,
                                     bool (Reader::*test)(const std::string&) const) const {
    return std::ranges::count_if(value_columns_, [&](std::size_t j) {
      return j < record.fields.size() && (this->*test)(record.fields[j]);
    });
  }

  /// A line above the header that fills few of the columns, as a title or a note does.
  bool is_title(Records records, std::size_t usual) const {
    const Record& record = records.front();
    const std::size_t fields = record.fields.size();
    const bool words_follow = records.size() > 1 && !value_columns_.empty() &&
                              count_in_value_columns(records[1], &Reader::is_value) == 0;
    if (options_.header == false) return record.comment;
    if (record.comment)
      return words_follow || records.size() == 1 || records[1].comment || fields < width_ ||
             fields > width_ + 1;
    if (std::ranges::all_of(record.fields,
                            [&](const std::string& field) { return !is_word(field); }))
      return false;
    if (fields != width_ && !words_follow) return fields == 1 && width_ > 2;
    return words_follow && (fields < width_ - 1 || 2 * filled(record) <= usual ||
                            (fields != width_ && records[1].fields.size() == width_));
  }

  /// Words over numbers make a header. So do years or other numbers beside a word.
  bool is_header(const Record& record, Records below) const {
    if (options_.header) return *options_.header;
    if (value_columns_.empty() || below.empty())
      return std::ranges::any_of(record.fields, [&](const auto& field) { return is_word(field); });
    if (count_in_value_columns(record, &Reader::is_word) > 0) return true;
    if (count_in_value_columns(record, &Reader::is_value) == 0) return filled(record) > 0;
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

  /// Returns the records below the header and any units.
  Records take_header(Records records) {
    classify_columns(records);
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

    const bool headed = is_header(records.front(), records.subspan(1));
    if (headed) {
      name_columns(records.front(), records.size() > 1);
      records = records.subspan(1);
    } else {
      name_columns({std::vector<std::string>(width_)}, false);
      layout_.header.clear();
      layout_.unnamed.assign(width_, false);
      if (!options_.header)
        layout_.notices.push_back(
            fmt::format("{} has no header, so its columns are c1 to c{}", layout_.file, width_));
    }
    if (headed && records.size() > 1 && is_units(records.front())) {
      layout_.notices.push_back(
          fmt::format("{}: left out this row of units", place(records.front())));
      records = records.subspan(1);
    }
    return records;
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
    return !record.comment && count_in_value_columns(record, &Reader::is_word) > 0 &&
           count_in_value_columns(record, &Reader::is_value) == 0;
  }

  void name_columns(const Record& header, bool has_data) {
    std::vector<std::string>& names = layout_.names = header.fields;
    if (header.comment &&
        (names[0] == "#" ? layout_.syntax.delimiter == ' ' && names.size() > width_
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
      layout_.unnamed.push_back(names[j].empty() || names[j].starts_with("Unnamed: "));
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
                    "the rows alone with --skip {} --no-header",
                    place(header), names, width_, layout_.first_line + header.line));
  }

  Source& source_;
  const ReadOptions& options_;
  MissingValues missing_;
  Layout layout_;
  std::size_t width_ = 0;
  std::vector<std::size_t> value_columns_;
};

}  // namespace

void require_utf8(std::string_view text, const std::function<std::string()>& place) {
  for (utf8proc_int32_t letter = 0; !text.empty();) {
    const utf8proc_ssize_t bytes = utf8proc_iterate(
        reinterpret_cast<const utf8proc_uint8_t*>(text.data()), std::ssize(text), &letter);
    if (bytes < 0)
      throw InputError(
          place() + ": the text is not UTF-8; give its encoding, such as --encoding windows-1252");
    text.remove_prefix(bytes);
  }
}

int reading_threads(const ReadOptions& options) {
  return options.threads > 0 ? options.threads : omp_get_max_threads();
}

Layout read_layout(Source& source, const ReadOptions& options) {
  if (options.decimal && options.decimal != '.' && options.decimal != ',')
    throw InputError("--decimal must be . or ,");
  if (options.delimiter &&
      std::string_view("\"\r\n").find(*options.delimiter) != std::string_view::npos) {
    throw InputError("--delimiter cannot be a quote or a line break");
  }
  if (options.skip.value_or(0) < 0) throw InputError("--skip must be 0 or more");
  return Reader(source, options).read();
}

std::vector<ColumnUse> uses_of(const Layout& layout, const ReadOptions& options) {
  if (!options.select) return {layout.names.size(), ColumnUse::infer};
  try {
    return options.select(layout.names);
  } catch (const InputError& error) {
    // A name is often missed because the file was not read as its owner expects.
    if (layout.header.empty() || layout.names.size() == 1) {
      throw InputError(fmt::format("{}\n({} was read as {})", error.what(), layout.file,
                                   layout.header.empty()
                                       ? "having no header; --header says that it has one"
                                       : "one column; --delimiter sets what separates its fields"));
    }
    throw;
  }
}

void require_rows(const Layout& layout) {
  if (!layout.has_rows)
    throw InputError(fmt::format("{} has a header but no rows of data", layout.file));
}

}  // namespace talweg

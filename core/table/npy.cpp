#include "core/table/npy.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <cmath>
#include <cstring>
#include <set>
#include <utility>

#include "core/base/visit_entries.hpp"
#include "core/table/cells.hpp"
#include "core/table/limits.hpp"
#include "core/table/names.hpp"
#include "core/table/stretches.hpp"
#include "core/table/text_column.hpp"
#include "talweg/error.hpp"
#include "talweg/ranks.hpp"

namespace talweg {
namespace {

struct Array {
  std::string_view type;
  bool by_columns = false;
  std::vector<Index> shape;
  std::string_view data;
  bool big_endian = false;
};

[[noreturn]] void refuse_type(const std::string& file) {
  throw InputError(
      fmt::format("{} does not hold plain real numbers; save it with astype(float)", file));
}

/// Reads the header, a Python dictionary, and accepts nothing that it does not understand.
class HeaderParser {
 public:
  HeaderParser(std::string_view text, const std::string& file) : text_(text), file_(file) {}

  Array parse() {
    Array array;
    std::set<std::string_view> keys;
    expect("{");
    items("}", [&] {
      const std::string_view key = string();
      expect(":");
      if (!keys.insert(key).second) fail();
      if (key == "descr") {
        if (take("[")) refuse_type(file_);
        array.type = string();
      } else if (key == "fortran_order") {
        array.by_columns = take("True");
        if (!array.by_columns) expect("False");
      } else if (key == "shape") {
        expect("(");
        items(")", [&] { array.shape.push_back(integer()); });
      } else {
        fail();
      }
    });
    skip_spaces();
    if (keys.size() != 3 || !text_.empty()) fail();
    return array;
  }

 private:
  [[noreturn]] void fail() const {
    throw InputError(fmt::format("{} has a damaged .npy header", file_));
  }

  void skip_spaces() {
    text_.remove_prefix(std::min(text_.size(), text_.find_first_not_of(" \t\r\n")));
  }

  bool take(std::string_view token) {
    skip_spaces();
    if (!text_.starts_with(token)) return false;
    text_.remove_prefix(token.size());
    return true;
  }

  void expect(std::string_view token) {
    if (!take(token)) fail();
  }

  /// Items between commas, where the last may have one too.
  template <class Read>
  void items(std::string_view close, Read read) {
    while (!take(close)) {
      read();
      if (!take(",")) return expect(close);
    }
  }

  std::string_view string() {
    const std::string_view quote = take("\"") ? "\"" : (expect("'"), "'");
    const std::string_view inside = text_.substr(0, text_.find(quote));
    text_.remove_prefix(inside.size());
    expect(quote);
    return inside;
  }

  Index integer() {
    skip_spaces();
    Index value = 0;
    const auto [end, error] = std::from_chars(text_.data(), text_.data() + text_.size(), value);
    if (error != std::errc()) fail();
    text_.remove_prefix(end - text_.data());
    take("L");  // Python 2 wrote it after a long integer.
    return value;
  }

  std::string_view text_;
  const std::string& file_;
};

Array parse_header(std::string_view bytes, const std::string& file) {
  const int version = bytes.size() > 6 ? bytes[6] : 1;
  if (version < 1 || version > 3)
    throw InputError(
        fmt::format("{} has version {} of the .npy format, which is unknown", file, version));
  const std::size_t length_bytes = version == 1 ? 2 : 4;
  const std::size_t start = 8 + length_bytes;
  std::uint32_t length = 0;
  if (bytes.size() >= start) std::memcpy(&length, bytes.data() + 8, length_bytes);
  if (bytes.size() < start + length)
    throw InputError(fmt::format("{} ends inside its header", file));
  Array array = HeaderParser(bytes.substr(start, length), file).parse();
  array.data = bytes.substr(start + length);
  if (array.type.find_first_of("<>|=") == 0) {
    array.big_endian = array.type[0] == '>';
    array.type.remove_prefix(1);
  }
  if (array.shape.size() == 1) array.shape.push_back(1);
  if (array.shape.size() != 2 || array.shape[0] < 1 || array.shape[1] < 1 ||
      array.shape[1] > kMaxColumns) {
    throw InputError(fmt::format(
        "{} must hold an array of one or two dimensions, with 1 to {} columns and some rows", file,
        kMaxColumns));
  }
  return array;
}

template <class T>
void converted(const char* from, bool big_endian, std::span<double> to) {
  for (double& entry : to) {
    std::array<char, sizeof(T)> bytes{};
    std::memcpy(bytes.data(), from, sizeof(T));
    if (big_endian) std::ranges::reverse(bytes);
    entry = static_cast<double>(std::bit_cast<T>(bytes));
    from += sizeof(T);
  }
}

using Converter = void (*)(const char*, bool, std::span<double>);

Converter converter_for(std::string_view type, const std::string& file) {
  const std::initializer_list<std::pair<std::string_view, Converter>> converters{
      {"f8", converted<double>},        {"f4", converted<float>},
      {"i8", converted<std::int64_t>},  {"i4", converted<std::int32_t>},
      {"i2", converted<std::int16_t>},  {"i1", converted<std::int8_t>},
      {"u8", converted<std::uint64_t>}, {"u4", converted<std::uint32_t>},
      {"u2", converted<std::uint16_t>}, {"u1", converted<std::uint8_t>},
      {"b1", converted<std::uint8_t>}};
  for (const auto& [name, converter] : converters) {
    if (name == type) return converter;
  }
  refuse_type(file);
}

/// Codes that are too long for a double would merge as levels.
void require_exact_codes(const Table& table, const Column& column) {
  in_stretches(table, [&](Index first, Index count) {
    for (Index row = first; row < first + count; ++row) {
      if (!(std::abs(column.values(row, 0)) >= kFirstInexactInteger)) continue;
      throw InputError(fmt::format(
          "{}, column {}: this code is too long to tell from others; number the levels from 0",
          table.place(row), column.name));
    }
  });
}

/// Gives back the pages of some rows of a matrix that lies in a mapping.
void release_rows(std::string_view mapping, const MatrixView& rows) {
  const Index runs = rows.row_stride == 1 ? rows.columns : 1;
  for (Index j = 0; j < runs; ++j) {
    release_pages(
        mapping,
        {static_cast<const char*>(rows.data) + j * rows.column_stride * rows.element_bytes(),
         static_cast<std::size_t>(rows.rows * rows.row_stride * rows.element_bytes())});
  }
}

}  // namespace

Table read_npy(const std::shared_ptr<Source>& source, const ReadOptions& options) {
  const std::string& file = source->name();
  const Array array =
      parse_header(source->whole_within(memory_budget(options.memory, HUGE_VAL) / 4), file);
  const Converter convert = converter_for(array.type, file);
  const Index rows = array.shape[0];
  const Index columns = array.shape[1];
  const Index bytes = array.type[1] - '0';
  if (rows > std::ssize(array.data) / bytes / columns)
    throw InputError(fmt::format("{} is cut short of its {} rows", file, rows));
  if (rows * columns * bytes < std::ssize(array.data))
    throw InputError(
        fmt::format("{} goes on after its array; save each array in its own file", file));
  const Ranks* ranks = options.ranks.get();
  const Index first_row = ranks != nullptr ? rows * ranks->rank() / ranks->size() : 0;
  Table table{
      .columns = std::vector<Column>(columns),
      .rows = ranks != nullptr ? rows * (ranks->rank() + 1) / ranks->size() - first_row : rows,
      .place = [file, first_row](
                   Index row) { return fmt::format("{}, row {}", file, first_row + row + 1); },
      .storage = source,
      .missing = options.missing,
      .memory = options.memory,
      .threads = options.threads,
      .ranks = options.ranks};
  const double wanted = 8 * static_cast<double>(table.rows * (columns + 4));
  const double budget = memory_budget(options.memory, wanted);
  const bool large = wanted > budget / 2;

  MatrixView matrix{std::span(array.data).data(),
                    bytes == 4 ? Precision::float32 : Precision::float64,
                    rows,
                    columns,
                    array.by_columns ? 1 : columns,
                    array.by_columns ? rows : 1};
  std::string_view mapping = source->mapping();
  if (array.type[0] != 'f' || array.big_endian || !options.missing.empty() ||
      reinterpret_cast<std::uintptr_t>(matrix.data) % bytes != 0) {
    const auto copy = std::make_shared<ColumnStore>(1, rows * columns, large);
    const MissingValues missing(options.missing, '.');
    copy->scan(copy->column(0), rows * columns, [&](Index first, Index count) {
      const std::span<double> part(copy->column(0) + first, count);
      convert(&array.data[first * bytes], array.big_endian, part);
      std::ranges::replace_if(part, [&](double value) { return missing.has(value); }, NAN);
      release_pages(mapping, array.data.substr(first * bytes, count * bytes));
    });
    matrix.data = copy->column(0);
    matrix.precision = Precision::float64;
    mapping = {static_cast<const char*>(matrix.data),
               copy->on_disk() ? sizeof(double) * rows * columns : 0};
    table.storage = copy;
  }
  matrix = matrix.slice(first_row, table.rows);
  if (large) {
    table.memory = budget;
    table.release = [mapping, matrix](Index first, Index count) {
      release_rows(mapping, matrix.slice(first, count));
    };
  }

  std::vector<std::string> names;
  for (Index j = 0; j < columns; ++j) {
    MatrixView view = matrix;
    view.data =
        static_cast<const char*>(matrix.data) + j * matrix.column_stride * matrix.element_bytes();
    view.columns = 1;
    table.columns[j] = {names.emplace_back(fmt::format("c{}", j + 1)), ColumnKind::number, view,
                        true};
    if (array.type == "f4") table.columns[j].input_precision = Precision::float32;
  }
  const std::vector<ColumnUse> uses =
      options.select ? options.select(names) : std::vector<ColumnUse>();
  for (std::size_t j = 0; j < uses.size() && array.type[0] != 'f'; ++j) {
    if (uses[j] == ColumnUse::category) require_exact_codes(table, table.columns[j]);
  }
  in_stretches(table, [&](Index first, Index count) {
    visit_entries(matrix.slice(first, count), [&](Index row, Index j, double value) {
      if (!std::isfinite(value)) note_not_finite(value, first + row, table.columns[j], table);
    });
  });
  for (const std::string& name : options.verbatim) {
    Column& column = table.columns[ColumnNames(names).at(name)];
    column.verbatim.clear();
    for (Index row = 0; row < rows; ++row)
      column.verbatim.push_back(fmt::format("{}", column.values(row, 0)));
  }
  return table;
}

}  // namespace talweg

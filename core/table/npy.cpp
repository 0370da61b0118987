#include "core/table/npy.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstring>
#include <utility>

#include "core/base/visit_entries.hpp"
#include "core/table/cells.hpp"
#include "core/table/csv/fields.hpp"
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
};

/// The text after `key` in the header, which is a Python dictionary.
std::string_view after(std::string_view header, std::string_view key) {
  const std::size_t at = header.find(key);
  return at == std::string_view::npos ? "" : trimmed(header.substr(at + key.size()));
}

Array parse_header(std::string_view bytes, const std::string& file) {
  const std::size_t length_bytes = bytes.size() > 6 && bytes[6] == 1 ? 2 : 4;
  const std::size_t start = 8 + length_bytes;
  std::uint32_t length = 0;
  if (bytes.size() >= start) std::memcpy(&length, bytes.data() + 8, length_bytes);
  if (bytes.size() < start + length)
    throw InputError(fmt::format("{} ends inside its header", file));
  const std::string_view header = bytes.substr(start, length);
  Array array{after(header, "'descr':").substr(0, 5),
              after(header, "'fortran_order':").starts_with("True"),
              {},
              bytes.substr(start + length)};
  std::string_view shape = after(header, "'shape':");
  for (Index size = 0; shape.starts_with('(') || shape.starts_with(',');) {
    shape = trimmed(shape.substr(1));
    const auto [end, error] = std::from_chars(shape.data(), shape.data() + shape.size(), size);
    if (error != std::errc()) break;
    array.shape.push_back(size);
    shape.remove_prefix(end - shape.data());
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
void converted(const char* from, std::span<double> to) {
  for (double& entry : to) {
    T value{};
    std::memcpy(&value, from, sizeof(T));
    entry = static_cast<double>(value);
    from += sizeof(T);
  }
}

using Converter = void (*)(const char*, std::span<double>);

Converter converter_for(std::string_view type, const std::string& file) {
  const std::initializer_list<std::pair<std::string_view, Converter>> converters{
      {"'<f8'", converted<double>},        {"'<f4'", converted<float>},
      {"'<i8'", converted<std::int64_t>},  {"'<i4'", converted<std::int32_t>},
      {"'<i2'", converted<std::int16_t>},  {"'|i1'", converted<std::int8_t>},
      {"'<u8'", converted<std::uint64_t>}, {"'<u4'", converted<std::uint32_t>},
      {"'<u2'", converted<std::uint16_t>}, {"'|u1'", converted<std::uint8_t>},
      {"'|b1'", converted<std::uint8_t>}};
  for (const auto& [name, converter] : converters) {
    if (name == type) return converter;
  }
  throw InputError(fmt::format(
      "{} does not hold plain little-endian numbers; save it with astype(float)", file));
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

bool is_npy(Source& source) { return source.peek(6).starts_with("\x93NUMPY"); }

Table read_npy(const std::shared_ptr<Source>& source, const ReadOptions& options) {
  const std::string& file = source->name();
  const Array array =
      parse_header(source->whole_within(memory_budget(options.memory, HUGE_VAL) / 4), file);
  const Converter convert = converter_for(array.type, file);
  const Index rows = array.shape[0];
  const Index columns = array.shape[1];
  const Index bytes = array.type[3] - '0';
  if (rows > std::ssize(array.data) / bytes / columns)
    throw InputError(fmt::format("{} is cut short of its {} rows", file, rows));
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
  if (array.type[2] != 'f' || !options.missing.empty() ||
      reinterpret_cast<std::uintptr_t>(matrix.data) % bytes != 0) {
    const auto copy = std::make_shared<ColumnStore>(1, rows * columns, large);
    const MissingValues missing(options.missing, '.');
    copy->scan(copy->column(0), rows * columns, [&](Index first, Index count) {
      const std::span<double> part(copy->column(0) + first, count);
      convert(&array.data[first * bytes], part);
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
    if (array.type == "'<f4'") table.columns[j].input_precision = Precision::float32;
  }
  if (options.select) options.select(names);  // It reports a name that is not there.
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

#include "core/table/npy.hpp"

#include <fmt/format.h>

#include <charconv>
#include <cmath>
#include <cstring>

#include "core/visit_entries.hpp"
#include "core/table/cells.hpp"
#include "core/table/fields.hpp"
#include "core/table/names.hpp"
#include "talweg/error.hpp"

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
  if (bytes.size() < start + length) throw InputError(fmt::format("{} ends inside its header", file));
  const std::string_view header = bytes.substr(start, length);
  Array array{after(header, "'descr':").substr(0, 5), after(header, "'fortran_order':").starts_with("True"), {}, bytes.substr(start + length)};
  std::string_view shape = after(header, "'shape':");
  for (Index size = 0; shape.starts_with('(') || shape.starts_with(',');) {
    shape = trimmed(shape.substr(1));
    const auto [end, error] = std::from_chars(shape.data(), shape.data() + shape.size(), size);
    if (error != std::errc()) break;
    array.shape.push_back(size);
    shape.remove_prefix(end - shape.data());
  }
  if (array.shape.size() == 1) array.shape.push_back(1);
  if (array.shape.size() != 2 || array.shape[0] < 1 || array.shape[1] < 1 || array.shape[1] > kMaxColumns) {
    throw InputError(fmt::format("{} must hold an array of one or two dimensions, with 1 to {} columns and some rows", file, kMaxColumns));
  }
  return array;
}

template <class T>
std::vector<double> converted(std::string_view data, Index count) {
  std::vector<double> values(count);
  for (Index i = 0; i < count; ++i) {
    T value{};
    std::memcpy(&value, data.data() + i * sizeof(T), sizeof(T));
    values[i] = static_cast<double>(value);
  }
  return values;
}

using Converter = std::vector<double> (*)(std::string_view, Index);

Converter converter_for(std::string_view type, const std::string& file) {
  const std::initializer_list<std::pair<std::string_view, Converter>> converters{
      {"'<f8'", converted<double>},        {"'<f4'", converted<float>},         {"'<i8'", converted<std::int64_t>},
      {"'<i4'", converted<std::int32_t>},  {"'<i2'", converted<std::int16_t>},  {"'|i1'", converted<std::int8_t>},
      {"'<u8'", converted<std::uint64_t>}, {"'<u4'", converted<std::uint32_t>}, {"'<u2'", converted<std::uint16_t>},
      {"'|u1'", converted<std::uint8_t>},  {"'|b1'", converted<std::uint8_t>}};
  for (const auto& [name, converter] : converters) {
    if (name == type) return converter;
  }
  throw InputError(fmt::format("{} does not hold plain little-endian numbers; save it with astype(float)", file));
}

}  // namespace

bool is_npy(Source& source) { return source.peek(6).starts_with("\x93NUMPY"); }

Table read_npy(const std::shared_ptr<Source>& source, const ReadOptions& options) {
  const std::string& file = source->name();
  const Array array = parse_header(source->whole(), file);
  const Converter convert = converter_for(array.type, file);
  const Index rows = array.shape[0];
  const Index columns = array.shape[1];
  const Index bytes = array.type[3] - '0';
  if (rows > std::ssize(array.data) / bytes / columns) throw InputError(fmt::format("{} is cut short of its {} rows", file, rows));

  Table table{std::vector<Column>(columns), rows, [file](Index row) { return fmt::format("{}, row {}", file, row + 1); }, {}, source};
  MatrixView matrix{array.data.data(), bytes == 4 ? Precision::float32 : Precision::float64, rows, columns,
                    array.by_columns ? 1 : columns, array.by_columns ? rows : 1};
  if (array.type[2] != 'f' || !options.missing.empty() || reinterpret_cast<std::uintptr_t>(matrix.data) % bytes != 0) {
    const auto copy = std::make_shared<std::vector<double>>(convert(array.data, rows * columns));
    const MissingValues missing(options.missing, '.');
    std::ranges::replace_if(*copy, [&](double value) { return missing.has(value); }, NAN);
    matrix.data = copy->data();
    matrix.precision = Precision::float64;
    table.storage = copy;
  }
  std::vector<std::string> names;
  for (Index j = 0; j < columns; ++j) {
    MatrixView view = matrix;
    view.data = static_cast<const char*>(matrix.data) + j * matrix.column_stride * matrix.element_bytes();
    view.columns = 1;
    table.columns[j] = {names.emplace_back(fmt::format("c{}", j + 1)), ColumnKind::number, view, true};
  }
  if (options.select) options.select(names);  // It reports a name that is not there.
  visit_entries(matrix, [&](Index row, Index j, double value) {
    if (std::isfinite(value)) return;
    Column& column = table.columns[j];
    column.complete = false;
    if (std::isinf(value) && column.fault.empty()) column.fault = fmt::format("{}, column {}: the value is infinite", table.place(row), column.name);
  });
  for (const std::string& name : options.verbatim) {
    Column& column = table.columns[ColumnNames(names).at(name)];
    column.verbatim.clear();
    for (Index row = 0; row < rows; ++row) column.verbatim.push_back(fmt::format("{}", column.values(row, 0)));
  }
  return table;
}

}  // namespace talweg

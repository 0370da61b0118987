#include "core/table/arrow/decode.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <cstring>
#include <utility>

#include "core/table/cells.hpp"
#include "talweg/error.hpp"

namespace talweg {
namespace {

__extension__ using Int128 = __int128;

/// Buffers need not be aligned.
template <class T>
T element(const void* buffer, Index position) {
  T value;
  std::memcpy(&value, static_cast<const char*>(buffer) + position * sizeof(T), sizeof(T));
  return value;
}

bool bit(const void* buffer, Index position) {
  return (element<std::uint8_t>(buffer, position / 8) >> (position % 8) & 1) != 0;
}

bool has_nulls(const ArrowArray& array) {
  return array.null_count != 0 && array.n_buffers > 0 && array.buffers[0] != nullptr;
}

/// Writes value(position in the buffers) for each row that is not null.
template <class Value>
void fill(const ArrowArray& array, std::span<double> values, Value value) {
  const Index offset = array.offset;
  if (!has_nulls(array)) {
    for (Index i = 0; i < std::ssize(values); ++i) values[i] = value(offset + i);
    return;
  }
  for (Index i = 0; i < std::ssize(values); ++i)
    values[i] = bit(array.buffers[0], offset + i) ? value(offset + i) : NAN;
}

/// Writes convert(element) for an array of T.
template <class T, class Convert>
void fill_from(const ArrowArray& array, std::span<double> values, Convert convert) {
  fill(array, values, [&, data = array.buffers[1]](Index at) {
    return static_cast<double>(convert(element<T>(data, at)));
  });
}

/// Calls visit(T{}) with the integer type of a format, if it names one.
template <class Visit>
bool with_integer(std::string_view format, Visit visit) {
  const auto as = [&](std::string_view name, auto zero) {
    return format == name && (visit(zero), true);
  };
  return as("c", std::int8_t{}) || as("C", std::uint8_t{}) || as("s", std::int16_t{}) ||
         as("S", std::uint16_t{}) || as("i", std::int32_t{}) || as("I", std::uint32_t{}) ||
         as("l", std::int64_t{}) || as("L", std::uint64_t{});
}

double from_half(std::uint16_t bits) {
  const int exponent = bits >> 10 & 31;
  const int fraction = bits & 1023;
  const double size = exponent == 31  ? (fraction == 0 ? HUGE_VAL : NAN)
                      : exponent == 0 ? std::ldexp(fraction, -24)
                                      : std::ldexp(fraction + 1024, exponent - 25);
  return bits >> 15 != 0 ? -size : size;
}

/// A date, a time or a duration.
struct Ticks {
  std::int64_t in_day;
  bool narrow;  ///< In 32 bits.

  /// Whole days first, so that each unit gives an instant the same number.
  double days(std::int64_t ticks) const {
    const std::int64_t whole = ticks / in_day;
    return static_cast<double>(whole) +
           static_cast<double>(ticks % in_day) / static_cast<double>(in_day);
  }
};

std::optional<Ticks> ticks_of(std::string_view format) {
  if (format == "tdD") return Ticks{1, true};
  if (format.size() < 3 || format[0] != 't' || format[1] == 'i') return std::nullopt;
  const std::size_t unit = std::string_view("smun").find(format[2]);
  if (unit == std::string_view::npos) return std::nullopt;
  constexpr std::array<std::int64_t, 4> kInSecond{1, 1'000, 1'000'000, 1'000'000'000};
  return Ticks{86'400 * kInSecond.at(unit), format[1] == 't' && unit < 2};
}

/// An integer that counts units of 10^-scale.
struct Decimal {
  int scale = 0;
  int bits = 128;

  std::string spelling(Int128 units) const {
    const std::string digits = fmt::format("{}", units);
    if (scale <= 0) return digits + std::string(-scale, '0');
    std::string size = fmt::format("{:0>{}}", digits.substr(units < 0 ? 1 : 0), scale + 1);
    return (units < 0 ? "-" : "") + size.insert(size.size() - scale, ".");
  }

  double value(Int128 units, double power_of_ten) const {
    // The quotient of two exact doubles is correctly rounded.
    const auto near = static_cast<double>(units);
    if (scale >= 0 && scale <= 22 && std::abs(near) < kFirstInexactInteger)
      return near / power_of_ten;
    return parse_number(spelling(units), '.').value_or(HUGE_VAL);
  }
};

/// From "d:precision,scale" or "d:precision,scale,bits".
std::optional<Decimal> decimal_of(std::string_view format) {
  if (!format.starts_with("d:")) return std::nullopt;
  Decimal decimal;
  for (int* number : {&decimal.scale, &decimal.bits}) {
    const std::size_t comma = format.find(',');
    if (comma == std::string_view::npos) break;
    format.remove_prefix(comma + 1);
    std::from_chars(format.data(), format.data() + format.size(), *number);
  }
  const bool known = decimal.bits == 32 || decimal.bits == 64 || decimal.bits == 128;
  return known && decimal.scale >= -100 && decimal.scale <= 100 ? std::optional(decimal)
                                                                : std::nullopt;
}

template <class Convert>
void fill_from_decimals(const ArrowArray& array, int bits, std::span<double> values,
                        Convert convert) {
  if (bits == 32) return fill_from<std::int32_t>(array, values, convert);
  if (bits == 64) return fill_from<std::int64_t>(array, values, convert);
  fill_from<Int128>(array, values, convert);
}

void fill_numbers(std::string_view format, const ArrowArray& array, std::span<double> values) {
  if (format == "g") return fill_from<double>(array, values, std::identity());
  if (format == "f") return fill_from<float>(array, values, std::identity());
  if (format == "e") return fill_from<std::uint16_t>(array, values, from_half);
  if (format == "b")
    return fill(array, values, [&](Index at) { return bit(array.buffers[1], at) ? 1.0 : 0.0; });
  if (const std::optional<Ticks> ticks = ticks_of(format)) {
    const auto days = [unit = *ticks](std::int64_t count) { return unit.days(count); };
    return ticks->narrow ? fill_from<std::int32_t>(array, values, days)
                         : fill_from<std::int64_t>(array, values, days);
  }
  if (const std::optional<Decimal> decimal = decimal_of(format)) {
    return fill_from_decimals(array, decimal->bits, values,
                              [type = *decimal, power = std::pow(10.0, decimal->scale)](
                                  Int128 units) { return type.value(units, power); });
  }
  if (!with_integer(format, [&]<class T>(T) { fill_from<T>(array, values, std::identity()); }))
    std::ranges::fill(values, NAN);
}

void fill_digits(std::string_view format, const ArrowArray& array, std::span<double> values,
                 TextSet& texts) {
  if (const std::optional<Decimal> decimal = decimal_of(format)) {
    return fill_from_decimals(array, decimal->bits, values, [&, type = *decimal](Int128 units) {
      return texts.add(type.spelling(units));
    });
  }
  with_integer(format, [&]<class T>(T) {
    fill_from<T>(array, values, [&](T number) {
      const fmt::format_int digits(number);
      return texts.add({digits.data(), digits.size()});
    });
  });
}

/// A column has few different texts, and most are short, so this remembers those by their bytes.
class ShortTextCache {
 public:
  explicit ShortTextCache(TextSet& texts) : texts_(texts) {}

  double number_of(std::string_view text) {
    if (text.empty() || text.size() > 16) return static_cast<double>(texts_.add(text));
    // These two overlap, and with the size they hold every byte.
    const char* const start = text.data();
    const std::size_t size = text.size();
    const auto ends = [&]<class T>(T) {
      return std::array<std::uint64_t, 2>{element<T>(start, 0),
                                          element<T>(start + size - sizeof(T), 0)};
    };
    const std::array<std::uint64_t, 2> key = size >= 8   ? ends(std::uint64_t{})
                                             : size >= 4 ? ends(std::uint32_t{})
                                             : size >= 2 ? ends(std::uint16_t{})
                                                         : ends(std::uint8_t{});
    const std::uint64_t hash = (key[0] + 31 * key[1] + size) * 0x9E3779B97F4A7C15;
    Slot& slot = slots_[hash >> (64 - kSlotBits)];
    if (slot.size != size || slot.key[0] != key[0] || slot.key[1] != key[1])
      slot = {key, size, static_cast<double>(texts_.add(text))};
    return slot.number;
  }

 private:
  static constexpr unsigned kSlotBits = 10;

  struct Slot {
    std::array<std::uint64_t, 2> key;
    std::size_t size;
    double number;
  };

  TextSet& texts_;
  std::vector<Slot> slots_ = std::vector<Slot>(std::size_t{1} << kSlotBits);
};

/// A view has a length, and then either up to 12 bytes or where they lie.
std::string_view viewed_text(const ArrowArray& array, Index at) {
  constexpr std::int32_t kInline = 12;
  const char* view = static_cast<const char*>(array.buffers[1]) + 16 * at;
  const auto size = element<std::int32_t>(view, 0);
  const char* start =
      size <= kInline
          ? view + 4
          : static_cast<const char*>(array.buffers[2 + element<std::int32_t>(view, 2)]) +
                element<std::int32_t>(view, 3);
  return {start, static_cast<std::size_t>(size)};
}

template <class Offset>
std::string_view packed_text(const ArrowArray& array, Index at) {
  const char* bytes = static_cast<const char*>(array.buffers[2]);
  return {bytes + element<Offset>(array.buffers[1], at),
          bytes + element<Offset>(array.buffers[1], at + 1)};
}

void fill_texts(std::string_view format, const ArrowArray& array, std::span<double> values,
                TextSet& texts) {
  ShortTextCache cache(texts);
  fill(array, values, [&, viewed = format == "vu", large = format == "U"](Index at) {
    return cache.number_of(viewed  ? viewed_text(array, at)
                           : large ? packed_text<std::int64_t>(array, at)
                                   : packed_text<std::int32_t>(array, at));
  });
}

/// Polars lists an Enum's levels here, each as its length, a semicolon and its text. The dictionary
/// of a Parquet file may have them in another order.
void add_enum_levels(const ArrowSchema& schema, TextSet& texts) {
  for (std::string_view rest = metadata_of(schema, "_PL_ENUM_VALUES2").value_or("");
       !rest.empty();) {
    std::size_t size = 0;
    const auto [end, error] = std::from_chars(rest.data(), rest.data() + rest.size(), size);
    rest.remove_prefix(end - rest.data());
    if (error != std::errc() || size >= rest.size()) return;
    texts.add(rest.substr(1, size));
    rest.remove_prefix(1 + size);
  }
}

}  // namespace

ColumnType type_of(const ArrowSchema& schema) {
  if (schema.dictionary != nullptr) {
    ColumnType levels = type_of(*schema.dictionary);
    if (!levels.readable) return levels;
    return {.kind = ColumnKind::text,
            .category = true,
            .ordered = (schema.flags & ARROW_FLAG_DICTIONARY_ORDERED) != 0 ||
                       metadata_of(schema, "_PL_ENUM_VALUES2").has_value()};
  }
  const std::string_view format = schema.format;
  if (format == "u" || format == "U" || format == "vu") return {ColumnKind::text};
  if (format == "g") return {};
  if (format == "f" || format == "e") return {.precision = Precision::float32};
  if (format == "b") return {.form = Notation::Form::boolean};
  if (format == "n") return {.unfit = "is empty"};
  if (format == "l" || format == "L" || decimal_of(format))
    return {.long_integers = true, .fractions = decimal_of(format).has_value()};
  if (with_integer(format, [](auto) {})) return {};
  if (ticks_of(format))
    return format[1] == 'D' ? ColumnType() : ColumnType{ColumnKind::date, Notation::Form::date};
  return {.readable = false,
          .unfit = fmt::format("holds {}, not numbers, text or dates",
                               format.starts_with('+') ? "lists or records" : "bytes or objects")};
}

std::optional<MatrixView> view_in_place(const ArrowSchema& schema, const ArrowArray& array) {
  const std::string_view format = schema.format;
  if ((format != "g" && format != "f") || has_nulls(array) || array.length == 0)
    return std::nullopt;
  const MatrixView view{
      array.buffers[1], format == "g" ? Precision::float64 : Precision::float32, array.length, 1, 1,
      array.length};
  if (reinterpret_cast<std::uintptr_t>(view.data) % view.element_bytes() != 0) return std::nullopt;
  return view.slice(array.offset, array.length);
}

std::optional<std::string_view> metadata_of(const ArrowSchema& schema, std::string_view key) {
  const char* next = schema.metadata;
  if (next == nullptr) return std::nullopt;
  const auto take_count = [&] { return element<std::int32_t>(std::exchange(next, next + 4), 0); };
  const auto take_text = [&] {
    const auto size = static_cast<std::size_t>(take_count());
    return std::string_view(std::exchange(next, next + size), size);
  };
  for (std::int32_t pairs = take_count(); pairs > 0; --pairs) {
    const bool wanted = take_text() == key;
    if (const std::string_view value = take_text(); wanted) return value;
  }
  return std::nullopt;
}

void ArrowDecoder::append(const ArrowSchema& schema, const ArrowArray& array) {
  if (array.length > std::ssize(rest_)) throw InputError("a column has more rows than its table");
  const std::span<double> values = rest_.first(array.length);
  rest_ = rest_.subspan(array.length);
  const ColumnType type = type_of(schema);
  if (values.empty() || !type.readable) {
    std::ranges::fill(values, NAN);
  } else if (type.category) {
    append_levels(schema, array, values);
  } else if (type.kind == ColumnKind::text) {
    fill_texts(schema.format, array, values, texts_);
  } else if (type.long_integers && exactly_) {
    fill_digits(schema.format, array, values, texts_);
  } else {
    fill_numbers(schema.format, array, values);
  }
}

void ArrowDecoder::append_levels(const ArrowSchema& schema, const ArrowArray& array,
                                 std::span<double> values) {
  std::vector<double> levels(array.dictionary->length);
  ArrowDecoder dictionary(levels, true);
  dictionary.append(*schema.dictionary, *array.dictionary);
  const ColumnType type = type_of(*schema.dictionary);
  add_enum_levels(schema, texts_);
  renumber(levels, texts_.add_all(type.kind == ColumnKind::text || type.long_integers
                                      ? dictionary.finish()
                                      : spell_numbers(levels, type.form),
                                  false));
  with_integer(schema.format, [&]<class T>(T) {
    fill_from<T>(array, values, [&](T position) {
      if (std::cmp_less(position, 0) || std::cmp_greater_equal(position, levels.size()))
        throw InputError("a category points past its levels");
      return levels[static_cast<std::make_unsigned_t<T>>(position)];
    });
  });
}

std::vector<std::string> ArrowDecoder::finish() const {
  if (!rest_.empty()) throw InputError("a column has fewer rows than its table");
  return texts_.list();
}

}  // namespace talweg

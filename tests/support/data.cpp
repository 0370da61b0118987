#include "tests/support/data.hpp"

#include <cmath>
#include <numeric>

#include "tests/support/files.hpp"

namespace talweg::test {

Vector Random::normals(Index count, double scale) {
  Vector values(count);
  for (double& value : values) value = scale * normal();
  return values;
}

Sample::Sample(Index row_count, Index column_count,
               const std::function<double(Index, Index)>& value,
               const std::function<double(std::span<const double>)>& target)
    : rows(row_count), columns(column_count) {
  for (Index i = 0; i < rows; ++i) {
    for (Index j = 0; j < columns; ++j) x.push_back(value(i, j));
    y.push_back(target(std::span(x).last(columns)));
  }
}

Sample Sample::random(Index rows, Index columns, std::uint64_t seed) {
  Random random(seed);
  const Vector slopes = random.normals(columns);
  return {rows, columns, [&](Index, Index) { return random.normal(); },
          [&](auto row) {
            return std::inner_product(row.begin(), row.end(), slopes.begin(), 3 + random.normal());
          }};
}

Sample Sample::curve() {
  return {100, 1, [](Index i, Index) { return -2 + static_cast<double>(i) * (4.0 / 99); },
          [](auto x) {
            return std::pow(x[0], 5) - 6 * std::pow(x[0], 3) + 6 * x[0] + 4 * std::cos(6 * x[0]) +
                   8;
          }};
}

Design Sample::design(int degree, bool intercept) const {
  return make_design(view(), y, {.degree = degree, .intercept = intercept, .weights = weights});
}

double relative_error(std::span<const double> a, std::span<const double> b) {
  if (a.size() != b.size()) return HUGE_VAL;
  double difference = 0;
  double size = 0;
  for (std::size_t i = 0; i < a.size(); ++i) {
    difference = std::hypot(difference, a[i] - b[i]);
    size = std::hypot(size, b[i]);
  }
  return difference == 0 ? 0 : difference / size;
}

Table table_of(std::string_view text, const TableTerms& terms) {
  const Scratch scratch;
  ReadOptions options;
  options.select = [&](const std::vector<std::string>& names) {
    return columns_used(terms, names);
  };
  return read_table({scratch.write("data.csv", text)}, options);
}

Design design_of(std::string_view text, const TableTerms& terms) {
  return make_design(table_of(text, terms), terms);
}

}  // namespace talweg::test

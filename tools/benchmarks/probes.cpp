// What the benchmarks cannot time from Python.
#include "core/base/stopwatch.hpp"
#include "talweg/talweg.hpp"

using talweg::Index;

/// Seconds for one default fit through the C++ API.
extern "C" double time_fit(const void* x, const double* y, Index rows, Index columns,
                           Index row_stride, Index column_stride, Index element_bytes,
                           Index repeats, double* coefficients) {
  const auto precision =
      element_bytes == 4 ? talweg::Precision::float32 : talweg::Precision::float64;
  const talweg::MatrixView view{x, precision, rows, columns, row_stride, column_stride};
  talweg::Fit fit;
  const talweg::Stopwatch clock;
  for (Index count = 0; count < repeats; ++count) {
    fit = talweg::fit(talweg::make_design(view, std::span(y, rows), {.intercept = false}));
  }
  const double seconds = clock.seconds() / static_cast<double>(repeats);
  std::ranges::copy(fit.coefficients, coefficients);
  return seconds;
}

/// Reads the values once on all threads, touching each cache line and doing next to no work.
extern "C" double read_all(const double* values, Index count) {
  constexpr Index kLine = 8;
  constexpr Index kStreams = 4;
  const Index length = count / kStreams;
  double sum = 0;
#pragma omp parallel for reduction(+ : sum)
  for (Index i = 0; i < length; i += kLine) {
    sum += (values[i] + values[length + i]) + (values[2 * length + i] + values[3 * length + i]);
  }
  return sum;
}

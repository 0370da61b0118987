#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "talweg/talweg.hpp"

// From Python's objects to the C++ API's. Each takes its own keys out of `options`, so that what is
// left at the end is unknown.
namespace talweg::python {

namespace nb = nanobind;

using Matrix = nb::ndarray<nb::ro, nb::ndim<2>, nb::device::cpu>;
using Values = nb::ndarray<const double, nb::ndim<1>, nb::c_contig, nb::device::cpu>;

MatrixView view_of(const Matrix& matrix);
inline std::span<const double> span_of(const Values& values) {
  return {values.data(), values.is_valid() ? values.size() : 0};
}
nb::ndarray<nb::numpy, double, nb::ndim<1>> array_of(std::vector<double> values);

FitOptions take_fit_options(nb::dict& options);
TuneOptions take_tune_options(nb::dict& options);
MinimizeOptions take_minimize_options(nb::dict& options);
MatrixTerms take_matrix_terms(nb::dict& options);
TableTerms take_table_terms(nb::dict& options);
ReadOptions take_read_options(nb::dict& options);
CompareOptions take_compare_options(nb::dict& options);
void require_all_taken(const nb::dict& options);

/// `data` is a list of paths, or the names of columns with a function that fetches one.
Table table_of(nb::handle data, const ReadOptions& options);

}  // namespace talweg::python

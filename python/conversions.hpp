#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "python/options.hpp"
#include "talweg/talweg.hpp"

// From Python's objects to the C++ API's.
namespace talweg::python {

using Matrix = nb::ndarray<nb::ro, nb::ndim<2>>;
using Values = nb::ndarray<const double, nb::ndim<1>, nb::c_contig, nb::device::cpu>;
/// In either memory.
using RowValues = nb::ndarray<const double, nb::ndim<1>, nb::c_contig>;

MatrixView view_of(const Matrix& matrix);

/// A dense array, or SciPy's compressed rows. Only indices of another type are copied.
class AnyMatrix {
 public:
  explicit AnyMatrix(nb::handle matrix);
  const MatrixView& view() const { return view_; }

 private:
  template <class... Kind>
  using List = nb::ndarray<Kind..., nb::ndim<1>, nb::c_contig, nb::device::cpu>;

  Matrix dense_;
  List<nb::ro> values_;
  List<const std::int32_t> places_;
  List<const Index> starts_;
  MatrixView view_;
};

inline std::span<const double> span_of(const auto& values) {
  return {values.data(), values.is_valid() ? values.size() : 0};
}
nb::ndarray<nb::numpy, double, nb::ndim<1>> array_of(std::vector<double> values);

FitOptions take_fit_options(Options& options);
TuneOptions take_tune_options(Options& options);
MinimizeOptions take_minimize_options(Options& options);
MatrixTerms take_matrix_terms(Options& options);
TableTerms take_table_terms(Options& options);
ReadOptions take_read_options(Options& options);
CompareOptions take_compare_options(Options& options);
PredictOptions take_predict_options(Options& options);
Language take_language(Options& options);

/// `data` is a list of paths, an Arrow stream's capsule, or the names of columns with a function
/// that fetches one.
Table table_of(nb::handle data, const ReadOptions& options);

}  // namespace talweg::python

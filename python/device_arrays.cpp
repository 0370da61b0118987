#include "python/device_arrays.hpp"

#include <nanobind/stl/filesystem.h>

#include "core/dataset/backends.hpp"
#include "core/dataset/device_rows.hpp"
#include "core/model/device_predictions.hpp"

namespace talweg::python {
namespace {

using AnyArray = nb::ndarray<nb::ro>;
using Exported = nb::ndarray<nb::array_api>;
using Labels = std::optional<std::pair<double, double>>;

struct ElementType {
  Element element;
  std::string_view name;  ///< NumPy's.
  nb::dlpack::dtype type;
};

constexpr std::array<ElementType, 8> kElementTypes{
    {{Element::float64, "float64", nb::dtype<double>()},
     {Element::float32, "float32", nb::dtype<float>()},
     {Element::int64, "int64", nb::dtype<std::int64_t>()},
     {Element::int32, "int32", nb::dtype<std::int32_t>()},
     {Element::int16, "int16", nb::dtype<std::int16_t>()},
     {Element::int8, "int8", nb::dtype<std::int8_t>()},
     {Element::uint8, "uint8", nb::dtype<std::uint8_t>()},
     {Element::boolean, "bool", nb::dtype<bool>()}}};

const ElementType& element_type(const auto& key, auto member) {
  const auto* found = std::ranges::find(kElementTypes, key, member);
  if (found == kElementTypes.end())
    throw InputError(
        "an array on a GPU holds a type that talweg does not take; make it float32 or float64");
  return *found;
}

/// With `by_columns`, the array's rows are the result's columns. A `vector` has one dimension.
Exported exported(const DeviceArray& array, bool vector, bool by_columns = false) {
  const auto rows = static_cast<std::size_t>(by_columns ? array.columns : array.rows);
  const auto columns = static_cast<std::size_t>(by_columns ? array.rows : array.columns);
  const std::array shape{rows, columns};
  const std::array<std::int64_t, 2> strides{by_columns ? 1 : array.columns,
                                            by_columns ? array.columns : 1};
  const nb::capsule owner(new std::shared_ptr<void>(array.data), [](void* data) noexcept {
    delete static_cast<std::shared_ptr<void>*>(data);
  });
  return {array.data.get(),
          vector ? 1U : 2U,
          shape.data(),
          owner,
          strides.data(),
          element_type(array.element, &ElementType::element).type,
          nb::device::cuda::value,
          array.device};
}

/// Of one dimension or two.
DeviceNumbers numbers_of(const AnyArray& array) {
  const auto length = [&](std::size_t k) {
    return k < array.ndim() ? static_cast<Index>(array.shape(k)) : 1;
  };
  const auto stride = [&](std::size_t k) { return k < array.ndim() ? array.stride(k) : 0; };
  return {array.data(), element_type(array.dtype(), &ElementType::type).element,
          length(0),    length(1),
          stride(0),    stride(1)};
}

Exported to_float64(const AnyArray& array, Labels labels) {
  const auto values =
      labels.transform([](auto pair) { return LabelValues{pair.first, pair.second}; });
  return exported(
      borrow_cuda(array.device_id())->accelerator()->to_float64(numbers_of(array), values),
      array.ndim() < 2, true);
}

/// Of a float64 vector with no gaps.
MatrixView column_of(const RowValues& values) {
  return MatrixView::by_rows(values.data(), static_cast<Index>(values.size()), 1)
      .on_card(values.device_id());
}

}  // namespace

void bind_device_arrays(nb::module_& module) {
  using nb::literals::operator""_a;
  // A capsule can be read only once. This can be read again, and keeps the original alive.
  module.def("adopt", [](const AnyArray& array) {
    std::vector<std::size_t> shape(array.shape_ptr(), array.shape_ptr() + array.ndim());
    const nb::capsule owner(new AnyArray(array),
                            [](void* kept) noexcept { delete static_cast<AnyArray*>(kept); });
    const nb::ndarray<nb::array_api, nb::ro> again(array.data(), array.ndim(), shape.data(), owner,
                                                   array.stride_ptr(), array.dtype(),
                                                   nb::device::cuda::value, array.device_id());
    const std::string_view name = element_type(array.dtype(), &ElementType::type).name;
    const bool gapless = array.ndim() == 1 && array.stride(0) == 1;
    return nb::make_tuple(again, shape, std::string(name), gapless);
  });
  module.def("to_float64", to_float64, "array"_a, "labels"_a.none());
  module.def("range_of", [](const RowValues& values) {
    const Range range = borrow_cuda(values.device_id())
                            ->load({column_of(values)})
                            ->ranges(std::array<Index, 1>{0}, 1)[0];
    return std::pair(range.min, range.max);
  });
  // By columns.
  module.def("to_host", [](const AnyArray& array) {
    const DeviceArray values =
        borrow_cuda(array.device_id())->accelerator()->to_float64(numbers_of(array), {});
    const HostVectors copy({MatrixView().on_card(values.device),
                            {static_cast<const double*>(values.data.get()), array.size()}});
    return array_of({std::from_range, copy.rows.target});
  });
  module.def("predict_on_device", [](const Fit& fit, const Matrix& x, const std::string& kind,
                                     const std::string& type, const std::vector<double>& labels) {
    constexpr std::array kKinds{"margin", "mean", "probabilities", "log_probabilities", "label"};
    const PredictionForm form{
        static_cast<Prediction>(std::ranges::find(kKinds, kind) - kKinds.begin()),
        element_type(type, &ElementType::name).element,
        {labels.at(0), labels.at(1)},
        labels};
    const MatrixView view = view_of(x);
    const DevicePredictions found = [&] {
      const nb::gil_scoped_release unlocked;
      return predictions_on_device(fit.model, view, {}, form);
    }();
    return std::pair(exported(found.values, found.values.columns == 1), found.finite);
  });
  module.def("use_cuda_module", use_cuda_module);
}

}  // namespace talweg::python

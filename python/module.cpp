#include <omp.h>
#include <pthread.h>

#include "python/conversions.hpp"

namespace talweg::python {
namespace {

/// Runs without the GIL, and then raises what a signal handler raised meanwhile.
template <class Work>
auto unlocked(Work work) {
  auto result = [&] {
    const nb::gil_scoped_release release;
    return work();
  }();
  if (PyErr_Occurred() != nullptr) throw nb::python_error();
  return result;
}

struct MatrixProblem {
  MatrixProblem(const Matrix& x, const Values& y, const Values& weights, Options& options)
      : fit(take_fit_options(options)),
        terms(take_matrix_terms(options)),
        predictors(view_of(x)),
        target(span_of(y)) {
    terms.weights = span_of(weights);
    options.require_all_taken();
  }

  Design design() const { return make_design(predictors, target, terms); }

  FitOptions fit;
  MatrixTerms terms;
  MatrixView predictors;
  std::span<const double> target;
};

struct TableProblem {
  TableProblem(nb::handle data, Options& options)
      : fit(take_fit_options(options)), terms(take_table_terms(options)) {
    ReadOptions read = take_read_options(options);
    options.require_all_taken();
    terms.loss = fit.loss;
    read.threads = fit.threads;
    read.select = [&](const std::vector<std::string>& names) { return columns_used(terms, names); };
    table = table_of(data, read);
  }

  Design design() const { return make_design(table, terms); }

  FitOptions fit;
  TableTerms terms;
  Table table;
};

template <class Result>
nb::class_<Result> bind_result(nb::module_& module, const char* name) {
  return nb::class_<Result>(module, name)
      .def("summary", [](const Result& result) { return summary(result); })
      .def("json", [](const Result& result) { return to_json(result); });
}

void bind_fit(nb::module_& module) {
  bind_result<Fit>(module, "Fit")
      .def_prop_ro("usable", [](const Fit& fit) { return usable(fit.status); })
      .def_ro("message", &Fit::message)
      .def_ro("warnings", &Fit::warnings)
      .def_ro("notices", &Fit::notices)
      .def_prop_ro("from_table", [](const Fit& fit) { return fit.model.recipe != nullptr; })
      .def("coefficients", [](const Fit& fit) { return array_of(fit.coefficients); })
      .def("model_text", model_text)
      .def("save", save_model)
      .def("predict_matrix",
           [](const Fit& fit, const Matrix& x, bool margins) {
             Model model{fit.model.basis,
                         fit.model.weights,
                         fit.model.column_names,
                         {},
                         margins ? Loss::squared : fit.model.loss};
             const MatrixView view = view_of(x);
             return array_of(unlocked([&] { return predict(model, view, fit.options.threads); }));
           })
      .def("predict_table", [](const Fit& fit, nb::handle data, const nb::dict& given) {
        Options options(given);
        ReadOptions read = take_read_options(options);
        options.require_all_taken();
        read.threads = fit.options.threads;
        Predictor predictor(fit.model, fit.options.threads);
        predictor.prepare(read);
        if (!nb::isinstance<nb::list>(data)) {
          const Table table = table_of(data, read);
          return array_of(unlocked([&] { return predictor.predict(table); }));
        }
        const auto paths = nb::cast<std::vector<std::string>>(data);
        return array_of(unlocked([&] {
          std::vector<double> all;
          for (const std::string& path : paths)
            stream_table(path, read, [&](const Table& table) {
              std::ranges::copy(predictor.predict(table), std::back_inserter(all));
            });
          return all;
        }));
      });
  module.def("load_model", load_model);
  module.def("parse_model",
             [](const std::string& text) { return parse_model(text, "the pickled model"); });
}

void bind_work(nb::module_& module) {
  using nb::literals::operator""_a;
  module.def(
      "fit_matrix",
      [](const Matrix& x, const Values& y, const Values& weights, nb::handle estimator,
         const nb::dict& given) {
        Options options(given);
        options.add_fields(estimator);
        const MatrixProblem problem(x, y, weights, options);
        return unlocked([&] { return fit(problem.design(), problem.fit); });
      },
      "x"_a, "y"_a, "weights"_a.none(), "estimator"_a, "options"_a);
  module.def(
      "tune_matrix",
      [](const Matrix& x, const Values& y, const Values& weights, const nb::dict& given) {
        Options options(given);
        const TuneOptions lists = take_tune_options(options);
        const MatrixProblem problem(x, y, weights, options);
        return unlocked([&] {
          return tune(problem.predictors, problem.target, problem.terms, problem.fit, lists);
        });
      },
      "x"_a, "y"_a, "weights"_a.none(), "options"_a);
  module.def("compare_matrix", [](const Matrix& x, const Values& y, const nb::dict& given) {
    Options options(given);
    const CompareOptions wanted = take_compare_options(options);
    const MatrixProblem problem(x, y, {}, options);
    return unlocked([&] { return compare(problem.design(), problem.fit, wanted); });
  });
  module.def("fit_table", [](nb::handle data, const nb::dict& given) {
    Options options(given);
    const TableProblem problem(data, options);
    return unlocked([&] { return fit(problem.design(), problem.fit); });
  });
  module.def("tune_table", [](nb::handle data, const nb::dict& given) {
    Options options(given);
    const TuneOptions lists = take_tune_options(options);
    const TableProblem problem(data, options);
    return unlocked([&] { return tune(problem.table, problem.terms, problem.fit, lists); });
  });
  module.def("compare_table", [](nb::handle data, const nb::dict& given) {
    Options options(given);
    const CompareOptions wanted = take_compare_options(options);
    const TableProblem problem(data, options);
    return unlocked([&] { return compare(problem.design(), problem.fit, wanted); });
  });
  module.def("minimize", [](const std::string& expression, const nb::dict& given) {
    Options options(given);
    const MinimizeOptions wanted = take_minimize_options(options);
    options.require_all_taken();
    return unlocked([&] { return minimize(expression, wanted); });
  });
}

}  // namespace
}  // namespace talweg::python

NB_MODULE(_core, module) {  // NOLINT(performance-unnecessary-value-param): the macro's signature.
  using namespace talweg;
  using namespace talweg::python;
  // A forked child has none of OpenMP's threads, and would wait for them for ever.
  pthread_atfork([] { omp_pause_resource_all(omp_pause_soft); }, nullptr, nullptr);

  const nb::exception<InputError> input_error(module, "InputError", PyExc_ValueError);
  const nb::exception<BackendError> backend_error(module, "BackendError", PyExc_RuntimeError);
  bind_fit(module);
  bind_result<Tuning>(module, "Tuning").def("fit", [](const Tuning& tuning) { return tuning.fit; });
  bind_result<Comparison>(module, "Comparison");
  bind_result<Minimum>(module, "Minimum");
  bind_work(module);
  module.def("devices", [] { return to_json(devices()); });
  module.def("version", version);
}

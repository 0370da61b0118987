#include <nanobind/stl/filesystem.h>
#include <omp.h>
#include <pthread.h>

#include "core/base/atomic_file.hpp"
#include "core/base/option.hpp"
#include "core/output/report/gnuplot.hpp"
#include "core/output/report/reports.hpp"
#include "core/output/tables.hpp"
#include "core/table/cells.hpp"
#include "python/conversions.hpp"
#include "python/device_arrays.hpp"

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
  MatrixProblem(nb::handle x, const RowValues& y, const RowValues& weights, Options& options)
      : fit(take_fit_options(options)),
        terms(take_matrix_terms(options)),
        held(x),
        predictors(held.view()),
        target(span_of(y)) {
    options.take("class_weight");  // The estimator has put it into the weights.
    bool counts = false;
    options.take("weights_are_counts", counts);
    (counts ? terms.counts : terms.weights) = span_of(weights);
    if (options.take("clusters", clusters)) fit.standard_errors = true;
    for (const Values& labels : clusters) terms.clusters.push_back(span_of(labels));
    if (options.take("targets", targets)) several = view_of(targets.at(0));
    options.require_all_taken();
  }

  /// Calls work(target), or with all the targets if there are several.
  template <class Work>
  auto with_targets(Work work) const {
    return targets.empty() ? work(target) : work(several);
  }

  Design design() const {
    return with_targets([&](const auto& each) { return make_design(predictors, each, terms); });
  }

  FitOptions fit;
  MatrixTerms terms;
  AnyMatrix held;
  MatrixView predictors;
  std::span<const double> target;
  std::vector<Values> clusters;
  std::vector<Matrix> targets;  ///< At most one, in a list so that it stays an array.
  MatrixView several;
};

/// Empty if there is to be none. It is checked before any work.
std::string take_report(Options& options, nb::handle data) {
  std::filesystem::path path;
  if (!options.take("report", path)) return "";
  require_writable({path.string()}, nb::isinstance<nb::list>(data)
                                        ? nb::cast<std::vector<std::string>>(data)
                                        : std::vector<std::string>());
  if (!report::has_gnuplot())
    nb::module_::import_("warnings").attr("warn")(report::kNoGnuplot, nb::none(), 2);
  return path.string();
}

Table read_for(const TableTerms& terms, nb::handle data, Options& options, int threads) {
  ReadOptions read = take_read_options(options);
  options.require_all_taken();
  validate(FitOptions{.threads = threads});
  read.threads = threads;
  read.select = [&](const std::vector<std::string>& names) { return columns_used(terms, names); };
  return table_of(data, read);
}

struct TableProblem {
  TableProblem(nb::handle data, Options& options)
      : fit(take_fit_options(options)), terms(take_table_terms(options)) {
    terms.loss = fit.loss;
    table = read_for(terms, data, options, fit.threads);
  }

  Design design() const { return make_design(table, terms); }

  void require_drawable(const std::string& page) const {
    if (!page.empty() && has_many_fits(terms))
      throw InputError("a report shows one fit, not groups or several targets");
  }

  FitOptions fit;
  TableTerms terms;
  Table table;
};

Exploration explore_table(nb::handle data, const nb::dict& given) {
  Options options(given);
  const std::string page = take_report(options, data);
  TableTerms terms{.loss = Loss::logistic};  // So that the target may hold labels.
  options.take("target", terms.target);
  options.take("ignore", terms.ignore);
  int threads = 0;
  options.take("threads", threads);
  const Table table = read_for(terms, data, options, threads);
  Exploration result = unlocked([&] { return explore(table, terms.target); });
  if (page.empty()) return result;
  std::string call = std::string("talweg.fit(data, ") + nb::repr(nb::cast(result.formula)).c_str();
  for (const std::string& option : suggested_options(result))
    call += ", " + option.substr(1, option.size() - 2);  // Without its backticks.
  call += ")";
  const nb::gil_scoped_release release;
  report::explore_page(result, table, call).save(page, "");
  return result;
}

/// As a keyword argument.
std::string as_keyword(std::string_view name, std::string_view value) {
  if (name == "header" || name == "no_header")
    return name == "header" ? "`header=True`" : "`header=False`";
  if (name == "lambda") name = "alpha";
  if (name == "penalty_factor") name = "penalty_factors";
  if (name == "nonnegative") name = "positive";
  if (value.empty()) return fmt::format("`{}`", name);
  const auto quoted = [](std::string_view text) {
    std::string literal = "'";
    for (const char letter : text)
      literal.append(letter == '\'' || letter == '\\' ? "\\" : "") += letter;
    return literal + "'";
  };
  if (const std::size_t sign = value.find('='); name == "start" && sign != std::string_view::npos)
    return fmt::format("`start={{{}: {}}}`", quoted(value.substr(0, sign)), value.substr(sign + 1));
  const bool number = !name.ends_with("missing") && parse_number(value, '.');
  return fmt::format("`{}={}`", name, number ? std::string(value) : quoted(value));
}

/// One prediction for each row, and the notices of reading them.
std::pair<std::vector<double>, std::vector<std::string>> predict_files(
    Predictor& predictor, const std::vector<std::string>& paths, const ReadOptions& read) {
  std::pair<std::vector<double>, std::vector<std::string>> all;
  for (const std::string& path : paths) {
    predictor.predict_file(path, read, [&](const Table&, std::vector<double> found) {
      return [&all, part = std::move(found)](std::span<const std::string> notices) {
        all.first.insert(all.first.end(), part.begin(), part.end());
        all.second.insert(all.second.end(), notices.begin(), notices.end());
      };
    });
  }
  return all;
}

/// Raises `Error`, even if its message quotes bytes that are not UTF-8.
template <class Error>
void bind_error(nb::module_& module, const char* name, nb::handle base) {
  const nb::exception<Error> type(module, name, base);
  nb::register_exception_translator(
      [](const std::exception_ptr& thrown, void* raised) {
        try {
          std::rethrow_exception(thrown);
        } catch (const Error& error) {
          PyErr_SetObject(static_cast<PyObject*>(raised),
                          nb::bytes(error.what()).attr("decode")("utf-8", "replace").ptr());
        }
      },
      type.ptr());
}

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
      .def_prop_ro("remarks",
                   [](const Fit& fit) {
                     std::vector<std::string> all = fit.notices;
                     all.insert(all.end(), fit.warnings.begin(), fit.warnings.end());
                     return all;
                   })
      .def_prop_ro("from_table", [](const Fit& fit) { return fit.model.recipe != nullptr; })
      .def("coefficients",
           [](const Fit& fit) {
             return array_of(fit.set ? fit.set->coefficients : fit.coefficients);
           })
      .def_prop_ro("members", [](const Fit& fit) { return fit.set ? fit.model.set->size() : 0; })
      .def_prop_ro("targets",
                   [](const Fit& fit) { return fit.set ? fit.model.set->targets.size() : 0; })
      .def_prop_ro("margins", [](const Fit& fit) { return fit.model.basis.margins(); })
      .def("member_json", members_json)
      .def("member_errors",
           [](const Fit& fit) {
             return array_of(fit.set ? fit.set->standard_errors : std::vector<double>());
           })
      .def("replicates",
           [](const Fit& fit) {
             return array_of(fit.bootstrap ? fit.bootstrap->replicates : std::vector<double>());
           })
      .def("covariance",
           [](const Fit& fit) { return array_of(unlocked([&] { return covariance(fit); })); })
      .def("export",
           [](const Fit& fit, const nb::dict& given, bool original_units) {
             Options options(given);
             const Language language = take_language(options);
             const Export made =
                 unlocked([&] { return export_model(fit.model, language, original_units); });
             return nb::make_tuple(made.code, made.inputs, made.notes);
           })
      .def("absorbed_effects",
           [](const Fit& fit) {
             nb::list all;
             for (AbsorbedEffects& each : absorbed_effects(fit.model))
               all.append(nb::make_tuple(each.variable, each.levels, std::move(each.effects)));
             return all;
           })
      .def("model_text", model_text)
      .def("save", save_model)
      .def("predict_matrix",
           [](const Fit& fit, nb::handle x, bool margins) {
             Model model{fit.model.basis,
                         fit.model.weights,
                         fit.model.column_names,
                         {},
                         margins ? Loss::squared : fit.model.loss,
                         {},
                         fit.model.set};
             const AnyMatrix held(x);
             const MatrixView& view = held.view();
             return array_of(unlocked([&] { return predict(model, view, fit.options.threads); }));
           })
      .def("predict_matrix_with",
           [](const Fit& fit, nb::handle x, const nb::dict& given) {
             Options options(given);
             const PredictOptions wanted = take_predict_options(options);
             options.require_all_taken();
             const AnyMatrix held(x);
             const MatrixView& view = held.view();
             return array_of(
                 unlocked([&] { return predict(fit.model, view, wanted, fit.options.threads); }));
           })
      .def("predict_table", [](const Fit& fit, nb::handle data, const nb::dict& given) {
        Options options(given);
        ReadOptions read = take_read_options(options);
        const PredictOptions wanted = take_predict_options(options);
        options.require_all_taken();
        read.threads = fit.options.threads;
        Predictor predictor(fit.model, wanted, fit.options.threads, false);
        predictor.prepare(read);
        std::vector<double> predictions;
        std::vector<std::string> notices;
        if (nb::isinstance<nb::list>(data)) {
          const auto paths = nb::cast<std::vector<std::string>>(data);
          std::tie(predictions, notices) =
              unlocked([&] { return predict_files(predictor, paths, read); });
        } else {
          const Table table = table_of(data, read);
          predictions = unlocked([&] { return predictor.predict(table); });
          notices = table.notices;
        }
        notices.append_range(predictor.notices());
        return std::pair(array_of(std::move(predictions)), notices);
      });
  module.def("load_model", load_model);
  module.def("parse_model",
             [](const std::string& text) { return parse_model(text, "the pickled model"); });
}

void bind_work(nb::module_& module) {
  using nb::literals::operator""_a;
  module.def(
      "fit_matrix",
      [](nb::handle x, const RowValues& y, const RowValues& weights, nb::handle estimator,
         const nb::dict& given) {
        Options options(given);
        options.add_fields(estimator);
        const MatrixProblem problem(x, y, weights, options);
        return unlocked([&] { return fit(problem.design(), problem.fit); });
      },
      "x"_a, "y"_a, "weights"_a.none(), "estimator"_a, "options"_a);
  module.def(
      "tune_matrix",
      [](nb::handle x, const RowValues& y, const RowValues& weights, const nb::dict& given) {
        Options options(given);
        const TuneOptions lists = take_tune_options(options);
        const MatrixProblem problem(x, y, weights, options);
        return unlocked([&] {
          return problem.with_targets([&](const auto& target) {
            return tune(problem.predictors, target, problem.terms, problem.fit, lists);
          });
        });
      },
      "x"_a, "y"_a, "weights"_a.none(), "options"_a);
  module.def("compare_matrix", [](nb::handle x, const RowValues& y, const nb::dict& given) {
    Options options(given);
    const CompareOptions wanted = take_compare_options(options);
    const MatrixProblem problem(x, y, {}, options);
    return unlocked([&] { return compare(problem.design(), problem.fit, wanted); });
  });
  module.def("fit_table", [](nb::handle data, const nb::dict& given) {
    Options options(given);
    const std::string page = take_report(options, data);
    bool trace = false;
    options.take("trace", trace);
    TableProblem problem(data, options);
    problem.require_drawable(page);
    problem.fit.history = trace || (!page.empty() && problem.fit.method == Method::plain);
    return unlocked([&] {
      const Design design = problem.design();
      Fit result = fit(design, problem.fit);
      if (!page.empty() && result.status != Status::interrupted)
        save_report(result, design, problem.table, page);
      return result;
    });
  });
  module.def("tune_table", [](nb::handle data, const nb::dict& given) {
    Options options(given);
    const std::string page = take_report(options, data);
    const TuneOptions lists = take_tune_options(options);
    const TableProblem problem(data, options);
    problem.require_drawable(page);
    return unlocked([&] {
      Tuning result = tune(problem.table, problem.terms, problem.fit, lists);
      if (!page.empty() && result.fit.status != Status::interrupted)
        save_report(result, problem.table, problem.terms, page);
      return result;
    });
  });
  module.def("explore_table", explore_table);
  module.def("compare_table", [](nb::handle data, const nb::dict& given) {
    Options options(given);
    const CompareOptions wanted = take_compare_options(options);
    const bool tunes = given.contains("folds");
    const TuneOptions lists = tunes ? take_tune_options(options) : TuneOptions();
    const TableProblem problem(data, options);
    return unlocked([&] {
      return tunes ? compare(problem.table, problem.terms, problem.fit, lists, wanted)
                   : compare(problem.design(), problem.fit, wanted);
    });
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

  set_option_speller(as_keyword);
  bind_error<InputError>(module, "InputError", PyExc_ValueError);
  bind_error<BackendError>(module, "BackendError", PyExc_RuntimeError);
  bind_fit(module);
  bind_result<Tuning>(module, "Tuning").def("fit", [](const Tuning& tuning) { return tuning.fit; });
  bind_result<Comparison>(module, "Comparison");
  bind_result<Exploration>(module, "Exploration")
      .def_ro("notices", &Exploration::notices)
      .def_ro("warnings", &Exploration::warnings);
  bind_result<Minimum>(module, "Minimum");
  bind_work(module);
  bind_device_arrays(module);
  module.def("devices", [](bool measure) {
    return to_json(unlocked([&] { return measure ? measure_devices() : devices(); }));
  });
  module.def("version", version);
}

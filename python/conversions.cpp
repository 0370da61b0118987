#include "python/conversions.hpp"

#include "core/objective/family.hpp"

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/string_view.h>

#include <algorithm>
#include <utility>

namespace talweg::python {
namespace {

/// Accepts one value in place of a list.
template <class T>
void convert_list(std::string_view name, nb::handle value, std::vector<T>& target) {
  if (T only; nb::try_cast(value, only)) {
    target = {only};
  } else {
    Options::convert(name, value, target);
  }
}

void take_start(Options& options, PlainOptions& plain) {
  const nb::object start = options.take("start");
  if (!start) return;
  plain.random_start = start.equal(nb::str("random"));
  if (!plain.random_start) convert_list("start", start, plain.start);
}

/// A mapping by name, one number, or a number for each term.
void take_factors(Options& options, std::vector<PenaltyFactor>& factors) {
  constexpr std::string_view kName = "penalty_factors";
  const nb::object given = options.take(kName);
  if (!given) return;
  if (nb::hasattr(given, "items")) {
    for (const nb::handle item : given.attr("items")()) {
      factors.push_back({nb::str(item[0]).c_str()});
      Options::convert(kName, item[1], factors.back().factor);
    }
    return;
  }
  std::vector<double> numbers;
  convert_list(kName, given, numbers);
  for (const double factor : numbers) factors.push_back({"", factor});
}

/// A mapping of names to (lower, upper), or one such pair as SciPy's lsq_linear takes it, where
/// each end is one number or a number for each term. None is an open end.
void take_bounds(Options& options, std::vector<Bound>& bounds) {
  constexpr std::string_view kName = "bounds";
  using End = std::optional<double>;
  const auto add = [&](const std::string& term, End lower, End upper) {
    bounds.push_back({term, lower.value_or(-HUGE_VAL), upper.value_or(HUGE_VAL)});
  };
  const nb::object given = options.take(kName);
  if (!given) return;
  if (nb::hasattr(given, "items")) {
    for (const nb::handle item : given.attr("items")()) {
      std::pair<End, End> ends;
      Options::convert(kName, item[1], ends);
      add(nb::str(item[0]).c_str(), ends.first, ends.second);
    }
    return;
  }
  // With two terms, a list of pairs would pass for the two ends.
  if (!nb::isinstance<nb::sequence>(given) || nb::len(given) != 2 ||
      (nb::isinstance<nb::list>(given) && nb::isinstance<nb::tuple>(given[0])))
    throw InputError("`bounds` must be (lower, upper), or a mapping of terms' names to such pairs");
  const auto ends = [&](nb::handle end) {
    std::vector<End> numbers(1);
    if (!end.is_none())
      convert_list(kName, nb::hasattr(end, "tolist") ? end.attr("tolist")() : nb::borrow(end),
                   numbers);
    return numbers;
  };
  std::vector<End> lower = ends(given[0]);
  std::vector<End> upper = ends(given[1]);
  if (lower.size() == 1) lower.resize(upper.size(), End(lower[0]));
  if (upper.size() == 1) upper.resize(lower.size(), End(upper[0]));
  if (lower.size() != upper.size() || lower.empty())
    throw InputError("`bounds` must have as many lower ends as upper ones");
  for (std::size_t k = 0; k < lower.size(); ++k) add("", lower[k], upper[k]);
}

template <class Enum>
void take_choice(Options& options, std::string_view name, Enum& target,
                 std::initializer_list<std::string_view> choices) {
  const nb::object value = options.take(name);
  if (!value) return;
  std::string_view given;
  Options::convert(name, value, given);
  const auto* found = std::ranges::find(choices, given);
  target = static_cast<Enum>(found - choices.begin());
  if (found != choices.end()) return;
  std::string message =
      std::string(name) + " is '" + std::string(given) + "', but it must be one of";
  for (const std::string_view choice : choices) message.append(" '").append(choice) += "'";
  throw InputError(message);
}

/// As the command line does, it accepts 1e10.
void take_count(Options& options, std::string_view name, std::optional<Index>& target) {
  double count = 0;
  if (!options.take(name, count)) return;
  if (count != std::floor(count) || std::abs(count) > 9e18)
    throw InputError(std::string(name) + " must be a whole number");
  target = static_cast<Index>(count);
}

void take_letter(Options& options, std::string_view name, std::optional<char>& target) {
  std::string letter;
  if (!options.take(name, letter)) return;
  if (letter.size() != 1) throw InputError(std::string(name) + " must be one character");
  target = letter[0];
}

void take_spellings(Options& options, std::string_view name, std::vector<std::string>& target) {
  const nb::object given = options.take(name);
  if (!given) return;
  const bool several = nb::isinstance<nb::iterable>(given) && !nb::isinstance<nb::str>(given);
  for (const nb::handle spelling : several ? given : nb::make_tuple(given))
    target.emplace_back(nb::str(spelling).c_str());
}

/// "A:B", or a pair.
LineRange line_range_of(nb::handle rows) {
  if (std::string_view text; nb::try_cast(rows, text)) return parse_line_range(text);
  std::pair<Index, Index> ends;
  Options::convert("rows", rows, ends);
  return {ends.first, ends.second};
}

ArrowArrayStream* stream_in(nb::handle capsule) {
  void* stream = PyCapsule_GetPointer(capsule.ptr(), "arrow_array_stream");
  if (stream == nullptr) throw nb::python_error();
  return static_cast<ArrowArrayStream*>(stream);
}

/// `column` is an Arrow stream's capsule, or a Column of _inputs.py.
ColumnData column_of(const std::string& name, nb::handle column) {
  if (nb::isinstance<nb::capsule>(column)) return {.name = name, .stream = stream_in(column)};
  const auto values = std::make_shared<Values>(nb::cast<Values>(column.attr("values")));
  return {name,
          span_of(*values),
          nb::cast<std::vector<std::string>>(column.attr("texts")),
          nb::cast<bool>(column.attr("category")),
          nb::cast<bool>(column.attr("date")),
          nb::cast<bool>(column.attr("boolean")),
          nb::cast<bool>(column.attr("single")) ? Precision::float32 : Precision::float64,
          values};
}

Precision precision_of(nb::dlpack::dtype type) {
  if (type == nb::dtype<float>()) return Precision::float32;
  if (type == nb::dtype<double>()) return Precision::float64;
  throw nb::type_error("the array must hold float64 or float32");
}

/// Lets Python run its signal handlers now and then, and stops the work if one raises.
std::function<bool(const Progress&)> signal_check() {
  return [last = 0.0, raised = false](const Progress& progress) mutable {
    if (std::abs(progress.seconds - last) < 0.04) return !raised;
    last = progress.seconds;
    const nb::gil_scoped_acquire lock;
    raised = PyErr_Occurred() != nullptr || PyErr_CheckSignals() != 0;
    return !raised;
  };
}

}  // namespace

MatrixView view_of(const Matrix& matrix) {
  const MatrixView view{matrix.data(),
                        precision_of(matrix.dtype()),
                        static_cast<Index>(matrix.shape(0)),
                        static_cast<Index>(matrix.shape(1)),
                        matrix.stride(0),
                        matrix.stride(1)};
  return matrix.device_type() == nb::device::cuda::value ? view.on_card(matrix.device_id()) : view;
}

AnyMatrix::AnyMatrix(nb::handle matrix) {
  if (!nb::hasattr(matrix, "indptr")) {
    dense_ = nb::cast<Matrix>(matrix);
    view_ = view_of(dense_);
    return;
  }
  values_ = nb::cast<decltype(values_)>(matrix.attr("data"));
  places_ = nb::cast<decltype(places_)>(matrix.attr("indices"));
  starts_ = nb::cast<decltype(starts_)>(matrix.attr("indptr"));
  const auto [rows, columns] = nb::cast<std::pair<Index, Index>>(matrix.attr("shape"));
  if (std::cmp_not_equal(starts_.size(), rows + 1) ||
      std::cmp_greater(starts_(rows), std::min(values_.size(), places_.size())))
    throw InputError("the sparse matrix's indptr does not fit its shape and its data");
  view_ = MatrixView::compressed_rows(static_cast<const double*>(values_.data()), places_.data(),
                                      starts_.data(), rows, columns);
  view_.precision = precision_of(values_.dtype());
}

nb::ndarray<nb::numpy, double, nb::ndim<1>> array_of(std::vector<double> values) {
  auto* owned = new std::vector<double>(std::move(values));
  return {owned->data(), {owned->size()}, nb::capsule(owned, [](void* vector) noexcept {
            delete static_cast<std::vector<double>*>(vector);
          })};
}

FitOptions take_fit_options(Options& options) {
  FitOptions fit;
  if (std::string name; options.take("loss", name)) fit.loss = loss_named(name);
  for (const ShapeOption& shape : shape_options()) options.take(shape.name, fit.*shape.value);
  options.take("huber_delta", fit.huber_delta);
  options.take("alpha", fit.lambda);
  options.take("p", fit.p);
  options.take("l1_ratio", fit.l1_ratio);
  take_factors(options, fit.penalty_factors);
  take_bounds(options, fit.bounds);
  options.take("positive", fit.nonnegative);
  options.take("nonnegative", fit.nonnegative);
  options.take("standardize", fit.standardize);
  take_choice(options, "reduction", fit.reduction, {"mean", "sum"});
  take_choice(options, "method", fit.method, {"auto", "plain"});
  options.take("tol", fit.tol);
  take_count(options, "steps", fit.steps);
  options.take("seed", fit.seed);
  options.take("step", fit.plain.step);
  take_start(options, fit.plain);
  take_choice(options, "gradient", fit.plain.gradient, {"auto", "rows", "gram"});
  options.take("fast_forward", fit.plain.fast_forward);
  options.take("stop_gradient", fit.plain.stop_gradient);
  options.take("stop_change", fit.plain.stop_change);
  if (std::filesystem::path path; options.take("checkpoint", path))
    fit.plain.checkpoint = path.string();
  options.take("standard_errors", fit.standard_errors);
  std::optional<Index> bootstrap;
  take_count(options, "bootstrap", bootstrap);
  fit.bootstrap = bootstrap.value_or(0);
  take_choice(options, "errors", fit.errors, {"classical", "hc1", "hc3"});
  if (fit.errors != Errors::classical) fit.standard_errors = true;
  take_choice(options, "backend", fit.backend, {"auto", "cpu", "cuda"});
  options.take("device", fit.device);
  options.take("threads", fit.threads);
  fit.on_progress = signal_check();
  return fit;
}

TuneOptions take_tune_options(Options& options) {
  using Rows = nb::ndarray<const Index, nb::ndim<1>, nb::c_contig, nb::device::cpu>;
  TuneOptions tune;
  options.take("alphas", tune.lambdas);
  options.take("ps", tune.ps);
  options.take("l1_ratios", tune.l1_ratios);
  options.take("degrees", tune.degrees);
  options.take("step_sizes", tune.step_sizes);
  if (const nb::object folds = options.take("folds")) {
    tune.leave_one_out = folds.equal(nb::str("loo"));
    if (!tune.leave_one_out) Options::convert("folds", folds, tune.folds);
  }
  options.take("alpha_per_target", tune.per_target);
  options.take("holdout", tune.holdout);
  take_choice(options, "rule", tune.rule, {"min", "1se"});
  std::vector<std::pair<Rows, Rows>> splits;
  options.take("splits", splits);
  for (const auto& [training, held_out] : splits) {
    tune.splits.push_back({{training.data(), training.data() + training.size()},
                           {held_out.data(), held_out.data() + held_out.size()}});
  }
  return tune;
}

MinimizeOptions take_minimize_options(Options& options) {
  MinimizeOptions minimize{.on_progress = signal_check()};
  options.take("start", minimize.start);
  options.take("step", minimize.step);
  take_count(options, "steps", minimize.steps);
  options.take("maximize", minimize.maximize);
  options.take("trace", minimize.trace);
  return minimize;
}

MatrixTerms take_matrix_terms(Options& options) {
  MatrixTerms terms;
  options.take("degree", terms.degree);
  options.take("fit_intercept", terms.intercept);
  options.take("names", terms.names);
  options.take("labels", terms.labels);
  return terms;
}

TableTerms take_table_terms(Options& options) {
  TableTerms terms;
  options.take("formula", terms.formula);
  if (const nb::object target = options.take("target"))
    convert_list("target", target, terms.more_targets);
  if (!terms.more_targets.empty()) {
    terms.target = terms.more_targets.front();
    terms.more_targets.erase(terms.more_targets.begin());
  }
  if (const nb::object by = options.take("by")) convert_list("by", by, terms.by);
  options.take("degree", terms.degree);
  if (const nb::object ignore = options.take("ignore"))
    convert_list("ignore", ignore, terms.ignore);
  options.take("weights", terms.weights);
  options.take("counts", terms.counts);
  if (const nb::object cluster = options.take("cluster"))
    convert_list("cluster", cluster, terms.cluster);
  if (const nb::object event = options.take("event"))
    terms.event = nb::str(nb::handle(event)).c_str();
  options.take("drop_outliers", terms.drop_outliers);
  options.take("fold_column", terms.fold_column);
  return terms;
}

ReadOptions take_read_options(Options& options) {
  ReadOptions read;
  take_letter(options, "delimiter", read.delimiter);
  take_letter(options, "decimal", read.decimal);
  options.take("encoding", read.encoding);
  take_count(options, "skip", read.skip);
  options.take("header", read.header);
  if (const nb::object rows = options.take("rows")) read.rows = line_range_of(rows);
  take_spellings(options, "missing", read.missing);
  take_spellings(options, "not_missing", read.not_missing);
  options.take("memory", read.memory);
  return read;
}

CompareOptions take_compare_options(Options& options) {
  CompareOptions compare;
  options.take("require_cuda", compare.require_cuda);
  return compare;
}

PredictOptions take_predict_options(Options& options) {
  PredictOptions predict;
  take_choice(options, "interval", predict.interval, {"none", "confidence", "prediction"});
  options.take("level", predict.level);
  options.take("original_units", predict.original_units);
  options.take("threshold", predict.threshold);
  options.take("residuals", predict.residuals);
  return predict;
}

Language take_language(Options& options) {
  Language language{};
  take_choice(options, "to", language, {"c", "python", "excel"});
  return language;
}

Table table_of(nb::handle data, const ReadOptions& options) {
  if (nb::isinstance<nb::list>(data)) {
    const auto paths = nb::cast<std::vector<std::string>>(data);
    const nb::gil_scoped_release unlocked;
    return read_table(paths, options);
  }
  if (nb::isinstance<nb::capsule>(data)) {
    ArrowArrayStream* batches = stream_in(data);
    const nb::gil_scoped_release unlocked;
    return make_table(*batches, options);
  }
  const auto names = nb::cast<std::vector<std::string>>(data[0]);
  const std::vector<ColumnUse> uses = options.select(names);
  // If no column is used, the first shows how many rows there are.
  const bool none = std::ranges::count(uses, ColumnUse::skip) == std::ssize(uses);
  std::vector<ColumnData> columns(names.size());
  nb::list alive;
  for (std::size_t j = 0; j < names.size(); ++j) {
    columns[j].name = names[j];
    if (uses[j] == ColumnUse::skip && !(none && j == 0)) continue;
    const bool levels = uses[j] == ColumnUse::category || uses[j] >= ColumnUse::text || none;
    const nb::object column = data[1](j, levels);
    alive.append(column);
    columns[j] = column_of(names[j], column);
  }
  const nb::gil_scoped_release unlocked;
  return make_table(columns, options);
}

}  // namespace talweg::python

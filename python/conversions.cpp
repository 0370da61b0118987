#include "python/conversions.hpp"

#include <algorithm>

namespace talweg::python {
namespace {

/// Leaves `target` alone if the option is absent or None.
template <class T>
bool take(nb::dict& options, const char* name, T& target) {
  if (!options.contains(name)) return false;
  const nb::object value = options[name];
  nb::del(options[name]);
  if (value.is_none()) return false;
  if (nb::try_cast(value, target)) return true;
  throw nb::type_error((std::string(name) + " cannot be " + nb::repr(value).c_str()).c_str());
}

template <class Enum>
void take_choice(nb::dict& options, const char* name, Enum& target,
                 std::initializer_list<std::string_view> choices) {
  std::string given;
  if (!take(options, name, given)) return;
  const auto* found = std::ranges::find(choices, given);
  target = static_cast<Enum>(found - choices.begin());
  if (found != choices.end()) return;
  std::string message = std::string(name) + " is '" + given + "', but it must be one of";
  for (const std::string_view choice : choices) message.append(" '").append(choice) += "'";
  throw InputError(message);
}

/// As the command line does, it accepts 1e10.
void take_count(nb::dict& options, const char* name, std::optional<Index>& target) {
  double count = 0;
  if (!take(options, name, count)) return;
  if (count != std::floor(count) || std::abs(count) > 9e18)
    throw InputError(std::string(name) + " must be a whole number");
  target = static_cast<Index>(count);
}

void take_letter(nb::dict& options, const char* name, std::optional<char>& target) {
  std::string letter;
  if (!take(options, name, letter)) return;
  if (letter.size() != 1) throw InputError(std::string(name) + " must be one character");
  target = letter[0];
}

/// Lets Python run its signal handlers now and then, and stops the work if one raises.
std::function<bool(const Progress&)> signal_check() {
  return [last = 0.0](const Progress& progress) mutable {
    if (std::abs(progress.seconds - last) < 0.04) return true;
    last = progress.seconds;
    const nb::gil_scoped_acquire lock;
    return PyErr_Occurred() == nullptr && PyErr_CheckSignals() == 0;
  };
}

}  // namespace

MatrixView view_of(const Matrix& matrix) {
  const bool single = matrix.dtype() == nb::dtype<float>();
  if (!single && matrix.dtype() != nb::dtype<double>())
    throw nb::type_error("the array must hold float64 or float32");
  return {matrix.data(),
          single ? Precision::float32 : Precision::float64,
          static_cast<Index>(matrix.shape(0)),
          static_cast<Index>(matrix.shape(1)),
          matrix.stride(0),
          matrix.stride(1)};
}

nb::ndarray<nb::numpy, double, nb::ndim<1>> array_of(std::vector<double> values) {
  auto* owned = new std::vector<double>(std::move(values));
  return {owned->data(), {owned->size()}, nb::capsule(owned, [](void* vector) noexcept {
            delete static_cast<std::vector<double>*>(vector);
          })};
}

FitOptions take_fit_options(nb::dict& options) {
  FitOptions fit;
  take_choice(options, "loss", fit.loss, {"squared", "huber", "logistic", "poisson"});
  take(options, "huber_delta", fit.huber_delta);
  take(options, "alpha", fit.lambda);
  take(options, "p", fit.p);
  take(options, "l1_ratio", fit.l1_ratio);
  take(options, "standardize", fit.standardize);
  take_choice(options, "reduction", fit.reduction, {"mean", "sum"});
  take_choice(options, "method", fit.method, {"auto", "plain"});
  take(options, "tol", fit.tol);
  take_count(options, "steps", fit.steps);
  take(options, "seed", fit.seed);
  take(options, "step", fit.plain.step);
  take(options, "start", fit.plain.start);
  take(options, "random_start", fit.plain.random_start);
  take_choice(options, "gradient", fit.plain.gradient, {"auto", "rows", "gram"});
  take(options, "fast_forward", fit.plain.fast_forward);
  take(options, "stop_gradient", fit.plain.stop_gradient);
  take(options, "stop_change", fit.plain.stop_change);
  take(options, "checkpoint", fit.plain.checkpoint);
  take(options, "standard_errors", fit.standard_errors);
  take_choice(options, "backend", fit.backend, {"auto", "cpu", "cuda"});
  take(options, "device", fit.device);
  take(options, "threads", fit.threads);
  fit.on_progress = signal_check();
  return fit;
}

TuneOptions take_tune_options(nb::dict& options) {
  using Rows = nb::ndarray<const Index, nb::ndim<1>, nb::c_contig, nb::device::cpu>;
  TuneOptions tune;
  take(options, "alphas", tune.lambdas);
  take(options, "ps", tune.ps);
  take(options, "l1_ratios", tune.l1_ratios);
  take(options, "degrees", tune.degrees);
  take(options, "step_sizes", tune.step_sizes);
  take(options, "folds", tune.folds);
  take(options, "holdout", tune.holdout);
  take_choice(options, "rule", tune.rule, {"min", "1se"});
  std::vector<std::pair<Rows, Rows>> splits;
  take(options, "splits", splits);
  for (const auto& [training, held_out] : splits) {
    tune.splits.push_back({{training.data(), training.data() + training.size()},
                           {held_out.data(), held_out.data() + held_out.size()}});
  }
  return tune;
}

MinimizeOptions take_minimize_options(nb::dict& options) {
  MinimizeOptions minimize{.on_progress = signal_check()};
  take(options, "start", minimize.start);
  take(options, "step", minimize.step);
  take_count(options, "steps", minimize.steps);
  take(options, "maximize", minimize.maximize);
  take(options, "trace", minimize.trace);
  return minimize;
}

MatrixTerms take_matrix_terms(nb::dict& options) {
  MatrixTerms terms;
  take(options, "degree", terms.degree);
  take(options, "fit_intercept", terms.intercept);
  take(options, "names", terms.names);
  take(options, "labels", terms.labels);
  return terms;
}

TableTerms take_table_terms(nb::dict& options) {
  TableTerms terms;
  take(options, "formula", terms.formula);
  take(options, "target", terms.target);
  take(options, "degree", terms.degree);
  take(options, "ignore", terms.ignore);
  take(options, "weights", terms.weights);
  take(options, "drop_outliers", terms.drop_outliers);
  take(options, "fold_column", terms.fold_column);
  return terms;
}

ReadOptions take_read_options(nb::dict& options) {
  ReadOptions read;
  take_letter(options, "delimiter", read.delimiter);
  take_letter(options, "decimal", read.decimal);
  take(options, "encoding", read.encoding);
  take_count(options, "skip", read.skip);
  take(options, "header", read.header);
  take(options, "missing", read.missing);
  take(options, "memory", read.memory);
  return read;
}

CompareOptions take_compare_options(nb::dict& options) {
  CompareOptions compare;
  take(options, "require_cuda", compare.require_cuda);
  return compare;
}

void require_all_taken(const nb::dict& options) {
  if (nb::len(options) > 0)
    throw nb::type_error(
        (std::string("there is no option ") + nb::repr(options.keys()[0]).c_str()).c_str());
}

Table table_of(nb::handle data, const ReadOptions& options) {
  if (nb::isinstance<nb::list>(data)) {
    const auto paths = nb::cast<std::vector<std::string>>(data);
    const nb::gil_scoped_release unlocked;
    return read_table(paths, options);
  }
  const auto names = nb::cast<std::vector<std::string>>(data[0]);
  const std::vector<ColumnUse> uses = options.select(names);
  std::vector<ColumnData> columns(names.size());
  std::vector<Values> alive(names.size());
  for (std::size_t j = 0; j < names.size(); ++j) {
    columns[j].name = names[j];
    if (uses[j] == ColumnUse::skip) continue;
    const nb::object fetched = data[1](j);
    alive[j] = nb::cast<Values>(fetched[0]);
    columns[j] = {names[j], span_of(alive[j]), nb::cast<std::vector<std::string>>(fetched[1]),
                  nb::cast<bool>(fetched[2]), nb::cast<bool>(fetched[3])};
  }
  const nb::gil_scoped_release unlocked;
  return make_table(columns, options);
}

}  // namespace talweg::python

// Times one backend, and prints "work, tab, seconds" for device_peers.py to set beside the peers.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <cstdio>

#include "core/base/stopwatch.hpp"
#include "core/batch/tune.hpp"
#include "core/dataset/backends.hpp"
#include "core/solve/fit.hpp"
#include "core/solve/plan.hpp"
#include "talweg/backend/large_vector.hpp"

namespace {

using namespace talweg;

/// Spread evenly over [−1, 1], in no simple order.
std::vector<double> scattered(Index count) {
  std::vector<double> values = large_vector<double>(count);
#pragma omp parallel for
  for (Index i = 0; i < count; ++i) {
    std::uint64_t bits = static_cast<std::uint64_t>(i) * 0x9E3779B97F4A7C15U;
    bits = (bits ^ bits >> 31U) * 0xBF58476D1CE4E5B9U;
    values[i] = static_cast<double>(bits >> 11U) * 0x1p-52 - 1;
  }
  return values;
}

void report(const std::string& work, double seconds) {
  fmt::print("{}\t{:.4g}\n", work, seconds);
  std::fflush(stdout);
}

/// The best time for one step, in bursts long enough to hide their start.
template <class Advance>
double step_seconds(Advance advance, Index runs, Index size, double step) {
  const std::vector<double> zeros(size);
  std::vector<Run> batch(runs, {{.step = step}, {}, zeros, zeros, zeros});
  advance(batch, 1);
  double best = HUGE_VAL;
  for (Index steps = 2, long_bursts = 0; long_bursts < 3;) {
    const Stopwatch clock;
    advance(batch, steps);
    const double seconds = clock.seconds();
    best = std::min(best, seconds / static_cast<double>(steps));
    seconds < 0.1 ? steps *= 4 : ++long_bursts;
  }
  if (batch.back().progress.state != RunState::running) throw BackendError("a timed run diverged");
  return best;
}

void time_gram_steps(Backend& backend, Index size, Index runs, const std::string& work) {
  Quadratic quadratic{std::vector<double>(size * size, 0.5), scattered(size), scattered(size),
                      scattered(size)};
  for (Index j = 0; j < size; ++j) quadratic.gram[j * size + j] = 1;
  const auto resident = backend.load(quadratic);
  const auto advance = [&](std::span<Run> batch, Index steps) { resident->advance(batch, steps); };
  report(work, step_seconds(advance, runs, size, 1e-9));
}

void time_row_steps(Backend& backend, const Design& design, const std::string& work) {
  const auto resident = backend.load(design.rows);
  const auto advance = [&](std::span<Run> batch, Index steps) {
    resident->advance(design.terms, {}, batch, steps);
  };
  report(work, step_seconds(advance, 1, design.terms.size(), 1e-12));
}

/// Or only once, if that is slow.
template <class Work>
void time_twice(const std::string& name, Work work) {
  constexpr double kSlowSeconds = 4;
  double best = HUGE_VAL;
  for (int count = 0; count < 2 && (count == 0 || best < kSlowSeconds); ++count) {
    const Stopwatch clock;
    work();
    best = std::min(best, clock.seconds());
  }
  report(name, best);
}

/// The parts of a fit.
void time_passes(Backend& backend, const Design& design, const std::string& shape) {
  std::unique_ptr<ResidentRows> rows;
  time_twice("load, " + shape, [&] {
    rows = backend.load(design.rows);
    rows->gather(std::array<Index, 1>{0}, {});  // It waits for the last copy.
  });
  const ExtendedVector coefficients = to_extended(scattered(design.terms.size()));
  const auto time_pass = [&](const std::string& name, Arithmetic arithmetic, Curvature curvature) {
    time_twice(name + ", " + shape,
               [&] { rows->evaluate({design.terms, coefficients, {}, arithmetic}, curvature); });
  };
  time_pass("gradient", Arithmetic::float64, {});
  time_pass("double-double gradient", Arithmetic::double_double, {});
  time_pass("gradient and Gram matrix", Arithmetic::float64, {SecondOrder::gram});
  time_pass("gradient and float32 Gram matrix", Arithmetic::float64,
            {SecondOrder::gram, Arithmetic::float32});
}

/// A noisy linear target and its signs, for predictors that are taken from some scattered values.
struct Regression {
  Regression(std::span<const double> values, Index rows, Index columns)
      : predictors(MatrixView::by_rows(values.data(), rows, columns)),
        target(values.end() - rows, values.end()),
        labels(rows) {
    for (Index i = 0; i < rows; ++i) {
      for (Index j = 0; j < std::min<Index>(columns, 10); ++j) target[i] += 0.2 * predictors(i, j);
      labels[i] = target[i] > 0 ? 1 : 0;
    }
  }

  MatrixView predictors;
  std::vector<double> target;
  std::vector<double> labels;
};

void time_fit(Executor& executor, const std::string& name, const Design& design,
              const FitOptions& options) {
  time_twice(name, [&] {
    if (fit_on(executor, design, options).status != Status::converged)
      throw BackendError(name + " did not converge");
  });
}

void time_tune(Executor& executor, const std::string& name, const Regression& data, Loss loss) {
  const FitOptions lasso{.loss = loss, .p = 1};
  const auto folds = matrix_folds(data.predictors,
                                  loss == Loss::squared ? data.target : data.labels, {}, lasso, {});
  time_twice(name, [&] { tune_on(&executor, *folds, 1, lasso, {}); });
}

/// Groups of 50 rows and 5 columns, with standard errors.
void time_groups(Executor& executor, std::span<const double> values, Index groups) {
  const Index rows = 50 * groups;
  std::vector<double> labels = large_vector<double>(rows);
  for (Index group = 0; group < groups; ++group) std::fill_n(&labels[50 * group], 50, group);
  std::vector<ColumnData> columns{{"group", labels}, {"y", values.last(rows)}};
  for (Index j = 0; j < 5; ++j)
    columns.push_back({fmt::format("x{}", j), values.subspan(j * rows, rows)});
  const Table table = make_table(columns);
  time_fit(executor, "groups", make_design(table, {.target = "y", .by = {"group"}}),
           {.standard_errors = true});
}

/// The work on which a card should win, from the host's memory. device_peers.py has the same
/// shapes.
void time_goals(Executor& executor, std::span<const double> values, double scale) {
  const auto scaled = [&](double count) { return static_cast<Index>(count * scale); };
  const Regression wide(values, static_cast<Index>(1e5 * std::sqrt(scale)),
                        static_cast<Index>(5000 * std::sqrt(scale)));
  time_fit(executor, "wide ridge", make_design(wide.predictors, wide.target), {.lambda = 0.01});
  const Regression small(values, 20'000, 20);
  time_fit(executor, "bootstrap", make_design(small.predictors, small.labels),
           {.loss = Loss::logistic, .bootstrap = scaled(1e4)});
  time_groups(executor, values, scaled(1e6));
  const MatrixView targets =
      MatrixView::by_rows(values.last(5000 * scaled(5e4)).data(), 5000, scaled(5e4));
  time_fit(executor, "targets", make_design(MatrixView::by_rows(values.data(), 5000, 500), targets),
           {.lambda = 0.01});
  time_tune(executor, "logistic lasso path", {values, scaled(1e6), 100}, Loss::logistic);
}

/// Whole fits, with their upload and the CPU's check, beside the estimates from which `--backend
/// auto` chooses.
void time_fits(Executor& executor, std::span<const double> values) {
  for (const Index columns : {10, 100, 1000}) {
    const Index rows = std::ssize(values) / 10 / columns;
    if (rows < 2 * columns) continue;
    const Regression data(values, rows, columns);
    const std::string shape = fmt::format("{} x {}", rows, columns);
    time_passes(executor.backend(), make_design(data.predictors, data.target), shape);
    for (const Loss loss : {Loss::squared, Loss::logistic, Loss::huber}) {
      const Design design =
          make_design(data.predictors, loss == Loss::logistic ? data.labels : data.target);
      const std::string name = fmt::format("{} loss, {}", name_of(loss), shape);
      time_fit(executor, name, design, {.loss = loss});
      const Workload work = workload_of(design, {.loss = loss});
      const Throughput cpu = executor.cpu().throughput();
      report(name + ", as estimated",
             executor.on_cpu() ? estimated_seconds(work, cpu)
                               : gpu_seconds(work, executor.backend().throughput(), cpu));
    }
    if (columns == 100) time_tune(executor, "lasso path, " + shape, data, Loss::squared);
  }
}

void run(const std::string& name, double scale) {
  const Stopwatch clock;
  const std::shared_ptr<Backend> backend = name == "cuda" ? open_cuda(0) : open_cpu(0);
  report("start", clock.seconds());
  fmt::print("# {}\n", backend->device());
  time_gram_steps(*backend, 15, 1, "one run");
  time_gram_steps(*backend, 15, 10'000, "10,000 runs");
  const auto rows = static_cast<Index>(1e7 * scale);
  const std::vector<double> values = scattered(rows * 100);
  const std::span<const double> all(values);
  time_row_steps(*backend,
                 make_design(MatrixView::by_rows(all.data(), rows, 100), all.first(rows),
                             {.intercept = false}),
                 "rows");
  time_row_steps(*backend,
                 make_design(MatrixView::by_rows(all.data(), 10 * rows, 1), all.last(10 * rows),
                             {.degree = 14}),
                 "polynomial rows");
  Executor executor(open_cpu(0), name == "cuda" ? backend : nullptr, OnFault::fail);
  time_goals(executor, values, scale);
  time_fits(executor, values);
  for (const Index size : {15, 100, 1000}) {
    for (const Index runs : {10, 100, 1000})
      time_gram_steps(*backend, size, runs, fmt::format("{} runs of {} weights", runs, size));
  }
}

}  // namespace

int main(int argc, char** argv) {
  try {
    if (argc != 3) throw InputError("usage: talweg_device_bench cpu|cuda SCALE");
    run(argv[1], std::stod(argv[2]));
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}

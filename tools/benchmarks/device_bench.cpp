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

template <class Work>
void time_twice(const std::string& name, Work work) {
  double best = HUGE_VAL;
  for (int count = 0; count < 2; ++count) {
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
}

/// Whole fits, with their upload and the CPU's check, beside the estimates from which `--backend
/// auto` chooses.
void time_fits(const std::shared_ptr<Backend>& backend, const std::vector<double>& values) {
  Executor executor(open_cpu(0), backend->name() == "cpu" ? nullptr : backend, OnFault::fail);
  for (const Index columns : {10, 100, 1000, 4000}) {
    const Index rows = std::ssize(values) / 10 / columns;
    if (rows < 2 * columns) continue;
    const MatrixView predictors = MatrixView::by_rows(values.data(), rows, columns);
    std::vector<double> target(values.end() - rows, values.end());
    std::vector<double> labels(rows);
    for (Index i = 0; i < rows; ++i) {
      for (Index j = 0; j < 10; ++j) target[i] += 0.2 * predictors(i, j);
      labels[i] = target[i] > 0 ? 1 : 0;
    }
    const std::string shape = fmt::format("{} x {}", rows, columns);
    const auto time_fit = [&](const std::string& name, const Design& design,
                              const FitOptions& options) {
      time_twice(name + ", " + shape, [&] {
        if (fit_on(executor, design, options).status != Status::converged)
          throw BackendError(name + " did not converge");
      });
      report(name + ", " + shape + ", as estimated",
             estimated_seconds(workload_of(design, options), backend->throughput()));
    };
    time_passes(*backend, make_design(predictors, target), shape);
    time_fit("least squares", make_design(predictors, target), {});
    time_fit("logistic", make_design(predictors, labels), {.loss = Loss::logistic});
    if (columns != 100) continue;
    time_fit("Huber", make_design(predictors, target), {.loss = Loss::huber});
    for (const Loss loss : {Loss::squared, Loss::logistic}) {
      const FitOptions lasso{.loss = loss, .p = 1};
      const Index some = loss == Loss::squared ? rows : rows / 5;
      const auto folds = matrix_folds(
          predictors.slice(0, some), std::span(loss == Loss::squared ? target : labels).first(some),
          {}, lasso, {});
      time_twice(fmt::format("tune, {} lasso, {} x {}", name_of(loss), some, columns),
                 [&] { tune_on(&executor, *folds, 1, lasso, {}); });
    }
  }
}

void run(const std::string& name, double scale) {
  const Stopwatch clock;
  const std::shared_ptr<Backend> backend = name == "cuda" ? open_cuda(0) : open_cpu(0);
  report("start", clock.seconds());
  fmt::print("# {}\n", backend->device());
  time_gram_steps(*backend, 15, 1, "one run");
  time_gram_steps(*backend, 15, 10'000, "10,000 runs");
  for (const Index size : {15, 100, 1000}) {
    for (const Index runs : {10, 100, 1000})
      time_gram_steps(*backend, size, runs, fmt::format("{} runs of {} weights", runs, size));
  }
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
  time_fits(backend, values);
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

// Lets the Python benchmarks call the public C++ API on their own arrays.
#include <nlohmann/json.hpp>

#include "core/stopwatch.hpp"
#include "talweg/talweg.hpp"

namespace {

using Json = nlohmann::json;
using namespace talweg;

MatrixView matrix_of(const Json& array) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr): NumPy gives addresses as integers.
  return {reinterpret_cast<const void*>(array["address"].get<std::uintptr_t>()),
          array["bytes"] == 4 ? Precision::float32 : Precision::float64,
          array["shape"][0],
          array["shape"][1],
          array["strides"][0],
          array["strides"][1]};
}

std::span<const double> vector_of(const Json& array) {
  const MatrixView matrix = matrix_of(array);
  return {static_cast<const double*>(matrix.data),
          static_cast<std::size_t>(matrix.rows * matrix.columns)};
}

FitOptions options_of(const Json& request) {
  FitOptions options;
  options.backend =
      request.value("backend", "cpu") == "cuda" ? BackendChoice::cuda : BackendChoice::cpu;
  options.lambda = request.value("alpha", 0.0);
  options.standardize = request.value("standardize", true);
  if (request.contains("step")) {
    options.method = Method::plain;
    options.reduction = Reduction::sum;
    options.steps = request["steps"];
    options.plain.step = request["step"];
    options.plain.gradient =
        request["gradient"] == "rows" ? GradientSource::rows : GradientSource::gram;
  }
  return options;
}

Json run_fit(const Json& request) {
  const MatrixView x = matrix_of(request["x"]);
  const std::span<const double> y = vector_of(request["y"]);
  const MatrixTerms terms{.degree = request.value("degree", 1),
                          .intercept = request.value("intercept", true)};
  const FitOptions options = options_of(request);
  const int repeats = request.value("repeats", 1);
  Fit result;
  const Stopwatch clock;
  for (int count = 0; count < repeats; ++count) result = fit(make_design(x, y, terms), options);
  const double seconds = clock.seconds() / repeats;
  if (!usable(result.status)) throw InputError(result.message);
  return {{"seconds", seconds}, {"coefficients", result.coefficients}};
}

/// Reads the array once on every thread, touching each cache line and doing next to no work.
Json run_read(const Json& request) {
  constexpr Index kLine = 8;
  constexpr Index kStreams = 4;
  const std::span<const double> values = vector_of(request["x"]);
  const Index length = std::ssize(values) / kStreams;
  double sum = 0;
  const Stopwatch clock;
#pragma omp parallel for reduction(+ : sum)
  for (Index i = 0; i < length; i += kLine) {
    sum += (values[i] + values[length + i]) + (values[2 * length + i] + values[3 * length + i]);
  }
  return {{"seconds", clock.seconds()}, {"coefficients", {sum}}};
}

}  // namespace

/// Takes and returns JSON. The reply lasts until the next call.
extern "C" const char* talweg_bench(const char* text) {
  static std::string reply;
  try {
    const Json request = Json::parse(text);
    reply = (request["task"] == "read" ? run_read(request) : run_fit(request)).dump();
  } catch (const std::exception& error) {
    reply = Json{{"error", error.what()}}.dump();
  }
  return reply.c_str();
}

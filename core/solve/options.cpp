#include "talweg/options.hpp"

#include <fmt/format.h>

#include <cmath>
#include <string_view>

#include "core/objective/penalty.hpp"
#include "talweg/error.hpp"

namespace talweg {
namespace {

template <class Value>
void require(bool holds, std::string_view option, Value value, std::string_view rule) {
  if (!holds) throw InputError(fmt::format("{} is {}, but it must be {}", option, value, rule));
}

void require_not_negative(std::string_view option, double value) {
  require(std::isfinite(value) && value >= 0, option, value, "a finite number, 0 or more");
}

void validate_plain(const FitOptions& options) {
  const PlainOptions& plain = options.plain;
  if (options.method != Method::plain) {
    const auto refuse = [](bool given, std::string_view option) {
      if (given) throw InputError(fmt::format("{} needs --method plain", option));
    };
    refuse(plain.step.has_value(), "--step");
    refuse(!plain.start.empty() || plain.random_start, "--start");
    refuse(plain.gradient != GradientSource::automatic, "--gradient");
    refuse(plain.fast_forward, "--fast-forward");
    refuse(plain.stop_gradient.has_value(), "--stop-gradient");
    refuse(plain.stop_change.has_value(), "--stop-change");
    refuse(!plain.checkpoint.empty(), "--checkpoint");
  }
  if (plain.step) {
    require(std::isfinite(*plain.step) && *plain.step > 0, "--step", *plain.step,
            "a finite number above 0");
  }
  for (const double start : plain.start) require(std::isfinite(start), "--start", start, "finite");
  if (plain.random_start && !plain.start.empty()) {
    throw InputError("--start is either random or given, not both");
  }
  if (plain.stop_gradient) require_not_negative("--stop-gradient", *plain.stop_gradient);
  if (plain.stop_change) require_not_negative("--stop-change", *plain.stop_change);
  const bool squared = options.loss == Loss::squared;
  if (plain.fast_forward &&
      !(squared && Penalty{options.lambda, options.p, options.l1_ratio}.quadratic())) {
    throw InputError(
        "--fast-forward needs squared loss, with ridge or no penalty; other steps have no closed "
        "form");
  }
  if (plain.gradient == GradientSource::gram && !squared)
    throw InputError("--gradient gram needs squared loss");
  if (options.method == Method::plain && options.loss == Loss::poisson && !plain.step) {
    throw InputError("plain steps on Poisson loss need --step, since its curvature has no bound");
  }
  if (plain.fast_forward && plain.stop_change && options.lambda > 0) {
    throw InputError(
        "--fast-forward cannot find where --stop-change ends a penalised run; use --stop-gradient, "
        "or take the steps");
  }
}

}  // namespace

void validate(const FitOptions& options) {
  constexpr Index kMaxSteps = 1'000'000'000'000'000'000;
  constexpr int kMaxThreads = 1024;
  require_not_negative("--lambda", options.lambda);
  require(options.p >= 1 && options.p <= 2, "--p", options.p, "from 1 to 2");
  require(options.l1_ratio >= 0 && options.l1_ratio <= 1, "--l1-ratio", options.l1_ratio,
          "from 0 to 1");
  if (const auto delta = options.huber_delta) {
    if (options.loss != Loss::huber) throw InputError("--huber-delta needs --loss huber");
    require(std::isfinite(*delta) && *delta > 0, "--huber-delta", *delta,
            "a finite number above 0");
  }
  require_not_negative("--tol", options.tol);
  if (options.steps) {
    require(*options.steps >= 0 && *options.steps <= kMaxSteps, "--steps", *options.steps,
            "from 0 to 1e18");
  }
  require(options.threads >= 0 && options.threads <= kMaxThreads, "--threads", options.threads,
          "from 0 (all processors) to 1024");
  require(options.device >= 0, "--device", options.device, "0 or more");
  validate_plain(options);
}

}  // namespace talweg

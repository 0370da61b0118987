#include "talweg/options.hpp"

#include <fmt/format.h>

#include <cmath>
#include <string_view>

#include "core/base/option.hpp"
#include "core/objective/family.hpp"
#include "core/objective/limits.hpp"
#include "talweg/error.hpp"

namespace talweg {
namespace {

template <class Value>
void require(bool holds, Option option, Value value, std::string_view rule) {
  if (!holds) throw InputError(fmt::format("{} is {}, but it must be {}", option, value, rule));
}

void require_not_negative(Option option, double value) {
  require(std::isfinite(value) && value >= 0, option, value, "a finite number, 0 or more");
}

void validate_plain(const FitOptions& options) {
  const PlainOptions& plain = options.plain;
  if (options.method != Method::plain) {
    const auto refuse = [](bool given, Option option) {
      if (given)
        throw InputError(fmt::format("{} needs {}", option, spelt(Option::method, "plain")));
    };
    refuse(plain.step.has_value(), Option::step);
    refuse(!plain.start.empty() || plain.random_start, Option::start);
    refuse(plain.gradient != GradientSource::automatic, Option::gradient);
    refuse(plain.fast_forward, Option::fast_forward);
    refuse(plain.stop_gradient.has_value(), Option::stop_gradient);
    refuse(plain.stop_change.has_value(), Option::stop_change);
    refuse(!plain.checkpoint.empty(), Option::checkpoint);
  }
  if (plain.step) {
    require(std::isfinite(*plain.step) && *plain.step > 0, Option::step, *plain.step,
            "a finite number above 0");
  }
  for (const double start : plain.start)
    require(std::isfinite(start), Option::start, start, "finite");
  if (plain.random_start && !plain.start.empty()) {
    throw InputError(fmt::format("{} is either random or given, not both", Option::start));
  }
  if (plain.stop_gradient) require_not_negative(Option::stop_gradient, *plain.stop_gradient);
  if (plain.stop_change) require_not_negative(Option::stop_change, *plain.stop_change);
  const Family& family = family_of(options.loss);
  if (plain.fast_forward &&
      !(family.quadratic && Penalty{options.lambda, options.p, options.l1_ratio}.quadratic())) {
    throw InputError(fmt::format(
        "{} needs squared loss, with ridge or no penalty; other steps have no closed form",
        Option::fast_forward));
  }
  if (options.method == Method::plain && family.has_corner)
    throw InputError(fmt::format("{} loss has no gradient at its optimum, so it needs {}",
                                 family.name, spelt(Option::method, "auto")));
  if (plain.gradient == GradientSource::gram && !family.quadratic)
    throw InputError(fmt::format("{} needs squared loss", spelt(Option::gradient, "gram")));
  if (options.method == Method::plain && std::isinf(family.max_curvature) && !plain.step) {
    throw InputError(fmt::format("plain steps on {} loss need {}, since its curvature has no bound",
                                 family.name, Option::step));
  }
  if (plain.fast_forward && plain.stop_change && options.lambda > 0) {
    throw InputError(
        fmt::format("{} cannot find where {} ends a penalised run; use {}, or take the steps",
                    Option::fast_forward, Option::stop_change, Option::stop_gradient));
  }
}

}  // namespace

void validate(const FitOptions& options) {
  constexpr Index kMaxPlainSteps = 1'000'000'000'000'000'000;
  constexpr int kMaxThreads = 1024;
  require_not_negative(Option::lambda, options.lambda);
  require(options.p >= 1 && options.p <= 2, Option::p, options.p, "from 1 to 2");
  require(options.l1_ratio >= 0 && options.l1_ratio <= 1, Option::l1_ratio, options.l1_ratio,
          "from 0 to 1");
  if (const auto delta = options.huber_delta) {
    if (options.loss != Loss::huber)
      throw InputError(
          fmt::format("{} needs {}", Option::huber_delta, spelt(Option::loss, "huber")));
    require(std::isfinite(*delta) && *delta > 0, Option::huber_delta, *delta,
            "a finite number above 0");
  }
  for (const ShapeOption& shape : shape_options()) {
    const std::optional<double> value = options.*shape.value;
    if (!value) continue;
    if (options.loss != shape.loss)
      throw InputError(
          fmt::format("{} needs {}", shape.option, spelt(Option::loss, name_of(shape.loss))));
    require(shape.valid(*value), shape.option, *value, shape.rule);
  }
  require_not_negative(Option::tol, options.tol);
  if (options.steps) {
    require(*options.steps >= 0 && *options.steps <= kMaxPlainSteps, Option::steps, *options.steps,
            "from 0 to 1e18");
  }
  require(options.threads >= 0 && options.threads <= kMaxThreads, Option::threads, options.threads,
          "from 0 (all processors) to 1024");
  require(options.device >= 0, Option::device, options.device, "0 or more");
  require(options.bootstrap == 0 || (options.bootstrap >= 2 && options.bootstrap <= 100'000'000),
          Option::bootstrap, options.bootstrap, "from 2 to 1e8");
  if (options.bootstrap > 0 && options.errors != Errors::classical)
    throw InputError(fmt::format("give {} or {}, not both", Option::bootstrap, Option::errors));
  validate_limits(options);
  validate_plain(options);
}

}  // namespace talweg

#include "talweg/minimize.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <deque>
#include <numeric>
#include <set>

#include "core/base/option.hpp"
#include "core/base/rounding.hpp"
#include "core/base/stopwatch.hpp"
#include "core/base/vector.hpp"
#include "core/formula/tape.hpp"
#include "core/solve/line_search.hpp"
#include "core/solve/plain/curvature.hpp"
#include "talweg/backend/hashing.hpp"
#include "talweg/backend/host_maths.hpp"
#include "talweg/error.hpp"

namespace talweg {
namespace {

constexpr double kSmallGradient = 1e-9;

double dot(const Vector& a, const Vector& b) {
  return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
}

double norm(const Vector& a) {
  return std::accumulate(a.begin(), a.end(), 0.0,
                         [](double sum, double entry) { return std::hypot(sum, entry); });
}

Vector along(Vector point, double length, const Vector& direction) {
  for (std::size_t j = 0; j < point.size(); ++j) point[j] += length * direction[j];
  return point;
}

/// Limited-memory BFGS: an inverse Hessian from the last few steps and their changes of gradient.
class Memory {
 public:
  bool empty() const { return pairs_.empty(); }
  void clear() { pairs_.clear(); }

  void remember(Vector step, Vector change) {
    if (!std::isnormal(dot(step, change)) || dot(step, change) < 0) return;
    pairs_.push_front({std::move(step), std::move(change)});
    if (pairs_.size() > 20) pairs_.pop_back();
  }

  Vector times(Vector vector) const {
    Vector shares;
    for (const auto& [step, change] : pairs_)
      vector = along(vector, -shares.emplace_back(dot(step, vector) / dot(step, change)), change);
    const auto& [last_step, last_change] = pairs_.front();
    for (double& entry : vector)
      entry *= dot(last_step, last_change) / dot(last_change, last_change);
    for (std::size_t k = pairs_.size(); k-- > 0;) {
      const auto& [step, change] = pairs_[k];
      vector = along(vector, shares[k] - dot(change, vector) / dot(step, change), step);
    }
    return vector;
  }

 private:
  std::deque<std::pair<Vector, Vector>> pairs_;
};

struct Evaluation {
  double loss = 0;
  Vector gradient;
};

class Minimizer {
 public:
  Minimizer(const std::string& expression, const MinimizeOptions& options, Minimum& result)
      : options_(options),
        result_(result),
        tape_(expression, result.names),
        sign_(options.maximize ? -1 : 1),

        run_{{}, {}, result.point, Vector(result.point.size()), Vector(result.point.size())},
        here_(evaluate(run_.coefficients)) {
    if (!defined(here_))
      throw InputError(fmt::format("the start is outside the domain: {} there", fault()));
  }

  void run() {
    const double start = here_.loss;
    descend();
    if (options_.step) compare_with_start(start);
  }

 private:
  void descend() {
    const bool counted = options_.step && options_.steps;
    const Index last = options_.steps.value_or(options_.step ? 10'000'000 : 100'000);
    const Stopwatch clock;
    record();
    for (bool going = true; going; record()) {
      if (!counted && norm(here_.gradient) <= kSmallGradient)
        return judge("the gradient fell to 1e-9");
      if (result_.steps == last)
        return stop(counted ? Status::completed : Status::not_converged,
                    counted ? "took the steps asked for"
                            : fmt::format("the gradient was still {:.3g} after {} steps",
                                          norm(here_.gradient), last));
      if (result_.steps % 4096 == 0 && options_.on_progress &&
          !options_.on_progress({result_.steps, counted ? last : 0, clock.seconds(), false})) {
        return stop(Status::interrupted, fmt::format("stopped after {} steps", result_.steps));
      }
      going = options_.step ? take_plain_step() : take_own_step();
    }
  }

  /// Steps of a fixed size can overshoot, and end somewhere worse without ever overflowing.
  void compare_with_start(double start) {
    const double rise = here_.loss - start;
    // At a minimum of value 0, rounding alone can multiply the value.
    const bool settled = norm(here_.gradient) <= kSmallGradient;
    if (rise <= 1e-13 * std::abs(start) + (settled ? kSmallGradient : 0)) return;
    const std::string change = fmt::format("the value {} from {:.6g} to {:.6g}; use a smaller {}",
                                           options_.maximize ? "fell" : "rose", sign_ * start,
                                           result_.value, Option::step);
    if (result_.status == Status::completed || result_.status == Status::not_converged) {
      stop(Status::diverged, "the steps only made things worse: " + change);
    } else if (result_.status == Status::converged) {
      result_.message += ", but somewhere worse than the start: " + change;
    }
  }

  Evaluation evaluate(const Vector& point) {
    Evaluation there{sign_ * tape_.value(point), tape_.gradient()};
    for (double& slope : there.gradient) slope *= sign_;
    return there;
  }

  static bool defined(const Evaluation& there) {
    return std::isfinite(there.loss) && std::isfinite(norm(there.gradient));
  }

  std::string fault() const {
    return tape_.undefined_part().empty() ? "the slope is not finite"
                                          : tape_.undefined_part() + " is not a finite number";
  }

  std::string assignments(const Vector& point) const {
    std::vector<std::string> parts(point.size());
    for (std::size_t j = 0; j < point.size(); ++j)
      parts[j] = fmt::format("{}={:.6g}", result_.names[j], point[j]);
    return fmt::format("{}", fmt::join(parts, ","));
  }

  void record() {
    result_.point = run_.coefficients;
    result_.value = sign_ * here_.loss;
    result_.gradient_norm = norm(here_.gradient);
    if (options_.trace && std::ssize(result_.path) == result_.steps)
      result_.path.push_back(run_.coefficients);
  }

  void stop(Status status, std::string message) {
    result_.status = status;
    result_.message = std::move(message);
  }

  bool unbounded() {
    stop(Status::no_optimum, fmt::format("the function is unbounded: it has no {}",
                                         options_.maximize ? "maximum" : "minimum"));
    return false;
  }

  /// The shared step rule, along any direction.
  Vector stepped(double step, Vector uphill) const {
    Run run = run_;
    run.rule.step = step;
    step_once(run, here_.loss, uphill);
    return run.coefficients;
  }

  void move_to(Vector point, Evaluation there) {
    run_.coefficients = std::move(point);
    here_ = std::move(there);
    ++result_.steps;
  }

  bool take_plain_step() {
    Vector point = stepped(options_.step.value_or(0), here_.gradient);
    Evaluation there = evaluate(point);
    if (defined(there)) {
      move_to(std::move(point), std::move(there));
      return true;
    }
    if (here_.loss < -1e50) return unbounded();
    stop(Status::diverged, here_.loss > 1e50 || std::isinf(there.loss)
                               ? fmt::format("the steps overflowed; use a smaller {}", Option::step)
                               : fmt::format("step {} lands outside the domain, at {}, where {}",
                                             result_.steps + 1, assignments(point), fault()));
    return false;
  }

  bool take_own_step() {
    const Vector uphill = memory_.empty() ? here_.gradient : memory_.times(here_.gradient);
    double step = memory_.empty() ? 0.1 * scale() / norm(uphill) : 1;
    Vector point;
    Evaluation there;
    bool left_domain = false;
    const double first = -dot(here_.gradient, uphill);
    const auto visit = [&](double length) {
      there = evaluate(point = stepped(step * length, uphill));
      left_domain = left_domain || !defined(there);
      const double derivative = -step * dot(there.gradient, uphill);
      // Near a minimum the values differ only by rounding, and the slopes must tell.
      const bool level = std::abs(there.loss - here_.loss) <= 4e-16 * std::abs(here_.loss) &&
                         norm(there.gradient) < norm(here_.gradient);
      return LinePoint{
          derivative,
          defined(there) && (level || there.loss < here_.loss + 1e-4 * length * step * first)};
    };
    for (LinePoint end = visit(1); end.acceptable && end.derivative < 0.9 * step * first &&
                                   there.loss > -1e100 && norm(point) < 1e100;
         end = visit(1))
      step *= 2;
    find_step_length(step * first, visit);
    if (point == run_.coefficients || !defined(there)) return handle_stall(left_domain);
    memory_.remember(along(point, -1, run_.coefficients),
                     along(there.gradient, -1, here_.gradient));
    move_to(std::move(point), std::move(there));
    return (here_.loss > -1e100 && norm(run_.coefficients) < 1e100) || unbounded();
  }

  /// No step along the last direction helped: there is a kink, an edge, or only rounding left.
  bool handle_stall(bool left_domain) {
    if (!memory_.empty()) {
      memory_.clear();
      return true;
    }
    if (left_domain &&
        !defined(evaluate(
            along(run_.coefficients, -1e-9 * scale() / norm(here_.gradient), here_.gradient)))) {
      stop(Status::no_optimum,
           fmt::format("the function keeps improving up to the edge of its domain, beyond which {}",
                       fault()));
      return false;
    }
    for (std::uint64_t trial = 0; trial < 2000; ++trial) {
      Vector direction(run_.coefficients.size());
      for (std::size_t j = 0; j < direction.size(); ++j)
        direction[j] = std::ldexp(static_cast<double>(mixed(mixed(trial) + j)), -63) - 1;
      Vector point = along(run_.coefficients, scale() * std::pow(0.1, 2 + trial % 7), direction);
      Evaluation there = evaluate(point);
      if (!defined(there) || there.loss >= here_.loss - 1e-13 * (std::abs(here_.loss) + scale()))
        continue;
      move_to(std::move(point), std::move(there));
      return true;
    }
    judge("no step improves it further");
    return false;
  }

  double scale() const { return std::max(1.0, norm(run_.coefficients)); }

  /// The direction of least curvature, from differences of gradients.
  Vector flattest_direction() {
    const std::size_t size = run_.coefficients.size();
    Vector hessian;
    for (std::size_t j = 0; j < size; ++j) {
      Vector unit(size);
      unit[j] = 1e-5 * std::max(1.0, std::abs(run_.coefficients[j]));
      const Vector change = along(evaluate(along(run_.coefficients, 1, unit)).gradient, -1,
                                  evaluate(along(run_.coefficients, -1, unit)).gradient);
      for (const double entry : change)
        hessian.push_back(std::isfinite(entry) ? entry / unit[j] : 0);
    }
    return least_eigenvector(hessian, static_cast<Index>(size));
  }

  /// A level point is a minimum only if it is neither a saddle nor on a slope that never ends.
  void judge(std::string reason) {
    const Vector flattest = flattest_direction();
    const double slope = norm(here_.gradient);
    for (const double length : {1e-4, -1e-4, 1e-3, -1e-3, 1e-2, -1e-2}) {
      const Vector point = along(run_.coefficients, length * scale(), flattest);
      // A convex function cannot fall faster than its slope.
      if (sign_ * tape_.value(point) <
          here_.loss - 2 * slope * std::abs(length) * scale() - 1e-13 * std::abs(here_.loss)) {
        const Vector better =
            along(run_.coefficients, std::copysign(0.1, length) * scale(), flattest);
        return stop(Status::not_converged,
                    fmt::format("this is a saddle, not a {}: the slope is 0, but the function "
                                "still improves; try {}",
                                options_.maximize ? "maximum" : "minimum",
                                spelt(Option::start, assignments(better))));
      }
    }
    const auto falls_at = [&](double length) {
      return sign_ *
                 tape_.value(along(run_.coefficients, -length * scale() / slope, here_.gradient)) <
             here_.loss;
    };
    if (slope > 0 && std::ranges::all_of(std::array{0.01, 0.1, 1.0, 10.0, 100.0}, falls_at)) {
      return stop(Status::no_optimum,
                  "the function levels off, but keeps improving as far as it was followed");
    }
    stop(Status::converged, std::move(reason));
  }

  const MinimizeOptions& options_;
  Minimum& result_;
  Tape tape_;
  double sign_;

  Run run_;
  Evaluation here_;
  Memory memory_;
};

}  // namespace

Minimum minimize(const std::string& expression, const MinimizeOptions& options) {
  constexpr Index kMostTraced = 10'000'000;
  if (options.step && !(std::isfinite(*options.step) && *options.step > 0))
    throw InputError(fmt::format("{} is {}, but it must be a finite number above 0", Option::step,
                                 *options.step));
  if (options.steps.value_or(0) < 0)
    throw InputError(fmt::format("{} must be 0 or more", Option::steps));
  if (options.trace && options.steps.value_or(0) > kMostTraced)
    throw InputError(fmt::format("{} must be at most 1e7 for the path to be kept", Option::steps));
  Minimum result;
  std::set<std::string> seen;
  for (const auto& [name, value] : options.start) {
    if (!seen.insert(name).second)
      throw InputError(fmt::format("{} gives {} twice", Option::start, name));
    if (!std::isfinite(value))
      throw InputError(fmt::format("the first value of {} is not finite", name));
    result.names.push_back(name);
    result.point.push_back(value);
  }
  Minimizer minimizer(expression, options, result);
  if (result.names.empty()) throw InputError("the expression has no variable");
  minimizer.run();
  return result;
}

std::vector<double> evaluate(const std::string& expression, const std::vector<std::string>& names,
                             const std::vector<std::vector<double>>& points) {
  Tape tape(expression, names);
  std::vector<double> values;
  for (const Vector& point : points) {
    if (point.size() != names.size()) throw InputError("a point must have one value for each name");
    values.push_back(tape.value(point));
  }
  return values;
}

}  // namespace talweg

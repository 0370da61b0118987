#include "core/formula/spline.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <ranges>

#include "core/formula/settings.hpp"
#include "talweg/error.hpp"

namespace talweg {
namespace {

constexpr int kMaxSplineSize = 500;
/// A piece's powers cancel by up to 3^degree.
constexpr int kMaxSplineDegree = 10;

using Polynomial = std::vector<double>;

/// The Householder reflection that zeroes a vector below entry `first`, with LINPACK's sign.
class Reflection {
 public:
  Reflection(std::vector<double> vector, std::size_t first) : normal_(std::move(vector)) {
    std::fill_n(normal_.begin(), first, 0.0);
    double norm = 0;
    for (const double entry : normal_) norm = std::hypot(norm, entry);
    if (normal_[first] < 0) norm = -norm;
    for (double& entry : normal_) entry /= norm;
    divisor_ = normal_[first] += 1;
  }

  void apply(std::vector<double>& vector) const {
    const double along =
        std::inner_product(vector.begin(), vector.end(), normal_.begin(), 0.0) / divisor_;
    for (std::size_t j = 0; j < vector.size(); ++j) vector[j] -= along * normal_[j];
  }

 private:
  std::vector<double> normal_;
  double divisor_;
};

/// Each function's coefficient of one power.
std::vector<double> of_power(const Spline::Piece& piece, std::size_t power) {
  std::vector<double> entries;
  entries.reserve(piece.coefficients.size());
  for (const Polynomial& function : piece.coefficients)
    entries.push_back(function.empty() ? 0 : function[power]);
  return entries;
}

/// Where many values tie at an end, a quantile falls on it. As in R 4.3, such knots move an eighth
/// of the way to the next, which `inward` finds.
void move_off_boundary(std::ranges::range auto&& inward, double boundary) {
  const auto next = std::ranges::find_if(inward, [&](double knot) { return knot != boundary; });
  if (next != inward.end()) std::fill(inward.begin(), next, boundary + (*next - boundary) / 8);
}

}  // namespace

double Spline::Piece::value(Index function, double x) const {
  const double t = (x - origin) / width;
  double sum = 0;
  for (const double coefficient : coefficients[function] | std::views::reverse)
    sum = sum * t + coefficient;
  return sum;
}

Spline::Spline(const Expression& call)
    : label_(spell(call, Spelling::label)), natural_(call.is_call("ns")) {
  const Settings settings =
      natural_ ? Settings(call, {"df", "knots", "intercept", "Boundary.knots"})
               : Settings(call, {"df", "knots", "degree", "intercept", "Boundary.knots"});
  degree_ = settings.whole("degree", 1, kMaxSplineDegree).value_or(degree_);
  intercept_ = settings.flag("intercept", false);
  given_interior_ = settings.numbers("knots");
  given_boundary_ = settings.numbers("Boundary.knots");
  const auto smallest = static_cast<int>(size());
  const std::optional<int> df = settings.whole("df", smallest, kMaxSplineSize);
  interior_count_ =
      given_interior_.empty() ? df.value_or(smallest) - smallest : std::ssize(given_interior_);
  if (size() > kMaxSplineSize)
    throw FormulaFault{call.position, fmt::format("a spline has at most {} terms", kMaxSplineSize)};
  if (!given_boundary_.empty() && given_boundary_.size() != 2)
    throw FormulaFault{call.position, "Boundary.knots takes two numbers, as in c(0, 100)"};
}

void Spline::learn(const Quantiles& quantiles) {
  std::vector<double> knots = given_interior_;
  std::vector<double> boundary = given_boundary_;
  const Index wanted = knots.empty() ? interior_count_ : 0;
  if (wanted > 0 || boundary.empty()) {
    std::vector<double> shares(wanted + 2, 1.0);
    for (Index k = 0; k <= wanted; ++k)
      shares[k] = static_cast<double>(k) * (1 / static_cast<double>(wanted + 1));
    const std::vector<double> found = boundary.empty()
                                          ? quantiles(shares, -HUGE_VAL, HUGE_VAL)
                                          : quantiles(shares, boundary[0], boundary[1]);
    if (found.empty()) throw InputError(label_ + " has no value between its Boundary.knots");
    if (boundary.empty()) boundary = {found.front(), found.back()};
    if (wanted > 0) {
      knots.assign(found.begin() + 1, found.end() - 1);
      move_off_boundary(knots, boundary[0]);
      move_off_boundary(knots | std::views::reverse, boundary[1]);
    }
  }
  knots.insert(knots.begin(), boundary[0]);
  knots.push_back(boundary[1]);
  set_knots(std::move(knots));
}

void Spline::set_knots(std::vector<double> knots) {
  if (std::ssize(knots) != interior_count_ + 2 || !(knots[0] < knots[1]) ||
      !(knots[interior_count_] < knots.back()) || !std::ranges::is_sorted(knots) ||
      !std::isfinite(knots.back() - knots[0])) {
    throw InputError(given_interior_.empty() || knots.empty()
                         ? label_ + " needs more different values; lower its df, or give its knots"
                         : fmt::format("the knots of {} must lie between {} and {}; move them, or "
                                       "widen its Boundary.knots",
                                       label_, knots.front(), knots.back()));
  }
  knots_ = std::move(knots);
  pieces_ = {b_splines(0, knots_[0])};
  pieces_[0].start = -HUGE_VAL;
  for (Index k = 0; k <= interior_count_; ++k) {
    if (knots_[k] < knots_[k + 1]) pieces_.push_back(b_splines(k, knots_[k]));
  }
  pieces_.push_back(b_splines(interior_count_, knots_.back()));
  if (natural_) make_natural();
}

/// Cox and de Boor's recurrence, on polynomials.
Spline::Piece Spline::b_splines(Index interval, double origin) const {
  const double width = knots_[interval + 1] - knots_[interval];
  // Counted from the interval's start, with each boundary knot repeated for ever.
  const auto knot = [&](Index k) {
    return knots_[std::clamp<Index>(interval + k, 0, interior_count_ + 1)];
  };
  std::vector<Polynomial> splines{{1}};
  for (Index degree = 1; degree <= degree_; ++degree) {
    std::vector<Polynomial> raised(degree + 1, Polynomial(degree + 1));
    for (Index j = 0; j < degree; ++j) {
      const double low = knot(j + 1 - degree);
      const double high = knot(j + 1);
      for (Index power = 0; power < degree; ++power) {
        const double share = splines[j][power] / (high - low);
        raised[j][power] += share * (high - origin);
        raised[j][power + 1] -= share * width;
        raised[j + 1][power] += share * (origin - low);
        raised[j + 1][power + 1] += share * width;
      }
    }
    splines = std::move(raised);
  }
  std::vector<Polynomial> all(interior_count_ + degree_ + 1);
  std::ranges::move(splines, all.begin() + interval);
  if (!intercept_) all.erase(all.begin());
  return {origin, origin, width, std::move(all)};
}

/// Keeps the combinations of B-splines that have no curvature at either boundary. As in R, they are
/// the last columns of Q in a QR factorisation of those two constraints.
void Spline::make_natural() {
  const Reflection first(of_power(pieces_.front(), 2), 0);
  std::vector<double> curvatures = of_power(pieces_.back(), 2);
  first.apply(curvatures);
  const Reflection second(std::move(curvatures), 1);
  for (Piece& piece : pieces_) {
    const bool outside = &piece == &pieces_.front() || &piece == &pieces_.back();
    std::vector<Polynomial> natural(size());
    for (std::size_t power = 0; power <= (outside ? 1 : 3); ++power) {
      std::vector<double> entries = of_power(piece, power);
      first.apply(entries);
      second.apply(entries);
      for (Index j = 0; j < size(); ++j) natural[j].push_back(entries[j + 2]);
    }
    for (Polynomial& function : natural) {
      while (!function.empty() && function.back() == 0) function.pop_back();
    }
    piece.coefficients = std::move(natural);
  }
}

const Spline::Piece& Spline::piece_at(double x) const {
  return *(std::ranges::upper_bound(pieces_, x, {}, &Piece::start) - 1);
}

}  // namespace talweg

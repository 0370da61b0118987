#pragma once

#include <functional>
#include <span>

#include "core/formula/expression.hpp"
#include "talweg/matrix_view.hpp"

namespace talweg {

/// The basis of R's bs() or ns(), held as piecewise polynomials.
class Spline {
 public:
  /// The basis on [start, the next piece's start), in powers of (x − origin) / width.
  struct Piece {
    double start;
    double origin;
    double width;
    /// For each function, from the constant up. It is empty where the function is 0.
    std::vector<std::vector<double>> coefficients;

    double value(Index function, double x) const;
  };

  /// R's default quantiles of the training values that lie from `low` to `high`.
  using Quantiles =
      std::function<std::vector<double>(std::span<const double> shares, double low, double high)>;

  /// Throws FormulaFault.
  explicit Spline(const Expression& call);

  /// The count of functions.
  Index size() const { return interior_count_ + (natural_ ? 1 : degree_) + (intercept_ ? 1 : 0); }

  /// Places the knots that the call did not give. Throws InputError if the values allow none.
  void learn(const Quantiles& quantiles);
  /// In order, with one boundary knot at each end. Throws InputError if they do not suit the call.
  void set_knots(std::vector<double> knots);
  const std::vector<double>& knots() const { return knots_; }

  /// The first starts at −∞. Beyond its boundary bs() goes on as a polynomial, and ns() as a line.
  const std::vector<Piece>& pieces() const { return pieces_; }
  const Piece& piece_at(double x) const;

 private:
  Piece b_splines(Index interval, double origin) const;
  void make_natural();

  std::string label_;
  bool natural_;
  int degree_ = 3;
  bool intercept_ = false;
  Index interior_count_ = 0;
  std::vector<double> given_interior_;
  std::vector<double> given_boundary_;
  std::vector<double> knots_;
  std::vector<Piece> pieces_;
};

}  // namespace talweg

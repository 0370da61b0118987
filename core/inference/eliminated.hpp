#pragma once

#include "core/formula/recipe.hpp"
#include "core/inference/sandwich.hpp"

namespace talweg {

/// An optimum whose levels were eliminated, as one of its other terms alone. By Frisch, Waugh and
/// Lovell, those have the errors of a fit to what the levels leave of them.
class BorderOptimum {
 public:
  explicit BorderOptimum(const Optimum& whole);
  BorderOptimum(const BorderOptimum&) = delete;
  BorderOptimum& operator=(const BorderOptimum&) = delete;

  const Optimum& optimum() const { return optimum_; }
  /// With only the border's coefficients, for its inference to go into.
  Fit part_of(const Fit& whole) const;
  /// Gives the whole fit what was found of that part.
  void merge(Fit part, Fit& whole) const;

  Sandwich sandwich(const Point& point, const Eigen::MatrixXd& root) const;
  /// The share that the terms explain of what the absorbed levels leave, where there is one.
  std::optional<double> within_r2(const Eigen::MatrixXd& root) const;

 private:
  std::vector<double> whole_root(const Eigen::MatrixXd& root) const;
  double small_sample_factor(std::size_t way) const;

  const Optimum& whole_;
  const Problem& whole_problem_;
  const std::vector<Index>& border_;
  const AbsorbedCounts* absorbed_;
  Design design_;
  Problem problem_;
  Optimum optimum_;
};

}  // namespace talweg

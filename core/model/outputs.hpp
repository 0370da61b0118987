#pragma once

#include "core/inference/covariance.hpp"
#include "core/model/target_transform.hpp"
#include "talweg/predictor.hpp"

namespace talweg {

/// Turns a model's margins into what PredictOptions asks for.
class Outputs {
 public:
  /// Borrows the model. Throws InputError for an option that it cannot serve.
  Outputs(const Model& model, const PredictOptions& options, int threads);

  /// How many numbers each row gets.
  Index width() const { return width_; }
  const PredictOptions& options() const { return options_; }
  /// Set if the predictions undo one.
  const std::optional<TargetTransform>& transform() const { return transform_; }

  /// Each row's numbers in turn. A prediction interval is for a row of that weight. Its ends are
  /// NaN where the variance is negative, or the weight is not positive.
  std::vector<double> of(const MatrixView& columns, std::vector<double> margins,
                         std::span<const double> weights, int threads) const;

 private:
  double mean(double margin) const;
  /// Of each row's margin, in the units of the basis's target.
  std::vector<double> variances(const MatrixView& columns, int threads) const;

  const Model& model_;
  PredictOptions options_;
  std::optional<TargetTransform> transform_;
  Index width_ = 1;
  double critical_ = 0;
  /// A sandwich's variance is `scale_` × (‖P φ‖² − ‖M φ‖²), for these two.
  Eigen::MatrixXd plus_;
  Eigen::MatrixXd minus_;
  double scale_ = 1;
};

}  // namespace talweg

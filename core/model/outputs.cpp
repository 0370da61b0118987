#include "core/model/outputs.hpp"

#include <ranges>

#include "core/base/option.hpp"
#include "core/dataset/backends.hpp"
#include "core/model/absorbed.hpp"
#include "core/objective/family.hpp"
#include "talweg/error.hpp"
#include "talweg/many_fits.hpp"

namespace talweg {
namespace {

void validate(const Model& model, const PredictOptions& options) {
  const Family& family = family_of(model.loss);
  const auto require_share = [](Option option, double value, const char* example) {
    if (value > 0 && value < 1) return;
    throw InputError(fmt::format("{} is {}, but it must be between 0 and 1, such as {}", option,
                                 value, example));
  };
  require_share(Option::level, options.level, "0.95");
  if (options.threshold) {
    require_share(Option::threshold, *options.threshold, "0.5");
    if (model.labels.names.size() != 2)
      throw InputError(fmt::format("{} needs a logistic model of two labels", Option::threshold));
  }
  if (options.interval == Interval::prediction && !family.of_residual) {
    throw InputError(fmt::format("{} needs squared loss; for the mean of a {} model, give {}",
                                 spelt(Option::interval, "prediction"), family.name,
                                 spelt(Option::interval, "confidence")));
  }
  if (model.basis.stacked() && (options.residuals || options.interval != Interval::none))
    throw InputError(
        "a model of more than two labels gives probabilities, with no residuals or intervals");
  if (options.interval != Interval::none && absorbs(model))
    throw InputError("the levels after a | have no standard errors, so there are no intervals");
  if (options.residuals && options.interval != Interval::none)
    throw InputError("residuals have no interval");
}

}  // namespace

Outputs::Outputs(const Model& model, const PredictOptions& options, int threads)
    : model_(model), options_(options) {
  validate(model, options);
  if (model.set && (options.interval != Interval::none || options.original_units ||
                    (options.residuals && !model.set->grouping))) {
    throw InputError(
        fmt::format("a model of {} gives only predictions, in the units that were fitted",
                    model.set->grouping ? "groups" : "several targets"));
  }
  width_ = model.set && !model.set->grouping ? model.set->size() : model.basis.margins();
  if (options.interval != Interval::none) width_ = 3;
  if (options.original_units) transform_ = TargetTransform::to_undo(model);
  if (options.interval == Interval::none) return;
  const Covariance& covariance = covariance_of(model);
  critical_ = covariance.critical_value(options.level);
  scale_ = covariance.dispersion;
  if (covariance.middle.size() == 0) return;
  // a·b = ‖(a + b) / 2‖² − ‖(a − b) / 2‖², which holds even where the middle is indefinite.
  scale_ = std::max(covariance.middle.cwiseAbs().maxCoeff(), std::numeric_limits<double>::min());
  const Eigen::MatrixXd other = covariance.middle_times(covariance.root, threads) / scale_;
  plus_ = (covariance.root + other) / 2;
  minus_ = (covariance.root - other) / 2;
}

double Outputs::mean(double margin) const {
  return transform_ ? transform_->mean(margin) : family_of(model_.loss).mean(margin);
}

std::vector<double> Outputs::variances(const MatrixView& columns, int threads) const {
  const std::shared_ptr<Backend> cpu = open_cpu(threads);
  const std::unique_ptr<ResidentRows> rows = cpu->load(RowBlock{columns});
  const auto forms = [&](const Eigen::MatrixXd& root) {
    return rows->leverages({model_.basis, {}, {}}, as_inverse_root(root));
  };
  const bool sandwich = plus_.size() > 0;
  std::vector<double> found = forms(sandwich ? plus_ : model_.covariance->root);
  const std::vector<double> less = sandwich ? forms(minus_) : std::vector<double>(found.size());
  for (std::size_t i = 0; i < found.size(); ++i) {
    const double difference = found[i] - less[i];
    found[i] = std::abs(difference) <= 1e-14 * found[i] ? 0 : scale_ * difference;
  }
  return found;
}

std::vector<double> Outputs::of(const MatrixView& columns, std::vector<double> margins,
                                std::span<const double> weights, int threads) const {
  if (model_.basis.stacked() && model_.loss == Loss::logistic) {
    for (const auto row : margins | std::views::chunk(width_)) {
      const Normaliser found = Normaliser::of(row.data(), width_);
      for (double& margin : row) margin = std::exp(found.log_probability(margin));
    }
    return margins;
  }
  if (options_.interval == Interval::none || margins.empty()) {
    if (transform_ || !family_of(model_.loss).of_residual)
      std::ranges::transform(margins, margins.begin(), [&](double margin) { return mean(margin); });
    return margins;
  }
  const Index count = std::ssize(margins);
  std::vector<double> numbers(3 * count);
  const bool one_row = options_.interval == Interval::prediction;
  // A quantile passes through a transform as it is, and only a mean needs the smearing.
  const auto end_at = [&](double margin) {
    return one_row && transform_ ? transform_->undo(margin) : mean(margin);
  };
  const std::vector<double> of_margins = variances(columns, threads);
  for (Index i = 0; i < count; ++i) {
    double variance = of_margins[i];
    if (one_row) {
      const double weight = weights.empty() ? 1 : weights[i];
      variance += weight > 0 ? model_.covariance->dispersion / weight : NAN;
    }
    const double reach = critical_ * std::sqrt(variance) / model_.basis.target_scale;
    numbers[3 * i] = mean(margins[i]);
    numbers[3 * i + 1] = end_at(margins[i] - reach);
    numbers[3 * i + 2] = end_at(margins[i] + reach);
  }
  return numbers;
}

}  // namespace talweg

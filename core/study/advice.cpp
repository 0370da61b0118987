#include "core/study/advice.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "core/base/moments.hpp"
#include "core/base/option.hpp"
#include "core/study/shapes.hpp"
#include "core/table/names.hpp"

namespace talweg {
namespace {

constexpr std::size_t kMostModelled = 60;
constexpr double kSmallRidge = 1e-4;

Vector residuals_of(const Vector& target, const Vector& means) {
  Vector residuals(target.size());
  std::ranges::transform(target, means, residuals.begin(), std::minus());
  return residuals;
}

class Adviser {
 public:
  Adviser(const Table& table, Exploration& result)
      : result_(result),
        own_(result.columns[result.target]),
        columns_(closest_columns(result, kMostModelled)),
        rows_(table, result.target, columns_),
        target_(rows_.values(result.target)) {}

  void run() {
    if (result_.loss == Loss::logistic) {
      const double first = own_.least.value_or(0);
      for (double& label : target_) label = label == first ? 0 : 1;
      say("logistic loss, since {} has two labels", own_.name);
    } else if (result_.loss == Loss::poisson) {
      say("Poisson loss, since {} looks like a count: whole numbers, piled up near 0", own_.name);
      take_exposure();
    }
    model_ = choose_shapes(result_, rows_, columns_, target_, result_.loss, offsets_);
    if (!model_.means.empty() && result_.loss == Loss::poisson) check_dispersion();
    if (!model_.means.empty() && result_.loss == Loss::squared && !try_logarithm())
      check_outliers();
    check_size();
    for (std::size_t k = 0; k < columns_.size(); ++k) promote_shape(k);
    write_formula();
  }

 private:
  template <class... Values>
  void say(fmt::format_string<Values...> text, Values&&... values) {
    result_.advice.push_back(fmt::format(text, std::forward<Values>(values)...));
  }

  void take_exposure() {
    const auto found = std::ranges::find_if(columns_, [&](std::size_t j) {
      return folded(result_.columns[j].name).contains("exposure") && result_.columns[j].least > 0;
    });
    if (found == columns_.end()) return;
    exposure_ = *found;
    offsets_ = rows_.values(*found);
    for (double& offset : offsets_) offset = std::log(offset);
    say("{} as an offset, so that the terms explain the count for each unit of it",
        result_.columns[*found].name);
    columns_.erase(found);
  }

  void check_dispersion() {
    constexpr double kOverdispersed = 2;
    double pearson = 0;
    for (std::size_t i = 0; i < target_.size(); ++i)
      pearson += std::pow(target_[i] - model_.means[i], 2) / model_.means[i];
    const double dispersion = pearson / static_cast<double>(rows_.size() - model_.terms);
    if (!(dispersion > kOverdispersed)) return;
    result_.errors = Errors::hc3;
    say("robust errors, since the counts vary {:.3g} times as much as Poisson's would", dispersion);
  }

  /// By Box and Cox's likelihood, which compares errors in units of the geometric mean.
  bool try_logarithm() {
    constexpr double kClearRatio = 0.8;
    constexpr double kClearChiSquare = 15;
    constexpr std::size_t kMostGrades = 12;  // Of a rating, whose logarithm would mean nothing.
    if (!(own_.least > 0) || !(own_.mean > own_.median) ||
        distinct_values(target_).size() <= kMostGrades)
      return false;
    Vector logarithms = target_;
    for (double& value : logarithms) value = std::log(value);
    AdditiveModel model = choose_shapes(result_, rows_, columns_, logarithms, Loss::squared, {});
    if (model.means.empty()) return false;
    const double spread = Moments::of(residuals_of(target_, model_.means)).deviation();
    const double ratio = std::pow(Moments::of(residuals_of(logarithms, model.means)).deviation() *
                                      std::exp(Moments::of(logarithms).average()) / spread,
                                  2);
    // Wild values of the target are for Huber's loss, unless the logarithm tames them.
    if (!(ratio < kClearRatio &&
          -std::log(ratio) * static_cast<double>(rows_.size()) > kClearChiSquare) ||
        tail_weight(residuals_of(logarithms, model.means)) > kHeavyTails)
      return false;
    model_ = std::move(model);
    logarithm_ = true;
    say("the logarithm of {}, since its errors grow with its size", own_.name);
    return true;
  }

  /// The residuals' SD, over the one that their median size would give if they were normal.
  static double tail_weight(Vector residuals) {
    constexpr double kMedianOfNormalSizes = 0.6745;
    const double deviation = Moments::of(residuals).deviation();
    const auto middle = residuals.begin() + std::ssize(residuals) / 2;
    std::ranges::nth_element(residuals, middle);
    const double median = *middle;
    for (double& residual : residuals) residual = std::abs(residual - median);
    std::ranges::nth_element(residuals, middle);
    return *middle > 0 ? deviation * kMedianOfNormalSizes / *middle : 1;
  }

  void check_outliers() {
    const Vector residuals = residuals_of(target_, model_.means);
    const bool exact = Moments::of(residuals).deviation() < 1e-3 * own_.deviation.value_or(0);
    // A pile of zeros, as in claim amounts, is no fault in the data.
    const bool piled = 5 * std::ranges::count(target_, own_.least.value_or(0)) > rows_.size();
    if (exact || piled || rows_.size() < 10 * model_.terms ||
        !(tail_weight(residuals) > kHeavyTails))
      return;
    result_.loss = Loss::huber;
    say("Huber's loss, since a few rows lie so far from the rest that they would rule least "
        "squares");
  }

  void check_size() {
    Index terms = 1;
    const std::vector<std::size_t> all = closest_columns(result_, result_.columns.size());
    for (const std::size_t j : all) terms += std::max<Index>(result_.columns[j].levels - 1, 1);
    const bool may_separate = result_.loss == Loss::logistic || result_.loss == Loss::poisson;
    if (2 * terms > own_.count) {
      result_.lambda = kSmallRidge;
      say("a penalty, since there are {} terms for {} rows; tune would choose its {}", terms,
          own_.count, spelt(Option::lambda));
    } else if (may_separate && (!model_.has_optimum || all.size() > kMostModelled)) {
      result_.lambda = kSmallRidge;
      say("a small penalty, since some coefficients might otherwise grow for ever");
    }
    if (result_.lambda > 0 && result_.errors != Errors::classical) {
      result_.errors = Errors::classical;
      std::erase_if(result_.advice,
                    [](const std::string& text) { return text.starts_with("robust"); });
    }
  }

  void promote_shape(std::size_t k) {
    ColumnSummary& column = result_.columns[columns_[k]];
    const Transform& transform = *model_.transforms[k];
    if (&transform == kTransforms.data()) return;
    if (transform.apply == nullptr)
      column.shapes.push_back({std::string(transform.name), model_.r2[k]});
    const auto shape = std::ranges::find(column.shapes, transform.name, &Shape::name);
    std::rotate(column.shapes.begin(), shape, shape + 1);
  }

  void write_formula() {
    std::vector<std::string> terms;
    std::vector<std::string> curved;
    for (std::size_t j = 0; j < result_.columns.size(); ++j) {
      const ColumnSummary& column = result_.columns[j];
      if (!column.left_out.empty() || column.shapes.empty() || j == exposure_) continue;
      const auto* transform =
          std::ranges::find(kTransforms, column.shapes[0].name, &Transform::name);
      terms.push_back(formula_name(column.name));
      if (transform == kTransforms.end() || transform == kTransforms.begin()) continue;
      curved.push_back(
          terms.back() = fmt::format("{}{}{}", transform->before, terms.back(), transform->after));
    }
    if (!curved.empty())
      say("{}, since beside the other columns {} clearly better than a line",
          fmt::join(curved, ", "), curved.size() == 1 ? "it predicts" : "each predicts");
    if (exposure_)
      terms.push_back(
          fmt::format("offset(log({}))", formula_name(result_.columns[*exposure_].name)));
    if (terms.empty()) terms.emplace_back("1");
    const std::string target = formula_name(own_.name);
    result_.formula = fmt::format("{} ~ {}", logarithm_ ? "log(" + target + ")" : target,
                                  fmt::join(terms, " + "));
  }

  static constexpr double kHeavyTails = 2.5;

  Exploration& result_;
  const ColumnSummary& own_;
  std::vector<std::size_t> columns_;
  StudyRows rows_;
  Vector target_;
  Vector offsets_;
  std::optional<std::size_t> exposure_;
  AdditiveModel model_;
  bool logarithm_ = false;
};

}  // namespace

Loss loss_for(const Column& target, const ColumnSummary& summary) {
  if (target.kind == ColumnKind::text) return Loss::logistic;
  const double least = summary.least.value_or(0);
  const double mean = summary.mean.value_or(0);
  bool two = summary.greatest > least;
  // Ratings and scores are whole numbers too, but do not lean on 0.
  bool counts = two && least >= 0 && least <= mean / 4;
  double third_moment = 0;
  double least_above_zero = HUGE_VAL;
  for (Index row = 0; row < target.values.rows && (two || counts); ++row) {
    const double value = target.values(row, 0);
    if (std::isnan(value)) continue;
    two = two && (value == least || value == summary.greatest);
    counts = counts && value == std::floor(value);
    if (value > 0) least_above_zero = std::min(least_above_zero, value);
    third_moment += std::pow((value - mean) / summary.deviation.value_or(1), 3);
  }
  if (two && summary.count > 2) return Loss::logistic;
  // Amounts of money may be whole numbers too, but are never as small as a count can be.
  constexpr double kSmallCount = 10;
  if (least_above_zero > kSmallCount) return Loss::squared;
  // A Poisson variable of mean 10 has this skewness. Beyond that mean it is all but normal.
  constexpr double kSkewed = 0.3;
  const auto rows = static_cast<double>(summary.count);
  const double chance = 2 * std::sqrt(6 / rows);
  return counts && third_moment / rows > std::max(kSkewed, chance) ? Loss::poisson : Loss::squared;
}

void advise(const Table& table, Exploration& result) { Adviser(table, result).run(); }

}  // namespace talweg

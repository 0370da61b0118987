#include "core/model/scorer.hpp"

#include <utility>

#include "core/base/if_finite.hpp"
#include "core/base/threads.hpp"
#include "core/dataset/backends.hpp"
#include "core/dataset/dataset.hpp"
#include "core/objective/family.hpp"
#include "talweg/backend/accelerator.hpp"

namespace talweg {
namespace {

constexpr std::size_t kBins = 65536;

}  // namespace

void Ranking::add(double margin, bool positive, double weight) {
  if (!binned_ && groups_.size() == kBins) {
    std::vector<Group> rows = std::exchange(groups_, std::vector<Group>(kBins));
    const auto quantile = [&](std::size_t place) {
      std::ranges::nth_element(rows, rows.begin() + static_cast<Index>(place), {}, &Group::margin);
      return rows[place].margin;
    };
    centre_ = quantile(kBins / 2);
    spread_ = quantile(kBins - kBins / 100) - quantile(kBins / 100);
    if (spread_ == 0) spread_ = 1;
    binned_ = true;
    for (const Group& row : rows)
      add(row.margin, row.weights[1] > 0, row.weights[0] + row.weights[1]);
  }
  const double place = (margin - centre_) / (spread_ + std::abs(margin - centre_));
  Group& group = binned_ ? groups_[static_cast<std::size_t>((place + 1) * (0.5 * (kBins - 1)))]
                         : groups_.emplace_back();
  group.margin = margin;
  group.weights[positive ? 1 : 0] += weight;
}

Ranking& Ranking::operator+=(const Ranking& other) {
  for (const Group& group : other.groups_) {
    if (group.weights[0] > 0) add(group.margin, false, group.weights[0]);
    if (group.weights[1] > 0) add(group.margin, true, group.weights[1]);
  }
  return *this;
}

std::optional<double> Ranking::area(Ranks* ranks) const {
  std::vector<Group> groups = groups_;
  std::erase_if(groups,
                [](const Group& group) { return group.weights[0] + group.weights[1] == 0; });
  groups = joined(ranks, std::move(groups));
  if (!std::ranges::is_sorted(groups, {}, &Group::margin))
    std::ranges::sort(groups, {}, &Group::margin);
  double negatives = 0;
  double positives = 0;
  double ordered = 0;
  for (auto next = groups.begin(); next != groups.end();) {
    std::array<double, 2> tied{};
    for (const double margin = next->margin; next != groups.end() && next->margin == margin;
         ++next) {
      tied = {tied[0] + next->weights[0], tied[1] + next->weights[1]};
    }
    ordered += tied[1] * (negatives + tied[0] / 2);
    negatives += tied[0];
    positives += tied[1];
  }
  return if_finite(ordered / (negatives * positives));
}

void Scorer::add_label(double margin, double label, double weight) {
  const bool positive = label == 1;
  proportions_ = proportions_ || (weight > 0 && !positive && label != 0);
  positives_ += positive ? weight : 0;
  if (weight == 0 || !std::isfinite(margin)) return;
  correct_ += (margin > cut_) == positive ? weight : 0;
  ranking_.add(margin, positive, weight);
}

void Scorer::add(Dataset& rows, const Point& point) {
  rows.verifier().pin();
  const Score score = rows.score(point);
  if (score.weight == 0) return;
  const Basis& basis = point.basis;
  const long double unit = 1 / basis.target_scale;
  const double error = score.deviance / score.weight;
  const auto unscaled = [&](long double deviance) {
    return family_of(loss_.kind).unscaled_deviance(deviance, basis.target_scale);
  };
  errors_ +=
      {score.weight, unscaled(error), unscaled(unscaled(score.squares - error * score.deviance))};
  if (loss_.labels > 0) {
    correct_ += score.correct;
    rows.verifier().pin();
    return add_each(label_weights_, rows.weights_of_labels(loss_));
  }
  if (loss_.kind == Loss::logistic) {
    const RowTotals totals = rows.evaluate({Basis{{Term{}}}, {}, {}}).totals;
    proportions_ = proportions_ || totals.target_squares < (1 - 1e-12) * totals.target;
    for (const LabelWeight& some : rows.label_weights(point))
      add_label(some.margin, some.label, some.weight);
  }
  if (!family_of(loss_.kind).of_residual) return;
  const RowTotals totals = rows.evaluate({basis, point.coefficients, {}}).totals;
  absolute_ += totals.absolute / basis.target_scale;
  const double mean = basis.target_shift + totals.target / totals.weight / basis.target_scale;
  const Basis centred{{Term{}}, mean, basis.target_scale};
  targets_ +=
      {totals.weight, mean, rows.evaluate({centred, {}, {}}).totals.target_squares * unit * unit};
}

/// A row whose label the model never saw is left out, as one with an unseen level is.
void Scorer::add_multinomial(const RowBlock& rows, std::span<const double> margins) {
  std::vector<double> errors(rows.target.size());
  std::vector<double> weights(rows.target.size());
  for (Index i = 0; i < std::ssize(errors); ++i) {
    if (!(rows.weight(i) > 0)) continue;
    const double* own = &margins[i * loss_.labels];
    const auto label = static_cast<Index>(rows.target[i]);
    if (own[label] == kAbsentMargin) continue;
    const Normaliser found = Normaliser::of(own, loss_.labels);
    errors[i] = -2 * found.log_probability(own[label]);
    label_weights_[label] += weights[i] = rows.weight(i);
    correct_ += found.likeliest == label ? weights[i] : 0;
  }
  errors_ += Moments::of(errors, weights);
}

void Scorer::add(const RowBlock& rows, std::span<const double> margins) {
  if (loss_.labels > 0) return add_multinomial(rows, margins);
  constexpr Index kPart = 4096;
  const Index count = std::ssize(margins);
  const Family& family = family_of(loss_.kind);
  std::vector<Moments> parts((count + kPart - 1) / kPart);
#pragma omp parallel num_threads(thread_count(threads_)) if (count > 8 * kPart)
  {
#pragma omp single nowait
    for (Index i = 0; i < count && all_metrics_; ++i) {
      if (loss_.kind == Loss::logistic) add_label(margins[i], rows.target[i], rows.weight(i));
      if (family.of_residual && rows.weight(i) != 0 && std::isfinite(margins[i]))
        absolute_ += rows.weight(i) * std::abs(margins[i] - rows.target[i]);
    }
#pragma omp for schedule(dynamic)
    for (Index k = 0; k < std::ssize(parts); ++k) {
      const RowBlock part = rows.slice(k * kPart, std::min(kPart, count - k * kPart));
      std::vector<double> errors(part.target.size());
      for (Index i = 0; i < std::ssize(errors); ++i)
        errors[i] =
            part.weight(i) > 0 ? family.deviance(margins[k * kPart + i], part.target[i], loss_) : 0;
      parts[k] = Moments::of(errors, part.weights);
    }
  }
  for (const Moments& part : parts) errors_ += part;
  if (all_metrics_ && family.scored_by_squares())
    targets_ += Moments::of(rows.target, rows.weights);
}

Scorer& Scorer::operator+=(const Scorer& other) {
  errors_ += other.errors_;
  targets_ += other.targets_;
  absolute_ += other.absolute_;
  correct_ += other.correct_;
  positives_ += other.positives_;
  proportions_ = proportions_ || other.proportions_;
  add_each(label_weights_, other.label_weights_);
  ranking_ += other.ranking_;
  return *this;
}

std::vector<Metric> Scorer::metrics(Ranks* ranks) const {
  const Moments all = errors(ranks);
  const auto weight = static_cast<double>(all.weight);
  const Targets targets = family_of(loss_.kind).targets;
  if (targets == Targets::counts || targets == Targets::amounts || on_any(ranks, proportions_))
    return {{"deviance", if_finite(all.average() * weight)},
            {"mean_deviance", if_finite(all.average())}};
  if (targets == Targets::labels) {
    const double positives = total_of(ranks, positives_);
    const double majority = loss_.labels > 0 ? std::ranges::max(added(ranks, label_weights_))
                                             : std::max(positives, weight - positives);
    std::vector<Metric> metrics{{"log_loss", if_finite(all.average() / 2)},
                                {"accuracy", if_finite(total_of(ranks, correct_) / weight)},
                                // The accuracy of always guessing the larger class.
                                {"majority_share", if_finite(majority / weight)}};
    if (loss_.labels == 0) metrics.push_back({"auc", ranking_.area(ranks)});
    return metrics;
  }
  if (family_of(loss_.kind).has_corner)
    return {{"pinball_loss", if_finite(all.average())},
            {"mae", if_finite(total_of(ranks, absolute_) / weight)}};
  const double rmse = std::sqrt(all.average());
  return {{"mae", if_finite(total_of(ranks, absolute_) / weight)},
          {"rmse", if_finite(rmse)},
          {"r2", if_finite(1 - std::pow(rmse / merged(ranks, targets_).deviation(), 2))}};
}

std::vector<double> margins_of(const Model& model, const RowBlock& rows, int threads) {
  if (rows.columns.rows == 0) return {};
  if (model.basis.stacked()) {
    return open_cpu(threads)
        ->load({rows.columns, {}, rows.weights})
        ->margins({model.basis,
                   to_extended(model.weights),
                   {.labels = static_cast<int>(model.basis.margins())}});
  }
  // With a target of zero, the residual is the margin.
  const Basis basis{model.basis.terms, 0, model.basis.target_scale};
  std::vector<double> margins = open_cpu(threads)
                                    ->load({rows.columns, {}, rows.weights, rows.offsets})
                                    ->margins({basis, to_extended(model.weights), {}});
  const double unit = 1 / model.basis.target_scale;
  for (double& margin : margins) margin = margin * unit + model.basis.target_shift;
  return margins;
}

}  // namespace talweg

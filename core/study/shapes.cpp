#include "core/study/shapes.hpp"

#include <algorithm>
#include <map>
#include <numeric>

#include "core/base/moments.hpp"
#include "core/formula/spline.hpp"

namespace talweg {
namespace {

/// A clear gain removes this share of the leave-one-out error…
constexpr double kClearShare = 0.02;
/// …and is this many times the error's mean, which chance exceeds about once in 10,000 times.
constexpr double kClearChiSquare = 15;
/// Nor is it a negligible share of all the target's variation, as it is if the fit is exact.
constexpr double kNegligibleShare = 1e-6;
/// One term is suggested in place of several if it has this share of their gain.
constexpr double kSimpleShare = 0.9;
/// Whole numbers in so short a range are codes, such as months, whose logarithms mean nothing.
constexpr double kMostCodes = 12;
constexpr std::size_t kMostLevels = 24;

const Transform& kLinear = kTransforms.front();
const Transform& kSpline = kTransforms[kTransforms.size() - 2];
const Transform& kFactor = kTransforms.back();

using Terms = std::vector<Vector>;

/// For the commonest levels, less the very commonest, which is the baseline.
Terms indicators(const Vector& values) {
  std::map<double, Index> counts;
  for (const double value : values) ++counts[value];
  std::vector<std::pair<double, Index>> levels(counts.begin(), counts.end());
  std::ranges::stable_sort(levels, std::greater(), &std::pair<double, Index>::second);
  Terms terms;
  for (std::size_t k = 1; k < std::min(levels.size(), kMostLevels); ++k) {
    std::ranges::transform(values, std::back_inserter(terms.emplace_back()),
                           [&](double value) { return value == levels[k].first ? 1.0 : 0.0; });
  }
  return terms;
}

/// Empty if ties would make two knots one.
Terms spline_terms(const Vector& values) {
  Vector sorted = values;
  std::ranges::sort(sorted);
  Spline spline(parse_expression(std::string(kSpline.before).append("x").append(kSpline.after)));
  Vector knots;
  for (Index k = 0; k <= spline.size(); ++k)
    knots.push_back(sorted[k * (std::ssize(sorted) - 1) / spline.size()]);
  if (std::ranges::adjacent_find(knots) != knots.end() || !std::isfinite(knots.back() - knots[0]))
    return {};
  spline.set_knots(knots);
  Terms terms(spline.size());
  for (const double x : values) {
    const Spline::Piece& piece = spline.piece_at(x);
    for (Index j = 0; j < spline.size(); ++j) terms[j].push_back(piece.value(j, x));
  }
  return terms;
}

struct Alternative {
  const Transform* transform;
  Terms terms;
};

/// The shapes that would mean something for a numeric column, with any of several terms last.
std::vector<Alternative> alternatives_for(const ColumnSummary& column, const Vector& values) {
  const Vector distinct = distinct_values(values);
  if (column.kind == ColumnKind::text || distinct.size() <= 2) return {};
  const double range = column.greatest.value_or(0) - column.least.value_or(0);
  const bool codes = range <= kMostCodes &&
                     std::ranges::all_of(distinct, [](double x) { return x == std::floor(x); });
  std::vector<Alternative> found;
  for (const Transform& transform : std::span(kTransforms).subspan(1)) {
    // Over a wide range, exp is all but an indicator of the last few rows.
    if (codes || !applies(transform, column) || (transform.name == "exp" && range > 10)) continue;
    Vector changed(values.size());
    std::ranges::transform(values, changed.begin(), transform.apply);
    found.push_back({&transform, {std::move(changed)}});
  }
  const bool few = codes || distinct.size() <= 6;
  Terms flexible = few ? indicators(values) : spline_terms(values);
  if (!flexible.empty() && values.size() >= 5 * (flexible.size() + 1))
    found.push_back({few ? &kFactor : &kSpline, std::move(flexible)});
  return found;
}

/// The linearised problem at a fit, with each row multiplied by the root of its weight.
struct Linearised {
  Vector roots;
  Vector residuals;
};

/// Each row's squared error when it is left out of the least-squares fit of `response` on a
/// constant and the terms. By Gram and Schmidt.
Vector left_out_errors(Terms terms, Vector response, const Vector& roots) {
  const auto dot = [](const Vector& a, const Vector& b) {
    return std::transform_reduce(a.begin(), a.end(), b.begin(), 0.0);
  };
  const auto remove = [&](Vector& from, const Vector& unit) {
    const double along = dot(from, unit);
    for (std::size_t i = 0; i < from.size(); ++i) from[i] -= along * unit[i];
  };
  terms.insert(terms.begin(), Vector(roots.size(), 1.0));
  Vector leverages(roots.size());
  for (auto term = terms.begin(); term != terms.end(); ++term) {
    std::ranges::transform(*term, roots, term->begin(), std::multiplies());
    const double size = dot(*term, *term);
    for (auto earlier = terms.begin(); earlier != term; ++earlier) remove(*term, *earlier);
    const double left = dot(*term, *term);
    const double scale = left > 1e-20 * size ? 1 / std::sqrt(left) : 0;
    for (std::size_t i = 0; i < roots.size(); ++i) {
      (*term)[i] = scale > 0 ? (*term)[i] * scale : 0;
      leverages[i] += (*term)[i] * (*term)[i];
    }
    remove(response, *term);
  }
  for (std::size_t i = 0; i < roots.size(); ++i) {
    const double error = response[i] / std::max(1 - leverages[i], 0.05);
    response[i] = error * error;
  }
  return response;
}

/// The fall in the errors' sum, without the rows that gain most, so that outliers decide nothing.
double trimmed_gain(Vector before, const Vector& after) {
  std::ranges::transform(before, after, before.begin(), std::minus());
  const auto kept = before.end() - 1 - std::ssize(before) / 500;
  std::ranges::nth_element(before, kept);
  return std::accumulate(before.begin(), kept, 0.0);
}

class ShapeSearch {
 public:
  ShapeSearch(const Exploration& exploration, const StudyRows& rows,
              std::span<const std::size_t> columns, const Vector& target, Loss loss,
              const Vector& offsets)
      : target_(target), offsets_(offsets), loss_(loss) {
    for (const std::size_t j : columns) {
      const Vector values = rows.values(j);
      const ColumnSummary& column = exploration.columns[j];
      const bool text = column.kind == ColumnKind::text;
      terms_.push_back(text ? indicators(values) : Terms{values});
      whole_ = whole_ && (!text || std::ssize(terms_.back()) == column.levels - 1);
      alternatives_.push_back(alternatives_for(column, values));
    }
    model_.transforms.assign(columns.size(), &kLinear);
    model_.r2.resize(columns.size());
  }

  /// One column's curve can show in another's that goes with it, so the clearest is taken first.
  AdditiveModel run() {
    std::vector<std::size_t> open(terms_.size());
    std::iota(open.begin(), open.end(), 0);
    for (std::size_t looked_at = open.size(); refit();) {
      std::optional<Choice> best = best_among(std::span(open).first(looked_at), open, looked_at);
      if (!best && looked_at < open.size()) best = best_among(open, open, looked_at);
      if (!best) break;
      const std::size_t k = best->column;
      model_.transforms[k] = best->alternative->transform;
      terms_[k] = best->alternative->terms;
      model_.r2[k] = trial_fit(terms_[k], target_, {}).fit.metric("r2").value_or(0);
      std::erase(open, k);
      --looked_at;
    }
    return std::move(model_);
  }

 private:
  struct Choice {
    std::size_t column;
    const Alternative* alternative;
    double gain;
  };

  /// Moves the columns that have a clear gain to the front of `open`, and counts them.
  std::optional<Choice> best_among(std::span<const std::size_t> columns,
                                   std::vector<std::size_t>& open, std::size_t& promising) const {
    std::vector<Choice> choices;
    for (const std::size_t k : columns) {
      if (const std::optional<Choice> choice = choice_for(k)) choices.push_back(*choice);
    }
    if (choices.empty()) return std::nullopt;
    std::ranges::stable_partition(
        open, [&](std::size_t k) { return std::ranges::contains(choices, k, &Choice::column); });
    promising = choices.size();
    return std::ranges::max(choices, {}, &Choice::gain);
  }

  std::optional<Choice> choice_for(std::size_t k) const {
    if (alternatives_[k].empty()) return std::nullopt;
    // The partial residuals: what the other columns leave for this one to explain.
    Vector partial = at_fit_.residuals;
    const Vector& values = terms_[k][0];
    for (std::size_t i = 0; i < partial.size(); ++i)
      partial[i] += at_fit_.roots[i] * slopes_[k] * (values[i] - values[0]);
    const Vector linear = left_out_errors(terms_[k], partial, at_fit_.roots);
    const double error = std::reduce(linear.begin(), linear.end());
    std::optional<Choice> best;
    for (const Alternative& alternative : alternatives_[k]) {
      const Vector errors = left_out_errors(alternative.terms, partial, at_fit_.roots);
      const double gain = trimmed_gain(linear, errors);
      const double noise =
          std::reduce(errors.begin(), errors.end()) / static_cast<double>(errors.size());
      if (!(gain > std::max({kClearShare * error, kClearChiSquare * noise, negligible_}))) continue;
      const double handicap = alternative.terms.size() > 1 ? kSimpleShare : 1;
      if (!best || handicap * gain > best->gain) best = {k, &alternative, gain};
    }
    return best;
  }

  bool refit() {
    Terms all;
    for (const Terms& terms : terms_) all.append_range(terms);
    model_.terms = std::ssize(all) + 1;
    if (std::ssize(target_) < model_.terms + 5) return false;
    TrialFit trial = trial_fit(all, target_, {.loss = loss_}, offsets_);
    model_.has_optimum = whole_ && !trial.means.empty();
    if (trial.means.empty())
      trial = trial_fit(all, target_, {.loss = loss_, .lambda = 1e-4}, offsets_);
    model_.means = std::move(trial.means);
    if (model_.means.empty()) return false;
    slopes_.clear();
    std::size_t next = 1;
    for (const Terms& terms : terms_) {
      slopes_.push_back(terms.empty() ? 0 : trial.fit.coefficients[next]);
      next += terms.size();
    }
    at_fit_ = {};
    for (std::size_t i = 0; i < target_.size(); ++i) {
      const double mean = model_.means[i];
      // A row that the fit thinks all but impossible would otherwise outweigh the rest.
      const double variance = loss_ == Loss::logistic  ? std::max(mean * (1 - mean), 0.01)
                              : loss_ == Loss::poisson ? std::max(mean, 0.01)
                                                       : 1;
      at_fit_.roots.push_back(std::sqrt(variance));
      at_fit_.residuals.push_back((target_[i] - mean) / std::sqrt(variance));
    }
    if (loss_ == Loss::squared)
      negligible_ = kNegligibleShare * static_cast<double>(Moments::of(target_).squares);
    return true;
  }

  const Vector& target_;
  const Vector& offsets_;
  Loss loss_;
  bool whole_ = true;
  std::vector<Terms> terms_;
  std::vector<std::vector<Alternative>> alternatives_;
  AdditiveModel model_;
  Vector slopes_;
  Linearised at_fit_;
  double negligible_ = 0;
};

}  // namespace

AdditiveModel choose_shapes(const Exploration& exploration, const StudyRows& rows,
                            std::span<const std::size_t> columns, const Vector& target, Loss loss,
                            const Vector& offsets) {
  return ShapeSearch(exploration, rows, columns, target, loss, offsets).run();
}

}  // namespace talweg

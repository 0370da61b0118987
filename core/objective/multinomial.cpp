#include "core/objective/multinomial.hpp"

#include "core/base/option.hpp"
#include "core/formula/recipe.hpp"
#include "core/objective/stacking.hpp"
#include "core/objective/survey.hpp"
#include "talweg/backend/host_maths.hpp"

namespace talweg {
namespace {

/// Whether every varying term keeps a fair part of its length beside the earlier ones.
bool has_clear_rank(const Objective& own, std::vector<double> gram) {
  constexpr double kMinShare = 1e-7;
  const Index size = own.size();
  std::vector<double> squares(size);
  for (Index j = 0; j < size; ++j) {
    if (own.terms[j].constant && own.basis.linear()) gram[j * size + j] += own.problem.total_weight;
    squares[j] = gram[j * size + j];
  }
  if (!cholesky(gram, size, own.problem.threads())) return false;
  for (Index j = 0; j < size; ++j) {
    const double needed =
        std::max(kMinShare, std::pow(100 * own.problem.rounding_share(own.terms[j].offset), 2));
    if (!(std::pow(gram[j * size + j], 2) > needed * squares[j])) return false;
  }
  return true;
}

/// The least number that, taken from all the values, leaves their penalties' sum at its minimum.
DoubleDouble cheapest_centre(ExtendedVector values, const TermPenalty& penalty) {
  // The sum of the slopes, where those at a kink go as far toward `side` as they can.
  const auto pull = [&](DoubleDouble centre, double side) {
    DoubleDouble sum{};
    for (const DoubleDouble value : values)
      sum += to_extended(penalty.nearest_slope((value - centre).hi, side));
    return sum.hi;
  };
  std::ranges::sort(values, [](DoubleDouble a, DoubleDouble b) { return (a - b).hi < 0; });
  const auto above = std::ranges::partition_point(
      values, [&](DoubleDouble value) { return pull(value, -HUGE_VAL) > 0; });
  if (above == values.begin() || pull(*above, HUGE_VAL) >= 0) return *above;
  DoubleDouble centre = above[-1];
  double step = (*above - centre).hi;
  for (int bit = 0; bit < 60; ++bit) {
    step /= 2;
    if (pull(centre + to_extended(step), 0) > 0) centre += to_extended(step);
  }
  return centre;
}

void require_multinomial_options(const Problem& problem) {
  const Design& design = problem.design;
  if (!design.rows.offsets.empty() || (design.recipe && !design.recipe->offsets.empty()))
    throw InputError(
        "an offset has no meaning with more than two labels: it would change no probability");
  const bool plain = problem.options.method == Method::plain;
  if (plain || problem.options.errors == Errors::hc3) {
    throw InputError(
        fmt::format("{} takes two labels, and there are {}",
                    plain ? spelt(Option::method, "plain") : spelt(Option::errors, "hc3"),
                    problem.loss.labels));
  }
}

}  // namespace

MultinomialStart start_multinomial(const Problem& problem, bool in_monomials) {
  constexpr Index kMaxRankedTerms = 2000;
  require_multinomial_options(problem);
  const Problem one_label = problem.for_one_label();
  const Index size = one_label.size();
  const Penalty& penalty = problem.penalty;
  const bool ranks = !penalty.active() && size <= kMaxRankedTerms;
  Survey found = survey(one_label, in_monomials, {ranks ? SecondOrder::gram : SecondOrder::none});
  const Objective& own = *found.objective;
  const bool intercept = own.basis.intercept();

  MultinomialStart start{
      std::make_unique<Objective>(problem, stacked(own.basis, problem.loss.labels), in_monomials),
      ExtendedVector(problem.size()), !ranks || has_clear_rank(own, std::move(found.at_zero.gram))};
  Objective& objective = *start.objective;
  const std::vector<double>& weights = objective.label_weights =
      problem.data.weights_of_labels(problem.loss);
  const auto present = [&](double weight) { return weight > 0 || !intercept; };
  const Index baseline = std::ranges::find_if(weights, present) - weights.begin();
  // The intercepts are best measured from the one that the data determine best.
  const Index reference =
      penalty.lambda > 0 ? std::ranges::max_element(weights) - weights.begin() : baseline;
  objective.terms.reserve(problem.size());
  for (Index j = 0; j < problem.size(); ++j) {
    const Index label = j / size;
    const bool is_intercept = intercept && j % size == 0;
    TermStatistics& term = objective.terms.emplace_back(own.terms[j % size]);
    term.fixed = !present(weights[label]) ||
                 (label == (is_intercept ? reference : baseline) && penalty.spares(j)) ||
                 (term.constant && own.basis.linear() && !penalty.active());
    if (is_intercept) {
      term.sd = term.rms = 1;
      start.coefficients[j].hi =
          weights[label] > 0 ? std::log(weights[label] / weights[reference]) : kAbsentMargin;
    }
    if (term.fixed) term.sd = 0;
  }
  return start;
}

double null_multinomial_loss(const Objective& objective) {
  const Problem& problem = objective.problem;
  if (!problem.design.terms.intercept())
    return problem.total_weight * std::log(problem.loss.labels);
  double loss = 0;
  for (const double weight : objective.label_weights)
    loss += weight > 0 ? weight * std::log(problem.total_weight / weight) : 0;
  return loss;
}

bool lacks_labels(const Objective& objective) {
  return std::ranges::contains(objective.label_weights, 0.0);
}

void centre_over_labels(const Objective& objective, ExtendedVector& coefficients) {
  const Problem& problem = objective.problem;
  if (problem.penalty.lambda == 0) return;
  const Basis& terms = problem.design.terms;
  std::vector<Index> starts;  // Of the labels that have a margin.
  for (Index label = 0; label < problem.loss.labels; ++label) {
    if (objective.label_weights[label] > 0 || !terms.intercept())
      starts.push_back(label * terms.size());
  }
  for (Index j = terms.first_slope(); j < terms.size() && problem.penalty.sparse(); ++j) {
    if (problem.penalty.spares(j) || problem.penalty.bounded(j)) continue;
    ExtendedVector values(starts.size());
    std::ranges::transform(starts, values.begin(),
                           [&](Index start) { return coefficients[start + j]; });
    const DoubleDouble centre =
        cheapest_centre(std::move(values), objective.term_penalty(starts[0] + j));
    for (const Index start : starts) coefficients[start + j] -= centre;
  }
  if (!terms.intercept()) return;
  const ExtendedVector written = objective.coordinates.in_monomials(coefficients);
  DoubleDouble sum{};
  for (const Index start : starts) sum += written[start];
  for (const Index start : starts)
    coefficients[start] -= sum / to_extended(static_cast<double>(starts.size()));
}

}  // namespace talweg

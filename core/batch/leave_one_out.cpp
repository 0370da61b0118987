#include "core/batch/leave_one_out.hpp"

#include <map>
#include <ranges>

#include "core/base/across_ranks.hpp"
#include "core/base/if_finite.hpp"
#include "core/base/threads.hpp"
#include "core/batch/fold_runner.hpp"
#include "core/batch/member_designs.hpp"
#include "core/objective/survey.hpp"

namespace talweg {
namespace {

bool solves_from_sums(const Problem& whole) {
  return whole.family.quadratic && whole.options.method == Method::automatic &&
         !whole.options.steps && !whole.wide() && whole.size() <= 4000 && whole.zero_is_feasible();
}

Score score_of(double weight, double error) {
  return {weight, weight * error, weight * error * error};
}

/// Some of another's folds.
class SomeFolds final : public Folds {
 public:
  SomeFolds(const Folds& all, std::span<const int> chosen) : all_(all), chosen_(chosen) {}

  int count() const override { return static_cast<int>(chosen_.size()); }
  void set_degree(int) override {}
  Design whole() const override { return all_.whole(); }
  bool partition() const override { return false; }
  Selection side(int fold, bool held_out) const override {
    return all_.side(chosen_[fold], held_out);
  }
  bool have_own_designs() const override { return all_.have_own_designs(); }
  Designs own_designs(int fold) const override { return all_.own_designs(chosen_[fold]); }

 private:
  const Folds& all_;
  std::span<const int> chosen_;
};

/// Takes each row out of the Gram matrix, and solves from what is left.
class Downdates {
 public:
  explicit Downdates(const Problem& whole)
      : whole_(whole), found_(survey(whole, true, {SecondOrder::gram})) {
    whole.data.verifier().end_fit(true);
  }

  /// The row's squared error for each candidate. NaN where the sums cannot give it.
  Vector errors(const RowBlock& block, Index row, std::span<Candidate> candidates) const {
    const Basis& basis = found_.objective->basis;
    Vector terms;
    for (const Term& term : basis.terms) {
      terms.push_back(term.column == kNone ? 1
                                           : (term.parent == kNone ? 1 : terms[term.parent]) *
                                                 std::fma(block.columns(row, term.column),
                                                          term.scale, -term.shift * term.scale));
    }
    const double target = (block.target[row] - basis.target_shift -
                           (block.offsets.empty() ? 0 : block.offsets[row])) *
                          basis.target_scale;
    Vector errors(candidates.size(), NAN);
    std::optional<GramSums> training = without(terms, target, block.weight(row));
    if (!training) return errors;
    const GramFold fold(whole_, basis, *std::move(training));
    for (const std::span<Candidate> path : paths_of(candidates)) {
      Index k = path.data() - candidates.data();
      solve_path(
          fold, path,
          [&](const Candidate&, const FoldAnswer& answer) {
            if (!answer.coefficients.empty())
              errors[k] =
                  std::pow((dot(terms.data(), answer.coefficients.data(), basis.size()) - target) /
                               basis.target_scale,
                           2);
            ++k;
          },
          [] { return true; });
    }
    return errors;
  }

 private:
  /// Nothing if the row is most of some sum, whose other digits it has swamped.
  std::optional<GramSums> without(const Vector& terms, double target, double weight) const {
    constexpr double kMinShare = 1e-2;
    const Index size = std::ssize(terms);
    const Sums& all = found_.at_zero;
    GramSums rest{whole_.data.census(), all};
    --rest.census.rows;
    --rest.census.used_rows;
    rest.census.weight -= to_extended(weight);
    rest.sums.totals.weight -= weight;
    rest.sums.totals.loss -= weight * target * target / 2;
    for (Index j = 0; j < size; ++j) {
      rest.sums.gradient[j] += to_extended(weight * target * terms[j]);
      add_scaled(&rest.sums.gram[j * size], -weight * terms[j], terms.data(), size);
      if (rest.sums.gram[j * size + j] < kMinShare * all.gram[j * size + j]) return std::nullopt;
    }
    if (rest.sums.totals.loss < kMinShare * all.totals.loss ||
        rest.sums.totals.weight < kMinShare * all.totals.weight)
      return std::nullopt;
    return rest;
  }

  const Problem& whole_;
  Survey found_;
};

/// The candidates that the leverages left, with their scores so far.
class RowByRow {
 public:
  RowByRow(const Folds& folds, const Problem& whole, std::span<Candidate> candidates,
           const std::function<bool(Index)>& report)
      : folds_(folds),
        whole_(whole),
        candidates_(candidates),
        report_(report),
        scores_(candidates.size()) {}

  std::optional<Index> run() {
    if (solves_from_sums(whole_) && folds_.learn_only_levels() &&
        !squares_with_offsets(whole_.design, whole_.options.loss)) {
      if (!downdate()) return std::nullopt;
    } else {
      open_.resize(folds_.count());
      std::ranges::iota(open_, 0);
      open_errors_.assign(open_.size() * candidates_.size(), NAN);
    }
    const std::optional<Index> unscored = refit();
    for (std::size_t k = 0; k < candidates_.size(); ++k)
      set_row_errors(scores_[k], folds_.count() - static_cast<double>(unscored.value_or(0)),
                     candidates_[k]);
    return unscored;
  }

 private:
  bool downdate() {
    const Downdates downdates(whole_);
    Ranks* ranks = whole_.design.ranks();
    const Index work =
        whole_.size() * whole_.size() * (whole_.size() + 4 * std::ssize(candidates_)) + 20'000;
    auto fold = static_cast<int>(whole_.data.rows_before());
    bool stopped = false;
    for_each_slice(whole_.design, 1 + whole_.threads() * (100'000'000 / work + 1),
                   [&](const RowBlock& slice, Index) {
                     std::vector<Vector> errors(stopped ? 0 : slice.columns.rows);
                     for_each_index(std::ssize(errors), whole_.threads(), [&](Index row) {
                       if (slice.weight(row) > 0)
                         errors[row] = downdates.errors(slice, row, candidates_);
                     });
                     for (Index row = 0; row < std::ssize(errors); ++row) {
                       if (!errors[row].empty()) add(fold++, slice.weight(row), errors[row]);
                     }
                     stopped = stopped || !report_(std::ssize(errors) * std::ssize(candidates_));
                   });
    Executor& executor = whole_.data.executor();
    executor.count_passes(executor.cpu(), 1);
    scores_ = merged_each(ranks, std::move(scores_));
    open_ = joined(ranks, std::move(open_));
    open_errors_ = joined(ranks, std::move(open_errors_));
    return !on_any(ranks, stopped);
  }

  void add(int fold, double weight, const Vector& errors) {
    if (std::ranges::any_of(errors, [](double error) { return std::isnan(error); })) {
      open_.push_back(fold);
      open_errors_.append_range(errors);
    } else {
      for (std::size_t k = 0; k < errors.size(); ++k) scores_[k] += score_of(weight, errors[k]);
    }
  }

  /// As any other folds are.
  std::optional<Index> refit() {
    if (open_.empty()) return 0;
    const SomeFolds some(folds_, open_);
    for (std::size_t k = 0; k < candidates_.size(); ++k) {
      for (std::size_t fold = 0; fold < open_.size(); ++fold)
        candidates_[k].fold_errors.push_back(open_errors_[fold * candidates_.size() + k]);
    }
    FoldRunner runner(some, whole_.design, whole_.data, whole_.options, false, report_);
    if (!runner.run(candidates_)) return std::nullopt;
    for (std::size_t k = 0; k < candidates_.size(); ++k) {
      for (const auto [error, weight] :
           std::views::zip(candidates_[k].fold_errors, runner.held_out_weights())) {
        if (!std::isnan(error)) scores_[k] += score_of(weight, error);
      }
      candidates_[k].fold_errors.clear();
    }
    return runner.unscored_rows();
  }

  const Folds& folds_;
  const Problem& whole_;
  std::span<Candidate> candidates_;
  const std::function<bool(Index)>& report_;
  std::vector<Score> scores_;
  std::vector<int> open_;  ///< Rows for which some candidate has no error yet.
  Vector open_errors_;
};

}  // namespace

bool LeverageScores::serves(const Penalty& penalty) const {
  if (!solves_from_sums(whole_) || !whole_.penalty.uniform() || folds_.have_own_designs() ||
      whole_.design.rows.columns.sparse())
    return false;
  const Census& census = whole_.data.census();
  return !penalty.active() ||
         (penalty.quadratic() && !whole_.options.standardize &&
          (whole_.options.reduction == Reduction::sum || census.min_weight == census.max_weight));
}

std::vector<Score> LeverageScores::run(Vector lambdas, std::span<const BatchFit> targets,
                                       const std::function<bool(Index)>& report) const {
  constexpr double kMaxLeverage = 0.999;
  Problem problem = whole_;
  problem.penalty = {lambdas[0]};
  const Survey found = survey(problem, problem.penalty.active(), {SecondOrder::gram});
  const Basis& basis = found.objective->basis;
  problem.data.remember(basis, found.at_zero);
  problem.data.verifier().end_fit(true);
  Spectrum spectrum = problem.penalty.active()
                          ? Spectrum(*found.objective, found.at_zero.gram)
                          : Spectrum::unpenalised(*found.objective, found.at_zero.gram, 0);
  if (!problem.penalty.active() &&
      !spectrum.resolves(0)) {  // A Gram matrix cannot decide the rank.
    const Index rank = find_optimum(problem, std::nullopt).solver->rank - basis.first_slope();
    spectrum = Spectrum::unpenalised(*found.objective, found.at_zero.gram,
                                     std::ssize(found.objective->varying_terms()) - rank);
  }
  if (problem.options.reduction == Reduction::mean) {
    for (double& lambda : lambdas) lambda *= 1 - 1 / static_cast<double>(problem.used_rows);
  }
  const DenseMatrix factors = spectrum.factors(lambdas);
  const DenseMatrix& directions = spectrum.directions();
  const Index count = std::ssize(targets);
  const Index size = problem.size();
  const DenseMatrix rotated =
      product_of(directions.transposed(), moments_of(problem.data, basis, targets).moments.view(),
                 problem.threads());

  // The intercept takes up an offset's level only to rounding.
  const double least_deviance = squares_with_offsets(problem.design, problem.options.loss)
                                    ? 1e-12 * found.at_zero.totals.loss
                                    : 0;
  std::vector<Score> scores(lambdas.size() * count);
  const Index at_once =
      std::max<Index>(std::min(4'000'000 / size, 20'000'000'000 / (size * problem.rows)), 24);
  for (Index first = 0; first < std::ssize(scores); first += at_once) {
    const Index now = std::min(at_once, std::ssize(scores) - first);
    const Index first_lambda = first / count;
    std::vector<BatchFit> fits;
    DenseMatrix shrunk(size, now);
    for (Index k = 0; k < now; ++k) {
      const auto [lambda, target] = std::div(first + k, count);
      fits.emplace_back(targets[target]).leverage = lambda - first_lambda;
      for (Index j = 0; j < size; ++j) shrunk[j, k] = factors[j, lambda] * rotated[j, target];
    }
    const DenseMatrix coefficients =
        product_of(directions.view(), shrunk.view(), problem.threads());
    const Leverages leverages{
        directions.values,
        std::span(factors.values).subspan(first_lambda * size, (fits.back().leverage + 1) * size)};
    const std::vector<BatchScore> some = problem.data.score_batch(
        {basis, {}, fits, coefficients.values}, leverages, std::ssize(scores));
    const double unit = 1 / basis.target_scale / basis.target_scale;
    for (Index k = 0; k < now; ++k) {
      const Score& score = some[k].score;
      if (some[k].max_leverage < kMaxLeverage && spectrum.resolves(lambdas[(first + k) / count]) &&
          std::isfinite(score.squares) && score.deviance >= least_deviance)
        scores[first + k] = {score.weight, score.deviance * unit, score.squares * unit * unit};
    }
    if (!report(now * folds_.count())) break;
  }
  return scores;
}

void set_row_errors(const Score& score, double rows, Candidate& candidate) {
  if (!usable(candidate.status) || score.weight == 0) return;
  const double mean = score.deviance / score.weight;
  candidate.error = if_finite(mean);
  candidate.error_se =
      if_finite(std::sqrt(std::max(score.squares / score.weight - mean * mean, 0.0) / (rows - 1)));
}

std::optional<Index> leave_each_out(const Folds& folds, const Problem& whole,
                                    std::span<Candidate> candidates,
                                    const std::function<bool(Index)>& report) {
  const LeverageScores leverages(whole, folds);
  for (const bool penalised : {true, false}) {
    std::vector<Candidate*> served;
    Vector lambdas;
    for (Candidate& candidate : candidates) {
      if ((candidate.lambda > 0) != penalised || !leverages.serves(penalty_of(candidate))) continue;
      served.push_back(&candidate);
      lambdas.push_back(candidate.lambda);
    }
    if (served.empty()) continue;
    const std::vector<Score> scores = leverages.run(lambdas, std::array{BatchFit{}}, report);
    for (std::size_t k = 0; k < served.size(); ++k)
      set_row_errors(scores[k], folds.count(), *served[k]);
    if (!report(0)) return std::nullopt;
  }

  auto open =
      candidates | std::views::filter([](const Candidate& candidate) { return !candidate.error; });
  std::vector<Candidate> rest(std::from_range, open);
  if (rest.empty()) return 0;
  const std::optional<Index> unscored = RowByRow(folds, whole, rest, report).run();
  auto next = rest.begin();
  for (Candidate& candidate : candidates) {
    if (!candidate.error) candidate = std::move(*next++);
  }
  return unscored;
}

}  // namespace talweg

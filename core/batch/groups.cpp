#include "core/batch/groups.hpp"

#include <boost/math/distributions/students_t.hpp>
#include <map>

#include "core/base/across_ranks.hpp"
#include "core/base/threads.hpp"
#include "core/batch/member_designs.hpp"
#include "core/batch/set_builder.hpp"
#include "core/formula/recoding.hpp"
#include "core/objective/limits.hpp"
#include "core/objective/problem.hpp"
#include "talweg/backend/large_vector.hpp"

namespace talweg {
namespace {

/// Unset if no group's fit suits one lane or thread.
std::optional<SmallProblem> small_problem(const Design& design, const FitOptions& options) {
  constexpr Index kMaxTerms = 32;
  const bool classical = !options.standard_errors || options.lambda > 0 ||
                         (options.errors == Errors::classical && design.clusterings.empty() &&
                          !design.counts && family_of(options.loss).canonical);
  if (design.terms.size() > kMaxTerms || family_of(options.loss).has_delta || !classical ||
      estimates_shape(options) || design.margins() > 1 || options.method != Method::automatic ||
      options.steps || options.bootstrap > 0 || has_limits(options) ||
      design.rows.columns.sparse() || is_recoded(design.recipe.get()) ||
      squares_with_offsets(design, options.loss))
    return std::nullopt;
  // A penalty hides a level that a group lacks, which its model must refuse to predict.
  if (options.lambda > 0 && design.recipe &&
      std::ranges::any_of(design.recipe->variables, [](const auto& variable) {
        return static_cast<bool>(variable.category);
      }))
    return std::nullopt;
  const bool single = design.input_precision == Precision::float32 ||
                      design.rows.columns.precision == Precision::float32;
  const double rounding = epsilon_of(single ? Arithmetic::float32 : Arithmetic::float64);
  return SmallProblem{loss_of(design, options),
                      design.terms.size(),
                      design.terms.intercept(),
                      !design.terms.linear(),
                      options.lambda,
                      options.p,
                      Penalty{options.lambda, options.p, options.l1_ratio}.l1_share(),
                      options.standardize,
                      options.reduction == Reduction::mean,
                      1 / (64 * rounding * std::sqrt(static_cast<double>(design.terms.size())))};
}

/// The rows of groups [first, last) of a stream, from every rank, in memory.
Design gathered(const Design& design, int first, int last) {
  struct Storage {
    std::vector<double> columns;
    std::vector<double> target;
    std::vector<double> weights;
    std::vector<double> offsets;
    std::vector<int> groups;
    std::array<std::vector<int>, kMaxClusterings> clusters;
  };
  const auto held = std::make_shared<Storage>();
  const Index width = design.rows.columns.columns;
  design.for_each_block([&](const RowBlock& block) {
    for (Index i = 0; i < block.columns.rows; ++i) {
      if (block.folds[i] < first || block.folds[i] >= last) continue;
      const auto take = [i](auto from, auto& to) {
        if (!from.empty()) to.push_back(from[i]);
      };
      for (Index j = 0; j < width; ++j) held->columns.push_back(block.columns(i, j));
      take(block.target, held->target);
      take(block.weights, held->weights);
      take(block.offsets, held->offsets);
      take(block.folds, held->groups);
      for (std::size_t way = 0; way < kMaxClusterings; ++way)
        take(block.clusters.at(way), held->clusters.at(way));
    }
  });
  const auto all = [&](auto& own) {
    return std::span(std::as_const(own = joined(design.ranks(), std::move(own))));
  };
  Design part = design;
  part.rows = {{}, all(held->target), all(held->weights), all(held->offsets), all(held->groups)};
  part.rows.columns =
      MatrixView::by_rows(all(held->columns).data(), std::ssize(held->target), width);
  for (std::size_t way = 0; way < kMaxClusterings; ++way)
    part.rows.clusters.at(way) = all(held->clusters.at(way));
  if (design.rows.columns.precision == Precision::float32)
    part.input_precision = Precision::float32;
  part.stream = nullptr;
  part.storage = held;
  return part;
}

class GroupFits {
 public:
  GroupFits(Executor& executor, const Design& design, const FitOptions& options)
      : executor_(executor),
        design_(design),
        options_(options),
        groups_(static_cast<int>(design.grouping->size())),
        set_(design, options, groups_),
        progress_(options, groups_),
        small_(small_problem(design, options)),
        sizes_(groups_) {
    design.for_each_block([&](const RowBlock& block) {
      for (const int group : block.folds) ++sizes_[group];
    });
    set_.fits.rows = sizes_ = added(design.ranks(), std::move(sizes_));
  }

  Fit run() && {
    // A row's columns, its few other numbers, and room for them to grow into.
    const double row_bytes = 16 * static_cast<double>(design_.rows.columns.columns + 8);
    const double bytes = std::min(design_.stream ? design_.grouping->memory : HUGE_VAL,
                                  executor_.backend().free_bytes());
    const double room = -greatest_of(design_.ranks(), -bytes) / row_bytes;
    for (int first = 0, last = 0; first < groups_ && !progress_.stopped(); first = last) {
      Index rows = 0;
      while (last < groups_ && static_cast<double>(rows + sizes_[last]) <= room)
        rows += sizes_[last++];
      if (last == first) {
        set_.fit_separately(
            last++, [&] { return streamed_group_design(design_, first, sizes_[first]); }, executor_,
            progress_.member_options());
        progress_.report(1);
      } else {
        const bool whole = !design_.stream && last - first == groups_;
        if (!whole) executor_.count_passes(executor_.cpu(), 1);
        fit_held(whole ? design_ : gathered(design_, first, last), first, last);
      }
    }
    return std::move(set_).finish("Newton's method in float64, on many groups at once",
                                  progress_.stopped());
  }

 private:
  /// The rows in order of group. Empty if they already are.
  std::vector<Index> sorted_rows(std::span<const int> labels, int first,
                                 std::span<const GroupRows> groups) const {
    if (std::ranges::is_sorted(labels)) return {};
    std::vector<Index> rows = large_vector<Index>(labels.size());
    const Index team = thread_count(options_.threads);
    // Each thread reads all the labels, and places those of its own groups.
    for_each_index(team, options_.threads, [&](Index thread) {
      const Index from = std::ssize(groups) * thread / team;
      const auto count = static_cast<std::size_t>(std::ssize(groups) * (thread + 1) / team - from);
      std::vector<Index> next(count + 1);
      for (std::size_t k = 0; k < count; ++k) next[k] = groups[from + k].first;
      Index discarded = 0;
      for (Index row = 0; row < std::ssize(labels); ++row) {
        const std::size_t k = std::min(static_cast<std::size_t>(labels[row] - first - from), count);
        *(k < count ? &rows[next[k]] : &discarded) = row;
        next[k] += k < count ? 1 : 0;
      }
    });
    return rows;
  }

  void fit_held(const Design& held, int first, int last) {
    std::vector<GroupRows> groups;
    for (Index group = first, start = 0; group < last; start += sizes_[group++])
      groups.push_back({start, sizes_[group]});
    const std::vector<Index> sorted = sorted_rows(held.rows.folds, first, groups);
    if (small_) fit_small(*small_, held, sorted, groups, first);

    SeparateFits rest{{}, held.coefficient_count(), [&](Index group) { return sizes_[group]; }};
    for (int group = first; group < last; ++group) {
      if (set_.fits.statuses[group] != Status::converged) rest.members.push_back(group);
    }
    rest.fit = [&](Index group, Executor& executor, const FitOptions& options) {
      std::vector<Index> rows(sizes_[group]);
      std::ranges::iota(rows, groups[group - first].first);
      for (Index& row : rows) row = sorted.empty() ? row : sorted[row];
      set_.fit_separately(group, [&] { return group_design(held, rows); }, executor, options);
    };
    run_separately(rest, executor_, progress_);
  }

  void fit_small(const SmallProblem& problem, const Design& held, std::span<const Index> sorted,
                 std::span<const GroupRows> groups, int first) {
    // Beyond this, a group's rows leave the cache, and the ordinary passes are quicker.
    const Index max_rows = 20'000 / (problem.size + 3);
    const Index rows_at_once =
        (design_.ranks() == nullptr && !executor_.on_cpu() ? 1'000'000'000 : 20'000'000) /
        (problem.size + 3);
    std::vector<Index> chosen;
    for (Index k = 0; k < std::ssize(groups); ++k) {
      if (groups[k].count <= max_rows && (groups[k].count > problem.size || problem.lambda > 0))
        chosen.push_back(k);
    }
    if (chosen.empty()) return;
    std::ranges::stable_sort(chosen, {}, [&](Index k) { return groups[k].count; });
    Dataset data(executor_, held, problem.loss,
                 static_cast<double>(held.row_count()) / static_cast<double>(design_.row_count()));
    for (auto next = chosen.begin(); next != chosen.end() && !progress_.stopped();) {
      const auto start = next;
      std::vector<GroupRows> some;
      for (Index rows = 0; next != chosen.end() && rows < rows_at_once; rows += some.back().count)
        some.push_back(groups[*next++]);
      const std::vector<double> answers =
          data.verified([&] { return data.fit_groups({held.terms, problem, sorted, some}); });
      Index proved = 0;
      for (Index k = 0; k < std::ssize(some); ++k)
        proved += record(problem, first + start[k], &answers[k * problem.answer_size()]) ? 1 : 0;
      progress_.report(proved);
    }
  }

  /// Returns false if the answer was not proved.
  bool record(const SmallProblem& problem, Index group, const double* answer) {
    // Up to this, predictions from the terms as written keep twelve digits.
    constexpr double kMaxCancellation = 1e3;
    if (answer[SmallProblem::kProved] == 0) return false;
    const double* centres = answer + SmallProblem::kCentres;
    const double* centred = answer + problem.coefficients();
    const double weight = answer[SmallProblem::kWeight];
    const double loss = answer[SmallProblem::kLoss];
    const double squares = answer[SmallProblem::kTargetSquares];
    const std::span<double> coefficients = set_.row(set_.fits.coefficients, group);
    const std::span<double> weights = set_.row(set_.models.weights, group);
    std::ranges::copy_n(centred, problem.size, coefficients.begin());
    const double level = coefficients[0] += answer[SmallProblem::kTargetCentre];
    double parts = 0;
    for (Index j = 1; j < problem.size; ++j) {
      coefficients[0] -= centres[j] * centred[j];
      parts += std::abs(centres[j] * centred[j]);
    }
    std::ranges::copy(coefficients, weights.begin());
    if (!problem.products && parts > kMaxCancellation * std::sqrt(squares / weight)) {
      Basis& basis = set_.models.own_bases[group] = design_.terms;
      for (Index j = 1; j < problem.size; ++j) basis.terms[j].shift = centres[j];
      weights[0] = level;
    }

    const Family& family = family_of(problem.loss.kind);
    set_.fits.statuses[group] = Status::converged;
    set_.fits.objectives[group] =
        (loss + answer[SmallProblem::kPenalty]) / (problem.mean ? weight : 1);
    if (family.quadratic && problem.intercept) set_.fits.r2[group] = 1 - 2 * loss / squares;
    if (!options_.standard_errors || problem.lambda > 0) return true;
    const bool estimated = family.dispersion == Dispersion::estimated;
    const double freedom = estimated ? static_cast<double>(sizes_[group] - problem.size) : HUGE_VAL;
    const auto [critical, fresh] = critical_values_.emplace(freedom, 0);
    if (fresh) critical->second = boost::math::quantile(boost::math::students_t(freedom), 0.975);
    for (Index j = 0; j < problem.size; ++j)
      set_.set_error(
          group, j,
          std::sqrt(answer[problem.variances() + j] * (estimated ? 2 * loss / freedom : 1)),
          critical->second);
    return true;
  }

  Executor& executor_;
  const Design& design_;
  const FitOptions& options_;
  int groups_;
  SetBuilder set_;
  BatchProgress progress_;
  std::optional<SmallProblem> small_;
  std::vector<Index> sizes_;
  std::map<double, double> critical_values_;  ///< By degrees of freedom.
};

}  // namespace

Fit fit_groups(Executor& executor, const Design& design, const FitOptions& options) {
  return GroupFits(executor, design, options).run();
}

}  // namespace talweg

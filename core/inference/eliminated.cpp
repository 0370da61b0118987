#include "core/inference/eliminated.hpp"

#include <Eigen/QR>

#include "core/base/across_ranks.hpp"
#include "core/base/if_finite.hpp"
#include "core/inference/covariance.hpp"
#include "core/objective/level_terms.hpp"
#include "core/solve/directions/elimination.hpp"
#include "talweg/backend/host_maths.hpp"
#include "talweg/backend/large_vector.hpp"

namespace talweg {
namespace {

Design border_design(const Design& whole, std::span<const Index> border) {
  Design design{.terms = part_of(whole.terms, border),
                .recipe = whole.recipe,
                .counts = whole.counts,
                .clusterings = whole.clusterings};
  if (whole.absorbed_terms == 0) return design;
  const std::vector<Index>& counted = whole.recipe->absorbed_counts.clusters;
  for (std::size_t way = 0; way < counted.size(); ++way)
    design.clusterings[way].count = std::max<Index>(counted[way], 2);
  return design;
}

}  // namespace

BorderOptimum::BorderOptimum(const Optimum& whole)
    : whole_(whole),
      whole_problem_(whole.objective->problem),
      border_(whole.solver->elimination()->border),
      absorbed_(whole_problem_.design.absorbed_terms > 0
                    ? &whole_problem_.design.recipe->absorbed_counts
                    : nullptr),
      design_(border_design(whole_problem_.design, border_)),
      problem_(design_, whole_problem_.options, whole_problem_.data),
      optimum_{.objective = std::make_shared<Objective>(
                   border_objective(problem_, *whole.objective, border_)),
               .plan = whole.plan,
               .solver = whole.solver->elimination()->solver} {
  for (const Index j : border_) optimum_.coefficients.push_back(whole.coefficients[j]);
}

Fit BorderOptimum::part_of(const Fit& whole) const {
  Fit part{.clusters = whole.clusters};
  for (const Index j : border_) part.coefficients.push_back(whole.coefficients[j]);
  return part;
}

void BorderOptimum::merge(Fit part, Fit& whole) const {
  const Index listed = whole_problem_.size() - whole_problem_.design.absorbed_terms;
  whole.inference.resize(listed);
  for (std::size_t k = 0; k < border_.size(); ++k) whole.inference[border_[k]] = part.inference[k];
  whole.term_tests = std::move(part.term_tests);
  whole.warnings.append_range(part.warnings);
  if (const Index levels = listed - std::ssize(border_); levels > 0) {
    whole.warnings.push_back(fmt::format(
        "{} terms are levels of large categories, and have no standard errors; to leave a category "
        "out of the list, write it after a |",
        levels));
  }
}

/// R [I, −Zᵀ], which takes all of a row's terms to what the levels leave of the border's, whitened.
std::vector<double> BorderOptimum::whole_root(const Eigen::MatrixXd& root) const {
  const Index size = whole_problem_.size();
  std::vector<double> entries = large_vector<double>(root.rows() * size);
  const std::vector<double>& fits = whole_.solver->elimination()->level_fits;
  add_product(entries.data(), -1, MatrixView::by_columns(root.data(), root.rows(), root.cols()),
              MatrixView::by_columns(fits.data(), root.cols(), size), whole_problem_.threads());
  for (Index k = 0; k < root.cols(); ++k)
    std::ranges::copy(root.col(k), &entries[border_[k] * root.rows()]);
  return entries;
}

/// Stata's, or after a `|`, fixest's. That leaves out singletons, and the levels that are nested in
/// clusters, and takes the fewer clusters for both ways.
double BorderOptimum::small_sample_factor(std::size_t way) const {
  const std::vector<Clustering>& ways = design_.clusterings;
  double rows = whole_problem_.observations;
  double freedom = rows - static_cast<double>(whole_.solver->rank);
  if (absorbed_ != nullptr) {
    rows -= static_cast<double>(absorbed_->singletons);
    freedom += static_cast<double>(absorbed_->parameters(true) - absorbed_->parameters(false));
  }
  if (ways.empty()) return rows / freedom;
  const auto clusters = static_cast<double>(
      (absorbed_ != nullptr ? std::ranges::min(ways, {}, &Clustering::count) : ways[way]).count);
  return (way == 2 ? -1 : 1) * clusters / (clusters - 1) * (rows - 1) / freedom;
}

Sandwich BorderOptimum::sandwich(const Point& point, const Eigen::MatrixXd& root) const {
  using Scores = Eigen::Map<const Eigen::MatrixXd>;
  const Design& design = whole_problem_.design;
  const Index rank = root.rows();
  const int threads = whole_problem_.threads();
  std::vector<std::vector<double>> sums;
  sums.reserve(kMaxClusterings);
  for (const Clustering& way : design.clusterings)
    sums.push_back(large_vector<double>(way.count * rank));
  Eigen::MatrixXd by_rows = Eigen::MatrixXd::Zero(rank, rank);
  const auto add = [&](const RowBlock& rows, std::span<const double> scores) {
    constexpr Index kAhead = 16;
    const Index count = rows.columns.rows;
    for (std::size_t way = 0; way < sums.size(); ++way) {
      const std::span<const int> clusters = rows.clusters.at(way);
      for (Index i = 0; i < count; ++i) {
        __builtin_prefetch(&sums[way][clusters[std::min(i + kAhead, count - 1)] * rank], 1);
        double* sum = &sums[way][clusters[i] * rank];
        for (Index k = 0; k < rank; ++k) sum[k] += scores[i * rank + k];
      }
    }
    if (!sums.empty()) return;
    Eigen::MatrixXd own = Scores(scores.data(), rank, count);
    for (Index i = 0; i < count && design.counts; ++i) own.col(i) /= std::sqrt(rows.weight(i));
    by_rows += product(own, own.transpose(), 1);
  };
  whole_problem_.data.visit_scores(point, {whole_root(root), rank}, threads, add);

  const std::vector<double> all =
      added(design.ranks(), std::vector<double>(by_rows.data(), by_rows.data() + by_rows.size()));
  Sandwich found{small_sample_factor(0) * Scores(all.data(), rank, rank)};
  for (std::size_t way = 0; way < sums.size(); ++way) {
    const std::vector<double> totals = added(design.ranks(), std::move(sums[way]));
    const Index count = design.clusterings[way].count;
    add_product(found.middle.data(), small_sample_factor(way),
                MatrixView::by_columns(totals.data(), rank, count),
                MatrixView::by_rows(totals.data(), count, rank), threads);
  }
  found.middle = Eigen::MatrixXd(found.middle.selfadjointView<Eigen::Lower>());
  return found;
}

/// The terms explain βᵀ S β, and that is ‖u‖² where Rᵀ u = β.
std::optional<double> BorderOptimum::within_r2(const Eigen::MatrixXd& root) const {
  const Index listed = whole_problem_.size() - whole_problem_.design.absorbed_terms;
  if (absorbed_ == nullptr || !whole_problem_.family.quadratic || listed > std::ssize(border_))
    return std::nullopt;
  const std::vector<double> slopes = to_double(optimum_.coefficients);
  const double explained = Eigen::HouseholderQR<Eigen::MatrixXd>(root.transpose())
                               .solve(Eigen::VectorXd::Map(slopes.data(), root.cols()))
                               .squaredNorm();
  return if_finite(explained / (explained + 2 * whole_.iterate.sums.totals.loss));
}

}  // namespace talweg

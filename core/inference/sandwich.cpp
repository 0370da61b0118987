#include "core/inference/sandwich.hpp"

#include "core/base/threads.hpp"
#include "talweg/backend/host_maths.hpp"

namespace talweg {
namespace {

/// R M Rᵀ, for a meat whose products with R cancel.
Eigen::MatrixXd whiten_extended(const Eigen::MatrixXd& root, const ExtendedVector& meat,
                                int threads) {
  const Index rank = root.rows();
  const Index size = root.cols();
  const Eigen::MatrixXd transposed = root.transpose();
  const ExtendedVector rows = to_extended(std::span(transposed.data(), rank * size));
  Eigen::MatrixXd middle(rank, rank);
  for_each_index(rank, size > 64 ? threads : 1, [&](Index k) {
    ExtendedVector column(size);
    for (Index j = 0; j < size; ++j) column[j] = dot(&meat[j * size], &rows[k * size], size);
    for (Index i = 0; i < rank; ++i) middle(i, k) = dot(&rows[i * size], column.data(), size).hi;
  });
  return middle;
}

/// Each row is a cluster of its own.
Sandwich by_rows(const Optimum& optimum, const Point& point, const Eigen::MatrixXd& root,
                 bool counts, bool leverages) {
  const Problem& problem = optimum.objective->problem;
  const double condition = optimum.solver->condition;
  const bool extended = optimum.plan.hessian == Arithmetic::double_double && condition > 1e4;
  MeatRequest request{{counts}, {}, extended ? Arithmetic::double_double : Arithmetic::float64};
  if (leverages) {
    request.root = as_inverse_root(root);
    // A leverage has the rounding of the Hessian, or else only that of its root.
    request.rule.min_freedom = std::min(64 * kEpsilon *
                                            (std::sqrt(static_cast<double>(problem.size())) +
                                             (extended ? std::sqrt(condition) : condition)),
                                        1e-4);
  }
  const Meat meat = problem.data.meat(point, request);
  const int threads = problem.threads();
  if (extended)
    return {whiten_extended(root, meat.sums.extended_gram, threads), meat.leverages.exact_rows};
  const Eigen::Map<const Eigen::MatrixXd> gram(meat.sums.gram.data(), root.cols(), root.cols());
  return {product(product(root, gram, threads), root.transpose(), threads),
          meat.leverages.exact_rows};
}

/// The clusters' scores are whitened before they are squared, which keeps their digits.
Eigen::MatrixXd by_clusters(const Optimum& optimum, const Point& point, const Eigen::MatrixXd& root,
                            std::size_t way) {
  constexpr Index kMaxEntries = Index{1} << 23;  // Held at once. More clusters take more passes.
  constexpr Index kBlock = 1024;
  const Problem& problem = optimum.objective->problem;
  const Index clusters = problem.design.clusterings[way].count;
  if (clusters == problem.used_rows) return by_rows(optimum, point, root, false, false).middle;

  const Index size = problem.size();
  const Index most = std::max<Index>(kMaxEntries / size, 1);
  Eigen::MatrixXd middle = Eigen::MatrixXd::Zero(root.rows(), root.rows());
  for (Index first = 0; first < clusters; first += most) {
    if (first > 0) problem.data.verifier().verify();  // Or it would hold all the scores.
    const Index count = std::min(most, clusters - first);
    const std::vector<double> sums = problem.data.cluster_scores(point, {way, first, count});
    const Eigen::Map<const Eigen::MatrixXd> scores(sums.data(), size, count);
    for (Index at = 0; at < count; at += kBlock) {
      const Eigen::MatrixXd block =
          product(root, scores.middleCols(at, std::min(kBlock, count - at)), problem.threads());
      middle += product(block, block.transpose(), problem.threads());
    }
  }
  return middle;
}

}  // namespace

Sandwich make_sandwich(const Optimum& optimum, const Point& point, const Eigen::MatrixXd& root) {
  const Problem& problem = optimum.objective->problem;
  const std::vector<Clustering>& ways = problem.design.clusterings;
  const double rows = problem.observations;
  const double freedom = rows - static_cast<double>(optimum.solver->rank);
  Sandwich found;
  if (ways.empty()) {
    const bool hc3 = problem.options.errors == Errors::hc3;
    found = by_rows(optimum, point, root, problem.design.counts, hc3);
    if (!hc3) found.middle *= rows / freedom;
  } else {
    // Cameron, Gelbach and Miller: the two ways less their intersection, each with Stata's factor.
    found.middle.setZero(root.rows(), root.rows());
    for (std::size_t way = 0; way < ways.size(); ++way) {
      const auto clusters = static_cast<double>(ways[way].count);
      const double factor = clusters / (clusters - 1) * (rows - 1) / freedom;
      found.middle += (way == 2 ? -factor : factor) * by_clusters(optimum, point, root, way);
    }
  }
  found.middle = Eigen::MatrixXd(found.middle.selfadjointView<Eigen::Lower>());
  return found;
}

}  // namespace talweg

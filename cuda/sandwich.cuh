#pragma once

#include <numeric>

#include "cuda/gram.cuh"

// Leverages, and the rows' scores, from which core makes robust and clustered errors.
namespace talweg::gpu {
namespace {

/// The square of one entry of R a, where `matrix` has each row's a = √w φ.
struct RootEntryOf {
  const double* matrix;
  const double* root;
  Index size;
  Index rank;

  TALWEG_DEVICE double operator()(Index output, Index k) const {
    double entry = 0;
    for (Index j = 0; j < size; ++j) entry += root[j * rank + k] * matrix[output * size + j];
    return entry * entry;
  }
};

/// Each row's w ‖R φ‖².
inline void enqueue_forms(Card& card, const RowsView& view, InverseRoot root, double* forms) {
  const Index rows = view.stored.rows;
  const Index chunk =
      std::min(rows, std::clamp<Index>(card.launch_limit / view.size / root.rank, 64,
                                       std::max<Index>(chunk_entries(card) / view.size, 64)));
  auto* matrix = card.workspace.matrix.hold<double>(chunk * view.size);
  const double* entries = card.upload(root.entries, card.workspace.grams);
  for (Index first = 0; first < rows; first += chunk) {
    const Index count = std::min(chunk, rows - first);
    writer_of(TermSource{view}, view.size)(first, count, view.size, matrix);
    enqueue_reduction(card, RootEntryOf{matrix, entries, view.size, root.rank}, count, root.rank,
                      forms + first);
  }
}

struct LeverageSummaryOf {
  using State = LeverageSummary;
  RowsView rows;
  MeatRule rule;
  const double* leverages;

  TALWEG_DEVICE State operator()(Index, Index row) const {
    return State::of(rule, rows.row(row), leverages[row]);
  }
};

/// Turns each row's leverage into its weight in the meat.
__global__ void __launch_bounds__(kBlockSize, 1)
    write_meat_weights(RowsView rows, MeatRule rule, double* values) {
  const Index row = thread_in_grid();
  if (row < rows.stored.rows) values[row] = rule.weight(rows.loss, rows.row(row), values[row]);
}

struct LikelihoodOf {
  using State = Likelihood;
  RowsView rows;
  LikelihoodRule rule;

  TALWEG_DEVICE State operator()(Index, Index row) const {
    return State::of(rows.loss, rule, rows.row(row));
  }
};

/// Σ w ℓ′ φ over each segment of the rows that `order` lists.
__global__ void __launch_bounds__(kBlockSize, 1)
    sum_segments(RowsView rows, const Index* order, const Index* starts, Index segments,
                 double* sums) {
  const Index at = thread_in_grid();
  if (at >= segments * rows.size) return;
  const Index segment = at / rows.size;
  double sum = 0;
  for (Index k = starts[segment]; k < starts[segment + 1]; ++k) {
    const Row row = rows.row(order[k]);
    if (!(row.weight > 0)) continue;
    sum += weighted_loss(rows.loss, row.margin, row.target, row.weight).slope *
           rows.term<double>(row.index, at % rows.size);
  }
  sums[at] = sum;
}

/// The rows are sorted by cluster and cut into short segments, so that the sums keep a fixed order
/// and a few large clusters still fill the card. The view must have its margins.
inline void add_scores_by_cluster(Card& card, const RowsView& view, ClusterRange range,
                                  std::span<double> sums) {
  constexpr Index kSegmentRows = 256;
  const std::vector<int> clusters = download(view.stored.clusters[range.way], view.stored.rows);
  const auto place_of = [&](Index row) { return clusters[row] - range.first; };
  const auto wanted = [&](Index row) { return place_of(row) >= 0 && place_of(row) < range.count; };
  std::vector<Index> next(range.count + 1);
  for (Index row = 0; row < view.stored.rows; ++row) {
    if (wanted(row)) ++next[place_of(row) + 1];
  }
  std::partial_sum(next.begin(), next.end(), next.begin());
  const Index count = next.back();
  if (count == 0) return;

  std::vector<Index> lists(count);  // The order, and then where each segment starts in it.
  std::vector<Index> owners;
  for (Index cluster = 0; cluster < range.count; ++cluster) {
    for (Index start = next[cluster]; start < next[cluster + 1]; start += kSegmentRows) {
      lists.push_back(start);
      owners.push_back(cluster);
    }
  }
  lists.push_back(count);
  for (Index row = 0; row < view.stored.rows; ++row) {
    if (wanted(row)) lists[next[place_of(row)]++] = row;
  }

  const Index* order = card.upload(lists, card.workspace.arguments);
  const Index segments = std::ssize(owners);
  auto* results = card.workspace.results.hold<double>(segments * view.size);
  launch_each(sum_segments, segments * view.size, view, order, order + count, segments, results);
  const std::vector<double> parts = download(results, segments * view.size);
  for (Index k = 0; k < std::ssize(parts); ++k)
    sums[owners[k / view.size] * view.size + k % view.size] += parts[k];
}

}  // namespace
}  // namespace talweg::gpu

#include "core/batch/member_designs.hpp"

#include <random>

#include "core/dataset/parts.hpp"
#include "core/formula/clusters.hpp"
#include "core/formula/recipe.hpp"
#include "cpu/copied_rows.hpp"
#include "talweg/backend/batch.hpp"

namespace talweg {
namespace {

Design single(Design design) {
  design.grouping = nullptr;
  design.target_names.clear();
  design.rows.targets = {};
  design.notices.clear();
  return design;
}

/// With value(block, row in the block, row in this process) in place of each row's target or
/// weight.
template <class Value>
Design with_values(const Design& whole, std::span<const double> RowBlock::* replaced, Value value) {
  const auto changed = [=](RowBlock block, Index first, std::vector<double>& values) {
    values.resize(block.columns.rows);
    for (Index i = 0; i < block.columns.rows; ++i) values[i] = value(block, i, first + i);
    block.*replaced = values;
    block.targets = {};
    return block;
  };
  return single(with_changed_blocks(whole, changed));
}

/// A member has only some of the clusters, which are numbered afresh.
void renumber_clusters(Design& design) {
  if (design.clusterings.empty()) return;
  std::vector<std::string> names;
  for (std::size_t way = 0; way < std::min<std::size_t>(design.clusterings.size(), 2); ++way)
    names.push_back(design.clusterings[way].name);
  const auto with_labels = [ways = names.size()](const RowBlock& block, auto use) {
    std::vector<std::vector<double>> labels;
    labels.reserve(ways);
    for (std::size_t way = 0; way < ways; ++way)
      labels.emplace_back(std::from_range, block.clusters.at(way));
    use(ClusterNumbering::Labels(labels.begin(), labels.end()));
  };
  const auto numbering = std::make_shared<ClusterNumbering>(
      names,
      [&](const ClusterNumbering::Visitor& visit) {
        design.for_each_block([&](const RowBlock& block) {
          with_labels(block, [&](const auto& labels) { visit(labels, block.weights); });
        });
      },
      design.ranks());
  design.clusterings = numbering->clusterings();
  const auto renumbered = [=](RowBlock block, ClusterNumbering::Numbers& numbers) {
    with_labels(block, [&](const auto& labels) { numbers = numbering->numbers(labels); });
    block.clusters = spans_of(numbers);
    return block;
  };
  if (!design.stream) {
    const auto owned =
        std::make_shared<std::pair<ClusterNumbering::Numbers, std::shared_ptr<const void>>>();
    design.rows = renumbered(design.rows, owned->first);
    owned->second = std::exchange(design.storage, owned);
    return;
  }
  RowStream stream = *design.stream;
  stream.for_each = [renumbered, blocks = design.stream](const BlockVisitor& visit) {
    ClusterNumbering::Numbers numbers;
    blocks->for_each([&](const RowBlock& block) { visit(renumbered(block, numbers)); });
  };
  design.stream = std::make_shared<RowStream>(std::move(stream));
}

/// The sum of that many counts, each with mean 1.
double resampled_copies(std::uint64_t key, Index row, double copies) {
  constexpr double kMaxDrawnSingly = 64;
  const std::uint64_t own = mixed(key ^ mixed(static_cast<std::uint64_t>(row)));
  if (copies > kMaxDrawnSingly) {
    std::mt19937_64 random(own);
    return static_cast<double>(std::poisson_distribution<Index>(copies)(random));
  }
  int count = 0;
  for (Index copy = 0; copy < static_cast<Index>(copies); ++copy)
    count += resample_count(own, copy);
  return count;
}

}  // namespace

Design target_design(const Design& design, Index target) {
  Design own = with_values(
      design, &RowBlock::target,
      [target](const RowBlock& block, Index i, Index) { return block.targets(i, target); });
  own.target_name = design.target_names[target];
  return own;
}

Design streamed_group_design(const Design& design, int group, Index rows) {
  const auto rows_of_group = [group](const RowBlock& block) {
    std::vector<Index> found;
    for (Index i = 0; i < block.columns.rows; ++i) {
      if (block.folds[i] == group) found.push_back(i);
    }
    return found;
  };
  if (!design.stream) return group_design(design, rows_of_group(design.rows));
  RowStream stream = *design.stream;
  stream.rows = rows;
  stream.for_each = [rows_of_group, blocks = design.stream](const BlockVisitor& visit) {
    blocks->for_each([&](const RowBlock& block) {
      const std::vector<Index> found = rows_of_group(block);
      if (!found.empty()) visit(cpu::copy_rows(block, found, 1).block);
    });
  };
  Design own = single(design);
  own.stream = std::make_shared<RowStream>(std::move(stream));
  renumber_clusters(own);
  return own;
}

bool squares_with_offsets(const Design& design, Loss loss) {
  return loss == Loss::squared &&
         (!design.rows.offsets.empty() || (design.recipe && !design.recipe->offsets.empty()));
}

Design group_design(const Design& design, std::span<const Index> rows) {
  Design own = single(design);
  cpu::HeldRows copy = cpu::copy_rows(design.rows, rows, 1);
  own.rows = copy.block;
  own.storage = std::move(copy.storage);
  renumber_clusters(own);
  return own;
}

std::uint64_t resample_key(std::uint64_t seed, Index replicate) {
  return mixed(mixed(seed) + static_cast<std::uint64_t>(replicate)) | 1U;
}

Design resampled_design(const Design& design, std::uint64_t key, Index rows_before) {
  const bool clustered = !design.clusterings.empty();
  Design own = with_values(design, &RowBlock::weights,
                           [=, counts = design.counts](const RowBlock& block, Index i, Index row) {
                             if (clustered)
                               return block.weight(i) * resample_count(key, block.clusters[0][i]);
                             return counts
                                        ? resampled_copies(key, rows_before + row, block.weight(i))
                                        : block.weight(i) * resample_count(key, rows_before + row);
                           });
  own.clusterings.clear();
  return own;
}

}  // namespace talweg

// The questions that are asked of a design with many levels.

#include "core/base/across_ranks.hpp"
#include "core/base/sparse_rows.hpp"
#include "core/dataset/dataset.hpp"
#include "talweg/backend/host_maths.hpp"
#include "talweg/backend/large_vector.hpp"

namespace talweg {
namespace {

/// Any vector that has no pattern for an error to hide in, and counts each term alike.
ExtendedVector level_probe(const LevelGram& gram, Index size, Verifier& verifier) {
  const Index stride = std::ssize(gram.by_term) / size;
  ExtendedVector probe(size);
  for (Index j = 0; j < size; ++j) {
    const double squares = gram.by_term[(j + 1) * stride - 1];
    probe[j].hi = verifier.draw() / (std::isnormal(squares) ? std::sqrt(std::abs(squares)) : 1);
  }
  return probe;
}

ExtendedVector level_gram_times(const LevelGram& gram, std::span<const Index> border,
                                const ExtendedVector& vector) {
  const Index size = std::ssize(vector);
  const Index width = std::ssize(border);
  ExtendedVector product(size);
  for (Index j = 0; j < size; ++j) {
    const double* entries = &gram.by_term[j * (width + 1)];
    const bool level = !std::ranges::binary_search(border, j);
    if (level) product[j] += vector[j] * entries[width];
    for (Index k = 0; k < width; ++k) {
      product[j] += vector[border[k]] * entries[k];
      if (level) product[border[k]] += vector[j] * entries[k];
    }
  }
  for (const auto& [first, second, value] : gram.pairs) {
    product[first] += vector[second] * value;
    product[second] += vector[first] * value;
  }
  return product;
}

}  // namespace

LevelGram Dataset::level_gram(const Point& point, std::span<const Index> border) {
  const Index size = point.basis.size();
  LevelGram total;
  std::size_t merged_pairs = 0;
  const auto merge_pairs = [&] {
    total.pairs = SparseRows(total.pairs, size, size).pairs();
    merged_pairs = total.pairs.size();
  };
  const auto add = [&](ResidentRows& part, Index) {
    LevelGram own = part.level_gram(point, border);
    const auto is_term = [&](Index j) { return j >= 0 && j < size; };
    const auto of_terms = [&](const LevelPair& pair) {
      return is_term(pair.first) && is_term(pair.second);
    };
    if (!executor_.on_cpu() && !std::ranges::all_of(own.pairs, of_terms))
      throw BackendError("it named a level that does not exist");
    if (total.by_term.empty()) {
      total = std::move(own);
      return;
    }
    add_scaled(total.by_term.data(), 1, own.by_term.data(), std::ssize(own.by_term));
    total.pairs.append_range(own.pairs);
    // So that a stream's memory goes with its different pairs, and not with its rows.
    if (total.pairs.size() > 2 * merged_pairs + static_cast<std::size_t>(size)) merge_pairs();
  };
  visit_parts([&] { total = {}; }, add);
  if (ranks() != nullptr) {
    merge_pairs();
    total.by_term.resize(size * (std::ssize(border) + 1));
    total = {added(ranks(), std::move(total.by_term)), joined(ranks(), std::move(total.pairs))};
  }
  if (checks()) {
    const ExtendedVector probe = level_probe(total, size, verifier());
    verifier().note_product(selection_, point, probe, level_gram_times(total, border, probe));
  }
  return total;
}

void Dataset::visit_scores(const Point& point, InverseRoot root, int threads,
                           const ScoreVisitor& visit) {
  // The coefficients are one more row of the root, so the same read gives the margins.
  const Index rank = root.rank;
  std::vector<double> entries = large_vector<double>(point.basis.size() * (rank + 1));
  for (Index j = 0; j < point.basis.size(); ++j) {
    std::copy_n(&root.entries[j * rank], rank, &entries[j * (rank + 1)]);
    entries[j * (rank + 1) + rank] = point.coefficients[j].hi;
  }
  const double scale = point.basis.target_scale;
  std::vector<double> scores;
  design_.for_each_block([&](const RowBlock& block) {
    const auto take = [&](Index first, std::span<const double> products) {
      const RowBlock rows = block.slice(first, std::ssize(products) / (rank + 1));
      scores.resize(rows.columns.rows * rank);
      for (Index i = 0; i < rows.columns.rows; ++i) {
        const double* own = &products[i * (rank + 1)];
        const double margin = own[rank] + (rows.offsets.empty() ? 0 : rows.offsets[i] * scale);
        const double target = rows.target[i] * scale - point.basis.target_shift * scale;
        const double slope =
            scalar::weighted_loss(point.loss, margin, target, rows.weight(i)).slope;
        for (Index k = 0; k < rank; ++k) scores[i * rank + k] = slope * own[k];
      }
      visit(rows, scores);
    };
    visit_projections(block.columns, point.basis, {entries, rank + 1}, threads, take);
  });
  executor_.count_passes(executor_.cpu(), share_);
}

}  // namespace talweg

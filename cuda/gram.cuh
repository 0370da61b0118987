#pragma once

#include "cuda/reduce.cuh"
#include "cuda/rows_view.cuh"

// Gram matrices Σₖ weight(k) × aₖ aₖᵀ, made a chunk of vectors aₖ at a time. A Source gives
// weight(k), and entry(k, i) of each vector in either arithmetic.
namespace talweg::gpu {
namespace {

/// The rows' terms.
struct TermSource {
  RowsView rows;

  TALWEG_DEVICE double weight(Index row) const { return rows.weight(row); }

  template <class Number>
  TALWEG_DEVICE Number entry(Index row, Index j) const {
    return rows.term<Number>(row, j);
  }
};

/// The standardised terms' values in the rows, whose Gram matrix is the kernel.
struct KernelSource {
  RowsView rows;
  const double* centres;
  const double* factors;

  TALWEG_DEVICE double weight(Index j) const { return j < rows.size ? 1 : 0; }

  template <class Number>
  TALWEG_DEVICE Number entry(Index j, Index row) const {
    return Number{rows.weight(row) > 0 ? (rows.term<double>(row, j) - centres[j]) * factors[j] : 0};
  }
};

/// Writes the vectors from `first` on, one after another. In float64, each is multiplied by the
/// root of its weight.
template <class Number, class Source>
__global__ void __launch_bounds__(kBlockSize, 1)
    write_vectors(Source source, Index first, Index count, Index width, Number* matrix) {
  const Index at = thread_in_grid();
  if (at >= count * width) return;
  const Index k = first + at / width;
  const double weight = source.weight(k);
  Number entry{};
  if (weight > 0) entry = source.template entry<Number>(k, at % width);
  if constexpr (std::is_same_v<Number, double>) entry *= weight > 0 ? sqrt(weight) : 0;
  matrix[at] = entry;
}

/// An entry of the upper triangle.
template <class Source>
struct ExtendedPairOf {
  Source source;
  const DoubleDouble* matrix;
  Index first;
  Index width;

  TALWEG_DEVICE DoubleDouble operator()(Index entry, Index k) const {
    const Index i = entry % width;
    const Index j = entry / width;
    if (i > j) return {};
    return matrix[k * width + i] * (matrix[k * width + j] * source.weight(first + k));
  }
};

/// The float64 numbers that a chunk may hold.
inline Index chunk_entries(const Card& card) { return Index{card.multiprocessors} * 65536; }

/// One narrow product would leave most of the card idle, so slices of a chunk get a product each.
template <class Source>
std::vector<double> float64_gram(Card& card, Source source, Index depth, Index width) {
  const Index entries = width * width;
  const Index slices = std::clamp<Index>(std::min(chunk_entries(card) / 2 / entries, depth / 64), 1,
                                         2 * Index{card.multiprocessors});
  const Index height = std::min(std::max<Index>(chunk_entries(card) / (slices * width), 64),
                                divide_up(depth, slices));
  const Index chunk = slices * height;
  auto* matrix = card.workspace.matrix.hold<double>(chunk * width);
  double* grams = zeroed(card.workspace.grams.hold<double>(slices * entries), slices * entries);
  for (Index first = 0; first < depth; first += chunk) {
    launch_each(write_vectors<double, Source>, chunk * width, source, first, chunk, width, matrix);
    card.blas.add_grams(matrix, height, slices, width, grams);
  }
  if (slices == 1) return download(grams, entries);
  return reduce<Parts<double>, double>(card, {grams, entries}, entries, slices);
}

template <class Source>
ExtendedVector extended_gram(Card& card, Source source, Index depth, Index width) {
  const Index chunk = std::min(depth, std::max<Index>(chunk_entries(card) / 2 / width, 32));
  auto* matrix = card.workspace.matrix.hold<DoubleDouble>(chunk * width);
  auto* gram = card.workspace.grams.hold<DoubleDouble>(width * width);
  for (Index first = 0; first < depth; first += chunk) {
    const Index count = std::min(chunk, depth - first);
    launch_each(write_vectors<DoubleDouble, Source>, count * width, source, first, count, width,
                matrix);
    enqueue_reduction(card, ExtendedPairOf<Source>{source, matrix, first, width}, width * width,
                      count, gram, first > 0);
  }
  return download(gram, width * width);
}

/// Of `depth` vectors with `width` entries. Float32 is not used.
template <class Source>
Sums gram_of(Card& card, Source source, Index depth, Index width, Arithmetic arithmetic) {
  Sums sums;
  if (arithmetic == Arithmetic::double_double) {
    sums.extended_gram = extended_gram(card, source, depth, width);
    mirror_upper_triangle(sums.extended_gram, width);
  } else {
    sums.gram = float64_gram(card, source, depth, width);
    mirror_upper_triangle(sums.gram, width);
  }
  return sums;
}

}  // namespace
}  // namespace talweg::gpu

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

/// Writes the vectors from `first` on, `stride` apart. Except in double-double, each is multiplied
/// by the root of its weight.
template <class Number, class Source>
__global__ void __launch_bounds__(kBlockSize, 1)
    write_vectors(Source source, Index first, Index count, Index width, Index stride,
                  Number* matrix) {
  const Index at = thread_in_grid();
  if (at >= count * width) return;
  const Index k = at / width;
  const Index i = at % width;
  const double weight = source.weight(first + k);
  Number entry{};
  if constexpr (std::is_same_v<Number, DoubleDouble>) {
    if (weight > 0) entry = source.template entry<Number>(first + k, i);
  } else if (weight > 0) {
    entry = static_cast<Number>(source.template entry<double>(first + k, i));
    if (weight != 1) entry *= std::sqrt(static_cast<Number>(weight));
  }
  matrix[k * stride + i] = entry;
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

/// The upper triangle, by cuBLAS in T's precision. write(first, count, stride, matrix) must queue
/// what `write_vectors` does. One narrow product would leave most of the card idle, so slices of a
/// chunk get a product each.
template <class T, class Write>
std::vector<double> gram_by_chunks(Card& card, Index depth, Index width, Write write) {
  constexpr bool kSingle = std::is_same_v<T, float>;
  // Float32 sums are carried over to float64 after this many vectors, before their errors mount up.
  constexpr Index kMaxSingleDepth = 8192;
  const Index room = chunk_entries(card) * (kSingle ? 2 : 1);
  const Index entries = width * width;
  const Index stride = divide_up(width, 4) * 4;  // cuBLAS is fastest on aligned columns.
  const Index slices = std::clamp<Index>(std::min(room / 2 / entries, depth / 64), 1,
                                         2 * Index{card.multiprocessors});
  const Index height = std::min({std::max<Index>(room / (slices * stride), 64),
                                 divide_up(depth, slices), kSingle ? kMaxSingleDepth : depth});
  const Index chunk = slices * height;
  T* matrix = card.workspace.matrix.hold<T>(chunk * stride);
  T* grams = card.workspace.grams.hold<T>(slices * entries);
  const bool carried = kSingle || slices > 1;
  auto* totals =
      carried ? card.workspace.gram_totals.hold<double>(entries) : reinterpret_cast<double*>(grams);
  const Index stretch = kSingle ? kMaxSingleDepth / height * chunk : depth;
  for (Index start = 0; start < depth; start += stretch) {
    zeroed(grams, slices * entries);
    for (Index first = start; first < std::min(depth, start + stretch); first += chunk) {
      const Index count = std::min(chunk, depth - first);
      if (count < chunk) zeroed(matrix + count * stride, (chunk - count) * stride);
      write(first, count, stride, matrix);
      card.blas.add_grams(matrix, stride, slices == 1 ? count : height, slices, width, grams);
    }
    if (carried)
      enqueue_reduction(card, Parts<double, T>{grams, entries}, entries, slices, totals, start > 0);
  }
  return download(totals, entries);
}

/// Whether float32 has the range for products whose sum of squares this is.
inline bool suits_float32(double squares) { return squares >= 1e-20 && squares <= 1e30; }

/// Both triangles. Beyond float32's range, it is made in float64 whatever was asked. `diagonal()`
/// gives the float64 diagonal once all is written, if it is known.
template <class Write, class Diagonal>
std::vector<double> rounded_gram(Card& card, Index depth, Index width, Arithmetic arithmetic,
                                 Write write, Diagonal diagonal) {
  std::vector<double> gram;
  if (arithmetic == Arithmetic::float32) {
    gram = gram_by_chunks<float>(card, depth, width, write);
    const std::vector<double> known = diagonal();
    for (Index j = 0; j < width && !gram.empty(); ++j) {
      double& squares = gram[j * width + j];
      const bool lost = !std::isfinite(squares) || (squares == 0 && !known.empty() && known[j] > 0);
      if (!known.empty()) squares = known[j];
      if (lost || (squares != 0 && !suits_float32(squares))) gram.clear();
    }
  }
  if (gram.empty()) gram = gram_by_chunks<double>(card, depth, width, write);
  mirror_upper_triangle(gram, width);
  return gram;
}

/// As `gram_by_chunks` takes it.
template <class Source>
auto writer_of(Source source, Index width) {
  return [=]<class T>(Index first, Index count, Index stride, T* matrix) {
    launch_each(write_vectors<T, Source>, count * width, source, first, count, width, stride,
                matrix);
  };
}

template <class Source>
ExtendedVector extended_gram(Card& card, Source source, Index depth, Index width) {
  const Index chunk = std::min(depth, std::max<Index>(chunk_entries(card) / 2 / width, 32));
  auto* matrix = card.workspace.matrix.hold<DoubleDouble>(chunk * width);
  auto* gram = card.workspace.grams.hold<DoubleDouble>(width * width);
  for (Index first = 0; first < depth; first += chunk) {
    const Index count = std::min(chunk, depth - first);
    writer_of(source, width)(first, count, width, matrix);
    enqueue_reduction(card, ExtendedPairOf<Source>{source, matrix, first, width}, width * width,
                      count, gram, first > 0);
  }
  return download(gram, width * width);
}

/// Of `depth` vectors with `width` entries.
template <class Source>
Sums gram_of(Card& card, Source source, Index depth, Index width, Arithmetic arithmetic) {
  Sums sums;
  if (arithmetic == Arithmetic::double_double) {
    sums.extended_gram = extended_gram(card, source, depth, width);
    mirror_upper_triangle(sums.extended_gram, width);
  } else {
    sums.gram = rounded_gram(card, depth, width, arithmetic, writer_of(source, width),
                             [] { return std::vector<double>(); });
  }
  return sums;
}

}  // namespace
}  // namespace talweg::gpu

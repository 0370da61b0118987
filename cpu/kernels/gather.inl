// Copies rows of the caller's matrix into a tile. Included inside each Highway target.

template <class Tag>
TALWEG_SHARED hn::Vec<Tag> load_as_double(Tag tag, const double* from) {
  return hn::LoadU(tag, from);
}

template <class Tag>
TALWEG_SHARED hn::Vec<Tag> load_as_double(Tag tag, const float* from) {
  return hn::PromoteTo(tag, hn::LoadU(hn::Rebind<float, Tag>(), from));
}

#if HWY_TARGET != HWY_SCALAR
/// Two neighbouring columns, from every second row.
template <class Tag, class T>
TALWEG_SHARED hn::Vec<Tag> load_pairs(Tag tag, const T* from, Index row_stride) {
  constexpr auto kCount = static_cast<Index>(hn::MaxLanes(Tag()));
  if constexpr (kCount == 2) {
    return load_as_double(tag, from);
  } else {
    const hn::Half<Tag> half;
    return hn::Combine(tag, load_pairs(half, from + kCount / 2 * row_stride, row_stride),
                       load_pairs(half, from, row_stride));
  }
}
#endif

/// x ↦ (x − shift) × scale, rounded once. Scaling first keeps the difference from overflowing.
struct Affine {
  Real scale;
  Real offset;

  static TALWEG_SHARED Affine of(const Term& term) {
    return {constant(term.scale), constant(-term.shift * term.scale)};
  }
  TALWEG_SHARED Real operator()(Real x) const { return mul_add(x, scale, offset); }
};

struct TileShape {
  Index first_row;
  Index rows;
  Index padded_rows;
  Index stride;
};

TALWEG_SHARED TileShape tile_shape(Index first_row, Index end, Index stride) {
  const Index rows = std::min(stride, end - first_row);
  return {first_row, rows, round_up(rows, kTileUnit), stride};
}

/// Copies `count` columns from `first` on, mapping column first + c by terms[c] if there are terms.
template <class T>
void gather_typed(const T* values, const MatrixView& matrix, const TileShape& shape, Index first,
                  Index count, const Term* terms, double* tile, Prefetcher& ahead) {
  static constexpr Term kUnchanged;
  const Index row_stride = matrix.row_stride;
  const Index column_stride = matrix.column_stride;
  const T* corner = values + shape.first_row * row_stride + first * column_stride;
  Index done = shape.rows / kLanes * kLanes;
  if (row_stride == 1) {
    for (Index c = 0; c < count; ++c) {
      const Affine map = Affine::of(terms != nullptr ? terms[c] : kUnchanged);
      const T* from = corner + c * column_stride;
      double* to = tile + c * shape.stride;
      for (Index i = 0; i < done; i += kLanes) store(map(load_as_double(kTag, from + i)), to + i);
      ahead.advance();
    }
#if HWY_TARGET != HWY_SCALAR
  } else if (column_stride == 1 && count >= 2) {
    for (Index pair = 0; pair < count; pair += 2) {
      const Index c = std::min(pair, count - 2);  // An odd last column repeats its neighbour.
      const Affine left = Affine::of(terms != nullptr ? terms[c] : kUnchanged);
      const Affine right = Affine::of(terms != nullptr ? terms[c + 1] : kUnchanged);
      double* to_left = tile + c * shape.stride;
      double* to_right = to_left + shape.stride;
      for (Index i = 0; i < done; i += kLanes) {
        const T* from = corner + i * row_stride + c;
        const Real even = load_pairs(kTag, from, row_stride);
        const Real odd = load_pairs(kTag, from + row_stride, row_stride);
        store(left(hn::InterleaveLower(kTag, even, odd)), to_left + i);
        store(right(hn::InterleaveUpper(kTag, even, odd)), to_right + i);
      }
      ahead.advance();
      ahead.advance();
    }
#endif
  } else {
    done = 0;
  }
  for (Index c = 0; c < count && done < shape.padded_rows; ++c) {
    const Term& term = terms != nullptr ? terms[c] : kUnchanged;
    double* to = tile + c * shape.stride;
    for (Index i = done; i < shape.rows; ++i) {
      to[i] = corner[i * row_stride + c * column_stride] * term.scale - term.shift * term.scale;
    }
    std::fill(to + shape.rows, to + shape.padded_rows, 0.0);
  }
}

inline void gather_columns(const MatrixView& matrix, const TileShape& shape, Index first,
                           Index count, const Term* terms, double* tile, Prefetcher& ahead) {
  if (count == 0) return;
  if (matrix.precision == Precision::float32) {
    gather_typed(static_cast<const float*>(matrix.data), matrix, shape, first, count, terms, tile,
                 ahead);
  } else {
    gather_typed(static_cast<const double*>(matrix.data), matrix, shape, first, count, terms, tile,
                 ahead);
  }
}

/// The tile's part of a target or weight vector: in place if it can be, or else in `scratch`.
inline const double* gather_vector(std::span<const double> values, double if_empty,
                                   const TileShape& shape, double* scratch) {
  if (values.empty()) {
    for (Index i = 0; i < shape.padded_rows; i += kLanes) store(constant(if_empty), scratch + i);
  } else if (shape.rows == shape.padded_rows) {
    return values.data() + shape.first_row;
  } else {
    std::copy_n(values.data() + shape.first_row, shape.rows, scratch);
  }
  std::fill(scratch + shape.rows, scratch + shape.padded_rows, 0.0);
  return scratch;
}

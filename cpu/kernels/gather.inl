// Reads the caller's matrix as vectors of rows. Included inside each Highway target.

template <class Tag>
TALWEG_SHARED hn::Vec<Tag> load_as_double(Tag tag, const double* from) {
  return hn::LoadU(tag, from);
}

template <class Tag>
TALWEG_SHARED hn::Vec<Tag> load_as_double(Tag tag, const float* from) {
  return hn::PromoteTo(tag, hn::LoadU(hn::Rebind<float, Tag>(), from));
}

struct Affine {
  Real scale;
  Real offset;

  static TALWEG_SHARED Affine of(double scale, double offset) {
    return {constant(scale), constant(offset)};
  }
  TALWEG_SHARED Real operator()(Real x) const { return mul_add(x, scale, offset); }
};

/// The same rows of two neighbouring columns.
struct Pair {
  Real of[2];
};

template <class T>
TALWEG_SHARED void fetch(const T* first, Index count) {
  for (Index i = 0; i < count; i += kCacheLine / sizeof(T)) __builtin_prefetch(first + i);
}

/// Columns that are each contiguous. `column` and the next are read, so a lone one has stride 0.
template <class T>
struct ByColumns {
  const T* corner;
  Index stride;

  TALWEG_SHARED Pair operator()(Index row, Index column) const {
    const T* from = corner + column * stride + row;
    return {{load_as_double(kTag, from), load_as_double(kTag, from + stride)}};
  }

  TALWEG_SHARED void look_ahead(Index, Index) const {}

  /// Asks for these rows of four columns, two at a time: a run is over before the processor's own
  /// prefetcher is up to speed.
  TALWEG_SHARED void look_at_group(Index row, Index column) const {
    const T* next =
        corner + (column + (kLanes < kMaxLanes ? row / kLanes % 2 * 2 : 0)) * stride + row;
    for (Index k = 0; k < (kLanes < kMaxLanes ? 2 : 4); ++k) __builtin_prefetch(next + k * stride);
  }

  TALWEG_SHARED void fetch_block(Index row, Index count, Index column) const {
    fetch(corner + column * stride + row, count);
  }
};

/// Rows that are each contiguous.
template <class T>
struct ByRows {
  const T* corner;
  Index stride;

  TALWEG_SHARED Pair operator()(Index row, Index column) const {
    const T* from = corner + row * stride + column;
#if HWY_TARGET == HWY_SCALAR
    return {{load_as_double(kTag, from), load_as_double(kTag, from + 1)}};
#else
    const Real even = every_second_row(kTag, from);
    const Real odd = every_second_row(kTag, from + stride);
    return {{hn::InterleaveLower(kTag, even, odd), hn::InterleaveUpper(kTag, even, odd)}};
#endif
  }

  /// Asks for columns soon to be read, from one of the vector's rows in turn. The processor's own
  /// prefetcher cannot follow so many rows.
  TALWEG_SHARED void look_ahead(Index row, Index column) const {
    constexpr Index kAhead = 3 * kCacheLine / sizeof(T);
    __builtin_prefetch(corner + (row + column / 2 % kLanes) * stride + column + kAhead);
  }

  TALWEG_SHARED void look_at_group(Index, Index) const {}

  /// Each column asks for an equal share of the block.
  TALWEG_SHARED void fetch_block(Index row, Index count, Index column) const {
    fetch(corner + row * stride + column * count, count);
  }

#if HWY_TARGET != HWY_SCALAR
 private:
  template <class Tag>
  TALWEG_SHARED hn::Vec<Tag> every_second_row(Tag tag, const T* from) const {
    constexpr auto kCount = static_cast<Index>(hn::MaxLanes(Tag()));
    if constexpr (kCount == 2) {
      return load_as_double(tag, from);
    } else {
      const hn::Half<Tag> half;
      return hn::Combine(tag, every_second_row(half, from + kCount / 2 * stride),
                         every_second_row(half, from));
    }
  }
#endif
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

template <class T>
void gather_typed(const T* values, const MatrixView& matrix, const TileShape& shape, Index first,
                  Index count, double* tile) {
  const T* corner = values + shape.first_row * matrix.row_stride;
  Index done = shape.rows / kLanes * kLanes;
  if (matrix.row_stride == 1) {
    for (Index c = 0; c < count; ++c) {
      const T* from = corner + matrix.offset_of(first + c);
      double* to = tile + c * shape.stride;
      for (Index i = 0; i < done; i += kLanes) store(load_as_double(kTag, from + i), to + i);
    }
  } else if (matrix.column_stride == 1 && count >= 2) {
    const ByRows<T> read{corner + first, matrix.row_stride};
    const Index stride = shape.stride;
    for (Index next = 0; next < count; next += 2) {
      const Index c = std::min(next, count - 2);
      for (Index i = 0; i < done; i += kLanes) {
        const Pair pair = read(i, c);
        store(pair.of[0], tile + c * stride + i);
        store(pair.of[1], tile + (c + 1) * stride + i);
      }
    }
  } else {
    done = 0;
  }
  for (Index c = 0; c < count && done < shape.padded_rows; ++c) {
    double* to = tile + c * shape.stride;
    for (Index i = shape.rows / kLanes * kLanes; i < shape.padded_rows; i += kLanes)
      store(constant(0), to + i);
    const Index start = matrix.offset_of(first + c);
    for (Index i = done; i < shape.rows; ++i) to[i] = corner[i * matrix.row_stride + start];
  }
}

/// Copies `count` columns from `first` on into a tile stored by columns.
inline void gather_columns(const MatrixView& matrix, const TileShape& shape, Index first,
                           Index count, double* tile) {
  if (count == 0) return;
  if (matrix.precision == Precision::float32) {
    gather_typed(static_cast<const float*>(matrix.data), matrix, shape, first, count, tile);
  } else {
    gather_typed(static_cast<const double*>(matrix.data), matrix, shape, first, count, tile);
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

// What a pass does with the terms of one tile of rows. Included inside each Highway target.

TALWEG_SHARED void store_as(Real value, double* to) { store(value, to); }

TALWEG_SHARED void store_as(Real value, float* to) {
  const hn::Rebind<float, Lanes> tag;
  hn::StoreU(hn::DemoteTo(tag, value), tag, to);
}

/// A run of terms, read two at a time. With `Mapped`, `read` gives stored columns that are shifted
/// and scaled on the way. An odd last term is read with its neighbour again.
template <class Reader, bool Mapped>
struct TileTerms {
  Reader read;
  Index rows;
  Index first;  ///< The term that is the reader's column 0.
  Index count;
  const RowSource& source;

  /// Two or four neighbouring terms, of which the first `repeated` belong to the group before.
  template <Index Pairs>
  struct Group {
    Reader read;
    Index column;
    Index repeated;
    Index term;
    Affine maps[2 * Pairs];
    Real shifts[2 * Pairs];

    /// Leaving the scale to the caller spares the processor's multipliers.
    template <bool Scaled>
    TALWEG_SHARED void at(Index row, Real (&values)[2 * Pairs]) const {
      TALWEG_UNROLL
      for (Index k = 0; k < 2 * Pairs; ++k) {
        const Real value = read(row, column + k / 2 * 2).of[k % 2];
        values[k] = !Mapped ? value : Scaled ? maps[k](value) : value - shifts[k];
      }
    }

    TALWEG_SHARED Real scaled(Index k, Real value) const {
      return Mapped ? value * maps[k].scale : value;
    }
  };

  /// A lone term is read as both of a pair, so it counts as the second.
  template <Index Pairs>
  TALWEG_SHARED Group<Pairs> group(Index wanted) const {
    const Index start = std::min(wanted, count - 2 * Pairs);
    Group<Pairs> result{read, std::max<Index>(start, 0), wanted - start, first + start, {}, {}};
    TALWEG_UNROLL
    for (Index k = 0; k < 2 * Pairs && Mapped; ++k) {
      const Index j = std::max(first, result.term + k);
      result.maps[k] = Affine::of(source.scales()[j], source.offsets()[j]);
      result.shifts[k] = constant(source.shifts()[j]);
    }
    return result;
  }

  /// margins += terms × coefficients
  void add_margins(const double* coefficients, double* margins) const {
    Index c = 0;
    for (; c + 4 <= count; c += 4) add_margins(group<2>(c), coefficients, margins);
    for (; c < count; c += 2) add_margins(group<1>(c), coefficients, margins);
  }

  /// gradient += termsᵀ × slopes
  void add_gradient(const double* slopes, double* lane_sums) const {
    Index c = 0;
    for (; c + 4 <= count; c += 4) add_gradient(group<2>(c), slopes, lane_sums);
    for (; c < count; c += 2) add_gradient(group<1>(c), slopes, lane_sums);
  }

  /// As add_gradient, and copies the terms times `roots` to a panel. For a float32 panel, it also
  /// adds up those products times the roots, and their squares, while they are still float64.
  template <class T>
  void stage(const double* slopes, const double* roots, double* lane_sums, T* panel,
             Index stride) const {
    constexpr Index kKinds = sizeof(T) == sizeof(float) ? 3 : 1;
    const Index kind_stride = source.basis.size() * kMaxLanes;
    const Index height = rows;
    for (Index c = 0; c < count; c += 2) {
      const Group<1> terms = group<1>(c);
      T* const to[2] = {panel + std::max(first, terms.term) * stride,
                        panel + (terms.term + 1) * stride};
      Real sums[2][3] = {};
      for (Index i = 0; i < height; i += kLanes) {
        Real values[2];
        terms.template at<true>(i, values);
        terms.read.look_ahead(i, c);
        const Real slope = load(slopes + i);
        const Real root = load(roots + i);
        TALWEG_UNROLL
        for (Index k = 0; k < 2; ++k) {
          const Real staged = values[k] * root;
          sums[k][0] = mul_add(values[k], slope, sums[k][0]);
          sums[k][1] = mul_add(staged, root, sums[k][1]);
          sums[k][2] = mul_add(staged, staged, sums[k][2]);
          store_as(staged, to[k] + i);
        }
      }
      TALWEG_UNROLL
      for (Index k = 0; k < 2; ++k) {
        TALWEG_UNROLL
        for (Index kind = 0; kind < kKinds; ++kind) {
          if (k >= terms.repeated)
            add_to(lane_sums + kind * kind_stride + (terms.term + k) * kMaxLanes, sums[k][kind]);
        }
      }
    }
  }

 private:
  /// It stays inside the matrix, since a prefetch of an unmapped page is slow.
  Index next_group(Index column) const {
    return column + 4 < count ? std::min(column + 4, count - 4) : 0;
  }

  static TALWEG_SHARED void add_to(double* total, Real value) { store(load(total) + value, total); }

  template <Index Pairs>
  TALWEG_SHARED void add_margins(const Group<Pairs> terms, const double* coefficients,
                                 double* margins) const {
    Real factors[2 * Pairs];
    TALWEG_UNROLL
    for (Index k = 0; k < 2 * Pairs; ++k)
      factors[k] = terms.scaled(k, constant(k < terms.repeated ? 0 : coefficients[terms.term + k]));
    const Index next = next_group(terms.column);
    const Index height = rows;
    for (Index i = 0; i < height; i += kLanes) {
      Real values[2 * Pairs];
      terms.template at<false>(i, values);
      if constexpr (Mapped && Pairs == 2)
        terms.read.look_at_group(next == 0 ? i + height : i, next);
      Real sum = load(margins + i);
      TALWEG_UNROLL
      for (Index k = 0; k < 2 * Pairs; ++k) sum = mul_add(values[k], factors[k], sum);
      store(sum, margins + i);
    }
  }

  template <Index Pairs>
  TALWEG_SHARED void add_gradient(const Group<Pairs> terms, const double* slopes,
                                  double* lane_sums) const {
    constexpr Index kChains = Mapped ? 1 : 2;  // Enough sums in flight to hide their latency.
    Real sums[kChains][2 * Pairs] = {};
    const Index next = next_group(terms.column);
    for (Index i = 0; i < rows; i += kChains * kLanes) {
      TALWEG_UNROLL
      for (Index chain = 0; chain < kChains; ++chain) {
        Real values[2 * Pairs];
        terms.template at<false>(i + chain * kLanes, values);
        if constexpr (Mapped && Pairs == 2) terms.read.look_at_group(i, next);
        const Real slope = load(slopes + i + chain * kLanes);
        TALWEG_UNROLL
        for (Index k = 0; k < 2 * Pairs; ++k)
          sums[chain][k] = mul_add(values[k], slope, sums[chain][k]);
      }
    }
    TALWEG_UNROLL
    for (Index k = 0; k < 2 * Pairs; ++k) {
      if (k < terms.repeated) continue;
      add_to(lane_sums + (terms.term + k) * kMaxLanes,
             terms.scaled(k, kChains == 1 ? sums[0][k] : sums[0][k] + sums[kChains - 1][k]));
    }
  }
};

/// Makes the terms of a basis that is not linear from the stored `columns`, and with `Margins`,
/// adds each times its weight to the margins.
template <bool Margins>
void make_terms(const RowSource& source, const TileShape& shape, const double* columns,
                const double* row_weights, const double* coefficients, double* margins,
                double* terms, Index stride) {
  constexpr Index kVectors = 4;
  const std::span<const Term> definitions = source.basis.terms;
  const Index first = source.basis.first_slope();
  const Index column_stride = shape.stride;
  const double* scales = source.scales();
  const double* offsets = source.offsets();
  // The arithmetic outlasts the reading, so the next tile is fetched meanwhile.
  const Index next = shape.first_row + shape.rows;
  Prefetcher ahead(source.rows, next, next + shape.stride, shape.padded_rows / (kVectors * kLanes));
  for (Index row = 0; row < shape.padded_rows; row += kVectors * kLanes) {
    ahead.advance();
    Real values[kVectors] = {};
    Real sums[kVectors];
    TALWEG_UNROLL
    for (Index k = 0; k < kVectors; ++k) sums[k] = load(margins + row + k * kLanes);
    for (Index j = first; j < std::ssize(definitions); ++j) {
      const Index parent = definitions[j].parent;
      const Affine map = Affine::of(scales[j], offsets[j]);
      const double* column = columns + definitions[j].column * column_stride + row;
      if (parent == kNone) {
        // A row of weight 0 starts from zero, so that its powers cannot overflow.
        TALWEG_UNROLL
        for (Index k = 0; k < kVectors; ++k) {
          values[k] =
              select(load(row_weights + row + k * kLanes) > constant(0), constant(1), constant(0));
        }
      } else if (parent != j - 1) {
        TALWEG_UNROLL
        for (Index k = 0; k < kVectors; ++k)
          values[k] = load(terms + parent * stride + row + k * kLanes);
      }
      const Real weight = constant(Margins ? coefficients[j] : 0);
      TALWEG_UNROLL
      for (Index k = 0; k < kVectors; ++k) {
        values[k] = values[k] * map(load(column + k * kLanes));
        store(values[k], terms + j * stride + row + k * kLanes);
        if constexpr (Margins) sums[k] = mul_add(values[k], weight, sums[k]);
      }
    }
    TALWEG_UNROLL
    for (Index k = 0; k < kVectors; ++k) store(sums[k], margins + row + k * kLanes);
  }
}

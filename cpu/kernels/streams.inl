// The pass over a wide matrix stored by rows. Included inside each Highway target.
//
// It takes one row from each of eight distant stretches at a time. Each stretch is then read
// strictly in order, and the processor's own prefetcher keeps memory busy. Eight neighbouring rows
// took nearly twice as long, with any software prefetch.

template <class T>
class Streams {
 public:
  static constexpr Index kCount = kMaxLanes;

  Streams(const RowSource& source, SweepSpace& space)
      : source_(source),
        space_(space),
        columns_(source.rows.columns.columns),
        whole_(columns_ / kLanes * kLanes),
        scales_(source.scales() + source.basis.first_slope()),
        offsets_(source.offsets() + source.basis.first_slope()),
        gradient_(space.by_column.data()) {}

  void sweep(LossFunction loss, const double* weights, Index begin, Index end, double* residuals) {
    const RowBlock& rows = source_.rows;
    const Index first_slope = source_.basis.first_slope();
    const Index length = divide_up(end - begin, kCount);
    RowLosses losses = RowLosses::of(source_, loss);
    space_.by_column.clear();
    for (Index i = 0; i < length; ++i) {
      const T* from[kCount];
      double targets[kCount];
      double row_weights[kCount];
      double margins[kCount] = {};
      for (Index k = 0; k < kCount; ++k) {
        const Index wanted = begin + k * length + i;
        const Index row = std::min(wanted, end - 1);
        from[k] = static_cast<const T*>(rows.columns.data) + row * rows.columns.row_stride;
        targets[k] = rows.target.empty() ? 0 : rows.target[row];
        __builtin_prefetch(rows.target.data() + (rows.target.empty() ? 0 : row + kMaxLanes));
        __builtin_prefetch(rows.weights.data() + (rows.weights.empty() ? 0 : row + kMaxLanes));
        row_weights[k] = wanted >= end ? 0 : rows.weights.empty() ? 1 : rows.weights[row];
      }
      if (weights != nullptr)
        find_margins(from, weights + first_slope, first_slope == 1 ? weights[0] : 0, margins);
      for (Index k = 0; !rows.offsets.empty() && k < kCount && begin + k * length + i < end; ++k) {
        margins[k] += rows.offsets[begin + k * length + i] * source_.basis.target_scale;
      }
      for (Index k = 0; residuals != nullptr && k < kCount && begin + k * length + i < end; ++k) {
        residuals[begin + k * length + i] = source_.reported(loss.kind, margins[k], targets[k]);
      }
      for (Index k = 0; k < kCount; k += kLanes) {
        store(losses.add(load(margins + k), load(targets + k), load(row_weights + k)).slope,
              margins + k);
      }
      add_gradient(from, margins);
    }
    losses.save(source_, space_);
    // The columns beyond the whole vectors were summed in a vector that overlaps the last of those.
    for (Index c = 0; c < columns_; ++c) {
      space_.lane_sums[(first_slope + c) * kMaxLanes] +=
          gradient_[c < whole_ ? c : c + kLanes - (columns_ - whole_)];
    }
  }

 private:
  TALWEG_SHARED Affine map_at(Index column) const {
    return {load(scales_ + column), load(offsets_ + column)};
  }

  TALWEG_SHARED void add_products(const T* const (&from)[kCount], Index column, Real weight,
                                  Real (&sums)[kCount]) const {
    const Affine map = map_at(column);
    TALWEG_UNROLL
    for (Index k = 0; k < kCount; ++k)
      sums[k] = mul_add(map(load_as_double(kTag, from[k] + column)), weight, sums[k]);
  }

  TALWEG_SHARED void find_margins(const T* const (&from)[kCount], const double* slopes,
                                  double intercept, double* margins) const {
    Real sums[kCount] = {};
    const Index whole = whole_;
    for (Index c = 0; c < whole; c += kLanes) add_products(from, c, load(slopes + c), sums);
    if (whole < columns_) {
      const Mask repeated = hn::FirstN(kTag, kLanes - (columns_ - whole));
      add_products(from, columns_ - kLanes,
                   select(repeated, constant(0), load(slopes + columns_ - kLanes)), sums);
    }
    TALWEG_UNROLL
    for (Index k = 0; k < kCount; ++k) margins[k] = intercept + sum_lanes(sums[k]);
  }

  TALWEG_SHARED void add_column_sums(const T* const (&from)[kCount], Index column,
                                     const Real (&slopes)[kCount], double* total) const {
    const Affine map = map_at(column);
    Real sums[2] = {load(total), constant(0)};
    TALWEG_UNROLL
    for (Index k = 0; k < kCount; ++k)
      sums[k % 2] = mul_add(map(load_as_double(kTag, from[k] + column)), slopes[k], sums[k % 2]);
    store(sums[0] + sums[1], total);
  }

  TALWEG_SHARED void add_gradient(const T* const (&from)[kCount], const double* row_slopes) const {
    Real slopes[kCount];
    TALWEG_UNROLL
    for (Index k = 0; k < kCount; ++k) slopes[k] = constant(row_slopes[k]);
    const Streams copy = *this;  // Vector stores may alias anything whose address is known.
    for (Index c = 0; c < copy.whole_; c += kLanes)
      copy.add_column_sums(from, c, slopes, copy.gradient_ + c);
    if (whole_ < columns_) add_column_sums(from, columns_ - kLanes, slopes, gradient_ + whole_);
  }

  const RowSource& source_;
  SweepSpace& space_;
  Index columns_;
  Index whole_;
  const double* scales_;
  const double* offsets_;
  double* gradient_;
};

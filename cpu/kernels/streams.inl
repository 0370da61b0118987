// The pass over a wide matrix stored by rows. Included inside each Highway target.
//
// It takes rows from four distant stretches at a time. Each stretch is then read strictly in order,
// which is how memory serves it best. Neighbouring rows took nearly twice as long.

template <class T, bool Shifted>
class Streams {
 public:
  Streams(const RowSource& source, SweepSpace& space)
      : source_(source),
        space_(space),
        columns_(source.rows.columns.columns),
        whole_(columns_ / kLanes * kLanes),
        first_(source.basis.first_slope()),
        row_stride_(source.rows.columns.row_stride),
        depth_(std::clamp<Index>(kRoundBytes / (columns_ * Index{sizeof(T)}), 1, kMostDepth)),
        shifts_(source.shifts() + first_),
        gradient_(space.by_column.data()),
        slopes_(gradient_ + round_up(columns_, kMaxLanes)) {}

  void sweep(LossFunction loss, const double* coefficients, Index begin, Index end,
             double* residuals) {
    const double* scales = source_.scales() + first_;
    const double intercept = coefficients != nullptr && first_ == 1 ? coefficients[0] : 0;
    space_.by_column.clear();
    for (Index c = 0; c < columns_ && coefficients != nullptr; ++c)
      slopes_[place_of(c)] = coefficients[first_ + c] * scales[c];
    RowLosses losses = RowLosses::of(source_, loss);
    // The stretches are equally long, so the last ones may start with rows of those before.
    const Index length = divide_up(end - begin, kCount);
    Round round;
    for (Index k = 0; k < kCount; ++k) {
      round.first[k] = std::min(begin + k * length, end - length);
      round.repeated[k] = begin + k * length - round.first[k];
    }
    for (round.done = 0; round.done < length; round.done += depth_) {
      round.depth = std::min(depth_, length - round.done);
      for (Index i = 0; i < round.depth && coefficients != nullptr; ++i)
        find_margins(rows_at(round, i), round.margins + i * kCount);
      if (coefficients == nullptr) std::ranges::fill(round.margins, 0);
      apply_loss(round, intercept, losses, residuals);
      for (Index i = 0; i < round.depth; ++i)
        add_gradient(rows_at(round, i), round.margins + i * kCount);
    }
    losses.save(source_, space_);
    for (Index c = 0; c < columns_; ++c)
      space_.lane_sums[(first_ + c) * kMaxLanes] += gradient_[place_of(c)] * scales[c];
  }

 private:
  static constexpr Index kCount = 4;
  static constexpr Index kMostDepth = 4;
  static constexpr Index kRoundBytes = 1600;  ///< Of each stretch. With more, memory idles.
  static constexpr Index kRound = kCount * kMostDepth;
  static constexpr Index kPerLine = std::max<Index>(kLanes, kCacheLine / sizeof(T));

  /// A few rows of each stretch, so that their losses overlap in the processor.
  struct Round {
    Index first[kCount]{};
    Index repeated[kCount]{};
    Index done = 0;
    Index depth = 0;
    double targets[kRound]{};
    double row_weights[kRound]{};
    double margins[kRound]{};  ///< And then w ℓ′.

    /// Calls visit(place, row, is_new) for each of its rows.
    template <class Visit>
    TALWEG_SHARED void for_each(Visit visit) const {
      for (Index i = 0; i < depth; ++i) {
        TALWEG_UNROLL
        for (Index k = 0; k < kCount; ++k)
          visit(i * kCount + k, first[k] + done + i, done + i >= repeated[k]);
      }
    }
  };
  using Rows = std::array<const T*, kCount>;

  /// The columns beyond the whole vectors are read in a vector that overlaps the last of those.
  Index place_of(Index column) const {
    return column < whole_ ? column : column + kLanes - (columns_ - whole_);
  }

  TALWEG_SHARED Rows rows_at(const Round& round, Index i) const {
    Rows rows;
    TALWEG_UNROLL
    for (Index k = 0; k < kCount; ++k)
      rows[k] = static_cast<const T*>(source_.rows.columns.data) +
                (round.first[k] + round.done + i) * row_stride_;
    return rows;
  }

  static TALWEG_SHARED Real centred(const T* from, Real shift) {
    return Shifted ? load_as_double(kTag, from) - shift : load_as_double(kTag, from);
  }

  TALWEG_SHARED void apply_loss(Round& round, double intercept, RowLosses& losses,
                                double* residuals) const {
    const RowBlock rows = source_.rows;
    const Index count = round.depth * kCount;
    for (Index k = 0; k < kCount; ++k) {
      const Index later = round.first[k] + round.done + 2 * kMaxLanes;
      if (!rows.target.empty()) __builtin_prefetch(rows.target.data() + later);
      if (!rows.weights.empty()) __builtin_prefetch(rows.weights.data() + later);
    }
    if (!rows.target.empty())
      round.for_each(
          [&](Index place, Index row, bool) { round.targets[place] = rows.target[row]; });
    if (!rows.offsets.empty())
      round.for_each([&](Index place, Index row, bool) {
        round.margins[place] += rows.offsets[row] * source_.basis.target_scale;
      });
    if (residuals != nullptr)
      round.for_each([&](Index place, Index row, bool) {
        residuals[row] = source_.reported(losses.loss.kind, round.margins[place] + intercept,
                                          round.targets[place]);
      });
    const bool unit = losses.loss.kind == Loss::squared && rows.weights.empty() &&
                      round.done >= kCount && count % kLanes == 0;
    if (!unit) {
      round.for_each([&](Index place, Index row, bool is_new) {
        round.row_weights[place] = is_new ? rows.weight(row) : 0;
      });
      std::fill(round.row_weights + count, round.row_weights + round_up(count, kLanes), 0);
    }
    for (Index k = 0; k < count; k += kLanes) {
      const Real margin = load(round.margins + k) + constant(intercept);
      const Real target = load(round.targets + k);
      store((unit ? losses.add_unit(margin, target)
                  : losses.add(margin, target, load(round.row_weights + k)))
                .slope,
            round.margins + k);
    }
  }

  TALWEG_SHARED void find_margins(const Rows from, double* margins) const {
    Real sums[kCount] = {};
    const auto add = [&](Index column, Index place) TALWEG_INLINE_LAMBDA {
      const Real shift = load(shifts_ + column);
      const Real slope = load(slopes_ + place);
      TALWEG_UNROLL
      for (Index k = 0; k < kCount; ++k)
        sums[k] = mul_add(centred(from[k] + column, shift), slope, sums[k]);
    };
    for (Index c = 0; c < whole_; c += kLanes) add(c, c);
    if (whole_ < columns_) add(columns_ - kLanes, whole_);
    sum_each(kTag, sums, margins);
  }

  TALWEG_SHARED void add_gradient(const Rows from, const double* row_slopes) const {
    const Streams copy = *this;  // Vector stores may alias anything whose address is known.
    Real slopes[kCount];
    TALWEG_UNROLL
    for (Index k = 0; k < kCount; ++k) slopes[k] = constant(row_slopes[k]);
    const auto add = [&](Index column, Index place) TALWEG_INLINE_LAMBDA {
      const Real shift = load(copy.shifts_ + column);
      Real sum = load(copy.gradient_ + place);
      TALWEG_UNROLL
      for (Index k = 0; k < kCount; ++k)
        sum = mul_add(centred(from[k] + column, shift), slopes[k], sum);
      store(sum, copy.gradient_ + place);
    };
    // These rows are in the cache, so memory is free to bring the next round's, if they will fit.
    constexpr Index kMostFetched = 32768 / sizeof(T);
    const Index ahead = copy.depth_ * copy.row_stride_;
    Index c = 0;
    for (; c + kPerLine <= copy.whole_ && copy.columns_ <= kMostFetched; c += kPerLine) {
      TALWEG_UNROLL
      for (Index k = 0; k < kCount; ++k) __builtin_prefetch(from[k] + c + ahead);
      TALWEG_UNROLL
      for (Index k = 0; k < kPerLine; k += kLanes) add(c + k, c + k);
    }
    for (; c < copy.whole_; c += kLanes) add(c, c);
    if (copy.whole_ < copy.columns_) add(copy.columns_ - kLanes, copy.whole_);
  }

  const RowSource& source_;
  SweepSpace& space_;
  Index columns_;
  Index whole_;
  Index first_;
  Index row_stride_;
  Index depth_;  ///< Rows of each stretch in a round.
  const double* shifts_;
  double* gradient_;
  double* slopes_;  ///< Times their terms' scales.
};

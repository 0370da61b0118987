// The per-row part of a pass. Included inside each Highway target.

/// Applies the loss to vectors of rows, and keeps the sums that involve no stored column.
struct RowLosses {
  LossFunction loss;
  Affine target_map;
  // NOLINTBEGIN(readability-redundant-member-init): some targets' vectors start unset.
  Real weight{};
  Real value{};
  Real absolute{};
  Real target_sum{};
  Real target_squares{};
  Real slope{};
  // NOLINTEND(readability-redundant-member-init)

  static TALWEG_SHARED RowLosses of(const RowSource& source, LossFunction loss) {
    return {loss, Affine::of(source.basis.target_scale, source.target_offset())};
  }

  TALWEG_SHARED LossTerms add(Real margin, Real raw_target, Real row_weight) {
    const Real target = select(row_weight > constant(0), target_map(raw_target), constant(0));
    return tally(weighted_loss(loss, margin, target, row_weight), target, row_weight * target,
                 row_weight);
  }

  /// For squared loss, and rows of weight 1.
  TALWEG_SHARED LossTerms add_unit(Real margin, Real raw_target) {
    const Real target = target_map(raw_target);
    return tally(SquaredLoss::at(margin, target), target, target, constant(1));
  }

  /// As RowSource::reported.
  TALWEG_SHARED Real reported(Real margin, Real raw_target) const {
    return loss.kind == Loss::squared ? margin - target_map(raw_target) : margin;
  }

  TALWEG_SHARED LossTerms tally(const LossTerms& terms, Real target, Real weighted_target,
                                Real row_weight) {
    weight = weight + row_weight;
    value = value + terms.value;
    absolute = absolute + magnitude(terms.slope);
    target_sum = target_sum + weighted_target;
    target_squares = mul_add(weighted_target, target, target_squares);
    slope = slope + terms.slope;
    return terms;
  }

  TALWEG_SHARED RowTotals totals() const {
    return {sum_lanes(weight), sum_lanes(value), sum_lanes(absolute), sum_lanes(target_sum),
            sum_lanes(target_squares)};
  }

  TALWEG_SHARED void save(const RowSource& source, SweepSpace& space) const {
    space.totals += totals();
    if (source.basis.intercept())
      store(load(space.lane_sums.data()) + slope, space.lane_sums.data());
  }
};

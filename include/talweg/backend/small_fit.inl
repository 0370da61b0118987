// Newton's method for one small group of rows in each lane of `Real`. Unguarded: see families.inl.
// It also needs square_root and slots.inl.

/// `Rows` has a `count`, and gives each row's weight, target, offset and term(j). A lane with fewer
/// rows has weights of 0. A fit is `proved` only if it is well conditioned, and its steps died out.
template <class Rows>
class SmallFit {
 public:
  TALWEG_SHARED SmallFit(const SmallProblem& problem, const Rows& rows, Slots slots)
      : problem_(problem), rows_(rows), slots_(slots) {}

  TALWEG_SHARED void run() const {
    constexpr int kMaxSteps = 20;
    constexpr double kTolerance = 1e-11;
    bool quadratic = false;
    bool of_residual = false;
    TALWEG_WITH_FAMILY(problem_.loss.kind, quadratic = F::kTraits.quadratic;
                       of_residual = F::kTraits.of_residual);
    start(of_residual);
    const Real offset = describe_terms();
    const Real floor = slots_[of_residual ? Place::kTargetSquares : Place::kWeight];
    Real stepping = constant(1);
    Real proved = constant(0);
    Real sound = constant(0);
    for (int steps = 0; steps < kMaxSteps && any(stepping > constant(0)); ++steps) {
      const bool with_hessian = steps == 0 || !quadratic;
      sum_rows(with_hessian);
      if (with_hessian) sound = is_sound(factorise(), offset);
      is_ridge() ? solve_by_factor() : descend_coordinates(floor);
      // Toward no optimum the gap closes too, but the steps stay long.
      const Real arrived =
          holds(constant(kTolerance * kTolerance) * (squared_length(coefficients()) + floor) >
                squared_length(step()));
      for (Index j = 0; j < size(); ++j)
        coefficients().set(
            j, coefficients()[j] + select(stepping > constant(0), step()[j], constant(0)));
      proved = mul_add(stepping * sound, arrived, proved);
      stepping = stepping * sound * (constant(1) - arrived);
    }
    // The loss of a nearly perfect fit has too few digits for standard errors.
    if (of_residual) proved = proved * holds(slots_[Place::kLoss] > constant(1e-10) * floor);
    slots_.set(Place::kProved, proved);
    slots_.set(Place::kPenalty, penalty());
  }

 private:
  using Place = SmallProblem::Place;

  template <class Test>
  static TALWEG_SHARED Real holds(Test test) {
    return select(test, constant(1), constant(0));
  }
  /// Of entry (i, j) of a lower triangle, stored by rows.
  static TALWEG_SHARED Index at(Index i, Index j) { return i * (i + 1) / 2 + j; }

  TALWEG_SHARED Index size() const { return problem_.size; }
  TALWEG_SHARED Index first_slope() const { return problem_.intercept ? 1 : 0; }
  TALWEG_SHARED bool is_ridge() const {
    return problem_.lambda == 0 || (problem_.p == 2 && problem_.l1_share == 0);
  }

  TALWEG_SHARED Slots centres() const { return slots_ + Place::kCentres; }
  TALWEG_SHARED Slots coefficients() const { return slots_ + problem_.coefficients(); }
  TALWEG_SHARED Slots room(Index k) const { return slots_ + (problem_.answer_size() + k * size()); }
  TALWEG_SHARED Slots scratch() const { return room(0); }
  TALWEG_SHARED Slots gradient() const { return room(1); }
  TALWEG_SHARED Slots step() const { return room(2); }
  TALWEG_SHARED Slots squares() const { return room(3); }  ///< Σ w (φ − centre)²
  TALWEG_SHARED Slots l1() const { return room(4); }       ///< With `lp`, as in TermPenalty.
  TALWEG_SHARED Slots lp() const { return room(5); }
  TALWEG_SHARED Slots hessian() const { return room(6); }
  /// L, with H = L Lᵀ. Its diagonal is stored inverted.
  TALWEG_SHARED Slots factor() const { return hessian() + at(size(), 0); }

  TALWEG_SHARED Real squared_length(Slots vector) const {
    Real sum = constant(0);
    for (Index j = 0; j < size(); ++j) sum = mul_add(vector[j] * vector[j], squares()[j], sum);
    return sum;
  }

  /// Finds the means, and starts the intercept near its best.
  TALWEG_SHARED void start(bool of_residual) const {
    for (Index k = 0; k < problem_.answer_size() + 6 * size(); ++k) slots_.set(k, constant(0));
    Real weight = constant(0);
    Real target = constant(0);
    Real offset = constant(0);
    for (Index i = 0; i < rows_.count; ++i) {
      const Real w = rows_.weight(i);
      weight = weight + w;
      target = mul_add(w, rows_.target(i), target);
      offset = mul_add(w, rows_.offset(i), offset);
      for (Index j = 1; j < size() && problem_.intercept; ++j)
        centres().add(j, w, rows_.term(i, j));
    }
    slots_.set(Place::kWeight, weight);
    if (!problem_.intercept) return;
    for (Index j = 1; j < size(); ++j) centres().set(j, centres()[j] / weight);
    if (of_residual) return slots_.set(Place::kTargetCentre, target / weight);
    // NOLINTNEXTLINE(bugprone-sizeof-expression): on a card, Real is a single double.
    double means[sizeof(Real) / sizeof(double)];
    store(target / weight, means);
    for (double& mean : means) TALWEG_WITH_FAMILY(problem_.loss.kind, mean = F::link(mean));
    coefficients().set(0, load(means) - offset / weight);
  }

  /// Finds the terms' spreads and penalties. Returns the largest square of an RMS over an SD, which
  /// is infinite if some spread is out of range.
  TALWEG_SHARED Real describe_terms() const {
    Real target_squares = constant(0);
    for (Index i = 0; i < rows_.count; ++i) {
      const Real w = rows_.weight(i);
      const Real target = rows_.target(i) - slots_[Place::kTargetCentre];
      target_squares = mul_add(w * target, target, target_squares);
      for (Index j = 0; j < size(); ++j) {
        const Real centred = rows_.term(i, j) - centres()[j];
        squares().add(j, w * centred, centred);
      }
    }
    slots_.set(Place::kTargetSquares, target_squares);
    const Real weight = slots_[Place::kWeight];
    const Real strength = constant(problem_.lambda) * (problem_.mean ? weight : constant(1));
    Real offset = constant(1);
    for (Index j = first_slope(); j < size(); ++j) {
      const Real variance = squares()[j] / weight;
      const Real ordinary = holds(variance > constant(1e-100)) * holds(variance < constant(1e100));
      offset = select(ordinary > constant(0),
                      larger(offset, centres()[j] * centres()[j] / variance), constant(HUGE_VAL));
      if (problem_.lambda == 0) continue;
      const Real square = problem_.standardize ? variance : constant(1);
      l1().set(j, strength * constant(problem_.l1_share) * square_root(square));
      lp().set(j, strength * constant(1 - problem_.l1_share) * power(square, problem_.p / 2));
    }
    return offset;
  }

  static TALWEG_SHARED Real power(Real base, double exponent) {
    if (exponent == 1) return base;
    return select(base > constant(0), exponential(constant(exponent) * logarithm(base)),
                  constant(0));
  }

  TALWEG_SHARED Real penalty() const {
    Real sum = constant(0);
    for (Index j = first_slope(); j < size() && problem_.lambda > 0; ++j) {
      const Real u = coefficients()[j];
      sum = sum + l1()[j] * magnitude(u) +
            lp()[j] * power(u * u, problem_.p / 2) / constant(problem_.p);
    }
    return sum;
  }

  TALWEG_SHARED void sum_rows(bool with_hessian) const {
    const Index count = size();
    const Slots terms = scratch();
    const Slots slopes = gradient();
    const Slots pairs = hessian();
    for (Index j = 0; j < count; ++j) slopes.set(j, constant(0));
    for (Index k = 0; k < at(count, 0) && with_hessian; ++k) pairs.set(k, constant(0));
    Real loss = constant(0);
    for (Index i = 0; i < rows_.count; ++i) {
      Real margin = rows_.offset(i);
      for (Index j = 0; j < count; ++j) {
        const Real centred = rows_.term(i, j) - centres()[j];
        terms.set(j, centred);
        margin = mul_add(centred, coefficients()[j], margin);
      }
      const LossTerms row = weighted_loss(
          problem_.loss, margin, rows_.target(i) - slots_[Place::kTargetCentre], rows_.weight(i));
      loss = loss + row.value;
      for (Index j = 0; j < count; ++j) slopes.add(j, row.slope, terms[j]);
      for (Index j = 0, pair = 0; j < count && with_hessian; ++j) {
        const Real curved = row.curvature * terms[j];
        for (Index k = 0; k <= j; ++k) pairs.add(pair++, curved, terms[k]);
      }
    }
    slots_.set(Place::kLoss, loss);
  }

  /// scratch ← L⁻¹ scratch, which is zero before `from`. Returns its squared length.
  TALWEG_SHARED Real substitute_forward(Index from) const {
    Real sum = constant(0);
    for (Index i = from; i < size(); ++i) {
      Real rest = scratch()[i];
      for (Index k = from; k < i; ++k) rest = rest - factor()[at(i, k)] * scratch()[k];
      rest = rest * factor()[at(i, i)];
      scratch().set(i, rest);
      sum = mul_add(rest, rest, sum);
    }
    return sum;
  }

  /// With any ridge. Also finds the variances, and returns the condition: the trace of the inverse,
  /// at a unit diagonal. That is NaN if the matrix is not positive definite.
  TALWEG_SHARED Real factorise() const {
    for (Index i = 0; i < size(); ++i) {
      for (Index j = 0; j <= i; ++j) {
        Real rest = hessian()[at(i, j)];
        if (i == j && problem_.p == 2) rest = rest + lp()[i];
        for (Index k = 0; k < j; ++k) rest = rest - factor()[at(i, k)] * factor()[at(j, k)];
        factor().set(at(i, j),
                     i == j ? constant(1) / square_root(rest) : rest * factor()[at(j, j)]);
      }
    }
    const Slots variances = slots_ + problem_.variances();
    Real condition = constant(0);
    for (Index j = 0; j < size(); ++j) {
      for (Index i = j; i < size(); ++i) scratch().set(i, constant(i == j ? 1 : 0));
      variances.set(j, substitute_forward(j));
      condition = mul_add(
          variances[j], hessian()[at(j, j)] + (problem_.p == 2 ? lp()[j] : constant(0)), condition);
    }
    if (!problem_.intercept) return condition;
    for (Index i = 0; i < size(); ++i) scratch().set(i, constant(i == 0 ? 1 : 0) - centres()[i]);
    variances.set(0, substitute_forward(0));
    return condition;
  }

  /// 1 if the rank is clear, and rounding leaves the coefficients 12 digits.
  TALWEG_SHARED Real is_sound(Real condition, Real squared_offset) const {
    constexpr double kMaxCondition = 4000;
    const Real growth = problem_.products ? condition * square_root(squared_offset) : condition;
    return holds(growth < constant(kMaxCondition)) *
           holds(condition * squared_offset < constant(problem_.max_offset * problem_.max_offset));
  }

  /// δ = −H⁻¹ g
  TALWEG_SHARED void solve_by_factor() const {
    for (Index j = 0; j < size(); ++j)
      scratch().set(j, constant(0) - mul_add(lp()[j], coefficients()[j], gradient()[j]));
    substitute_forward(0);
    for (Index i = size() - 1; i >= 0; --i) {
      Real rest = scratch()[i];
      for (Index k = i + 1; k < size(); ++k) rest = rest - factor()[at(k, i)] * step()[k];
      step().set(i, rest * factor()[at(i, i)]);
    }
  }

  /// δ minimises the loss's quadratic model plus the penalty, or nearly.
  TALWEG_SHARED void descend_coordinates(Real floor) const {
    constexpr int kMaxSweeps = 200;
    const Slots position = scratch();
    for (Index j = 0; j < size(); ++j) position.set(j, coefficients()[j]);
    for (int sweep = 0; sweep < kMaxSweeps; ++sweep) {
      Real moved = constant(0);
      for (Index j = 0; j < size(); ++j) {
        const Real inverse = constant(1) / hessian()[at(j, j)];
        const Real next = proximal_step(position[j] - gradient()[j] * inverse, l1()[j] * inverse,
                                        lp()[j] * inverse, problem_.p);
        const Real move = next - position[j];
        position.set(j, next);
        moved = mul_add(move * move, squares()[j], moved);
        for (Index k = 0; k < size(); ++k)
          gradient().add(k, move, hessian()[k < j ? at(j, k) : at(k, j)]);
      }
      if (!any(moved > constant(1e-29) * floor)) break;
    }
    for (Index j = 0; j < size(); ++j) step().set(j, position[j] - coefficients()[j]);
  }

  const SmallProblem& problem_;
  const Rows& rows_;
  Slots slots_;
};

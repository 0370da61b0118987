// One step of one run. Unguarded: see families.inl.
//
// A Team says how the coefficients are spread over lanes or threads. The caller visits first(),
// first() + stride(), …, and sum() gives every member the total of one value from each.

struct RunView {
  double* coefficients;
  const double* loss_gradient;
  const double* l1;
  const double* lp;
  Index count;
};

TALWEG_SHARED bool has_stop_rule(const StepRule& rule) {
  return rule.stop_gradient >= 0 || rule.stop_change >= 0;
}

TALWEG_SHARED Real with_ridge(Real loss_gradient, Real ridge, Real coefficient) {
  return mul_add(ridge, coefficient, loss_gradient);
}

/// w − step × gradient, rounded once.
TALWEG_SHARED Real descend(Real coefficient, Real gradient, Real negated_step) {
  return mul_add(negated_step, gradient, coefficient);
}

TALWEG_SHARED Real next_coefficient(const StepRule& rule, const RunView& run, Index j) {
  const Real coefficient = load(run.coefficients + j);
  const Real gradient = load(run.loss_gradient + j);
  const Real lp = load(run.lp + j);
  if (!rule.proximal)
    return descend(coefficient, with_ridge(gradient, lp, coefficient), constant(-rule.step));
  const Real step = constant(rule.step);
  return proximal_step(descend(coefficient, gradient, constant(-rule.step)),
                       step * load(run.l1 + j), step * lp, rule.p);
}

/// The norm of the gradient, or of the proximal step per unit of step size.
template <class Team>
TALWEG_SHARED double gradient_norm(const Team& team, const StepRule& rule, const RunView& run) {
  Real squares = constant(0);
  for (Index j = team.first(); j < run.count; j += team.stride()) {
    const Real coefficient = load(run.coefficients + j);
    const Real slope = rule.proximal
                           ? (coefficient - next_coefficient(rule, run, j)) / constant(rule.step)
                           : with_ridge(load(run.loss_gradient + j), load(run.lp + j), coefficient);
    squares = mul_add(slope, slope, squares);
  }
  return sqrt(team.sum(squares));
}

template <class Team>
TALWEG_SHARED double penalty_value(const Team& team, const StepRule& rule, const RunView& run) {
  Real sum = constant(0);
  for (Index j = team.first(); j < run.count; j += team.stride()) {
    const Real size = magnitude(load(run.coefficients + j));
    const Real power =
        exponential(constant(rule.p - 1) * logarithm(larger(size, constant(1e-300))));
    sum = mul_add(size, mul_add(load(run.lp + j), power / constant(rule.p), load(run.l1 + j)), sum);
  }
  return team.sum(sum);
}

/// How far a quadratic at the run's coefficients is above its value at the anchor.
template <class Team>
TALWEG_SHARED double rise_from_anchor(const Team& team, const RunView& run, const double* anchor,
                                      const double* anchor_gradient) {
  Real rise = constant(0);
  for (Index j = team.first(); j < run.count; j += team.stride()) {
    rise = mul_add(load(run.loss_gradient + j) + load(anchor_gradient + j),
                   load(run.coefficients + j) - load(anchor + j), rise);
  }
  return team.sum(rise) / 2;
}

/// Zeroes coefficients that have decayed close to the subnormal range, where arithmetic is slow.
/// Returns false if any coefficient has overflowed.
template <class Team>
TALWEG_SHARED bool settle(const Team& team, const RunView& run) {
  Real zero_if_finite = constant(0);
  for (Index j = team.first(); j < run.count; j += team.stride()) {
    const Real coefficient = load(run.coefficients + j);
    zero_if_finite = mul_add(coefficient, constant(0), zero_if_finite);
    store(select(magnitude(coefficient) < constant(1e-300), constant(0), coefficient),
          run.coefficients + j);
  }
  return team.sum(zero_if_finite) == 0;
}

/// Given the loss and its gradient at the run's coefficients, stops the run or steps it.
/// `loss` is read only if the rule has a `stop_change`.
template <class Team>
TALWEG_SHARED void take_step(const Team& team, const StepRule& rule, const RunView& run,
                             double loss, RunProgress& progress) {
  if (rule.stop_gradient >= 0 && gradient_norm(team, rule, run) <= rule.stop_gradient) {
    progress.state = RunState::small_gradient;
    return;
  }
  if (rule.stop_change >= 0) {
    const double now = rule.watches_objective ? loss + penalty_value(team, rule, run)
                       : loss < 0             ? 0
                                              : sqrt(loss);
    if (progress.steps > 0 && fabs(now - progress.watched) <= rule.stop_change) {
      progress.state = RunState::small_change;
      return;
    }
    progress.watched = now;
  }
  for (Index j = team.first(); j < run.count; j += team.stride()) {
    store(next_coefficient(rule, run, j), run.coefficients + j);
  }
  if (++progress.steps % kSettleInterval == 0 && !settle(team, run)) {
    progress.state = RunState::diverged;
  }
}

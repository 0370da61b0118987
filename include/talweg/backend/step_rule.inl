// One step of one run. Unguarded: see losses.inl.
//
// A Team says how the weights are spread over lanes or threads. The caller visits first(),
// first() + stride(), …, and sum() gives every member the total of one value from each.

struct RunView {
  double* weights;
  const double* loss_gradient;
  const double* l1;
  const double* lp;
  Index count;
};

TALWEG_SHARED bool has_stop_rule(const StepRule& rule) {
  return rule.stop_gradient >= 0 || rule.stop_change >= 0;
}

TALWEG_SHARED Real with_ridge(Real loss_gradient, Real ridge, Real weight) {
  return mul_add(ridge, weight, loss_gradient);
}

/// w − step × gradient, rounded once.
TALWEG_SHARED Real descend(Real weight, Real gradient, Real negated_step) {
  return mul_add(negated_step, gradient, weight);
}

TALWEG_SHARED Real next_weight(const StepRule& rule, const RunView& run, Index j) {
  const Real weight = load(run.weights + j);
  const Real gradient = load(run.loss_gradient + j);
  const Real lp = load(run.lp + j);
  if (!rule.proximal)
    return descend(weight, with_ridge(gradient, lp, weight), constant(-rule.step));
  const Real step = constant(rule.step);
  return proximal_step(descend(weight, gradient, constant(-rule.step)), step * load(run.l1 + j),
                       step * lp, rule.p);
}

/// The norm of the gradient, or of the proximal step per unit of step size.
template <class Team>
TALWEG_SHARED double gradient_norm(const Team& team, const StepRule& rule, const RunView& run) {
  Real squares = constant(0);
  for (Index j = team.first(); j < run.count; j += team.stride()) {
    const Real weight = load(run.weights + j);
    const Real slope = rule.proximal
                           ? (weight - next_weight(rule, run, j)) / constant(rule.step)
                           : with_ridge(load(run.loss_gradient + j), load(run.lp + j), weight);
    squares = mul_add(slope, slope, squares);
  }
  return sqrt(team.sum(squares));
}

template <class Team>
TALWEG_SHARED double penalty_value(const Team& team, const StepRule& rule, const RunView& run) {
  Real sum = constant(0);
  for (Index j = team.first(); j < run.count; j += team.stride()) {
    const Real size = magnitude(load(run.weights + j));
    const Real power =
        exponential(constant(rule.p - 1) * logarithm(larger(size, constant(1e-300))));
    sum = mul_add(size, mul_add(load(run.lp + j), power / constant(rule.p), load(run.l1 + j)), sum);
  }
  return team.sum(sum);
}

/// How far a quadratic at the run's weights is above its value at the anchor.
template <class Team>
TALWEG_SHARED double rise_from_anchor(const Team& team, const RunView& run, const double* anchor,
                                      const double* anchor_gradient) {
  Real rise = constant(0);
  for (Index j = team.first(); j < run.count; j += team.stride()) {
    rise = mul_add(load(run.loss_gradient + j) + load(anchor_gradient + j),
                   load(run.weights + j) - load(anchor + j), rise);
  }
  return team.sum(rise) / 2;
}

/// Zeroes weights that have decayed close to the subnormal range, where arithmetic is slow.
/// Returns false if any weight has overflowed.
template <class Team>
TALWEG_SHARED bool settle(const Team& team, const RunView& run) {
  Real zero_if_finite = constant(0);
  for (Index j = team.first(); j < run.count; j += team.stride()) {
    const Real weight = load(run.weights + j);
    zero_if_finite = mul_add(weight, constant(0), zero_if_finite);
    store(select(magnitude(weight) < constant(1e-300), constant(0), weight), run.weights + j);
  }
  return team.sum(zero_if_finite) == 0;
}

/// Given the loss and its gradient at the run's weights, stops the run or steps it.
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
    store(next_weight(rule, run, j), run.weights + j);
  }
  if (++progress.steps % kSettleInterval == 0 && !settle(team, run)) {
    progress.state = RunState::diverged;
  }
}

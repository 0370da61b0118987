// A multinomial's work on one row in each lane, with a slot for each label. Unguarded: see
// families.inl. It also needs slots.inl. multinomial.hpp says how probabilities are stored.

/// What a row adds to LabelTotals, before its weight.
struct LabelTerms {
  Real counted;  ///< 0 if the model gives its label no chance, having never seen it.
  Real deviance;
  Real correct;
  Real absolute;
  Real open;
  Real closed;
};

TALWEG_SHARED Real own_margin(Slots margins, Index labels, Real target) {
  Real own = constant(0);
  for (Index k = 0; k < labels; ++k)
    own = select(target == constant(static_cast<double>(k)), margins[k], own);
  return own;
}

/// Stores the probabilities, and replaces the margins by w ℓ′.
TALWEG_SHARED LabelTerms softmax(Slots margins, Slots stored, Index labels, Real target,
                                 Real weight) {
  constexpr double kLeastExponent = -345;  // So that no product of two probabilities is subnormal.
  const Real zero = constant(0);
  const Real one = constant(1);
  const Real own = own_margin(margins, labels, target);
  Real top = margins[0];
  Real likeliest = zero;
  for (Index k = 1; k < labels; ++k) {
    const auto higher = margins[k] > top;
    likeliest = select(higher, constant(static_cast<double>(k)), likeliest);
    top = select(higher, margins[k], top);
  }
  Real rest = zero;
  Real check = zero;  // Not zero if a margin overflowed.
  for (Index k = 0; k < labels; ++k) {
    const Real odds = exponential(larger(margins[k] - top, constant(kLeastExponent)));
    check = mul_add(margins[k], zero, check);
    margins.set(k, odds);
    rest = rest + select(likeliest == constant(static_cast<double>(k)), zero, odds);
  }
  const Real likely = one / (one + rest);
  Real absolute = zero;
  for (Index k = 0; k < labels; ++k) {
    const auto is_likeliest = likeliest == constant(static_cast<double>(k));
    const Real chance = margins[k] * likely;
    const Real less_one = select(is_likeliest, (zero - rest) * likely, chance - one);
    const Real slope = select(target == constant(static_cast<double>(k)), less_one, chance);
    stored.set(k, select(is_likeliest, less_one, chance));
    margins.set(k, weight * slope);
    absolute = absolute + magnitude(slope);
  }
  return {select(own == constant(kAbsentMargin), zero, one),
          constant(2) * (top - own + log_one_plus(rest)) + check,
          select(likeliest == target, one, zero),
          absolute,
          zero,
          zero};
}

/// Replaces changes v of the margins by w (diag(p) − p pᵀ) v. They are taken from the likeliest
/// label's, so that nothing cancels where that is almost certain.
TALWEG_SHARED void times_curvature(Slots changes, Slots stored, Index labels, Real weight) {
  const Real zero = constant(0);
  Real origin = zero;
  for (Index k = 0; k < labels; ++k) origin = select(stored[k] < zero, changes[k], origin);
  Real mean = zero;
  for (Index k = 0; k < labels; ++k) mean = mul_add(stored[k], changes[k] - origin, mean);
  for (Index k = 0; k < labels; ++k) {
    const Real chance = stored[k] + select(stored[k] < zero, constant(1), zero);
    changes.set(k, weight * chance * (changes[k] - origin - mean));
  }
}

TALWEG_SHARED LabelTerms label_row(LabelAsk ask, Slots margins, Slots stored, Index labels,
                                   Real target, Real weight) {
  if (ask == LabelAsk::probabilities || ask == LabelAsk::gradient)
    return softmax(margins, stored, labels, target, weight);
  const Real zero = constant(0);
  LabelTerms terms{constant(1), zero, zero, zero, zero, zero};
  if (ask == LabelAsk::product) times_curvature(margins, stored, labels, weight);
  if (ask != LabelAsk::extremes) return terms;
  // The loss keeps falling as the row's own label gains on any other.
  const Real own = own_margin(margins, labels, target);
  for (Index k = 0; k < labels; ++k) {
    const Real lead = select(margins[k] == constant(kAbsentMargin), zero, own - margins[k]);
    terms.open = larger(terms.open, lead);
    terms.closed = larger(terms.closed, zero - lead);
  }
  return terms;
}

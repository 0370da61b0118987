// Included inside each Highway target.

/// totals[k] = the sum of the lanes of sums[k]. Neighbours share their shuffles.
template <class Tag, class T>
HWY_INLINE void sum_each(Tag tag, const hn::Vec<Tag> (&sums)[4], T* totals) {
#if HWY_TARGET == HWY_SCALAR
  for (Index k = 0; k < 4; ++k) hn::StoreU(sums[k], tag, totals + k);
#else
  if constexpr (hn::MaxLanes(Tag()) * sizeof(T) > 16) {
    const hn::Half<Tag> half;
    hn::Vec<decltype(half)> folded[4];
    TALWEG_UNROLL
    for (Index k = 0; k < 4; ++k) {
      folded[k] = hn::LowerHalf(half, sums[k]) + hn::UpperHalf(half, sums[k]);
    }
    sum_each(half, folded, totals);
  } else {
    const auto first = hn::ConcatEven(tag, sums[1], sums[0]) + hn::ConcatOdd(tag, sums[1], sums[0]);
    const auto last = hn::ConcatEven(tag, sums[3], sums[2]) + hn::ConcatOdd(tag, sums[3], sums[2]);
    if constexpr (sizeof(T) == sizeof(double)) {
      hn::StoreU(first, tag, totals);
      hn::StoreU(last, tag, totals + 2);
    } else {
      hn::StoreU(hn::ConcatEven(tag, last, first) + hn::ConcatOdd(tag, last, first), tag, totals);
    }
  }
#endif
}

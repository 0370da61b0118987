// A tile of compressed rows. Included inside each Highway target, by sparse.cpp.

template <class Number>
class CompressedTile {
 public:
  CompressedTile(const SparsePass<Number>& pass, Index first, Index count,
                 SparseSpace<Number>& space)
      : pass_(pass),
        first_(first),
        count_(count),
        space_(space),
        skipped_(pass.compressed != nullptr ? 0 : pass.source.basis.first_slope()) {
    if (pass.compressed != nullptr) pass.compressed->make(first, count, space.lists);
  }

  void find_margins(Number* margins) const {
    start_at_offsets(pass_.source, first_, count_, margins);
    if (pass_.coefficients == nullptr) return;
    const Number intercept = skipped_ == 1 ? pass_.coefficients[0] : Number{};
    const Number* coefficients = pass_.coefficients + skipped_;
    for_each_row([&](Index i, const std::int32_t* terms, const auto* values, Index count)
                     TALWEG_INLINE_LAMBDA {
                       Number sums[2] = {margins[i] + intercept, Number{}};
                       Index k = 0;
                       for (; k + 4 <= count; k += 4) {
                         sums[0] += coefficients[terms[k]] * widened(values[k]) +
                                    coefficients[terms[k + 1]] * widened(values[k + 1]);
                         sums[1] += coefficients[terms[k + 2]] * widened(values[k + 2]) +
                                    coefficients[terms[k + 3]] * widened(values[k + 3]);
                       }
                       for (; k < count; ++k)
                         sums[0] += coefficients[terms[k]] * widened(values[k]);
                       margins[i] = sums[0] + sums[1];
                     });
  }

  void add_sums(const Number* slopes, const Number* curvatures) const {
    const Index size = std::ssize(space_.gradient);
    Number* second = space_.second.data();
    const SecondOrder order = pass_.second;
    for (Index i = 0; i < count_ && skipped_ == 1; ++i) {
      space_.gradient[0] += slopes[i];
      if (order != SecondOrder::none) second[0] += curvatures[i];
      if (order == SecondOrder::moments) second[size] += curvatures[i];
    }
    Number* gradient = space_.gradient.data() + skipped_;
    for_each_row([&](Index i, const std::int32_t* terms, const auto* values, Index count)
                     TALWEG_INLINE_LAMBDA {
                       const Number slope = slopes[i];
#pragma GCC unroll 4
                       for (Index k = 0; k < count; ++k)
                         gradient[terms[k]] += slope * widened(values[k]);
                       for (Index k = 0; k < count && order != SecondOrder::none; ++k) {
                         const Number weighted = curvatures[i] * widened(values[k]);
                         const Index j = terms[k] + skipped_;
                         if (order == SecondOrder::moments) {
                           second[j] += weighted;
                           second[size + j] += weighted * widened(values[k]);
                           continue;
                         }
                         if (skipped_ == 1) second[j * size] += weighted;
                         Number* column = second + j * size + skipped_;
                         for (Index m = 0; m <= k; ++m)
                           column[terms[m]] += weighted * widened(values[m]);
                       }
                     });
  }

 private:
  static TALWEG_SHARED double widened(double value) { return value; }
  static TALWEG_SHARED DoubleDouble widened(DoubleDouble value) { return value; }

  /// Calls visit(row in the tile, its terms, their values, their count).
  template <class Visit>
  TALWEG_SHARED void for_each_row(Visit visit) const {
    const auto over = [&](const Index* starts, const std::int32_t* terms,
                          const auto* values) TALWEG_INLINE_LAMBDA {
      for (Index i = 0; i < count_; ++i)
        visit(i, terms + starts[i], values + starts[i], starts[i + 1] - starts[i]);
    };
    const MatrixView& matrix = pass_.source.rows.columns;
    if (pass_.compressed != nullptr) {
      over(space_.lists.starts.data(), space_.lists.terms.data(), space_.lists.values.data());
    } else if (matrix.precision == Precision::float32) {
      over(matrix.row_starts + first_, matrix.places, static_cast<const float*>(matrix.data));
    } else {
      over(matrix.row_starts + first_, matrix.places, static_cast<const double*>(matrix.data));
    }
  }

  const SparsePass<Number>& pass_;
  Index first_;
  Index count_;
  SparseSpace<Number>& space_;
  Index skipped_;  ///< The intercept, if the rows are taken as they are stored, and so lack it.
};

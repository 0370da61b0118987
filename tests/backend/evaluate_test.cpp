#include <fmt/format.h>

#include <cmath>

#include "tests/backend/by_hand.hpp"
#include "tests/support/backends.hpp"

namespace talweg::test {
namespace {

/// A matrix in one of several layouts, with NaN in every gap and on both sides.
template <class T>
class Guarded {
 public:
  Guarded(const Sample& sample, Index row_stride, Index column_stride)
      : values_(sample.rows * row_stride + sample.columns * column_stride + 2 * kGuard, NAN) {
    view_ = MatrixView::by_rows(values_.data() + kGuard, sample.rows, sample.columns);
    view_.row_stride = row_stride;
    view_.column_stride = column_stride;
    for (Index i = 0; i < sample.rows; ++i) {
      for (Index j = 0; j < sample.columns; ++j) {
        values_[kGuard + i * row_stride + j * column_stride] = static_cast<T>(sample.view()(i, j));
      }
    }
  }

  const MatrixView& view() const { return view_; }

 private:
  static constexpr Index kGuard = 9;
  std::vector<T> values_;
  MatrixView view_;
};

Basis shifted(Basis basis) {
  for (Index j = basis.first_slope(); j < basis.size(); ++j) {
    basis.terms[j].shift = 0.3 * std::sin(j);
    basis.terms[j].scale = j % 2 == 0 ? 0.5 : 1;
  }
  basis.target_shift = 1.5;
  basis.target_scale = 0.25;
  return basis;
}

class Evaluate : public OnBackend {
 protected:
  void expect_sums(const RowBlock& rows, const Basis& basis, LossFunction loss = {}) const {
    const Vector weights = Random(1).normals(basis.size(), 1 / std::sqrt(basis.size()));
    const RoundedSums expected = sums_by_hand(rows, basis, loss, weights, true);
    const auto resident = backend_->load(rows);
    for (const Curvature kind : {kGram, Curvature{}}) {
      const RoundedSums sums = sums_on(*resident, basis, loss, weights, kind);
      EXPECT_NEAR(sums.loss, expected.loss, 1e-13 * expected.loss);
      EXPECT_LT(relative_error(sums.gradient, expected.gradient), 1e-13);
      EXPECT_LT(
          relative_error(sums.gram, kind.order == SecondOrder::none ? Vector() : expected.gram),
          1e-13);
    }
  }
};

TEST_P(Evaluate, MatchesValuesWorkedOnPaper) {
  const Vector x{1, 2, 3};
  const Vector y{2, 3, 7};
  const Basis basis{{{}, {kNone, 0}}};
  // The residuals at (1, 1) are (0, 0, −3).
  const RoundedSums sums = sums_on(*backend_->load({MatrixView::by_rows(x.data(), 3, 1), y, {}}),
                                   basis, {}, Vector{1, 1}, kGram);
  EXPECT_EQ(sums.loss, 4.5);
  EXPECT_EQ(sums.gradient, (Vector{-3, -9}));
  EXPECT_EQ(sums.gram, (Vector{3, 6, 6, 14}));
}

TEST_P(Evaluate, HoldsAtAwkwardShapes) {
  const std::vector<std::pair<Index, Index>> shapes{{1, 1},    {2, 0},    {33, 33},  {31, 7},
                                                    {65, 8},   {257, 16}, {100, 64}, {700, 3},
                                                    {35, 129}, {9, 255},  {41, 256}, {290, 401}};
  for (const auto& [rows, columns] : shapes) {
    SCOPED_TRACE(fmt::format("{} x {}", rows, columns));
    const Sample sample = Sample::random(rows, columns, 2);
    const Design design = sample.design(1, columns % 3 != 1);
    expect_sums(design.rows, shifted(design.terms));
  }
}

TEST_P(Evaluate, ReadsEveryLayoutAndPrecision) {
  const Sample sample = Sample::random(133, 11, 3);
  for (const int degree : {1, 2}) {
    const Basis basis = shifted(sample.design(degree).terms);
    for (const auto& [row_stride, column_stride] :
         {std::pair{11, 1}, {14, 1}, {1, 133}, {1, 140}, {25, 2}}) {
      SCOPED_TRACE(fmt::format("strides {}, {}", row_stride, column_stride));
      expect_sums({Guarded<double>(sample, row_stride, column_stride).view(), sample.y, {}}, basis);
      expect_sums({Guarded<float>(sample, row_stride, column_stride).view(), sample.y, {}}, basis);
    }
  }
}

TEST_P(Evaluate, HoldsOnBothSidesOfEachKernelsWidth) {
  for (const Index columns : {1, 2, 5, 12, 16, 17, 23}) {
    SCOPED_TRACE(columns);
    Sample sample = Sample::random(101, columns, 3);
    const Vector offsets = Random(4).normals(sample.rows);
    const Basis basis = shifted(sample.design().terms);
    for (const auto& [row_stride, column_stride] :
         {std::pair<Index, Index>{columns + 1, 1}, {1, 103}}) {
      const Guarded<float> single(sample, row_stride, column_stride);
      expect_sums({single.view(), sample.y, {}, offsets}, basis);
      expect_sums({single.view(), sample.y}, sample.design().terms, {Loss::huber, 0.7});
    }
  }
}

TEST_P(Evaluate, ScalesColumnsWhoseSumsWouldOverflow) {
  for (const Index columns : {3, 20}) {
    Sample sample = Sample::random(70, columns, 3);
    for (double& value : sample.x) value = std::ldexp(value, 1021);
    Basis basis = sample.design().terms;
    for (Term& term : std::span(basis.terms).subspan(1)) term.scale = std::ldexp(1, -1021);
    expect_sums(sample.design().rows, basis);
  }
}

TEST_P(Evaluate, ReadsFloat32AtAnyWidth) {
  const Sample wide = Sample::random(19, 300, 3);
  expect_sums({Guarded<float>(wide, 300, 1).view(), wide.y, {}}, shifted(wide.design().terms));
  const Sample narrow = Sample::curve();
  for (const int degree : {5, 20})
    expect_sums({Guarded<float>(narrow, 1, 1).view(), narrow.y, {}},
                shifted(narrow.design(degree).terms));
}

TEST_P(Evaluate, MakesPolynomialTerms) {
  const Sample sample = Sample::curve();
  for (const int degree : {2, 14, 15, 16, 31, 32, 40}) {
    for (const bool intercept : {true, false}) {
      SCOPED_TRACE(fmt::format("degree {}, intercept {}", degree, intercept));
      const Design design = sample.design(degree, intercept);
      expect_sums(design.rows, shifted(design.terms));
    }
  }
}

TEST_P(Evaluate, AddsUpManyChunksOfRows) {
  Sample sample = Sample::random(20'011, 9, 4);
  for (Index i = 0; i < sample.rows; ++i) sample.weights.push_back(static_cast<double>(i % 5));
  const Basis basis = shifted(sample.design().terms);
  expect_sums(sample.design().rows, basis);
  expect_sums({Guarded<double>(sample, 1, sample.rows).view(), sample.y, sample.weights}, basis);
}

TEST_P(Evaluate, IgnoresWhatRowsOfWeightZeroHold) {
  for (const auto& [columns, degree] : {std::pair{1, 9}, {3, 1}, {3, 3}, {300, 1}}) {
    Sample sample = Sample::random(45, columns, 5);
    sample.weights.assign(45, 0.7);
    sample.weights[17] = 0;
    sample.x[17 * sample.columns] = sample.y[17] = 1e200;
    const Design design = sample.design(degree);
    expect_sums(design.rows, shifted(design.terms));
  }
}

TEST_P(Evaluate, RoughGramKeepsItsDiagonalAndMeansExact) {
  for (const Index columns : {45, 390}) {
    const Sample sample = Sample::random(601, columns, 6);
    const Design design = sample.design();
    const Index size = columns + 1;
    const RoundedSums expected = sums_by_hand(design.rows, design.terms, {}, Vector(size), true);
    const RoundedSums sums =
        sums_on(*backend_->load(design.rows), design.terms, {}, Vector(size), kRoughGram);
    EXPECT_LT(relative_error(sums.gram, expected.gram), 1e-6);
    EXPECT_LT(relative_error(sums.gradient, expected.gradient), 1e-13);
    for (Index j = 0; j < size; ++j) {
      EXPECT_NEAR(sums.gram[j * size + j], expected.gram[j * size + j], 1e-11);
      EXPECT_NEAR(sums.gram[j], expected.gram[j], 1e-11);
    }
  }
}

TEST_P(Evaluate, RoughGramOfAPolynomialHasAtLeastFloat32sDigits) {
  const Sample sample = Sample::curve();
  for (const int degree : {13, 20, 40}) {
    for (const bool intercept : {true, false}) {
      const Design design = sample.design(degree, intercept);
      const Basis basis = shifted(design.terms);
      const Index size = basis.size();
      const Vector expected = sums_by_hand(design.rows, basis, {}, Vector(size), true).gram;
      const Vector gram =
          sums_on(*backend_->load(design.rows), basis, {}, Vector(size), kRoughGram).gram;
      for (Index k = 0; k < size * size; ++k) {
        const double size_of_entry =
            std::sqrt(expected[k / size * (size + 1)] * expected[k % size * (size + 1)]);
        ASSERT_NEAR(gram[k], expected[k], 1e-6 * size_of_entry) << degree;
      }
    }
  }
}

Sample labelled() {
  Sample sample = Sample::random(77, 5, 7);
  for (Index i = 0; i < sample.rows; ++i) {
    sample.y[i] = sample.y[i] > 3 ? 1 : 0;
    sample.weights.push_back(0.5 + static_cast<double>(i % 3));
  }
  return sample;
}

TEST_P(Evaluate, EachLossMatchesFiniteDifferences) {
  const Sample sample = labelled();
  const Vector offsets = Random(9).normals(sample.rows, 0.3);
  Design design = sample.design();
  design.rows.offsets = offsets;
  for (const LossFunction loss :
       {LossFunction{Loss::squared}, {Loss::huber, 0.7}, {Loss::logistic}, {Loss::poisson}}) {
    SCOPED_TRACE(name_of(loss.kind));
    expect_sums(design.rows, design.terms, loss);
    const auto resident = backend_->load(design.rows);
    const Vector weights = Random(8).normals(6, 0.4);
    const Vector gradient = sums_on(*resident, design.terms, loss, weights).gradient;
    for (std::size_t j = 0; j < weights.size(); ++j) {
      const auto loss_at = [&](double offset) {
        Vector moved = weights;
        moved[j] += offset;
        return sums_on(*resident, design.terms, loss, moved).loss;
      };
      EXPECT_NEAR((loss_at(1e-5) - loss_at(-1e-5)) / 2e-5, gradient[j], 1e-6);
    }
  }
}

TEST_P(Evaluate, LogisticLossSurvivesAnyMargin) {
  const Vector x{-1e6, -800, 800, 1e6};
  const Vector y{0, 1, 0, 1};
  const RoundedSums sums = sums_on(*backend_->load({MatrixView::by_rows(x.data(), 4, 1), y, {}}),
                                   {{{kNone, 0}}}, LossFunction{Loss::logistic}, Vector{1}, kGram);
  EXPECT_DOUBLE_EQ(sums.loss, 1600);
  EXPECT_DOUBLE_EQ(sums.gradient[0], 1600);
  EXPECT_NEAR(sums.gram[0], 0, 1e-280);
}

TALWEG_TEST_ON(Evaluate, every_backend());

}  // namespace
}  // namespace talweg::test

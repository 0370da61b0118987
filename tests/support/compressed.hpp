#pragma once

#include "tests/support/data.hpp"

namespace talweg::test {

/// A sample's predictors without their zeros. It borrows the sample's other numbers.
struct Compressed {
  explicit Compressed(const Sample& dense) : sample(dense) {
    for (Index i = 0; i < sample.rows; ++i) {
      for (std::int32_t j = 0; j < sample.columns; ++j) {
        if (sample.view()(i, j) == 0) continue;
        values.push_back(sample.view()(i, j));
        places.push_back(j);
      }
      starts.push_back(std::ssize(values));
    }
  }

  MatrixView view() const {
    return MatrixView::compressed_rows(values.data(), places.data(), starts.data(), sample.rows,
                                       sample.columns);
  }
  Design design(int degree = 1, bool intercept = true) const {
    return make_design(view(), sample.y, {degree, intercept, sample.weights});
  }

  const Sample& sample;
  Vector values;
  std::vector<std::int32_t> places;
  std::vector<Index> starts{0};
};

}  // namespace talweg::test

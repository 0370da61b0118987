#include <sys/mman.h>

#include <cstdlib>

#include "tests/backend/by_hand.hpp"
#include "tests/support/backends.hpp"
#include "tests/support/data.hpp"

namespace talweg::test {
namespace {

class LargeIndexes : public OnBackend {};

TEST_P(LargeIndexes, ReachElementsPastTwoToThe31) {
  if (GetParam() != "cpu" && !GetParam().starts_with("gpu") &&
      std::getenv("TALWEG_LONG_TESTS") == nullptr)
    GTEST_SKIP() << "it takes 9 GB and a few minutes, and TALWEG_LONG_TESTS is not set";
  constexpr Index kColumns = 250;
  constexpr Index kRows = (Index{1} << 31) / kColumns + 1000;
  constexpr Index kBytes = kRows * kColumns * sizeof(float);
  constexpr Index kUsed = 77;
  // Pages that are never written take no memory, and read as zeros.
  void* pages = mmap(nullptr, kBytes, PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  ASSERT_NE(pages, MAP_FAILED);
  const std::shared_ptr<float> x(static_cast<float*>(pages),
                                 [](float* start) { munmap(start, kBytes); });
  madvise(pages, kBytes, MADV_HUGEPAGE);
  Random random(1);
  std::generate_n(x.get() + (kRows - kUsed) * kColumns, kUsed * kColumns,
                  [&] { return static_cast<float>(random.normal()); });

  const RowBlock rows{MatrixView::by_rows(x.get(), kRows, kColumns)};
  Basis basis;
  for (Index j = 0; j < kColumns; ++j) basis.terms.push_back({kNone, j});
  const Vector weights = random.normals(kColumns);
  const RoundedSums expected =
      sums_by_hand(rows.slice(kRows - kUsed, kUsed), basis, {}, weights, false);
  const RoundedSums sums = sums_on(*backend_->load(rows), basis, {}, weights);
  EXPECT_LT(relative_error(sums.gradient, expected.gradient), 1e-14);
}

TALWEG_TEST_ON(LargeIndexes, main_backends());

}  // namespace
}  // namespace talweg::test

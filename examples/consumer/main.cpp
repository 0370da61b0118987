#include <iostream>
#include <talweg/talweg.hpp>

int main() {
  try {
    const std::vector<double> x{0, 1, 2, 3, 4};
    const std::vector<double> y{1, 6, 17, 34, 57};
    const auto predictors = talweg::MatrixView::by_rows(x.data(), std::ssize(x), 1);

    const talweg::Fit fit =
        talweg::fit(talweg::make_design(predictors, y, {.degree = 2, .names = {"x"}}));
    std::cout << talweg::summary(fit) << '\n' << talweg::summary(talweg::devices());
    return talweg::usable(fit.status) ? 0 : 1;
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 2;
  }
}

#pragma once

#include <array>
#include <cmath>

#include "talweg/loss.hpp"

namespace talweg {

/// What core must know of a loss, besides the maths in losses.inl.
struct LossFacts {
  std::string_view name;
  /// It depends only on η − y, so the target may be shifted and scaled.
  bool of_residual;
  double most_curvature;
  bool (*admits)(double target);
  std::string_view range;  ///< What `admits` asks for, in words.
  /// The side, +1 or −1, to which η can run off while the row's loss keeps falling. Else 0.
  int (*open_side)(double target);
  double (*mean)(double margin);  ///< The prediction.
};

inline const LossFacts& facts_of(Loss loss) {
  constexpr auto kFinite = [](double y) { return std::isfinite(y); };
  constexpr auto kClosed = [](double) { return 0; };
  constexpr auto kSame = [](double margin) { return margin; };
  static constexpr std::array<LossFacts, 4> kFacts{{
      {"squared", true, 1, kFinite, "finite", kClosed, kSame},
      {"huber", true, 1, kFinite, "finite", kClosed, kSame},
      {"logistic", false, 0.25, [](double y) { return y == 0 || y == 1; }, "0 or 1",
       [](double y) { return y == 1 ? 1 : -1; },
       [](double margin) { return 1 / (1 + std::exp(-margin)); }},
      {"poisson", false, HUGE_VAL, [](double y) { return y >= 0 && std::isfinite(y); }, "0 or more",
       [](double y) { return y == 0 ? -1 : 0; }, [](double margin) { return std::exp(margin); }},
  }};
  return kFacts.at(static_cast<std::size_t>(loss));
}

}  // namespace talweg

#pragma once

#include <optional>
#include <variant>

#include "talweg/backend/backend.hpp"
#include "talweg/backend/batch.hpp"
#include "talweg/ranks.hpp"

// What a GPU can say about some rows. Each claim has `recompute`, which the CPU calls for each
// slice of those rows, and `holds`, which then compares the two to within rounding.
namespace talweg {

/// The CPU's own sums at a claim's point, and how far rounding can move them.
class Reference {
 public:
  void recompute(const Point& point, ResidentRows& slice, bool has_offsets);
  /// Once all the slices are in.
  void finish(const Point& point, Ranks* ranks);

  /// Otherwise some value or square is not, and there is nothing to compare.
  bool finite() const;
  /// Of a sum over the rows, relative to the sizes of its parts.
  double relative_error(Arithmetic arithmetic = Arithmetic::float64) const;
  /// Of the margins, in the weighted 2-norm.
  double margin_error() const { return margin_error_; }
  /// The same, weighted by w ℓ″.
  double curved_margin_error() const { return curved_margin_error_; }
  double gradient_error(Index j) const;
  double rows() const { return static_cast<double>(rows_); }

  /// Of term j over the rows, weighted by w, and by w ℓ″.
  double norm(Index j) const { return std::sqrt(at_zero.term_squares[j].hi); }
  double curved_norm(Index j) const { return std::sqrt(here.term_squares[j].hi); }

  Sums at_zero;  ///< Of squared loss.
  Sums here;

 private:
  Index rows_ = 0;
  bool has_offsets_ = false;
  double margin_error_ = 0;
  double curved_margin_error_ = 0;
  double slope_error_ = 0;
};

struct CensusClaim {
  static constexpr const char* kQuantity = "the count of rows";
  Census claimed;
  Census found;

  void recompute(const Point& point, ResidentRows& slice, Index first_row);
  bool holds(const Point& point, const Reference& reference, Ranks* ranks) const;
};

/// The gradient, and the totals and moments if it has them.
struct SumsClaim {
  static constexpr const char* kQuantity = "the loss or its gradient";
  Sums claimed;
  Index fits = 1;  ///< Of which it is a combination.

  void recompute(const Point&, ResidentRows&, Index) {}
  bool holds(const Point& point, const Reference& reference, Ranks* ranks) const;
};

/// A product with the Hessian, or the sum of several.
struct ProductClaim {
  static constexpr const char* kQuantity = "the Gram matrix";
  Arithmetic arithmetic;
  ExtendedVector vector;
  std::vector<double> sizes;  ///< The sum of the vectors' absolute values.
  ExtendedVector claimed;
  Sums found;

  void recompute(const Point& point, ResidentRows& slice, Index first_row);
  bool holds(const Point& point, const Reference& reference, Ranks* ranks) const;
};

/// Σ w u φ, or the sum of several.
struct TransposedClaim {
  static constexpr const char* kQuantity = "a product with the rows";
  std::vector<double> by_row;
  std::vector<double> sizes;
  ExtendedVector claimed;
  Sums found;
  double squares = 0;  ///< Σ w sizes²

  void recompute(const Point& point, ResidentRows& slice, Index first_row);
  bool holds(const Point& point, const Reference& reference, Ranks* ranks) const;
};

/// uᵀ K u = ‖Zᵀ u‖², for a random u.
struct KernelClaim {
  static constexpr const char* kQuantity = "the rows' products";
  TermScaling scaling;
  Arithmetic arithmetic;
  std::vector<double> by_row;
  double claimed;
  Sums found;
  double total = 0;  ///< Σ u, over the used rows.

  void recompute(const Point& point, ResidentRows& slice, Index first_row);
  bool holds(const Point& point, const Reference& reference, Ranks* ranks) const;
};

enum class ByRow { margins, curvatures };

struct ByRowClaim {
  static constexpr const char* kQuantity = "a row's margin or weight";
  ByRow ask;
  std::vector<double> claimed;
  double squared_distance = 0;
  double squared_size = 0;

  void recompute(const Point& point, ResidentRows& slice, Index first_row);
  bool holds(const Point& point, const Reference& reference, Ranks* ranks) const;
};

struct ScoreClaim {
  static constexpr const char* kQuantity = "a held-out error";
  Score claimed;
  Score found;

  void recompute(const Point& point, ResidentRows& slice, Index first_row);
  bool holds(const Point& point, const Reference& reference, Ranks* ranks) const;
};

struct ExtremesClaim {
  static constexpr const char* kQuantity = "the largest margin";
  Extremes claimed;
  Extremes found;

  void recompute(const Point& point, ResidentRows& slice, Index first_row);
  bool holds(const Point& point, const Reference& reference, Ranks* ranks) const;
};

struct MedianClaim {
  static constexpr const char* kQuantity = "the median residual";
  MedianOf kind;
  double claimed;
  std::vector<double> weights{0, 0, 0};  ///< Clearly below it, clearly above it, and in all.

  void recompute(const Point& point, ResidentRows& slice, Index first_row);
  bool holds(const Point& point, const Reference& reference, Ranks* ranks) const;
};

struct LikelihoodClaim {
  static constexpr const char* kQuantity = "the likelihood";
  LikelihoodRule rule;
  Likelihood claimed;
  Likelihood found;

  void recompute(const Point& point, ResidentRows& slice, Index first_row);
  bool holds(const Point& point, const Reference& reference, Ranks* ranks) const;
};

/// The meat's product with a random vector.
struct MeatClaim {
  static constexpr const char* kQuantity = "the sums of the robust errors";
  MeatRule rule;
  std::vector<double> root;
  std::vector<double> vector;
  std::vector<double> norms;  ///< The roots of the meat's diagonal.
  Meat claimed;
  Meat found;

  void recompute(const Point& point, ResidentRows& slice, Index first_row);
  bool holds(const Point& point, const Reference& reference, Ranks* ranks) const;
};

struct ClusterClaim {
  static constexpr const char* kQuantity = "a cluster's sum";
  ClusterRange range;
  std::vector<double> claimed;
  std::vector<double> found = std::vector<double>(claimed.size());

  void recompute(const Point& point, ResidentRows& slice, Index first_row);
  bool holds(const Point& point, const Reference& reference, Ranks* ranks) const;
};

/// One plain step, from the point.
struct StepClaim {
  static constexpr const char* kQuantity = "a plain step";
  Run before;
  std::vector<double> claimed;

  void recompute(const Point&, ResidentRows&, Index) {}
  bool holds(const Point& point, const Reference& reference, Ranks* ranks) const;
};

/// One fit of a batch: its gradient and any totals, or else its score.
struct BatchFitClaim {
  static constexpr const char* kQuantity = "a fit of a batch";
  BatchFit fit;
  Index rows_before = 0;  ///< On lower ranks.
  BatchSums claimed;
  std::optional<BatchScore> claimed_score;
  std::vector<double> directions;  ///< With the next, the score's Leverages.
  std::vector<double> factors;
  BatchSums found;
  BatchScore found_score;

  void recompute(const Point& point, ResidentRows& slice, Index first_row);
  bool holds(const Point& point, const Reference& reference, Ranks* ranks) const;
};

/// Whether a step from `before` ends at `after`, given the gradient and each entry's rounding.
bool step_holds(Run before, std::span<const double> after, std::span<const double> gradient,
                std::span<const double> errors);

struct Claim {
  std::shared_ptr<const Selection> selection;  ///< Null for all rows.
  SavedPoint point;
  std::variant<CensusClaim, SumsClaim, ProductClaim, TransposedClaim, KernelClaim, ByRowClaim,
               ScoreClaim, ExtremesClaim, MedianClaim, LikelihoodClaim, MeatClaim, ClusterClaim,
               StepClaim, BatchFitClaim>
      content;

  template <class Content>
  bool is(const std::shared_ptr<const Selection>& rows) const {
    return selection == rows && std::holds_alternative<Content>(content);
  }
};

}  // namespace talweg

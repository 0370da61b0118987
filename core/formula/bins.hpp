#pragma once

#include "core/formula/expression.hpp"
#include "talweg/matrix_view.hpp"

namespace talweg {

/// The intervals of R's cut().
class Bins {
 public:
  /// Throws FormulaFault.
  explicit Bins(const Expression& call);

  /// Empty until they are learnt, if the call gave only a count.
  const std::vector<double>& breaks() const { return breaks_; }
  /// Divides the range evenly, and widens it by a thousandth at each end.
  void learn(double min, double max);
  /// Throws InputError if they do not suit the call.
  void set_breaks(std::vector<double> breaks);
  bool is_learnt() const { return learnt_; }

  Index size() const { return count_; }
  bool holds_low_end(Index bin) const { return !right_ || (closed_ && bin == 0); }
  bool holds_high_end(Index bin) const { return right_ || (closed_ && bin == count_ - 1); }
  /// Counted from 0, and NaN if it is in none.
  double bin_of(double x) const;
  /// Such as (0,10].
  std::vector<std::string> names() const;

 private:
  std::vector<double> breaks_;
  std::vector<std::string> labels_;
  Index count_ = 0;
  bool learnt_ = false;
  bool right_ = true;
  bool closed_ = false;
};

}  // namespace talweg

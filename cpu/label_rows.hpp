#pragma once

#include "cpu/batch_passes.hpp"

namespace talweg::cpu {

/// A multinomial's passes over borrowed rows.
class LabelRows final : public MultinomialRows {
 public:
  LabelRows(const Machine& machine, Usage& usage, const RowBlock& rows);

  /// Each row's in turn.
  std::vector<double> margins(const Point& point);

 private:
  LabelSums pass(LabelAsk ask, const Basis& basis, const ExtendedVector& coefficients,
                 Arithmetic arithmetic) override;
  ResidentRows& reweighted(const Reweighting& rule) override;

  LabelSums over_tiles(const Basis& basis, const ExtendedVector& coefficients,
                       Arithmetic arithmetic, bool multiplies, const LabelVisitor& visit);
  LabelTotals over_slopes(Index labels, const LabelVisitor& visit);

  const Machine& machine_;
  Usage& usage_;
  RowBlock rows_;
  Index stride_;  ///< Of the next two, which have a column for each label.
  Buffer<double> probabilities_;
  Buffer<double> slopes_;
  Buffer<double> weights_;  ///< With the next, of `derived_`.
  Buffer<double> target_;
  std::unique_ptr<ResidentRows> derived_;
};

}  // namespace talweg::cpu

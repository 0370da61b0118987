#pragma once

#include <mutex>

#include "core/batch/separate_fits.hpp"
#include "talweg/many_fits.hpp"

namespace talweg {

/// Gathers the fits of groups or targets into one result. Threads may record different members.
class SetBuilder {
 public:
  SetBuilder(const Design& design, const FitOptions& options, Index members);

  /// Fits a member's design. An error in its input leaves only that member with no answer.
  void fit_separately(Index member, const std::function<Design()>& design, Executor& executor,
                      const FitOptions& options);

  /// A member's row of one of the matrices.
  std::span<double> row(std::vector<double>& matrix, Index member) const {
    return std::span(matrix).subspan(member * design_.coefficient_count(),
                                     design_.coefficient_count());
  }
  /// The interval is the coefficient, which must be set, ± `critical` standard errors.
  void set_error(Index member, Index term, double standard_error, double critical);

  /// `plan` is that of the members that were not fitted separately.
  Fit finish(const std::string& plan, bool interrupted) &&;

  FitSet fits;
  ModelSet models;
  /// Why each member has no answer, or else its first warning.
  std::vector<std::string> remarks;

 private:
  void record(Index member, Fit fit);

  const Design& design_;
  const FitOptions& options_;
  std::mutex unseen_mutex_;
  enum class Route : char { together, separate, refused };
  std::vector<Route> routes_;
};

}  // namespace talweg

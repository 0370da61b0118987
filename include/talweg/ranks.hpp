#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "talweg/backend/double_double.hpp"

namespace talweg {

/// Processes that each hold a share of the rows. All must make the same calls in the same order.
class Ranks {
 public:
  virtual ~Ranks() = default;

  virtual int rank() const = 0;
  virtual int size() const = 0;
  /// The rank among those on this machine, and how many they are.
  virtual int local_rank() const = 0;
  virtual int local_size() const = 0;

  /// What each rank passed, in order of rank.
  virtual std::vector<std::string> gather(std::string_view bytes) = 0;
  /// Leaves every rank with the same sums.
  virtual void add(std::span<DoubleDouble> sums) = 0;
  /// Ends every rank. A rank that meets an error must call this, or the others wait for ever.
  virtual void abort(int exit_code) = 0;
};

/// Starts MPI, which ends with the result. Throws BackendError if this build or machine lacks it.
std::shared_ptr<Ranks> join_mpi();

}  // namespace talweg

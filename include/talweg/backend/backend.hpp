#pragma once

#include <algorithm>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "talweg/backend/rows.hpp"
#include "talweg/backend/run.hpp"

namespace talweg {

/// A GPU stores no term of a polynomial up to this long, but makes them in registers.
inline constexpr Index kLongestChain = 32;

/// Which Gram matrix `evaluate` should return.
enum class Gram {
  none,
  /// Good enough to precondition. The diagonal is still float64, and so is the intercept's row if
  /// the basis is linear.
  rough,
  full,
};

/// Sums over rows. They add across blocks.
struct Sums {
  double loss = 0;               ///< Σ w ℓ
  std::vector<double> gradient;  ///< Σ w ℓ′ φ
  std::vector<double> gram;      ///< Σ w ℓ″ φ φᵀ, both triangles
};

/// Copies the upper triangle of a column-major matrix to the lower.
template <class T>
void mirror_upper_triangle(std::vector<T>& matrix, Index size) {
  constexpr Index kBlock = 32;
  for (Index block = 0; block < size; block += kBlock) {
    for (Index j = block; j < size; ++j) {
      for (Index i = block; i < std::min(j, block + kBlock); ++i) {
        matrix[i * size + j] = matrix[j * size + i];
      }
    }
  }
}

/// Squared loss as a function of the weights alone: its gradient is gram × weights − moment.
struct Quadratic {
  std::vector<double> gram;
  std::vector<double> moment;
  /// A point near the optimum, with its gradient and loss. Expanding about it keeps the digits
  /// of the loss that expanding about zero would cancel.
  std::vector<double> anchor;
  std::vector<double> anchor_gradient;
  double anchor_loss = 0;

  Index size() const { return std::ssize(moment); }
};

/// A problem that a backend has loaded and keeps.
class Resident {
 public:
  virtual ~Resident() = default;

  /// Takes `steps` more steps of each running run, or fewer if its rule stops it.
  virtual void advance(std::span<Run> runs, Index steps) = 0;
};

class ResidentRows : public Resident {
 public:
  virtual Sums evaluate(std::span<const double> weights, Gram gram) = 0;
};

/// Rough rates, from which core estimates which backend will finish first.
struct Throughput {
  double multiply_adds = 0;   ///< In float64, each second, over the whole device.
  double memory_bytes = 0;    ///< Read each second.
  double upload_bytes = 0;    ///< Loaded each second. Zero if the rows are used in place.
  double step_seconds = 0;    ///< The least that one step of one run takes.
  double launch_seconds = 0;  ///< Added to each step that is spread over the whole device.
};

/// Throws BackendError on any fault. A resident must not outlive its backend or its rows.
class Backend {
 public:
  virtual ~Backend() = default;

  virtual std::string name() const = 0;
  /// The hardware, in words.
  virtual std::string device() const = 0;
  virtual Throughput throughput() const = 0;
  /// Memory that is free for loaded rows. Infinite if they are used in place.
  virtual double free_bytes() const = 0;

  virtual std::unique_ptr<ResidentRows> load(const RowBlock& rows, const Basis& basis,
                                             LossFunction loss) = 0;
  virtual std::unique_ptr<Resident> load(const Quadratic& quadratic) = 0;
};

}  // namespace talweg

#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "talweg/backend/batch.hpp"
#include "talweg/backend/level_gram.hpp"
#include "talweg/backend/reductions.hpp"
#include "talweg/backend/run.hpp"
#include "talweg/backend/small_fits.hpp"
#include "talweg/backend/sums.hpp"
#include "talweg/backend/uncertainty.hpp"

namespace talweg {

/// Stands for the target in a list of columns.
inline constexpr Index kTargetColumn = -2;

/// Some of the rows: those listed, in order, or else those on one side of a fold.
struct Selection {
  std::vector<Index> rows;
  int fold = 0;
  bool held_out = false;
};

/// The terms z = (φ − centre) × factor.
struct TermScaling {
  std::vector<double> centres;
  std::vector<double> factors;
};

/// A block of rows that a backend has loaded and keeps. Basis, loss and coefficients are arguments
/// of each call. It remembers the margins of the last point, so a second question about that point
/// reads no column.
class ResidentRows {
 public:
  virtual ~ResidentRows() = default;

  virtual Index rows() const = 0;
  /// Null if there are none. It may outlive this.
  virtual std::unique_ptr<ResidentRows> select(const Selection& selection) = 0;

  /// Of each of that many equal stretches of the rows.
  virtual std::vector<Census> census(const LossFunction& loss, Index stretches) = 0;
  /// For each column, of each stretch.
  virtual std::vector<Range> ranges(std::span<const Index> columns, Index stretches) = 0;
  /// For each of the rows, its values in those columns, and then its weight.
  virtual std::vector<double> gather(std::span<const Index> rows,
                                     std::span<const Index> columns) = 0;

  virtual Sums evaluate(const Point& point, Curvature curvature) = 0;
  /// H v as the gradient, vᵀ H v / 2 as the loss, and Σ w ℓ″ as the weight, with H the Gram matrix
  /// at the point.
  virtual Sums hessian_product(const Point& point, std::span<const DoubleDouble> vector) = 0;

  /// Of sparse rows. `border` lists, in order, the terms that are not levels.
  virtual LevelGram level_gram(const Point& point, std::span<const Index> border) = 0;

  virtual Score score(const Point& point) = 0;
  virtual Extremes extremes(const Point& point) = 0;
  virtual std::vector<std::uint64_t> histogram(const Point& point, const RadixDigit& digit) = 0;

  virtual Likelihood likelihood(const Point& point, LikelihoodRule rule) = 0;
  virtual Meat meat(const Point& point, const MeatRequest& request) = 0;
  /// Adds Σ w ℓ′ φ over each cluster's rows to its stretch of `sums`.
  virtual void add_cluster_scores(const Point& point, ClusterRange range,
                                  std::span<double> sums) = 0;
  /// Each row's w ℓ″ ‖R φ‖².
  virtual std::vector<double> leverages(const Point& point, InverseRoot root) = 0;

  /// Each row's, as Row has it. Only the dual form brings these and the next to the host.
  virtual std::vector<double> margins(const Point& point) = 0;
  /// Each row's w ℓ″.
  virtual std::vector<double> curvatures(const Point& point) = 0;
  /// Σ w u φ, given each row's u.
  virtual ExtendedVector transposed_product(const Basis& basis, std::span<const double> by_row,
                                            Arithmetic arithmetic) = 0;
  /// The rows' products with each other, Z Zᵀ, as the Gram matrix. Rows of weight 0 are zero.
  virtual Sums kernel(const Basis& basis, const TermScaling& scaling, Arithmetic arithmetic) = 0;

  // These three take dense rows.
  virtual BatchSums evaluate_batch(const Batch& batch) = 0;
  /// With leverages, squared loss's residuals are those of a fit that left their row out.
  virtual std::vector<BatchScore> score_batch(const Batch& batch, const Leverages& leverages) = 0;
  /// Each group's answer, as SmallProblem lays it out.
  virtual std::vector<double> fit_groups(const SmallFits& fits) = 0;

  /// Takes `steps` more steps of each running run, or fewer if its rule stops it.
  virtual void advance(const Basis& basis, LossFunction loss, std::span<Run> runs, Index steps) = 0;
};

/// Squared loss as a function of the coefficients alone: its gradient is gram × β − moment.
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

class ResidentQuadratic {
 public:
  virtual ~ResidentQuadratic() = default;

  /// As ResidentRows::advance.
  virtual void advance(std::span<Run> runs, Index steps) = 0;
};

/// Rough rates, from which core estimates which backend will finish first.
struct Throughput {
  double multiply_adds = 0;          ///< In float64, each second, over the whole device.
  double memory_bytes = 0;           ///< Read each second.
  double upload_bytes = 0;           ///< Loaded each second. Zero if the rows are used in place.
  double step_seconds = 0;           ///< The least that one step of one run takes.
  double launch_seconds = 0;         ///< Added to each step that is spread over the whole device.
  double gram_multiply_adds = 0;     ///< In products of float64 matrices.
  double float32_multiply_adds = 0;  ///< In products of float32 matrices.
  double start_seconds = 0;          ///< Still to be spent before any work.

  bool slow_float64() const { return float32_multiply_adds > 4 * gram_multiply_adds; }
};

/// What a backend has done since it was opened.
struct Usage {
  double rows_read = 0;  ///< A read of some of the columns counts as that share.
  Index bytes_uploaded = 0;

  void count_read(double rows, Index columns_read, Index columns) {
    rows_read += columns_read < columns
                     ? rows * static_cast<double>(columns_read) / static_cast<double>(columns)
                     : rows;
  }

  void count_read(double rows, const Basis& basis, Index columns) {
    const auto is_column = [](const Term& term) {
      return term.parent == kNone && term.column != kNone;
    };
    count_read(rows, std::ranges::count_if(basis.terms, is_column), columns);
  }
};

class Accelerator;

/// Throws BackendError on any fault. What it loads must not outlive it.
class Backend {
 public:
  virtual ~Backend() = default;

  virtual std::string name() const = 0;
  /// The hardware, in words.
  virtual std::string device() const = 0;
  virtual Throughput throughput() const = 0;
  /// Memory that is free for loaded rows. Infinite if they are borrowed, and used in place.
  virtual double free_bytes() const = 0;
  virtual Usage usage() const = 0;
  /// What only a GPU does. Null for the CPU.
  virtual Accelerator* accelerator() { return nullptr; }

  virtual std::unique_ptr<ResidentRows> load(const RowBlock& rows) = 0;
  virtual std::unique_ptr<ResidentQuadratic> load(const Quadratic& quadratic) = 0;
};

}  // namespace talweg

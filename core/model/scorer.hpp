#pragma once

#include <array>

#include "core/base/moments.hpp"
#include "talweg/backend/family.hpp"
#include "talweg/fit.hpp"

namespace talweg {

class Dataset;
struct Point;

/// Ranks the margins of two classes. It is exact up to 65,536 rows. Beyond, memory stays bounded,
/// and margins that share one of that many bins count as tied.
class Ranking {
 public:
  void add(double margin, bool positive, double weight);
  Ranking& operator+=(const Ranking& other);
  /// The area under the ROC curve, if there are both classes.
  std::optional<double> area(Ranks* ranks) const;

 private:
  struct Group {
    double margin = 0;
    std::array<double, 2> weights{};
  };

  std::vector<Group> groups_;
  bool binned_ = false;
  double centre_ = 0;
  double spread_ = 1;
};

/// Gathers the metrics of predictions, a block of rows at a time.
class Scorer {
 public:
  /// Without `all_metrics`, only `errors` may be asked for.
  Scorer(const LossFunction& loss, int threads, bool all_metrics = true)
      : loss_(loss), threads_(threads), all_metrics_(all_metrics) {}

  /// The accuracy is then of giving the label 1 above this probability.
  void set_threshold(double probability) { cut_ = std::log(probability / (1 - probability)); }

  /// `margins` are each row's η, in the data's units.
  void add(const RowBlock& rows, std::span<const double> margins);
  /// For rows that are on a card alone, or a multinomial's: from sums that are made there. The
  /// threshold must be a half.
  void add(Dataset& rows, const Point& point);
  Scorer& operator+=(const Scorer& other);

  /// Of each row's squared error, or deviance.
  Moments errors(Ranks* ranks) const { return merged(ranks, errors_); }
  std::vector<Metric> metrics(Ranks* ranks) const;

 private:
  void add_multinomial(const RowBlock& rows, std::span<const double> margins);
  void add_label(double margin, double label, double weight);

  LossFunction loss_;
  int threads_;
  bool all_metrics_;
  double cut_ = 0;
  Moments errors_;
  Moments targets_;
  double absolute_ = 0;
  double correct_ = 0;
  double positives_ = 0;
  bool proportions_ = false;
  std::vector<double> label_weights_ = std::vector<double>(loss_.labels);  ///< Of a multinomial.
  Ranking ranking_;
};

/// Throws InputError unless they are the model's columns, with any offset for each row.
void require_predictors(const Model& model, const MatrixView& columns,
                        std::span<const double> offsets);

/// Each row's η, or a multinomial's for each label, in the data's units.
std::vector<double> margins_of(const Model& model, const RowBlock& rows, int threads);

}  // namespace talweg

#pragma once

#include "talweg/fit.hpp"

namespace talweg {

/// For the mean, or for one new row.
enum class Interval { none, confidence, prediction };

struct PredictOptions {
  /// With one, each row has three numbers: its prediction, and the lower and upper ends.
  Interval interval = Interval::none;
  double level = 0.95;
  /// Undoes a logarithm or square root of the target, with Duan's smearing for the mean.
  bool original_units = false;
  std::optional<double> threshold;  ///< The probability above which the label is 1. It is 0.5.
  bool residuals = false;           ///< Gives the target less each prediction.
};

/// As `predict` in model.hpp. Throws InputError for an option that the model cannot serve.
std::vector<double> predict(const Model& model, const MatrixView& columns,
                            const PredictOptions& options, int threads = 0,
                            std::span<const double> offsets = {});

/// Applies a model to a table, or to one piece of it after another, finding columns by name.
class Predictor {
 public:
  /// Borrows the model. Zero threads means all. Unless it is `scored`, the target is left unread.
  explicit Predictor(const Model& model, int threads = 0, bool scored = true);
  /// Throws InputError for an option that the model cannot serve.
  Predictor(const Model& model, const PredictOptions& options, int threads = 0, bool scored = true);
  Predictor(const Predictor&) = delete;
  Predictor& operator=(const Predictor&) = delete;
  ~Predictor();

  /// Makes `options` read the model's columns, and only those, as they were read for the fit.
  void prepare(ReadOptions& options) const;

  /// One for each row, or for each of its targets, and NaN where a predictor is missing. Throws
  /// InputError for a missing column, a level that the model has not seen, or an undefined term.
  std::vector<double> predict(const Table& table);

  using PieceWork = std::function<PieceFinish(const Table&, std::vector<double> predictions)>;

  /// Streams a file of any size, with options from `prepare`. Several threads call `work` at once.
  /// It may see a piece twice, so leave lasting effects to what it returns.
  void predict_file(const std::string& path, const ReadOptions& options, const PieceWork& work);

  /// Over the rows so far that had a target. Empty if none had.
  std::vector<Metric> metrics() const;
  /// Those so far whose group has no fit that can predict them.
  Index rows_without_fit() const;
  /// Why there are no metrics, if the target is there but cannot be used.
  const std::string& target_fault() const;
  /// What to know of the rows so far, such as how many lay outside the training range.
  std::vector<std::string> notices() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace talweg

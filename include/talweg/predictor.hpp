#pragma once

#include "talweg/fit.hpp"

namespace talweg {

/// Applies a model to a table, or to one piece of it after another, finding columns by name.
class Predictor {
 public:
  /// Borrows the model. Zero threads means all. Unless it is `scored`, the target is left unread.
  explicit Predictor(const Model& model, int threads = 0, bool scored = true);
  Predictor(const Predictor&) = delete;
  Predictor& operator=(const Predictor&) = delete;
  ~Predictor();

  /// Makes `options` read the model's columns, and only those, as they were read for the fit.
  void prepare(ReadOptions& options) const;

  /// One for each row, and NaN where a predictor is missing. Throws InputError for a missing
  /// column, a level that the model has not seen, or an undefined term.
  std::vector<double> predict(const Table& table);

  using PieceWork = std::function<PieceFinish(const Table&, std::vector<double> predictions)>;

  /// Streams a file of any size, with options from `prepare`. Several threads call `work` at once.
  /// It may see a piece twice, so leave lasting effects to what it returns.
  void predict_file(const std::string& path, const ReadOptions& options, const PieceWork& work);

  /// Over the rows so far that had a target. Empty if none had.
  std::vector<Metric> metrics() const;
  /// Why there are no metrics, if the target is there but cannot be used.
  const std::string& target_fault() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace talweg

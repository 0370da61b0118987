#pragma once

#include <optional>

#include "talweg/backend/backend.hpp"
#include "talweg/device_array.hpp"

namespace talweg {

/// A borrowed matrix of any numbers on a card. Strides count elements.
struct DeviceNumbers {
  const void* data;
  Element element;
  Index rows;
  Index columns;
  Index row_stride;
  Index column_stride;
  void* stream = nullptr;  ///< As in MatrixView.
};

/// What a logistic model's 0 and 1 stand for.
struct LabelValues {
  double zero = 0;
  double one = 1;
};

/// What is made of each row's margin. Probabilities and their logarithms have a column for each
/// label.
enum class Prediction { margin, mean, probabilities, log_probabilities, label };

struct PredictionForm {
  Prediction kind = Prediction::mean;
  Element element = Element::float64;
  LabelValues labels;
  /// Empty unless the functions are a multinomial's margins: then what each label stands for.
  std::span<const double> classes;
};

/// A model's margin.
struct LinearFunction {
  Basis basis;
  ExtendedVector coefficients;
};

struct DevicePredictions {
  DeviceArray values;
  bool finite = true;  ///< Every margin was.
};

/// Rows of one label whose margins are about this one.
struct LabelWeight {
  double margin;
  double label;
  double weight;
};

/// What only a GPU's backend does. Any rows must be its own. Throws BackendError.
class Accelerator {
 public:
  /// Makes the context, and shows that the card runs this build's code. Until then, the backend has
  /// only read the card's attributes.
  virtual void start() = 0;
  /// Gives back the card's memory, and keeps the handles.
  virtual void rest() = 0;

  /// As `cholesky` in host_maths.hpp: the factor, or an empty vector if there is none. Unset if
  /// this card cannot take the matrix, or cuSOLVER is not installed.
  virtual std::optional<std::vector<double>> cholesky(std::span<const double> matrix,
                                                      Index size) = 0;

  /// Joins `count` stretches of `bytes`, which start `pitch` apart in either memory, once the
  /// stream's work is done. It allocates and launches nothing, so it works after most faults.
  virtual void copy_to_host(void* to, const void* from, Index bytes, Index pitch, Index count,
                            void* stream) = 0;
  /// By columns. With labels, it holds 0 and 1 in their place, and −1 in place of any other.
  virtual DeviceArray to_float64(const DeviceNumbers& numbers,
                                 std::optional<LabelValues> labels) = 0;

  /// For rows with no target. Each function has its own columns.
  virtual DevicePredictions predict(ResidentRows& rows, std::span<const LinearFunction> functions,
                                    Loss loss, const PredictionForm& form) = 0;
  /// The weights of each label in some thousands of bins of the margin, none of which spans zero.
  virtual std::vector<LabelWeight> bin_margins(ResidentRows& rows, const Point& point,
                                               double total_weight) = 0;

 protected:
  ~Accelerator() = default;
};

}  // namespace talweg

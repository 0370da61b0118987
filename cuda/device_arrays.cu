#include "cuda/device_arrays.cuh"

#include <utility>

#include "cuda/device_maths.cuh"

namespace talweg::gpu {
namespace {

// clang-format off
/// Runs a statement in which T is the element's type.
#define TALWEG_WITH_ELEMENT(element, ...)                                  \
  switch (element) {                                                       \
    case Element::float64: { using T = double;       __VA_ARGS__; break; } \
    case Element::float32: { using T = float;        __VA_ARGS__; break; } \
    case Element::int64:   { using T = std::int64_t; __VA_ARGS__; break; } \
    case Element::int32:   { using T = std::int32_t; __VA_ARGS__; break; } \
    case Element::int16:   { using T = std::int16_t; __VA_ARGS__; break; } \
    case Element::int8:    { using T = std::int8_t;  __VA_ARGS__; break; } \
    case Element::uint8:   { using T = std::uint8_t; __VA_ARGS__; break; } \
    case Element::boolean: { using T = bool;         __VA_ARGS__; break; } \
  }
// clang-format on

DeviceArray make_array(const Card& card, Element element, Index rows, Index columns) {
  Index bytes = 0;
  TALWEG_WITH_ELEMENT(element, bytes = std::max<Index>(rows * columns, 1) * Index{sizeof(T)});
  return {allocate(bytes), element, rows, columns, card.index};
}

__global__ void widen(DeviceNumbers from, bool labelled, LabelValues labels, double* to) {
  const Index at = thread_in_grid();
  if (at >= from.rows * from.columns) return;
  const Index place = at % from.rows * from.row_stride + at / from.rows * from.column_stride;
  double value = 0;
  TALWEG_WITH_ELEMENT(from.element,
                      value = static_cast<double>(static_cast<const T*>(from.data)[place]));
  to[at] = !labelled ? value : value == labels.one ? 1 : value == labels.zero ? 0 : -1;
}

TALWEG_DEVICE double predicted(double margin, Loss loss, const PredictionForm& form) {
  double mean = 0;
  switch (form.kind) {
    case Prediction::margin:
      return margin;
    case Prediction::label:
      return margin > 0 ? form.labels.one : form.labels.zero;
    case Prediction::log_probabilities:
      return -LogisticLoss::deviance(margin, 1, {}) / 2;
    case Prediction::mean:
    case Prediction::probabilities:
      TALWEG_WITH_FAMILY(loss, mean = F::mean(margin));
  }
  return mean;
}

/// Some neighbouring columns of an array.
struct Columns {
  void* array;
  Index stride;
  Index first;
  Index count;
};

/// Of two columns, the first is for the other label.
__global__ void write_predictions(RowMargins rows, double unit, double shift, Loss loss,
                                  PredictionForm form, Columns to, int* not_finite) {
  const Index row = thread_in_grid() / to.count;
  const Index column = thread_in_grid() % to.count;
  if (row >= rows.count) return;
  const double margin = rows.margins[row] * unit + shift;
  if (!(fabs(margin) < HUGE_VAL)) *not_finite = 1;
  const double value = predicted(column == to.count - 1 ? margin : -margin, loss, form);
  const Index at = row * to.stride + to.first + column;
  TALWEG_WITH_ELEMENT(form.element, static_cast<T*>(to.array)[at] = static_cast<T>(value));
}

/// From each row's margins, which stand together.
__global__ void write_label_predictions(const double* margins, Index rows, Index labels,
                                        Prediction kind, const double* classes, Element element,
                                        void* to) {
  const Index row = thread_in_grid();
  if (row >= rows) return;
  const double* own = margins + row * labels;
  const auto write = [&](Index at, double value) {
    TALWEG_WITH_ELEMENT(element, static_cast<T*>(to)[at] = static_cast<T>(value));
  };
  const Normaliser found = Normaliser::of(own, labels);
  if (kind == Prediction::label) return write(row, classes[found.likeliest]);
  for (Index k = 0; k < labels; ++k) {
    const double logged = found.log_probability(own[k]);
    write(row * labels + k, kind == Prediction::log_probabilities ? logged : exp(logged));
  }
}

/// Bins that are narrowest about the centre. Positive margins go one further up, which keeps the
/// order and parts the signs.
struct MarginBins {
  static constexpr Index kCount = 16384;
  static constexpr double kHalf = 0.5 * (kCount - 2);
  double centre;
  double spread;

  TALWEG_SHARED Index bin(double margin) const {
    const double place = (margin - centre) / (spread + fabs(margin - centre));
    return static_cast<Index>((place + 1) * kHalf) + (margin > 0 ? 1 : 0);
  }

  /// A margin that stands for the bin's.
  double margin(Index index) const {
    const bool positive = index > bin(0);
    const double middle = static_cast<double>(index) + (positive ? -0.5 : 0.5);
    const double place = std::min(middle, 2 * kHalf - 0.25) / kHalf - 1;
    const double found = centre + spread * place / (1 - std::abs(place));
    return positive ? std::max(found, std::numeric_limits<double>::min()) : std::min(found, 0.0);
  }
};

/// Weights are counted in fixed point, so that they add to the same total in any order.
__global__ void count_labels(RowMargins rows, MarginBins bins, double unit, std::uint64_t* counts) {
  const Index row = thread_in_grid();
  if (row >= rows.count) return;
  const double weight = rows.weights == nullptr ? 1 : rows.weights[row];
  if (!(weight > 0 && fabs(rows.margins[row]) < HUGE_VAL)) return;
  std::uint64_t* count = counts + 2 * bins.bin(rows.margins[row]) + (rows.target[row] == 1 ? 1 : 0);
  atomicAdd(reinterpret_cast<unsigned long long*>(count),
            static_cast<unsigned long long>(weight * unit));
}

__global__ void sample_margins(RowMargins rows, Index count, double* sample) {
  const Index at = thread_in_grid();
  if (at < count) sample[at] = rows.margins[at * rows.count / count];
}

}  // namespace

DeviceArray to_float64(Card& card, const DeviceNumbers& numbers,
                       std::optional<LabelValues> labels) {
  DeviceArray array = make_array(card, Element::float64, numbers.columns, numbers.rows);
  DeviceNumbers ready = numbers;
  check(cudaStreamSynchronize(static_cast<cudaStream_t>(std::exchange(ready.stream, nullptr))),
        "waiting for an array");
  launch_each(widen, numbers.rows * numbers.columns, ready, labels.has_value(),
              labels.value_or(LabelValues{}), static_cast<double*>(array.data.get()));
  check(cudaStreamSynchronize(nullptr), "converting an array");
  return array;
}

DevicePredictions predict(Card& card, ResidentRows& rows, std::span<const LinearFunction> functions,
                          Loss loss, const PredictionForm& form) {
  if (const Index labels = std::ssize(form.classes);
      labels > 0 && form.kind != Prediction::margin) {
    const DevicePredictions margins = predict(card, rows, functions, loss, {Prediction::margin});
    const DeviceArray array =
        make_array(card, form.element, rows.rows(), form.kind == Prediction::label ? 1 : labels);
    launch_each(write_label_predictions, array.rows,
                static_cast<const double*>(margins.values.data.get()), array.rows, labels,
                form.kind, card.upload(form.classes, card.workspace.arguments), form.element,
                array.data.get());
    check(cudaStreamSynchronize(nullptr), "predicting");
    return {array, margins.finite};
  }
  const Index width =
      form.kind == Prediction::probabilities || form.kind == Prediction::log_probabilities ? 2 : 1;
  const DeviceArray array =
      make_array(card, form.element, rows.rows(), width * std::ssize(functions));
  DeviceBuffer flag;
  int* not_finite = zeroed(flag.hold<int>(1), 1);
  Columns columns{array.data.get(), array.columns, 0, width};
  for (const auto& [basis, coefficients] : functions) {
    // With a target of zero, the residual is the margin.
    const RowMargins margins =
        margins_on_card(rows, {Basis{basis.terms, 0, basis.target_scale}, coefficients, {}});
    launch_each(write_predictions, array.rows * width, margins, 1 / basis.target_scale,
                basis.target_shift, loss, PredictionForm{form.kind, form.element, form.labels},
                columns, not_finite);
    columns.first += width;
  }
  return {array, download(not_finite, 1).front() == 0};
}

std::vector<LabelWeight> bin_margins(Card& card, const RowMargins& rows, double total_weight) {
  constexpr Index kSample = 1024;
  auto* sampled = card.workspace.results.hold<double>(kSample);
  launch_each(sample_margins, kSample, rows, kSample, sampled);
  std::vector<double> sample = download(sampled, kSample);
  std::erase_if(sample, [](double margin) { return !std::isfinite(margin); });
  sample.resize(std::max<std::size_t>(sample.size(), 1));
  std::ranges::sort(sample);
  const double spread = sample[sample.size() * 99 / 100] - sample[sample.size() / 100];
  const MarginBins bins{sample[sample.size() / 2], spread > 0 ? spread : 1};

  constexpr Index kCounts = 2 * MarginBins::kCount;
  const double unit = std::ldexp(1.0, 61 - std::ilogb(total_weight));
  std::uint64_t* counts = zeroed(card.workspace.results.hold<std::uint64_t>(kCounts), kCounts);
  launch_each(count_labels, rows.count, rows, bins, unit, counts);
  const std::vector<std::uint64_t> found = download(counts, kCounts);
  std::vector<LabelWeight> weights;
  for (Index k = 0; k < kCounts; ++k) {
    if (found[k] == 0) continue;
    weights.push_back(
        {bins.margin(k / 2), static_cast<double>(k % 2), static_cast<double>(found[k]) / unit});
  }
  return weights;
}

}  // namespace talweg::gpu

#include "core/dataset/dataset.hpp"
#include <utility>

#include <bit>
#include <limits>
#include <numeric>

#include "core/base/across_ranks.hpp"
#include "core/base/threads.hpp"
#include "core/dataset/backends.hpp"
#include "core/dataset/device_rows.hpp"
#include "core/dataset/validation.hpp"
#include "talweg/backend/host_maths.hpp"

namespace talweg {
namespace {

constexpr Index kAllRows = std::numeric_limits<Index>::max() / 2;

Design rows_of(const Design& design) {
  return {.rows = design.rows,
          .stream = design.stream,
          .terms = design.terms,
          .storage = design.storage};
}

/// A row number that came from a GPU is about to be used as an address.
Index row_within(const ResidentRows& part, Index row) {
  if (row < 0 || row >= part.rows()) throw BackendError("it named a row that does not exist");
  return row;
}

}  // namespace

Dataset::Dataset(Executor& executor, const Design& design, const LossFunction& loss, double share)
    : executor_(executor),
      root_(*this),
      design_(rows_of(design)),
      loss_(loss),
      share_(share),
      on_gpu_(on_any(ranks(), !executor.on_cpu())),
      slow_float64_(on_any(ranks(), executor.backend().throughput().slow_float64())),
      checked_(on_any(ranks(), executor.checks_answers())),
      verifier_(std::make_unique<Verifier>(executor, design_, share)),
      own_rows_(design.rows.columns.rows) {
  if (needs_no_census(design_, loss.kind)) {
    census_ = {own_rows_, own_rows_, 0, to_extended(static_cast<double>(own_rows_)), 1, 1};
  } else if (census().invalid_rows > 0) {
    require_valid_rows(design_, loss);
  }
}

Dataset::Dataset(Dataset& parent, Selection selection, bool checked)
    : executor_(parent.executor_),
      root_(parent.root_),
      parent_(&parent),
      design_{.stream = parent.design_.stream},
      loss_(parent.loss_),
      selection_(std::make_shared<Selection>(std::move(selection))),
      checked_(checked) {}

Design Dataset::host_design() const {
  if (parent_ == nullptr) return on_host(design_);
  if (parent_ != &root_) throw std::logic_error("a selection from a selection has no host design");
  return with_changed_blocks(
      root_.host_design(),
      [selection = selection_](RowBlock block, Index first, std::vector<double>& weights) {
        weights = selected_weights(block, first, *selection);
        block.weights = weights;
        return block;
      });
}

void Dataset::plan_parts() {
  const Backend& backend = executor_.backend();
  if (planned_for_ == &backend) return;
  kept_.clear();
  all_kept_ = false;
  slice_rows_ = rows_to_keep_ = kAllRows;
  if (parent_ != nullptr) {
    parent_->plan_parts();
    if (parent_->rows_to_keep_ < kAllRows) rows_to_keep_ = 0;
  } else if (const double free_bytes = backend.free_bytes(); std::isinf(free_bytes)) {
    design_ = on_host(design_);
    // The CPU borrows a block, and a streamed one does not last.
    if (design_.stream && !design_.storage) rows_to_keep_ = 0;
    // Loaded rows keep a multinomial's probabilities.
    constexpr Index kMaxProbabilities = Index{1} << 25;
    if (loss_.labels * design_.row_count() > kMaxProbabilities) {
      slice_rows_ = kMaxProbabilities / 8 / loss_.labels + 1;
      rows_to_keep_ = kMaxProbabilities / loss_.labels;
    }
  } else {
    // Beside its values, a row has a few numbers of its own, and as many again in a fold.
    constexpr double kRowOverhead = 112;
    const MatrixView& shape = design_.rows.columns;
    const auto terms = static_cast<double>(design_.terms.size());
    const double rows =
        static_cast<double>(design_.row_count()) / (ranks() == nullptr ? 1 : ranks()->size());
    // Sparse rows are kept by columns too. Many such terms have no Gram matrix, but many vectors.
    const double side = shape.sparse() ? std::min(terms, 5000.0) : terms;
    const double gram_bytes =
        16 * side * std::min(side, design_.stream ? side : rows) + 256 * (terms - side);
    const Index row_bytes = shape.on_device()
                                ? 0
                                : (shape.sparse() ? 32 * shape.row_entries() : shape.row_bytes()) +
                                      8 * design_.rows.targets.columns;
    const double room = (0.75 * free_bytes - gram_bytes) /
                        (static_cast<double>(row_bytes) + kRowOverhead + 32.0 * loss_.labels);
    if (room < rows) {
      slice_rows_ = static_cast<Index>(std::max(room / 8, 1024.0));
      rows_to_keep_ = static_cast<Index>(std::max(room, 0.0)) - slice_rows_;
    }
  }
  planned_for_ = &backend;
}

bool Dataset::in_one_part() {
  return !design_.stream && executor_.run([&] {
    plan_parts();
    return root_.slice_rows_ >= root_.own_rows_;
  });
}

void Dataset::for_each_part(const PartVisitor& visit) {
  plan_parts();
  Index passed = 0;
  for (const auto& part : kept_) visit(*part, std::exchange(passed, passed + part->rows()));
  if (all_kept_) return;

  const auto take = [&](std::unique_ptr<ResidentRows> part) {
    if (!part) return;
    visit(*part, std::exchange(passed, passed + part->rows()));
    if (passed <= rows_to_keep_) kept_.push_back(std::move(part));
  };
  if (parent_ != nullptr) {
    parent_->for_each_part(
        [&](ResidentRows& part, Index first) { take(select_from(part, first, *selection_)); });
  } else {
    const auto load = [&](RowBlock slice, Index first) {
      slice.lasting = !design_.stream || design_.storage;
      if (first >= passed) take(executor_.backend().load(slice));
    };
    design_.stream ? for_each_slice(design_, slice_rows_, load)
                   : for_each_slice(design_.rows, slice_rows_, load);
  }
  all_kept_ = passed <= rows_to_keep_;
  own_rows_ = passed;
}

template <class Result, class Visit>
Result Dataset::over_parts(Visit visit) {
  return executor_.run([&] {
    const Backend& backend = executor_.backend();
    const double before = backend.usage().rows_read;
    Result result{};
    for_each_part([&](ResidentRows& part, Index first) { visit(result, part, first); });
    executor_.count_passes(backend, root_.share_ * (backend.usage().rows_read - before) /
                                        static_cast<double>(std::max<Index>(root_.own_rows_, 1)));
    return result;
  });
}

void Dataset::visit_parts(const std::function<void()>& begin, const PartVisitor& visit) {
  begin();
  over_parts<bool>([&](bool& begun, ResidentRows& part, Index first) {
    if (!std::exchange(begun, true)) begin();
    visit(part, first);
  });
}

template <class Ask>
auto Dataset::ask_all(Ask ask) {
  using Result = std::invoke_result_t<Ask, ResidentRows&>;
  return merged(ranks(), over_parts<Result>([&](Result& total, ResidentRows& part, Index) {
                  total += ask(part);
                }));
}

template <class Ask>
std::vector<double> Dataset::join_all(Ask ask) {
  return joined(ranks(), over_parts<std::vector<double>>(
                             [&](std::vector<double>& all, ResidentRows& part, Index) {
                               const std::vector<double> own = ask(part);
                               all.insert(all.end(), own.begin(), own.end());
                             }));
}

const Census& Dataset::census() {
  if (census_) return *census_;
  census_ = ask_all([&](ResidentRows& part) { return part.census(loss_, 1)[0]; });
  if (checks()) verifier().note_census(selection_, loss_, *census_);
  return *census_;
}

SampledRows Dataset::sample(Index count, std::span<const Index> columns, Index edge_rows) {
  // Golden-ratio spacing does not fall in step with periodic data.
  constexpr double kGolden = 0.6180339887498949;
  const bool even =
      census().used_rows == census().rows && census().min_weight == census().max_weight;
  const Index width = std::ssize(columns);
  const auto sample_part = [&](ResidentRows& part) {
    const Index rows = part.rows();
    const Index share = std::min(rows, (count * rows + own_rows_ - 1) / own_rows_);
    std::vector<Index> picked(share == rows ? rows : 0);
    std::iota(picked.begin(), picked.end(), 0);
    std::vector<double> weights;
    for (Index k = 0; k < share && share < rows && even; ++k) {
      const double turns = 0.5 + kGolden * static_cast<double>(k);
      picked.push_back(static_cast<Index>((turns - std::floor(turns)) * static_cast<double>(rows)));
      weights.push_back(census_->max_weight * static_cast<double>(rows) /
                        static_cast<double>(share));
    }
    if (share < rows && !even) {
      for (const Census& stretch : part.census(loss_, share)) {
        if (stretch.used_rows == 0) continue;
        picked.push_back(row_within(part, stretch.heaviest));
        weights.push_back(stretch.total_weight());
      }
    }
    for (Index k = 0; k < std::min(edge_rows, rows - share); ++k)
      picked.insert(picked.end(), {k, rows - 1 - k});

    std::vector<double> entries = part.gather(picked, columns);
    auto kept = entries.begin();
    for (Index k = 0; k < std::ssize(picked); ++k) {
      const auto row = entries.begin() + k * (width + 1);
      if (k < std::ssize(weights)) row[width] = weights[k];
      if (!(row[width] > 0)) continue;
      kept = kept == row ? row + width + 1 : std::copy_n(row, width + 1, kept);
    }
    entries.erase(kept, entries.end());
    return entries;
  };
  return {width, join_all(sample_part)};
}

std::vector<std::vector<Range>> Dataset::ranges(std::span<const Index> columns, Index stretches) {
  census();
  const Index width = std::ssize(columns);
  const std::vector<Range> by_stretch = joined(
      ranks(), over_parts<std::vector<Range>>([&](auto& all, ResidentRows& part, Index) {
        const Index count = std::clamp<Index>(stretches * part.rows() / own_rows_, 1, part.rows());
        const std::vector<Range> own = part.ranges(columns, count);
        const Index first = stretches == 1 ? 0 : std::ssize(all);
        all.resize(first + count * width);
        for (Index k = 0; k < count * width; ++k)
          all[first + k % count * width + k / count] += own[k];
      }));
  std::vector<std::vector<Range>> by_column(width, std::vector<Range>(stretches == 1 ? 1 : 0));
  for (Index k = 0; k < std::ssize(by_stretch); ++k)
    (stretches == 1 ? by_column[k % width][0] : by_column[k % width].emplace_back()) +=
        by_stretch[k];
  return by_column;
}

std::optional<double> Dataset::value_at_extreme(const Point& point, Index column) {
  struct Farthest {
    double size = 0;
    double value = 0;

    Farthest& operator+=(const Farthest& other) {
      return other.size > size ? *this = other : *this;
    }
  };
  const Farthest found = ask_all([&](ResidentRows& part) {
    const Extremes extremes = part.extremes(point);
    if (!(extremes.closed > 0)) return Farthest{};
    return Farthest{extremes.closed, part.gather(std::array{row_within(part, extremes.farthest)},
                                                 std::array{column})[0]};
  });
  return found.size > 0 ? std::optional(found.value) : std::nullopt;
}

Sums Dataset::evaluate(const Point& point, Curvature curvature) {
  if (remembered_ && point.loss.kind == Loss::squared && !point.homogeneous &&
      point.arithmetic == Arithmetic::float64 && curvature.order != SecondOrder::none &&
      point.basis == remembered_->first &&
      std::ranges::all_of(point.coefficients,
                          [](DoubleDouble coefficient) { return coefficient.hi == 0; }))
    return remembered_->second;
  Sums sums = ask_all([&](ResidentRows& part) { return part.evaluate(point, curvature); });
  if (checks()) verifier().note_sums(selection_, point, sums, curvature.arithmetic);
  return sums;
}

std::vector<GramSums> Dataset::fold_grams(const Basis& basis, int folds, int threads) {
  const Point zero{basis, {}, {}};
  const auto sums_of = [&](ResidentRows& part) {
    std::vector<GramSums> own(folds);
    for (int fold = 0; fold < folds; ++fold) {
      if (const auto held_out = part.select({.fold = fold, .held_out = true}))
        own[fold] = {held_out->census(loss_, 1)[0], held_out->evaluate(zero, {SecondOrder::gram})};
    }
    return own;
  };
  std::vector<GramSums> all;
  const auto add = [&](std::vector<GramSums> own) {
    for (int fold = 0; fold < folds; ++fold) all[fold] += std::move(own[fold]);
  };
  // The CPU copies each fold's rows, which had best stay in its cache. With few terms, the copying
  // is most of the work, so each thread takes rows of its own.
  const auto add_slice = [&](const RowBlock& slice, Index) {
    constexpr Index kFewTerms = 32;
    constexpr Index kPiece = 16384;
    const Index rows = slice.columns.rows;
    if (basis.size() > kFewTerms || rows <= kPiece)
      return add(sums_of(*executor_.cpu().load(slice)));
    std::vector<std::vector<GramSums>> pieces((rows + kPiece - 1) / kPiece);
    for_each_index(std::ssize(pieces), threads, [&](Index k) {
      pieces[k] =
          sums_of(*open_cpu(1)->load(slice.slice(k * kPiece, std::min(kPiece, rows - k * kPiece))));
    });
    for (std::vector<GramSums>& piece : pieces) add(std::move(piece));
  };
  executor_.run([&] {
    all.assign(folds, {});
    Backend& backend = executor_.backend();
    if (executor_.on_cpu()) {
      for_each_slice(design_, cached_rows(design_), add_slice);
      return executor_.count_passes(backend, share_);
    }
    const double before = backend.usage().rows_read;
    for_each_part([&](ResidentRows& part, Index) { add(sums_of(part)); });
    executor_.count_passes(backend, share_ * (backend.usage().rows_read - before) /
                                        static_cast<double>(std::max<Index>(own_rows_, 1)));
  });
  for (int fold = 0; fold < folds; ++fold) {
    GramSums& part = all[fold];
    part = {merged(ranks(), part.census), merged(ranks(), std::move(part.sums))};
    if (!checks()) continue;
    const auto side = std::make_shared<const Selection>(Selection{.fold = fold, .held_out = true});
    verifier().note_census(side, loss_, part.census);
    verifier().note_sums(side, zero, part.sums, Arithmetic::float64);
  }
  verifier().end_fit(true);
  return all;
}

Sums Dataset::hessian_product(const Point& point, std::span<const DoubleDouble> vector) {
  Sums sums = ask_all([&](ResidentRows& part) { return part.hessian_product(point, vector); });
  if (checks()) verifier().note_product(selection_, point, vector, sums.gradient);
  return sums;
}

Score Dataset::score(const Point& point) {
  const Score score = ask_all([&](ResidentRows& part) { return part.score(point); });
  if (checks()) verifier().note_score(selection_, point, score);
  return score;
}

Extremes Dataset::extremes(const Point& point) {
  const Extremes extremes = ask_all([&](ResidentRows& part) { return part.extremes(point); });
  if (checks()) verifier().note_extremes(selection_, point, extremes);
  return extremes;
}

// The median's key is found a digit at a time.
double Dataset::median(const Point& point, MedianOf kind) {
  using Counts = std::vector<std::uint64_t>;
  const unsigned bits = census().rows > 50'000 ? 16 : 8;
  RadixDigit digit{kind, std::ldexp(1.0, 61 - std::ilogb(census().total_weight())), bits, 64, 0};
  std::uint64_t to_pass = 0;
  while (digit.shift > 0) {
    digit.shift -= bits;
    Counts counts = over_parts<Counts>([&](Counts& total, ResidentRows& part, Index) {
      Counts own = part.histogram(point, digit);
      std::ranges::transform(total, own, own.begin(), std::plus());
      total = std::move(own);
    });
    counts = joined(ranks(), std::move(counts));
    for (std::size_t k = digit.bins(); k < counts.size(); ++k)
      counts[k % digit.bins()] += counts[k];
    counts.resize(digit.bins());
    if (digit.shift + bits == 64) {
      // Just under half, so that weights which balance but for their rounding count as balancing.
      to_pass = std::reduce(counts.begin(), counts.end()) / 2;
      to_pass -= to_pass >> 40U;
      if (to_pass == 0) return 0;
    }
    std::uint64_t bin = 0;
    for (; bin + 1 < counts.size() && counts[bin] < to_pass; ++bin) to_pass -= counts[bin];
    digit.prefix |= bin << digit.shift;
  }
  const std::uint64_t key = digit.prefix;
  const auto value =
      std::bit_cast<double>(key >= RadixDigit::kSign ? key ^ RadixDigit::kSign : ~key);
  if (checks()) verifier().note_median(selection_, point, kind, value);
  return value;
}

std::vector<LabelWeight> Dataset::label_weights(const Point& point) {
  constexpr Index kMaxUnbinned = 65536;
  const Census& all = census();
  return over_parts<std::vector<LabelWeight>>([&](auto& found, ResidentRows& part, Index) {
    if (Accelerator* card = executor_.backend().accelerator(); card && all.rows > kMaxUnbinned)
      return found.append_range(card->bin_margins(part, point, all.total_weight()));
    std::vector<Index> rows(part.rows());
    std::iota(rows.begin(), rows.end(), 0);
    const std::vector<double> pairs = part.gather(rows, std::array{kTargetColumn});
    const std::vector<double> margins = part.margins(point);
    for (const Index i : rows) found.push_back({margins[i], pairs[2 * i], pairs[2 * i + 1]});
  });
}

Likelihood Dataset::likelihood(const Point& point, LikelihoodRule rule) {
  const Likelihood sums = ask_all([&](ResidentRows& part) { return part.likelihood(point, rule); });
  if (checks()) verifier().note_likelihood(selection_, point, rule, sums);
  return sums;
}

Meat Dataset::meat(const Point& point, const MeatRequest& request) {
  Meat meat = ask_all([&](ResidentRows& part) { return part.meat(point, request); });
  if (checks()) verifier().note_meat(selection_, point, request, meat);
  return meat;
}

std::vector<double> Dataset::cluster_scores(const Point& point, ClusterRange range) {
  const Index entries = range.count * point.basis.size();
  auto sums = over_parts<std::vector<double>>([&](auto& total, ResidentRows& part, Index) {
    total.resize(entries);
    part.add_cluster_scores(point, range, total);
  });
  sums.resize(entries);
  sums = added(ranks(), std::move(sums));
  if (checks()) verifier().note_cluster_scores(selection_, point, range, sums);
  return sums;
}

std::vector<double> Dataset::margins(const Point& point) {
  std::vector<double> values = join_all([&](ResidentRows& part) { return part.margins(point); });
  if (checks()) verifier().note_by_row(selection_, point, ByRow::margins, values);
  return values;
}

std::vector<double> Dataset::curvatures(const Point& point) {
  std::vector<double> values = join_all([&](ResidentRows& part) { return part.curvatures(point); });
  if (checks()) verifier().note_by_row(selection_, point, ByRow::curvatures, values);
  return values;
}

ExtendedVector Dataset::transposed_product(const Basis& basis, std::span<const double> by_row,
                                           Arithmetic arithmetic) {
  ExtendedVector product =
      over_parts<Sums>([&](Sums& total, ResidentRows& part, Index first) {
        total +=
            {{}, part.transposed_product(basis, by_row.subspan(first, part.rows()), arithmetic)};
      }).gradient;
  if (checks()) verifier().note_transposed_product(selection_, basis, by_row, product);
  return product;
}

Sums Dataset::kernel(const Basis& basis, const TermScaling& scaling, Arithmetic arithmetic) {
  const auto ask = [&](ResidentRows& part) { return part.kernel(basis, scaling, arithmetic); };
  if (in_one_part()) {
    Sums sums = ask_all(ask);
    if (checks()) verifier().note_kernel(selection_, basis, scaling, sums, arithmetic);
    return sums;
  }
  // Every row meets every other, so rows that do not fit the card are left to the CPU.
  const Design whole = on_host(root_.design_);
  std::unique_ptr<ResidentRows> rows = executor_.cpu().load(whole.rows);
  if (selection_) rows = rows->select(*selection_);
  executor_.count_passes(executor_.cpu(), root_.share_ * static_cast<double>(rows->rows()) /
                                              static_cast<double>(root_.own_rows_));
  return ask(*rows);
}

void Dataset::advance(const Basis& basis, LossFunction loss, std::span<Run> runs, Index steps) {
  if (in_one_part()) {
    const auto take = [&](Index count) {
      over_parts<bool>(
          [&](bool, ResidentRows& part, Index) { part.advance(basis, loss, runs, count); });
    };
    if (!checks() || executor_.on_cpu()) return take(steps);
    const std::vector<Run> start(runs.begin(), runs.end());
    if (steps > 1) take(steps - 1);
    const std::vector<Run> before(runs.begin(), runs.end());
    take(1);
    if (!executor_.on_cpu()) return verifier().note_step(selection_, basis, loss, before, runs);
    std::ranges::copy(start, runs.begin());  // It failed before it gave a step to check.
    return take(steps);
  }
  for (Index count = 0; count < steps; ++count) {
    for (Run& run : runs) {
      if (run.progress.state != RunState::running) continue;
      const Sums sums = evaluate({basis, to_extended(run.coefficients), loss});
      step_once(run, sums.totals.loss, to_double(sums.gradient));
    }
  }
}

void Dataset::visit_margins(const Point& point, const MarginVisitor& visit) {
  if (on_gpu_ || design_.stream) return verifier().verify(&point, visit);
  visit(design_.rows, margins(point));
}

}  // namespace talweg

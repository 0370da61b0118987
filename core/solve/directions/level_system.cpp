#include "core/solve/directions/level_system.hpp"

#include <Eigen/Core>
#include <bit>
#include <utility>

#include "core/base/threads.hpp"

namespace talweg {

/// Conjugate gradients on the rest, for several right-hand sides in one read of the links.
template <int Width>
class LevelSystem::Solve {
  using Block = Eigen::Array<double, Width, 1>;
  using Blocks = std::vector<Block>;

 public:
  Solve(LevelSystem& system, double* right, Index stride, Index width)
      : system_(system),
        right_(right),
        stride_(stride),
        width_(width),
        size_(std::ssize(system.rest_)),
        parts_(static_cast<Index>(std::bit_floor(static_cast<std::size_t>(
            std::clamp<Index>(system.links_.entries() / (8 * size_ + 100'000), 1, 16))))) {}

  bool run(Accuracy accuracy) {
    Block whole = Block::Zero();
    for (Index term = 0; term < std::ssize(system_.diagonal_); ++term) {
      if (system_.diagonal_[term] > 0) whole += load(term).square() / system_.diagonal_[term];
    }
    Blocks residual = sum_over_terms([&](Index term, Blocks& sums) {
      if (system_.eliminated(term))
        return spread(term, -system_.inverses_[term] * load(term), sums);
      sums[system_.places_[term]] += load(term);
    });
    const Block wanted = (accuracy.relative * accuracy.relative * whole)
                             .max(accuracy.rounding_squares)
                             .max(std::numeric_limits<double>::min());
    Blocks solution(size_, Block::Zero());
    const bool solved = iterate(solution, std::move(residual), wanted);
    for_each_term([&](Index term, Index) {
      store(term, system_.eliminated(term)
                      ? system_.inverses_[term] * (load(term) - collect(term, solution))
                      : Block(solution[system_.places_[term]]));
    });
    return solved;
  }

 private:
  Block load(Index term) const {
    Block block = Block::Zero();
    for (int k = 0; k < Width; ++k) block[k] = k < width_ ? right_[term * stride_ + k] : 0;
    return block;
  }
  void store(Index term, const Block& block) const {
    for (int k = 0; k < Width && k < width_; ++k) right_[term * stride_ + k] = block[k];
  }

  Block collect(Index term, const Blocks& values) const {
    Block sum = Block::Zero();
    for (const auto& [place, link] : system_.links_.row(term)) sum += link * values[place];
    return sum;
  }
  void spread(Index term, const Block& value, Blocks& sums) const {
    Block kept;  // In registers, where no store to the sums can reach it.
    kept = value;
    for (const auto& [place, link] : system_.links_.row(term)) sums[place] += link * kept;
  }

  /// Calls visit(term, part). The parts have about as many links each, whatever the threads.
  template <class Visit>
  void for_each_term(Visit visit) const {
    const SparseRows& links = system_.links_;
    const auto start = [&](Index part) {
      return part == parts_ ? links.rows() : links.row_at(links.entries() * part / parts_);
    };
    for_each_index(parts_, system_.problem_.threads(), [&](Index part) {
      for (Index term = start(part), end = start(part + 1); term < end; ++term) visit(term, part);
    });
  }

  template <class Add>
  Blocks sum_over_terms(Add add) const {
    std::vector<Blocks> sums(parts_, Blocks(size_, Block::Zero()));
    for_each_term([&](Index term, Index part) { add(term, sums[part]); });
    for (const Blocks& part : std::span(sums).subspan(1)) {
      for (Index k = 0; k < size_; ++k) sums[0][k] += part[k];
    }
    return std::move(sums[0]);
  }

  Blocks times(const Blocks& vector) const {
    return sum_over_terms([&](Index term, Blocks& sums) {
      const Block linked = collect(term, vector);
      if (system_.eliminated(term)) return spread(term, -system_.inverses_[term] * linked, sums);
      const Index place = system_.places_[term];
      sums[place] += system_.diagonal_[term] * vector[place] + linked;
      spread(term, vector[place], sums);
    });
  }

  Blocks preconditioned(Blocks residual) const {
    for (Index k = 0; k < size_; ++k) {
      const double inverse = system_.reduced_inverses_[k];
      residual[k] *= system_.factor_ && inverse > 0 ? 1 : inverse;
    }
    if (system_.factor_) system_.factor_->solve(residual);
    return residual;
  }

  Block dot(const Blocks& a, const Blocks& b) const {
    Block sum = Block::Zero();
    for (Index k = 0; k < size_; ++k) sum += a[k] * b[k];
    return sum;
  }

  Block squares(const Blocks& residual) const {
    Block sum = Block::Zero();
    for (Index k = 0; k < size_; ++k) {
      if (system_.reduced_inverses_[k] > 0)
        sum += residual[k].square() / system_.diagonal_[system_.rest_[k]];
    }
    return sum;
  }

  /// Whether a factor was made, because it costs less than the steps that seem to be left.
  bool buys_factor(Index steps, double first, double least) const {
    constexpr Index kFewSteps = 4;
    constexpr double kManySteps = 40;
    if (system_.factor_ || steps < kFewSteps) return false;
    const auto taken = static_cast<double>(steps);
    const double left = taken * std::log(least) / std::max(std::log(first / least), 1.0);
    return left > kManySteps && system_.try_factor(std::max(taken, left) * system_.step_cost());
  }

  bool iterate(Blocks& best, Blocks residual, const Block& wanted) const {
    // Rounding gives the residual a part that has no solution, and steps beyond that diverge.
    constexpr double kNearEnough = 1e6;
    Blocks solution = best;
    Blocks direction(size_, Block::Zero());
    Block earlier = Block::Zero();
    const double first = (squares(residual) / wanted).maxCoeff();
    double least = HUGE_VAL;
    for (Index steps = 0, improved = 0; system_.problem_.proceed(0); ++steps) {
      const Block left = squares(residual) / wanted;
      if (left.maxCoeff() < least) {
        least = left.maxCoeff();
        best = solution;
        improved = steps;
      }
      const Index patience = least <= kNearEnough ? 10 + steps / 10 : 1000 + size_;
      if (least <= 1 || !left.allFinite() || steps > improved + patience)
        return least <= kNearEnough;
      if (buys_factor(steps, first, least)) earlier = Block::Zero();

      const Blocks steepest = preconditioned(residual);
      const Block now = dot(residual, steepest);
      const Block kept = (earlier > 0).select(now / earlier, 0);
      for (Index k = 0; k < size_; ++k) direction[k] = steepest[k] + kept * direction[k];
      const Blocks product = times(direction);
      const Block curvature = dot(direction, product);
      const Block length = (left > 1 && curvature > 0).select(now / curvature, 0);
      earlier = (length > 0).select(now, 0);
      for (Index k = 0; k < size_; ++k) {
        solution[k] += length * direction[k];
        residual[k] -= length * product[k];
      }
    }
    return false;
  }

  LevelSystem& system_;
  double* right_;
  Index stride_;
  Index width_;
  Index size_;
  Index parts_;
};

LevelSystem::LevelSystem(const Problem& problem, Vector diagonal,
                         const std::vector<bool>& in_largest_group, std::vector<LevelPair> pairs)
    : problem_(problem),
      diagonal_(std::move(diagonal)),
      places_(diagonal_.size(), kNone),
      inverses_(diagonal_.size()) {
  const Index size = std::ssize(diagonal_);
  for (Index term = 0; term < size; ++term) {
    if (!std::isnormal(diagonal_[term])) {
      diagonal_[term] = 0;
    } else if (in_largest_group[term]) {
      inverses_[term] = 1 / diagonal_[term];
    } else {
      places_[term] = static_cast<std::int32_t>(rest_.size());
      rest_.push_back(term);
    }
  }
  for (auto& [first, second, value] : pairs) {
    if (eliminated(second)) std::swap(first, second);
    if (eliminated(second)) value = 0;
    second = places_[second];
  }
  links_ = {pairs, size, std::ssize(rest_)};
  pairs = {};

  for (const Index term : rest_) reduced_inverses_.push_back(diagonal_[term]);
  for (Index term = 0; term < size; ++term) {
    const auto count = static_cast<double>(links_.row(term).size());
    forming_cost_ += eliminated(term) ? count * count : count;
    for (const auto& [place, link] : links_.row(term))
      reduced_inverses_[place] -= link * (link * inverses_[term]);
  }
  constexpr double kSpanned = 1e-12;
  for (std::size_t k = 0; k < rest_.size(); ++k) {
    double& entry = reduced_inverses_[k];
    entry = entry > kSpanned * diagonal_[rest_[k]] ? 1 / entry : 0;
  }
  // Few links for each level are the sign of a chain, or of nesting.
  if (!rest_.empty() && forming_cost_ <= step_cost() + 1e6) try_factor(30 * step_cost() + 1e8);
}

double LevelSystem::step_cost() const {
  return static_cast<double>(6 * links_.entries() + 10 * std::ssize(rest_));
}

bool LevelSystem::solve(double* right, Index stride, Index width, Accuracy accuracy) {
  constexpr int kTogether = 6;
  if (width == 1) return Solve<1>(*this, right, stride, 1).run(accuracy);
  for (Index first = 0; first < width; first += kTogether) {
    if (!Solve<kTogether>(*this, right + first, stride, std::min<Index>(kTogether, width - first))
             .run(accuracy))
      return false;
  }
  return true;
}

bool LevelSystem::try_factor(double budget) {
  // An entry of the matrix costs about ten multiply-adds to form and to order.
  if (budget < 4 * last_budget_ || budget < 10 * forming_cost_) return false;
  last_budget_ = budget;
  Vector sizes;
  sizes.reserve(rest_.size());
  for (const Index term : rest_) sizes.push_back(diagonal_[term]);
  factor_ = SparseFactor::of(reduced_matrix(), sizes, budget, [&] { return problem_.proceed(0); });
  return factor_.has_value();
}

/// The Schur complement of the largest group. A level that this group spans has an empty row.
SparseRows LevelSystem::reduced_matrix() const {
  const Index size = std::ssize(rest_);
  std::vector<LevelPair> turned = links_.pairs();
  for (LevelPair& pair : turned) std::swap(pair.first, pair.second);
  const SparseRows linked_terms(turned, size, links_.rows());
  turned = {};

  SparseRows matrix;
  Vector sums(size);
  std::vector<Index> last_rows(size, kNone);
  std::vector<Index> columns;
  for (Index k = 0; k < size; ++k) {
    const auto add = [&](Index column, double value) {
      if (std::exchange(last_rows[column], k) != k) columns.push_back(column);
      sums[column] += value;
    };
    add(k, diagonal_[rest_[k]]);
    for (const auto& [place, link] : links_.row(rest_[k])) add(place, link);
    for (const auto& [term, link] : linked_terms.row(k)) {
      if (!eliminated(term)) {
        add(places_[term], link);
        continue;
      }
      for (const auto& [place, other] : links_.row(term))
        add(place, -link * inverses_[term] * other);
    }
    for (const Index column : columns) {
      const bool kept = reduced_inverses_[k] > 0 && reduced_inverses_[column] > 0;
      if (kept || column == k) matrix.add(column, kept ? sums[column] : 0);
      sums[column] = 0;
    }
    matrix.end_row();
    columns.clear();
  }
  return matrix;
}

std::vector<Index> LevelSystem::dependent() const {
  std::vector<Index> terms;
  if (factor_) {
    for (const Index place : factor_->dependent()) terms.push_back(rest_[place]);
    return terms;
  }
  for (std::size_t k = 0; k < rest_.size(); ++k) {
    if (reduced_inverses_[k] == 0) terms.push_back(rest_[k]);
  }
  return terms;
}

}  // namespace talweg

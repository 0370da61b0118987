#pragma once

#include <map>
#include <optional>

#include "talweg/backend/backend.hpp"

// A multinomial gives each row a margin for each label, and ℓ = log Σ exp(ηₖ) − η of its own label.
// Its gradient is two matrix products, and all its other sums are squared loss's over the same
// rows, with weights or targets made from their probabilities. So a backend needs only those two
// things.
namespace talweg {

/// What a pass makes of each row's margins.
enum class LabelAsk { probabilities, gradient, product, extremes };

struct LabelTotals {
  Score score;
  double absolute = 0;  ///< Σ w |ℓ′|
  Extremes extremes;

  TALWEG_SHARED LabelTotals& operator+=(const LabelTotals& other) {
    score += other.score;
    absolute += other.absolute;
    extremes += other.extremes;
    return *this;
  }
};

struct LabelSums {
  LabelTotals totals;
  /// Of a gradient or a product, a column for each label. A pass may leave it empty, and keep each
  /// row's slopes for Reweighting::slope.
  std::vector<double> matrix;
};

/// A weight and a target for each row. Probabilities are stored less 1 for a row's likeliest label,
/// which keeps the digits of one that is almost certain.
struct Reweighting {
  enum Kind {
    plain,
    slope,      ///< The gradient at zero is Σ φ × the slope that the last pass kept.
    residual,   ///< It is Σ w (p − y) φ.
    curvature,  ///< The weight is w p (1 − p), or for two labels, w p p′.
    positive,   ///< It is that part of w² (p − y)(p′ − y′), and the next is the other part's size.
    negative,
  };
  Kind kind = plain;
  int label = 0;
  int other = 0;
  bool counts = false;  ///< As in MeatRule.

  struct Result {
    double weight = 0;
    double target = 0;
  };

  /// Each label's probability, or slope, is `stride` after the last's.
  TALWEG_SHARED Result of(double weight, double target, const double* stored, Index stride) const {
    if (!(weight > 0)) return {};
    if (kind == plain) return {weight};
    const double first = stored[label * stride];
    const double second = stored[other * stride];
    if (kind == slope) return {1, -first};
    if (kind == curvature)
      return {weight * less(first, 0) * (label == other ? -less(first, 1) : less(second, 0))};
    const double excess = less(first, target == label ? 1 : 0);
    if (kind == residual) return {weight, -excess};
    const double product =
        (counts ? 1 : weight) * excess * (weight * less(second, target == other ? 1 : 0));
    return {fmax(kind == positive ? product : -product, 0.0)};
  }

 private:
  /// The probability less 0 or 1.
  static TALWEG_SHARED double less(double stored, double whole) {
    return stored + ((stored < 0 ? 1 : 0) - whole);
  }
};

/// The different terms among some of a stacked basis's.
class SharedTerms {
 public:
  SharedTerms() = default;
  explicit SharedTerms(const Basis& stacked) { add(stacked, 0, stacked.size()); }

  /// Terms [first, last), which include their parents.
  void add(const Basis& stacked, Index first, Index last) {
    const Index shift = std::ssize(places) - first;
    for (Index j = first; j < last; ++j) {
      Term term = stacked.terms[j];
      if (term.parent != kNone) term.parent = places[term.parent + shift];
      Index place = places.empty() ? 0 : places.back() + 1;  // Most labels have the same terms.
      if (place >= basis.size() || basis.terms[place] != term)
        place = known_.emplace(std::pair(term.parent, term.column), basis.size()).first->second;
      if (place == basis.size()) basis.terms.push_back(term);
      places.push_back(place);
      sources.push_back(j);
    }
  }

  Basis basis;
  std::vector<Index> sources;  ///< The stacked terms that were added.
  std::vector<Index> places;   ///< Of each in `basis`.

 private:
  std::map<std::pair<Index, Index>, Index> known_;
};

/// Answers ResidentRows' questions about a stacked basis.
class MultinomialRows {
 public:
  virtual ~MultinomialRows() = default;

  /// Squared loss, which must be at zero, takes each label's terms apart from the others'.
  Sums evaluate(const Point& point, Curvature curvature) {
    const bool balanced =
        point.arithmetic == Arithmetic::double_double &&
        point.basis.size() == SharedTerms(point.basis).basis.size() * point.loss.labels;
    Sums sums;
    if (point.loss.labels > 0) {
      sums.gradient = stacked_pass(LabelAsk::gradient, point, point.coefficients);
      if (balanced) balance_gradient(sums.gradient, point.loss.labels);
      sums.totals = {totals_.score.weight, totals_.score.deviance / 2, totals_.absolute};
    } else {
      const SharedTerms shared(point.basis);
      const Sums own = reweighted({}).evaluate({shared.basis, {}, {}, point.arithmetic}, {});
      sums.totals = own.totals;
      for (const Index place : shared.places) sums.gradient.push_back(own.gradient[place]);
    }
    if (curvature.order == SecondOrder::none) return sums;
    const Reweighting::Kind kind =
        point.loss.labels > 0 ? Reweighting::curvature : Reweighting::plain;
    const bool whole = curvature.order == SecondOrder::gram && point.loss.labels > 0;
    for_each_pair(point.basis, whole, [&](int label, int other, const SharedTerms& terms) {
      add_block({kind, label, other}, label == other ? 1 : -1, point.basis, terms, curvature, sums);
    });
    if (balanced) balance_hessian(sums.extended_gram, point.basis.size(), point.loss.labels);
    return sums;
  }

  Sums hessian_product(const Point& point, std::span<const DoubleDouble> vector) {
    if (point.loss.labels > 0) {
      settle(point);
      return {{}, stacked_pass(LabelAsk::product, point, vector)};
    }
    Sums sums;
    for_each_pair(point.basis, false, [&](int, int, const SharedTerms& terms) {
      const Sums own = reweighted({}).hessian_product(
          {terms.basis, {}, {}, point.arithmetic},
          vector.subspan(terms.sources.front(), terms.sources.size()));
      sums.gradient.insert(sums.gradient.end(), own.gradient.begin(), own.gradient.end());
    });
    return sums;
  }

  Score score(const Point& point) {
    settle(point);
    return totals_.score;
  }

  Extremes extremes(const Point& point) {
    const SharedTerms shared(point.basis);
    return pass(LabelAsk::extremes, shared.basis, by_label(point, shared, point.coefficients),
                point.arithmetic)
        .totals.extremes;
  }

  /// It takes no leverages.
  Meat meat(const Point& point, const MeatRequest& request) {
    settle(point);
    Sums sums;
    const Curvature gram{SecondOrder::gram, request.arithmetic};
    for_each_pair(point.basis, true, [&](int label, int other, const SharedTerms& terms) {
      add_block({Reweighting::positive, label, other, request.rule.counts}, 1, point.basis, terms,
                gram, sums);
      if (label != other)
        add_block({Reweighting::negative, label, other, request.rule.counts}, -1, point.basis,
                  terms, gram, sums);
    });
    const Index size = std::ssize(request.vector);
    sums.gradient.resize(size);
    for (Index k = 0; k < size * size; ++k)
      sums.gradient[k / size] += sums.entry(k / size, k % size) * request.vector[k % size];
    return {size == 0 ? std::move(sums) : Sums{{}, std::move(sums.gradient)}};
  }

  void add_cluster_scores(const Point& point, ClusterRange range, std::span<double> sums) {
    settle(point);
    for_each_pair(point.basis, false, [&](int label, int, const SharedTerms& terms) {
      const Index size = terms.basis.size();
      std::vector<double> own(range.count * size);
      reweighted({Reweighting::residual, label})
          .add_cluster_scores({terms.basis, {}, {}}, range, own);
      for (Index k = 0; k < std::ssize(own); ++k)
        sums[k / size * point.basis.size() + terms.sources[k % size]] += own[k];
    });
  }

 protected:
  /// The coefficients have a column for each label. The first two asks store the probabilities,
  /// which a product reads.
  virtual LabelSums pass(LabelAsk ask, const Basis& basis, const ExtendedVector& coefficients,
                         Arithmetic arithmetic) = 0;
  /// They last until the next call, and have no offsets.
  virtual ResidentRows& reweighted(const Reweighting& rule) = 0;

  static ExtendedVector by_label(const Point& point, const SharedTerms& shared,
                                 std::span<const DoubleDouble> stacked) {
    ExtendedVector matrix(shared.basis.size() * point.loss.labels);
    for (std::size_t j = 0; j < stacked.size(); ++j)
      matrix[point.basis.labels[j] * shared.basis.size() + shared.places[j]] = stacked[j];
    return matrix;
  }

 private:
  // Adding one number to a term's coefficient of every label changes no probability, so sums over
  // the labels are zero. The probabilities' rounding spoils that, by more than a weak penalty
  // holds.
  static void balance_gradient(ExtendedVector& gradient, Index labels) {
    const Index width = std::ssize(gradient) / labels;
    for (Index term = 0; term < width; ++term) {
      DoubleDouble sum{};
      Index largest = term;
      for (Index j = term; j < width * labels; j += width) {
        sum += gradient[j];
        if (fabs(gradient[j].hi) > fabs(gradient[largest].hi)) largest = j;
      }
      gradient[largest] -= sum;
    }
  }

  static void balance_hessian(ExtendedVector& hessian, Index size, Index labels) {
    const Index width = size / labels;
    for (Index row = 0; row < size && !hessian.empty(); ++row) {
      for (Index term = 0; term < width; ++term) {
        DoubleDouble sum{};
        for (Index j = term; j < size; j += width) sum += hessian[row * size + j];
        hessian[row * size + row / width * width + term] -= sum;
      }
    }
  }

  ExtendedVector stacked_pass(LabelAsk ask, const Point& point,
                              std::span<const DoubleDouble> vector) {
    const SharedTerms shared(point.basis);
    if (ask != LabelAsk::product) at_.reset();
    const LabelSums sums =
        pass(ask, shared.basis, by_label(point, shared, vector), point.arithmetic);
    if (ask != LabelAsk::product) {
      at_.emplace(point);
      totals_ = sums.totals;
    }
    if (ask == LabelAsk::probabilities) return {};
    ExtendedVector result(point.basis.size());
    for (Index j = 0; j < point.basis.size() && !sums.matrix.empty(); ++j)
      result[j].hi = sums.matrix[point.basis.labels[j] * shared.basis.size() + shared.places[j]];
    if (!sums.matrix.empty()) return result;
    for_each_pair(point.basis, false, [&](int label, int, const SharedTerms& terms) {
      const Sums own = reweighted({Reweighting::slope, label})
                           .evaluate({terms.basis, {}, {}, point.arithmetic}, {});
      std::ranges::copy(own.gradient, result.begin() + terms.sources.front());
    });
    return result;
  }

  void settle(const Point& point) {
    if (!at_ || !at_->is(point)) stacked_pass(LabelAsk::probabilities, point, point.coefficients);
  }

  /// Calls visit(label, other, their terms) for each label with itself, and if `whole`, each later
  /// one.
  template <class Visit>
  static void for_each_pair(const Basis& basis, bool whole, Visit visit) {
    const auto end_of = [&](Index first) {
      return std::ranges::upper_bound(basis.labels, basis.labels[first]) - basis.labels.begin();
    };
    for (Index first = 0; first < basis.size(); first = end_of(first)) {
      for (Index second = first; second < (whole ? basis.size() : first + 1);
           second = end_of(second)) {
        SharedTerms terms;
        terms.add(basis, first, end_of(first));
        if (second != first) terms.add(basis, second, end_of(second));
        visit(basis.labels[first], basis.labels[second], terms);
      }
    }
  }

  /// Adds ± the two labels' block of a Gram matrix, or one label's moments.
  void add_block(const Reweighting& rule, double sign, const Basis& basis, const SharedTerms& terms,
                 Curvature curvature, Sums& sums) {
    const Index size = basis.size();
    const bool blocks = curvature.order == SecondOrder::blocks;
    const Sums own = reweighted(rule).evaluate(
        {terms.basis, {}, {}, std::max(curvature.arithmetic, Arithmetic::float64)},
        {blocks ? SecondOrder::gram : curvature.order, curvature.arithmetic});
    const auto append = [](auto& to, const auto& from) {
      to.insert(to.end(), from.begin(), from.end());
    };
    if (blocks) return append(sums.blocks, own.gram);
    if (!own.has_gram()) {
      append(sums.term_sums, own.term_sums);
      return append(sums.term_squares, own.term_squares);
    }
    const auto scatter = [&](const auto& from, auto& to) {
      if (from.empty()) return;
      to.resize(size * size);
      for (std::size_t a = 0; a < terms.sources.size(); ++a) {
        for (std::size_t b = 0; b < terms.sources.size(); ++b) {
          const Index i = terms.sources[a];
          const Index j = terms.sources[b];
          if (rule.label == rule.other || basis.labels[i] != basis.labels[j])
            to[i * size + j] += from[terms.places[a] * terms.basis.size() + terms.places[b]] * sign;
        }
      }
    };
    scatter(own.gram, sums.gram);
    scatter(own.extended_gram, sums.extended_gram);
  }

  std::optional<SavedPoint> at_;  ///< Whose probabilities are stored.
  LabelTotals totals_;
};

}  // namespace talweg

#include "core/dataset/verifier.hpp"
#include <utility>

#include <bit>
#include <map>

#include "core/dataset/parts.hpp"
#include "core/dataset/sample_check.hpp"
#include "core/objective/family.hpp"
#include "talweg/backend/hashing.hpp"
#include "talweg/backend/host_maths.hpp"

namespace talweg {
namespace {

void move_claims(std::vector<Claim>& from, std::vector<Claim>& to) {
  std::ranges::move(from, std::back_inserter(to));
  from.clear();
}

ExtendedVector gram_times(const Sums& sums, const std::vector<double>& vector) {
  const Index size = std::ssize(vector);
  ExtendedVector product(size);
  for (Index j = 0; j < size; ++j) {
    const ExtendedVector column = sums.gram.empty()
                                      ? ExtendedVector(sums.extended_gram.begin() + j * size,
                                                       sums.extended_gram.begin() + (j + 1) * size)
                                      : to_extended(std::span(sums.gram).subspan(j * size, size));
    add_scaled(product, vector[j], column);
  }
  return product;
}

/// 1 / √x, or 0 where that is undefined.
double inverse_root(double x) { return std::isnormal(x) && x > 0 ? 1 / std::sqrt(x) : 0; }

}  // namespace

double Verifier::draw() {
  const std::uint64_t bits = mixed(++draws_);
  return std::ldexp(static_cast<double>(bits >> 12U | std::uint64_t{1} << 52U), -53) *
         (bits % 2 == 0 ? 1 : -1);
}

template <class Content>
Claim* Verifier::latest(const Rows& rows, const Basis& basis) {
  const auto found = std::ranges::find_if(latest_, [&](const Claim& claim) {
    return claim.is<Content>(rows) && claim.point.basis == basis;
  });
  return found == latest_.end() ? nullptr : &*found;
}

template <class Content>
Claim& Verifier::note(const Rows& rows, const Point& point, Content content) {
  std::erase_if(latest_, [&](const Claim& claim) {
    return claim.is<Content>(rows) && claim.point.basis.size() <= point.basis.size();
  });
  return latest_.emplace_back(Claim{rows, SavedPoint(point), std::move(content)});
}

void Verifier::note_census(const Rows& rows, const LossFunction& loss, const Census& census) {
  kept_.push_back({rows, SavedPoint({Basis{{Term{}}}, {}, loss}), CensusClaim{census}});
}

void Verifier::note_sums(const Rows& rows, const Point& point, const Sums& sums,
                         Arithmetic of_gram) {
  SumsClaim claim{{sums.totals, sums.gradient, {}, {}, sums.term_sums, sums.term_squares}};
  // Huber's curvature jumps, so rounding can move a whole row's. Its Hessian only steers.
  if (sums.has_gram() && !family_of(point.loss.kind).has_delta) {
    std::vector<double> probe(sums.gradient.size());
    ProductClaim product{of_gram};
    for (Index j = 0; j < std::ssize(probe); ++j) {
      claim.claimed.term_squares.push_back(sums.entry(j, j));
      if (point.basis.intercept() && (point.basis.linear() || of_gram != Arithmetic::float32))
        claim.claimed.term_sums.push_back(sums.entry(0, j));
      probe[j] = draw() * inverse_root(sums.entry(j, j).hi);
      product.sizes.push_back(std::abs(probe[j]));
    }
    product.vector = to_extended(probe);
    product.claimed = gram_times(sums, probe);
    note(rows, point, std::move(product));
  }
  note(rows, point, std::move(claim));
}

void Verifier::note_product(const Rows& rows, const Point& point,
                            std::span<const DoubleDouble> vector, const ExtendedVector& product) {
  if (family_of(point.loss.kind).has_delta) return;
  Claim* earlier = latest<ProductClaim>(rows, point.basis);
  if (earlier == nullptr || !earlier->point.is(point)) {
    const ExtendedVector zeros(vector.size());
    earlier = &note(rows, point, ProductClaim{point.arithmetic, zeros, to_double(zeros), zeros});
  }
  auto& sum = std::get<ProductClaim>(earlier->content);
  for (std::size_t j = 0; j < vector.size(); ++j) {
    sum.vector[j] += vector[j];
    sum.sizes[j] += std::abs(vector[j].hi);
    sum.claimed[j] += product[j];
  }
}

void Verifier::note_transposed_product(const Rows& rows, const Basis& basis,
                                       std::span<const double> by_row,
                                       const ExtendedVector& product) {
  Claim* earlier = latest<TransposedClaim>(rows, basis);
  if (earlier == nullptr) {
    const std::vector<double> zeros(by_row.size());
    earlier =
        &note(rows, {basis, {}, {}}, TransposedClaim{zeros, zeros, ExtendedVector(product.size())});
  }
  auto& sum = std::get<TransposedClaim>(earlier->content);
  for (std::size_t i = 0; i < by_row.size(); ++i) {
    sum.by_row[i] += by_row[i];
    sum.sizes[i] += std::abs(by_row[i]);
  }
  add_scaled(sum.claimed, 1, product);
}

void Verifier::note_kernel(const Rows& rows, const Basis& basis, const TermScaling& scaling,
                           const Sums& kernel, Arithmetic arithmetic) {
  std::vector<double> probe(kernel.gram_size());
  for (Index i = 0; i < std::ssize(probe); ++i)
    probe[i] = draw() * inverse_root(kernel.entry(i, i).hi);
  const double form = dot(to_extended(probe), gram_times(kernel, probe)).hi;
  note(rows, {basis, {}, {}}, KernelClaim{scaling, arithmetic, std::move(probe), form});
}

void Verifier::note_by_row(const Rows& rows, const Point& point, ByRow ask,
                           std::vector<double> values) {
  if (ask == ByRow::margins) {
    note(rows, point, ByRowClaim{ask, std::move(values)});
  } else if (point.loss.kind == Loss::squared) {
    // These are the weights. Other curvatures only steer.
    pinned_.push_back({rows, SavedPoint(point), ByRowClaim{ask, std::move(values)}});
  }
}

void Verifier::note_score(const Rows& rows, const Point& point, const Score& score) {
  note(rows, point, ScoreClaim{score});
}

void Verifier::note_extremes(const Rows& rows, const Point& point, const Extremes& extremes) {
  note(rows, point, ExtremesClaim{extremes});
}

void Verifier::note_median(const Rows& rows, const Point& point, MedianOf kind, double median) {
  pinned_.push_back({rows, SavedPoint(point), MedianClaim{kind, median}});
}

void Verifier::note_likelihood(const Rows& rows, const Point& point, LikelihoodRule rule,
                               Likelihood sums) {
  note(rows, point, LikelihoodClaim{rule, sums});
  if (!rule.by_shape) pin();
}

void Verifier::note_meat(const Rows& rows, const Point& point, const MeatRequest& request,
                         const Meat& meat) {
  MeatClaim claim{request.rule, {request.root.entries.begin(), request.root.entries.end()}};
  for (Index j = 0; j < point.basis.size(); ++j) {
    const double squares = meat.sums.entry(j, j).hi;
    claim.norms.push_back(std::sqrt(squares));
    claim.vector.push_back(draw() * inverse_root(squares));
  }
  claim.claimed = {{.gradient = gram_times(meat.sums, claim.vector)}, meat.leverages};
  pinned_.push_back({rows, SavedPoint(point), std::move(claim)});
}

void Verifier::note_cluster_scores(const Rows& rows, const Point& point, ClusterRange range,
                                   std::vector<double> sums) {
  pinned_.push_back({rows, SavedPoint(point), ClusterClaim{range, std::move(sums)}});
}

void Verifier::note_step(const Rows& rows, const Basis& basis, LossFunction loss,
                         std::span<const Run> before, std::span<const Run> after) {
  const std::size_t first = mixed(++bursts_) % before.size();
  for (std::size_t k = 0; k < before.size(); ++k) {
    const std::size_t run = (first + k) % before.size();
    if (after[run].progress.steps == before[run].progress.steps) continue;
    note(rows, {basis, to_extended(before[run].coefficients), loss},
         StepClaim{before[run], after[run].coefficients});
    if (std::has_single_bit(bursts_)) pin();
    return;
  }
}

void Verifier::pin() { move_claims(latest_, pinned_); }

void Verifier::end_fit(bool sampled) {
  if (sampled) {
    pin();
    return move_claims(pinned_, kept_);
  }
  const auto gradient = std::ranges::find_if(latest_, [](const Claim& claim) {
    return claim.is<SumsClaim>(claim.selection) && claim.point.loss.kind == Loss::squared;
  });
  if (gradient != latest_.end()) combine(std::move(*gradient));
  latest_.clear();
  pinned_.clear();
}

// Squared loss's gradient is affine, so a mean of gradients is the gradient at the mean.
void Verifier::combine(Claim claim) {
  claim.point.coefficients.resize(claim.point.basis.size());
  if (combined_.empty() || combined_.back().selection != claim.selection ||
      combined_.back().point.basis != claim.point.basis)
    return combined_.push_back(std::move(claim));
  Claim& mean = combined_.back();
  auto& sums = std::get<SumsClaim>(mean.content);
  const double share = std::abs(draw()) / static_cast<double>(++sums.fits);
  const auto move_toward = [&](ExtendedVector& vector, ExtendedVector other) {
    add_scaled(other, -1, vector);
    add_scaled(vector, share, other);
  };
  move_toward(mean.point.coefficients, claim.point.coefficients);
  move_toward(sums.claimed.gradient, std::get<SumsClaim>(claim.content).claimed.gradient);
  mean.point.arithmetic = std::min(mean.point.arithmetic, claim.point.arithmetic);
}

void Verifier::verify(const Point* point, const MarginVisitor& visit) {
  end_fit(true);
  move_claims(combined_, kept_);
  std::vector<Claim> claims = std::exchange(kept_, {});
  if (design_.rows.columns.on_device()) {
    executor_.run([&] {  // After a fault, the rows come to the host for the whole check.
      if (executor_.on_cpu()) return;
      check_on_sample(executor_, design_, claims, ++draws_);
      claims.clear();
    });
  }
  if (claims.empty() && point == nullptr) return;

  struct Group {
    std::vector<std::size_t> claims;
    Index rows_passed = 0;
  };
  std::map<Rows, Group> groups;
  for (std::size_t k = 0; k < claims.size(); ++k) groups[claims[k].selection].claims.push_back(k);
  std::vector<Reference> references(claims.size());

  for_each_slice(design_, cached_rows(design_), [&](const RowBlock& slice, Index first_row) {
    const std::unique_ptr<ResidentRows> all = executor_.cpu().load(slice);
    if (point != nullptr) visit(slice, all->margins(*point));
    for (auto& [selection, group] : groups) {
      const auto selected = selection ? select_from(*all, first_row, *selection) : nullptr;
      if (selection && !selected) continue;
      ResidentRows& rows = selection ? *selected : *all;
      const Index first = std::exchange(group.rows_passed, group.rows_passed + rows.rows());
      for (const std::size_t k : group.claims) {
        const Point at = claims[k].point.view();
        references[k].recompute(at, rows, !slice.offsets.empty());
        std::visit([&](auto& claim) { claim.recompute(at, rows, first); }, claims[k].content);
      }
    }
  });
  executor_.count_passes(executor_.cpu(), share_);

  for (std::size_t k = 0; k < claims.size(); ++k) {
    const Point at = claims[k].point.view();
    references[k].finish(at, design_.ranks());
    if (!references[k].finite()) continue;
    std::visit(
        [&](const auto& claim) {
          if (!claim.holds(at, references[k], design_.ranks())) throw Rejection(claim.kQuantity);
        },
        claims[k].content);
  }
}

}  // namespace talweg

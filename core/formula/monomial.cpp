#include "core/formula/monomial.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <numeric>

#include "core/base/option.hpp"
#include "talweg/error.hpp"

namespace talweg {
namespace {

Monomial lowered(Monomial monomial, std::size_t factor) {
  if (--monomial[factor].exponent == 0)
    monomial.erase(monomial.begin() + static_cast<Index>(factor));
  return monomial;
}

class Arranger {
 public:
  Arranger(const std::vector<Monomial>& monomials, bool intercept) {
    if (intercept) {
      tree_.terms.terms.emplace_back();
      tree_.monomials.emplace_back();
    }
    for (const Monomial& monomial : monomials) places_.emplace(monomial, Place{});
    for (const Monomial& monomial : monomials) place(monomial);
  }

  TermTree take() { return std::move(tree_); }

 private:
  struct Place {
    Index term = kNone;
    bool from_factors = false;  ///< It is a variable, or made from terms that are.
  };

  Place place(const Monomial& monomial) {
    const auto found = places_.find(monomial);
    if (found == places_.end()) return {};
    if (found->second.term != kNone) return found->second;

    const bool variable = monomial.size() == 1 && monomial[0].exponent == 1;
    bool product = !variable;
    Term term;
    for (std::size_t k = 0; k < monomial.size() && !variable; ++k) {
      const Place parent = place(lowered(monomial, k));
      product = product && parent.from_factors;
      if (!product) continue;
      // The last stored column is the one multiplied in, so that each product has one route.
      const Index column =
          tree_.terms.terms[place({{monomial[k].variable, monomial[k].level}}).term].column;
      if (column > term.column) term = {parent.term, column};
    }
    if (!product) {
      term = {kNone, std::ssize(tree_.columns)};
      tree_.columns.push_back(monomial);
    }
    found->second = {tree_.terms.size(), variable || product};
    tree_.terms.terms.push_back(term);
    tree_.monomials.push_back(monomial);
    return found->second;
  }

  TermTree tree_;
  std::map<Monomial, Place> places_;
};

double count_products(int degree, const std::vector<bool>& first_power_only) {
  std::vector<double> by_degree(degree + 1);
  by_degree[0] = 1;
  for (const bool once : first_power_only) {
    for (int k = 1; k <= degree; ++k) {
      const int at = once ? degree + 1 - k : k;
      by_degree[at] += by_degree[at - 1];
    }
  }
  return std::accumulate(by_degree.begin(), by_degree.end(), 0.0);
}

}  // namespace

void require_term_count(double count, Index limit) {
  if (count <= static_cast<double>(limit)) return;
  throw InputError(
      fmt::format("the model would have {:.15g} terms, and the limit is {}", count, limit));
}

std::vector<Monomial> products_up_to(int degree, const std::vector<bool>& first_power_only) {
  if (degree < 0 || degree > kMaxDegree) {
    throw InputError(
        fmt::format("{} is {}, but it must be from 0 to {}", Option::degree, degree, kMaxDegree));
  }
  require_term_count(count_products(degree, first_power_only));
  std::vector<Monomial> products{{}};
  std::size_t begin = 0;
  for (int total = 1; total <= degree; ++total) {
    const std::size_t end = products.size();
    for (std::size_t k = begin; k < end; ++k) {
      const Index last = products[k].empty() ? kNone : products[k].back().variable;
      if (last != kNone && !first_power_only[last]) {
        ++products.emplace_back(products[k]).back().exponent;
      }
      for (Index variable = last + 1; variable < std::ssize(first_power_only); ++variable) {
        products.emplace_back(products[k]).push_back({variable});
      }
    }
    begin = end;
  }
  products.erase(products.begin());
  return products;
}

std::string monomial_name(const Monomial& monomial,
                          const std::function<std::string(const Power&)>& base) {
  if (monomial.empty()) return "(intercept)";
  std::string name;
  for (const Power& power : monomial) {
    if (&power != monomial.data()) name += ':';
    name += base(power);
    if (power.exponent > 1) name += "^" + std::to_string(power.exponent);
  }
  return name;
}

TermTree arrange_terms(const std::vector<Monomial>& monomials, bool intercept) {
  return Arranger(monomials, intercept).take();
}

}  // namespace talweg

#pragma once

#include "cuda/row_store.cuh"
#include "talweg/backend/multinomial.hpp"

namespace talweg::gpu {

std::unique_ptr<ResidentRows> load_rows(Card& card, const RowBlock& rows);
std::unique_ptr<ResidentRows> load_rows(Card& card, RowStore store);
/// Borrows the store.
std::unique_ptr<MultinomialRows> label_rows(Card& card, const RowStore& store);
std::unique_ptr<ResidentQuadratic> load_quadratic(Card& card, const Quadratic& quadratic);

/// Each row's margin, as Row has it, in device memory. They last until the rows' next question.
struct RowMargins {
  Index count;
  const double* margins;
  const double* target;   ///< Null for all zero.
  const double* weights;  ///< Null for all one.
};

/// Of rows from `load_rows`.
RowMargins margins_on_card(ResidentRows& rows, const Point& point);

}  // namespace talweg::gpu

#pragma once

#include "core/output/report/page.hpp"
#include "core/output/report/row_sample.hpp"

// The parts of a report on a fit, which must have coefficients.
namespace talweg::report {

inline constexpr const char* kGuide = "lines lw 1.5 dt 2 lc rgb '#555555'";

/// What each variable does to the prediction.
void add_effects(Page& page, const Fit& fit, const Design& design, const Table& table,
                 const RowSample& sample);

/// The plots that suit the loss. Every rank must call it.
void add_diagnostics(Page& page, const Fit& fit, const Design& design, const RowSample& sample);

/// With the centred form if it is needed, and the ratios and joint tests.
void add_coefficients(Page& page, const Fit& fit);

/// For a plain run with one predictor, the curve that it should reach.
void draw_optimum(Figure& figure, const Fit& fit, const Design& design, const RowSample& sample);

/// A sentence or two on how well it predicts, from the metrics of those rows.
std::string verdict(const Fit& fit, const std::vector<Metric>& metrics, std::string_view rows);

void add_multinomial_diagnostics(Page& page, const Fit& fit, const Design& design);

}  // namespace talweg::report

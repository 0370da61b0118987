#include "talweg/report.hpp"

#include "core/output/report/reports.hpp"

namespace talweg {

void save_report(const Fit& fit, const Design& design, const Table& table,
                 const std::string& path) {
  if (!design.recipe) throw InputError("a report needs a design that was made from a table");
  report::fit_page(fit, design, table).save(path, "");
}

void save_report(const Tuning& tuning, const Table& table, const TableTerms& terms,
                 const std::string& path) {
  report::tune_page(tuning, table, terms).save(path, "");
}

void save_report(const Exploration& exploration, const Table& table, const std::string& path) {
  report::explore_page(exploration, table, exploration.formula).save(path, "");
}

}  // namespace talweg

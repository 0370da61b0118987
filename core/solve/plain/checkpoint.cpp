#include "core/solve/plain/checkpoint.hpp"

#include <fmt/format.h>

#include <bit>

#include "core/base/across_ranks.hpp"
#include "core/base/atomic_file.hpp"
#include "core/base/visit_entries.hpp"
#include "core/model/sealed_json.hpp"
#include "core/table/source.hpp"
#include "talweg/backend/hashing.hpp"

namespace talweg {
namespace {

/// A sum over entries, so that it does not depend on how the rows are stored or split.
std::string fingerprint(const Problem& problem) {
  std::uint64_t hash = 0;
  std::vector<std::uint64_t> by_row;
  problem.design.for_each_block([&](const RowBlock& block) {
    by_row.assign(block.columns.rows, 0);
    const auto add = [&](Index row, Index column, double value) {
      by_row[row] += mixed(std::bit_cast<std::uint64_t>(value) ^ mixed(column));
    };
    (block.columns.compressed() ? visit_stored_entries<decltype(add)>
                                : visit_entries<decltype(add)>)(block.columns, add);
    Index column = -1;
    for (const std::span<const double> values : {block.target, block.weights, block.offsets}) {
      for (Index row = 0; row < std::ssize(values); ++row) add(row, column, values[row]);
      --column;
    }
    for (const std::uint64_t row : by_row) hash += mixed(row);
  });
  const std::vector<std::uint64_t> parts = joined(problem.design.ranks(), std::vector{hash});
  hash = std::accumulate(parts.begin(), parts.end(), std::uint64_t{0});
  for (const Term& term : problem.design.terms.terms)
    hash = mixed(mixed(hash + term.parent) + term.column);
  return fmt::format("{:016x}", hash);
}

}  // namespace

Checkpoint::Checkpoint(const Problem& problem)
    : problem_(problem),
      path_(problem.options.plain.checkpoint),
      data_(fingerprint(problem)),
      leads_(problem.design.ranks() == nullptr || problem.design.ranks()->rank() == 0) {}

void Checkpoint::resume(Run& run) const {
  std::vector<std::string> found;
  if (leads_ && std::filesystem::exists(path_)) found.emplace_back(Source(path_, "").whole());
  found = joined(problem_.design.ranks(), std::move(found));
  if (found.empty()) return;
  const Json json = unsealed("checkpoint", found.front(), path_);
  const auto refuse = [&](const std::string& difference) {
    throw InputError(fmt::format("{} is from a run with {}; delete it, or name another checkpoint",
                                 path_, difference));
  };
  if (json.at("data") != data_ || json.at("weights").size() != run.coefficients.size())
    refuse("other data or terms");
  const Json options = options_to_json(problem_.options);
  Json saved = limits_to_json({});  // Those that an older checkpoint lacks.
  saved.update(json.at("options"));
  for (const auto& [name, value] : saved.items()) {
    if (value != options.at(name))
      refuse(fmt::format("other options ({} was {}, and is now {})", name, value.dump(),
                         options.at(name).dump()));
  }
  json.at("weights").get_to(run.coefficients);
  run.progress = {json.at("steps"), RunState::running, json.at("watched")};
}

void Checkpoint::save(const Run& run) const {
  if (!leads_) return;
  write_file(path_, sealed("checkpoint", {{"data", data_},
                                          {"options", options_to_json(problem_.options)},
                                          {"steps", run.progress.steps},
                                          {"watched", run.progress.watched},
                                          {"weights", run.coefficients}}));
}

}  // namespace talweg

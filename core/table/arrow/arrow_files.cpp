#include "core/table/arrow/arrow_files.hpp"

#include <fmt/format.h>

#include <cmath>
#include <numeric>
#include <set>

#include "core/base/memory.hpp"
#include "core/base/modules.hpp"
#include "core/table/arrow/batches.hpp"
#include "talweg/error.hpp"
#include "talweg/ranks.hpp"

namespace talweg {
namespace {

NamedBatches open_batches(const std::shared_ptr<Source>& source, Format format,
                          const ReadOptions& options) {
  const std::string& name = source->name();
  const std::string_view bytes = source->whole_within(memory_budget(options.memory, HUGE_VAL) / 4);
  try {
    const std::filesystem::path file = module_file("arrow");
    if (!std::filesystem::exists(file))
      throw BackendError(
          "this build has no Arrow module (build it where Arrow or pyarrow is installed)");
    auto* open =
        Module(file, "Arrow").find<decltype(talweg_module_open_batches)>(kOpenBatchesSymbol);
    return {name, {open(bytes.data(), bytes.size()), [source](RecordBatches* batches) {
                     delete batches;
                   }}};
  } catch (const BackendError& error) {
    const bool parquet = format == Format::parquet;
    throw InputError(
        fmt::format("{} is {} file, and {}; read it with polars.{}, and fit the frame or save it "
                    "with write_csv",
                    name, parquet ? "a Parquet" : "an Arrow", error.what(),
                    parquet                        ? "read_parquet"
                    : format == Format::arrow_file ? "read_ipc"
                                                   : "read_ipc_stream"));
  } catch (const InputError& error) {
    throw InputError(fmt::format("{} cannot be read: {}", name, error.what()));
  }
}

/// The batches whose middle rows fall in this rank's share.
BatchRange share_of(std::span<const Index> rows, const Ranks* ranks) {
  if (ranks == nullptr) return {0, std::ssize(rows)};
  const Index total = std::reduce(rows.begin(), rows.end());
  BatchRange share{0, 0};
  Index above = 0;
  for (const Index count : rows) {
    const Index owner = (above + count / 2) * ranks->size() / (total + 1);
    share.first += owner < ranks->rank() ? 1 : 0;
    share.count += owner == ranks->rank() ? 1 : 0;
    above += count;
  }
  return share;
}

}  // namespace

Table read_arrow_files(std::span<const std::shared_ptr<Source>> sources, Format format,
                       const ReadOptions& options) {
  std::vector<NamedBatches> parts;
  for (const std::shared_ptr<Source>& source : sources)
    parts.push_back(open_batches(source, format, options));
  const Selection selection(column_names(parts.front().batches->schema()), options);
  const std::shared_ptr<const TypedSource> batches = source_of(std::move(parts), selection);
  const std::vector<Index> rows = batches->batch_rows();
  const Ranks* ranks = options.ranks.get();
  const double wanted = 8 * static_cast<double>(std::reduce(rows.begin(), rows.end())) *
                        static_cast<double>(selection.names.size() + 4);
  const double budget = memory_budget(options.memory, wanted) /
                        (ranks != nullptr && !options.memory ? ranks->local_size() : 1);
  return typed_table(batches, selection, share_of(rows, ranks), options, budget);
}

void stream_arrow_file(const std::shared_ptr<Source>& source, Format format,
                       const ReadOptions& options, const PieceVisitor& work) {
  const NamedBatches file = open_batches(source, format, options);
  const Selection selection(column_names(file.batches->schema()), options);
  const std::shared_ptr<const TypedSource> batches = source_of({file}, selection);
  const Index count = std::ssize(batches->batch_rows());
  if (count == 0) throw InputError(fmt::format("{} has no rows of data", file.file));
  std::set<std::string> noticed;
  for (Index batch = 0; batch < count; ++batch) {
    Table table = typed_table(batches, selection, {batch, 1}, options, HUGE_VAL);
    std::erase_if(table.notices,
                  [&](const std::string& notice) { return !noticed.insert(notice).second; });
    work(table)(table.notices);
  }
}

}  // namespace talweg

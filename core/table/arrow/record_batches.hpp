#pragma once

#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "core/table/arrow/c_interface.hpp"
#include "talweg/matrix_view.hpp"

// What the library shares with the module that reads Parquet and Arrow files.
namespace talweg {

using ChunkVisitor = std::function<void(const ArrowArray&)>;

/// A table in Arrow's format, whose columns can be had a batch of rows at a time. Its methods throw
/// InputError.
class RecordBatches {
 public:
  RecordBatches() = default;
  RecordBatches(const RecordBatches&) = delete;
  RecordBatches& operator=(const RecordBatches&) = delete;
  virtual ~RecordBatches() = default;

  /// A struct, with a child for each column.
  virtual const ArrowSchema& schema() const = 0;

  /// Says which columns will be read, in rising order, and returns each batch's count of rows.
  virtual std::vector<Index> select(std::span<const int> columns) = 0;

  /// Visits the chunks of one batch of a column, which have the schema's type. Threads may call it
  /// at once.
  virtual void read(Index batch, int column, const ChunkVisitor& visit) const = 0;

  /// All of a column, if it is one chunk that lasts as long as this does.
  virtual std::optional<ArrowArray> whole(int /*column*/) const { return std::nullopt; }
};

inline constexpr const char* kOpenBatchesSymbol = "talweg_module_open_batches";

}  // namespace talweg

/// Reads a Parquet file, or an Arrow file or stream, from bytes that outlast the result. The caller
/// owns the result.
extern "C" [[gnu::visibility("default")]] talweg::RecordBatches* talweg_module_open_batches(
    const char* bytes, std::size_t size);

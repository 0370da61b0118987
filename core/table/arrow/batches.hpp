#pragma once

#include <deque>

#include "core/table/arrow/record_batches.hpp"
#include "core/table/typed_table.hpp"

namespace talweg {

/// All that a stream gave, which stays its producer's memory.
class ImportedStream {
 public:
  /// Reads the stream to its end, and releases it. Throws InputError if its producer fails.
  explicit ImportedStream(ArrowArrayStream& stream);

  const ArrowSchema& schema() const { return schema_; }
  const std::deque<Released<ArrowArray>>& chunks() const { return chunks_; }
  Index rows() const;

 private:
  Released<ArrowSchema> schema_;
  std::deque<Released<ArrowArray>> chunks_;
};

/// The same, for a stream of record batches.
std::unique_ptr<RecordBatches> batches_of(ArrowArrayStream& stream);

std::vector<std::string> column_names(const ArrowSchema& table);

struct NamedBatches {
  std::string file;  ///< Empty for a frame.
  std::shared_ptr<RecordBatches> batches;
};

/// The parts, one below another. Throws InputError unless they have the same columns.
std::shared_ptr<const TypedSource> source_of(std::vector<NamedBatches> parts,
                                             const Selection& selection);

}  // namespace talweg

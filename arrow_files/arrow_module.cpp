// Parquet and Arrow files as record batches, by Apache Arrow's own readers.
#include <arrow/array.h>
#include <arrow/c/abi.h>
#include <arrow/c/bridge.h>
#include <arrow/chunked_array.h>
#include <arrow/io/memory.h>
#include <arrow/ipc/reader.h>
#include <arrow/record_batch.h>
#include <parquet/arrow/reader.h>
#include <parquet/exception.h>
#include <parquet/file_reader.h>
#include <parquet/metadata.h>

#include <algorithm>

#include "core/table/arrow/record_batches.hpp"
#include "talweg/backend/module.hpp"
#include "talweg/error.hpp"

namespace talweg {
namespace {

void check(const arrow::Status& status) {
  if (!status.ok()) throw InputError(status.message());
}

template <class T>
T checked(arrow::Result<T> result) {
  check(result.status());
  return std::move(result).ValueUnsafe();
}

/// Parquet's reader throws its own exceptions, as well as returning statuses.
template <class Work>
auto translated(Work work) {
  try {
    return work();
  } catch (const parquet::ParquetException& error) {
    throw InputError(error.what());
  }
}

class FileBatches : public RecordBatches {
 public:
  const ArrowSchema& schema() const final { return exported_; }

 protected:
  void set_schema(std::shared_ptr<arrow::Schema> schema) {
    schema_ = std::move(schema);
    check(arrow::ExportSchema(*schema_, &exported_));
  }

  /// The library follows an array's offsets unchecked, and a damaged file's may lead anywhere.
  void pass_on(const arrow::Array& array, int column, const ChunkVisitor& visit) const {
    if (!array.type()->Equals(schema_->field(column)->type()))
      throw InputError("a column is not of the type that it declares");
    check(array.ValidateFull());
    Released<ArrowArray> chunk;
    check(arrow::ExportArray(array, &chunk));
    visit(chunk);
  }

 private:
  std::shared_ptr<arrow::Schema> schema_;
  Released<ArrowSchema> exported_;
};

/// Each row group is a batch, and is decoded only when it is asked for, on the caller's thread.
class ParquetBatches final : public FileBatches {
 public:
  explicit ParquetBatches(std::shared_ptr<arrow::io::BufferReader> file) {
    parquet::ArrowReaderProperties properties(/*use_threads=*/false);
    properties.set_pre_buffer(false);
    parquet::arrow::FileReaderBuilder builder;
    check(builder.Open(std::move(file)));
    reader_ = checked(builder.properties(properties)->Build());
    std::shared_ptr<arrow::Schema> schema;
    check(reader_->GetSchema(&schema));
    set_schema(std::move(schema));
  }

  std::vector<Index> select(std::span<const int> /*columns*/) override {
    constexpr Index kMostRows = Index{1} << 40U;
    const std::shared_ptr<parquet::FileMetaData> metadata = reader_->parquet_reader()->metadata();
    std::vector<Index> rows(metadata->num_row_groups());
    Index total = 0;
    for (int k = 0; k < std::ssize(rows); ++k) {
      rows[k] = translated([&] { return metadata->RowGroup(k)->num_rows(); });
      if (rows[k] < 0 || rows[k] > kMostRows - total) break;
      total += rows[k];
    }
    if (total != metadata->num_rows() ||
        std::ranges::any_of(rows, [](Index count) { return count < 0 || count > kMostRows; }))
      throw InputError("its counts of rows do not agree");
    return rows;
  }

  void read(Index batch, int column, const ChunkVisitor& visit) const override {
    std::shared_ptr<arrow::ChunkedArray> chunks;
    check(translated(
        [&] { return reader_->RowGroup(static_cast<int>(batch))->Column(column)->Read(&chunks); }));
    for (const std::shared_ptr<arrow::Array>& chunk : chunks->chunks())
      pass_on(*chunk, column, visit);
  }

 private:
  std::unique_ptr<parquet::arrow::FileReader> reader_;
};

/// The selected columns are held. Unless they are compressed, they stay in the file's own bytes.
class IpcBatches final : public FileBatches {
 public:
  IpcBatches(std::shared_ptr<arrow::Buffer> bytes, bool stream)
      : bytes_(std::move(bytes)), stream_(stream) {
    set_schema(stream_ ? checked(arrow::ipc::RecordBatchStreamReader::Open(file()))->schema()
                       : checked(arrow::ipc::RecordBatchFileReader::Open(file()))->schema());
  }

  std::vector<Index> select(std::span<const int> columns) override {
    columns_.assign(columns.begin(), columns.end());
    arrow::ipc::IpcReadOptions options;
    options.included_fields = columns_;
    batches_ = stream_ ? checked(checked(arrow::ipc::RecordBatchStreamReader::Open(file(), options))
                                     ->ToRecordBatches())
                       : checked(checked(arrow::ipc::RecordBatchFileReader::Open(file(), options))
                                     ->ToRecordBatches());
    std::vector<Index> rows;
    for (const std::shared_ptr<arrow::RecordBatch>& batch : batches_) {
      check(batch->Validate());
      rows.push_back(batch->num_rows());
    }
    return rows;
  }

  void read(Index batch, int column, const ChunkVisitor& visit) const override {
    const auto place = std::ranges::lower_bound(columns_, column) - columns_.begin();
    pass_on(*batches_[batch]->column(static_cast<int>(place)), column, visit);
  }

 private:
  std::shared_ptr<arrow::io::BufferReader> file() const {
    return std::make_shared<arrow::io::BufferReader>(bytes_);
  }

  std::shared_ptr<arrow::Buffer> bytes_;
  bool stream_;
  std::vector<int> columns_;
  arrow::RecordBatchVector batches_;
};

}  // namespace
}  // namespace talweg

const char* talweg_module_build_id() { return TALWEG_BUILD_ID; }

talweg::RecordBatches* talweg_module_open_batches(const char* bytes, std::size_t size) {
  const std::string_view text(bytes, size);
  const auto buffer = std::make_shared<arrow::Buffer>(text);
  if (!text.starts_with("PAR1")) return new talweg::IpcBatches(buffer, !text.starts_with("ARROW1"));
  return talweg::translated([&] {
    return new talweg::ParquetBatches(std::make_shared<arrow::io::BufferReader>(buffer));
  });
}

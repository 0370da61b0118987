#include "core/table/arrow/batches.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>
#include <nlohmann/json.hpp>
#include <set>
#include <utility>

#include "core/table/arrow/decode.hpp"
#include "talweg/error.hpp"

namespace talweg {
namespace {

class FrameBatches final : public RecordBatches {
 public:
  explicit FrameBatches(ArrowArrayStream& stream) : stream_(stream) {
    constexpr Index kSliceRows = Index{1} << 17U;  // So that threads can share one long column.
    if (std::string_view(schema().format) != "+s")
      throw InputError("the data is one column, not a table");
    for (const ArrowArray& chunk : stream_.chunks()) {
      if (chunk.null_count > 0) throw InputError("the data has whole rows that are null");
      for (Index first = 0; first < chunk.length; first += kSliceRows)
        slices_.push_back({&chunk, first, std::min(kSliceRows, chunk.length - first)});
    }
  }

  const ArrowSchema& schema() const override { return stream_.schema(); }

  std::vector<Index> select(std::span<const int> /*columns*/) override {
    std::vector<Index> rows(slices_.size());
    std::ranges::transform(slices_, rows.begin(), &Slice::rows);
    return rows;
  }

  void read(Index batch, int column, const ChunkVisitor& visit) const override {
    visit(slices_[batch].of(column));
  }

  std::optional<ArrowArray> whole(int column) const override {
    if (stream_.chunks().size() != 1) return std::nullopt;
    return Slice{&stream_.chunks()[0], 0, stream_.rows()}.of(column);
  }

 private:
  struct Slice {
    const ArrowArray* batch;
    Index first;
    Index rows;

    /// It shares the child's buffers, and is not to be released.
    ArrowArray of(int column) const {
      ArrowArray part = *batch->children[column];
      part.offset += batch->offset + first;
      part.length = rows;
      return part;
    }
  };

  ImportedStream stream_;
  std::vector<Slice> slices_;
};

/// The columns in which pandas stored its index.
std::set<std::string> index_columns(const ArrowSchema& table) {
  const auto json =
      nlohmann::json::parse(metadata_of(table, "pandas").value_or("{}"), nullptr, false);
  std::set<std::string> names;
  if (!json.contains("index_columns")) return names;
  for (const nlohmann::json& entry : json["index_columns"]) {
    if (entry.is_string()) names.insert(entry.get<std::string>());
  }
  return names;
}

class BatchSource final : public TypedSource {
 public:
  BatchSource(std::vector<NamedBatches> parts, const Selection& selection)
      : parts_(std::move(parts)), types_(selection.names.size()) {
    std::vector<int> columns;
    for (int j = 0; j < std::ssize(selection.names); ++j) {
      if (selection.needs(j)) columns.push_back(j);
    }
    for (const NamedBatches& part : parts_) {
      take_types(part, selection, columns);
      const std::vector<Index> rows = naming(part, [&] { return part.batches->select(columns); });
      for (Index k = 0; k < std::ssize(rows); ++k) batches_.push_back({&part, k, rows[k]});
    }
    const ArrowSchema& table = parts_.front().batches->schema();
    const std::set<std::string> index = index_columns(table);
    // pandas and R keep a category's levels in the user's order, whether or not they rank them.
    const bool declared = metadata_of(table, "pandas") || metadata_of(table, "r");
    for (const int j : columns) {
      ColumnType& type = types_[j];
      type.ordered = type.ordered || (type.category && declared);
      if (type.readable && index.contains(selection.names[j])) type.unfit = "is pandas' index";
    }
  }

  std::vector<Index> batch_rows() const override {
    std::vector<Index> rows(batches_.size());
    std::ranges::transform(batches_, rows.begin(), &Batch::rows);
    return rows;
  }

  ColumnType type(Index column) const override { return types_[column]; }

  std::vector<std::string> write(Index batch, Index column, bool exactly,
                                 std::span<double> values) const override {
    if (!types_[column].readable) {
      std::ranges::fill(values, NAN);
      return {};
    }
    const NamedBatches& part = *batches_[batch].part;
    return naming(part, [&] {
      ArrowDecoder decoder(values, exactly);
      part.batches->read(batches_[batch].number, static_cast<int>(column),
                         [&](const ArrowArray& chunk) {
                           decoder.append(*part.batches->schema().children[column], chunk);
                         });
      return decoder.finish();
    });
  }

  std::optional<MatrixView> borrow(Index column) const override {
    const RecordBatches& batches = *parts_.front().batches;
    const std::optional<ArrowArray> whole = batches.whole(static_cast<int>(column));
    if (parts_.size() > 1 || !whole) return std::nullopt;
    return view_in_place(*batches.schema().children[column], *whole);
  }

  std::function<std::string(Index)> places() const override {
    if (parts_.front().file.empty()) return TypedSource::places();
    std::map<Index, std::string> files;  // By their first rows.
    Index above = 0;
    for (const Batch& batch : batches_) {
      if (batch.number == 0) files[above] = batch.part->file;
      above += batch.rows;
    }
    return [files = std::move(files)](Index row) {
      const auto& [first, file] = *std::prev(files.upper_bound(row));
      return fmt::format("{}, row {}", file, row - first + 1);
    };
  }

 private:
  struct Batch {
    const NamedBatches* part;
    Index number;
    Index rows;
  };

  template <class Work>
  static std::invoke_result_t<Work> naming(const NamedBatches& part, Work work) {
    try {
      return work();
    } catch (const InputError& error) {
      if (part.file.empty()) throw;
      throw InputError(fmt::format("{} cannot be read: {}", part.file, error.what()));
    }
  }

  void take_types(const NamedBatches& part, const Selection& selection,
                  std::span<const int> columns) {
    const ArrowSchema& table = part.batches->schema();
    const NamedBatches& first = parts_.front();
    if (&part != &first && column_names(table) != selection.names) {
      throw InputError(fmt::format("{} does not have the same columns, in the same order, as {}",
                                   part.file, first.file));
    }
    for (const int j : columns) {
      const ColumnType type = type_of(*table.children[j]);
      if (&part == &first) types_[j] = type;
      if (type == types_[j]) continue;
      throw InputError(fmt::format("column {} has one type in {}, and another in {}",
                                   selection.names[j], first.file, part.file));
    }
  }

  std::vector<NamedBatches> parts_;
  std::vector<ColumnType> types_;
  std::vector<Batch> batches_;
};

}  // namespace

ImportedStream::ImportedStream(ArrowArrayStream& stream) {
  if (stream.release == nullptr) throw InputError("the Arrow stream has been used already");
  Released<ArrowArrayStream> owned;
  static_cast<ArrowArrayStream&>(owned) = std::exchange(stream, {});
  const auto require = [&](int code) {
    if (code == 0) return;
    const char* reason = owned.get_last_error(&owned);
    throw InputError(fmt::format("the data could not be fetched: {}",
                                 reason != nullptr ? reason : std::strerror(code)));
  };
  require(owned.get_schema(&owned, &schema_));
  for (bool more = true; more;) {
    Released<ArrowArray>& chunk = chunks_.emplace_back();
    require(owned.get_next(&owned, &chunk));
    more = chunk.release != nullptr;
    if (!more || chunk.length == 0) chunks_.pop_back();
  }
}

Index ImportedStream::rows() const {
  Index rows = 0;
  for (const ArrowArray& chunk : chunks_) rows += chunk.length;
  return rows;
}

std::unique_ptr<RecordBatches> batches_of(ArrowArrayStream& stream) {
  return std::make_unique<FrameBatches>(stream);
}

std::vector<std::string> column_names(const ArrowSchema& table) {
  std::vector<std::string> names;
  for (const ArrowSchema* column : std::span(table.children, table.n_children)) {
    const bool named = column->name != nullptr && *column->name != '\0';
    names.push_back(named ? column->name : fmt::format("c{}", names.size() + 1));
  }
  return names;
}

std::shared_ptr<const TypedSource> source_of(std::vector<NamedBatches> parts,
                                             const Selection& selection) {
  return std::make_shared<BatchSource>(std::move(parts), selection);
}

}  // namespace talweg

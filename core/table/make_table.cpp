#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "core/table/arrow/batches.hpp"
#include "core/table/arrow/decode.hpp"
#include "core/table/formats.hpp"
#include "core/table/identifiers.hpp"
#include "talweg/error.hpp"

namespace talweg {
namespace {

/// Separate columns, as one batch.
class ColumnSource final : public TypedSource {
 public:
  ColumnSource(std::span<const ColumnData> columns, const Selection& selection)
      : columns_(columns), streams_(columns.size()) {
    std::vector<Index> lengths;
    for (std::size_t j = 0; j < columns.size(); ++j) {
      if (columns[j].stream != nullptr)
        streams_[j] = std::make_unique<ImportedStream>(*columns[j].stream);
      lengths.push_back(streams_[j] ? streams_[j]->rows() : std::ssize(columns[j].values));
      owners_.push_back(columns[j].owner);
      if (selection.needs(j)) rows_ = std::max(rows_, lengths[j]);
    }
    for (std::size_t j = 0; j < columns.size(); ++j) {
      if (!selection.needs(j) || lengths[j] == rows_) continue;
      throw InputError(fmt::format("column {} has {} rows, but another has {}", columns[j].name,
                                   lengths[j], rows_));
    }
    // A model with no predictor still answers each row.
    if (std::ranges::count(selection.uses, ColumnUse::skip) == std::ssize(columns) &&
        !lengths.empty())
      rows_ = std::ranges::max(lengths);
  }

  std::vector<Index> batch_rows() const override { return {rows_}; }

  ColumnType type(Index column) const override {
    if (streams_[column]) return type_of(streams_[column]->schema());
    const ColumnData& data = columns_[column];
    if (!data.texts.empty())
      return {.kind = ColumnKind::text, .category = data.category, .ordered = data.category};
    if (data.date) return {ColumnKind::date, Notation::Form::date};
    return {ColumnKind::number, data.boolean ? Notation::Form::boolean : Notation::Form::plain,
            data.input_precision};
  }

  std::vector<std::string> write(Index /*batch*/, Index column, bool exactly,
                                 std::span<double> values) const override {
    if (const ImportedStream* stream = streams_[column].get()) {
      ArrowDecoder decoder(values, exactly);
      for (const ArrowArray& chunk : stream->chunks()) decoder.append(stream->schema(), chunk);
      return decoder.finish();
    }
    const ColumnData& data = columns_[column];
    const auto texts = static_cast<double>(data.texts.size());
    if (texts > 0 &&
        std::ranges::any_of(data.values, [&](double at) { return at < 0 || at >= texts; }))
      throw InputError(fmt::format("column {} points past its {} texts", data.name, texts));
    std::ranges::copy(data.values, values.begin());
    return data.texts;
  }

  std::optional<MatrixView> borrow(Index column) const override {
    if (const ImportedStream* stream = streams_[column].get()) {
      return stream->chunks().size() == 1 ? view_in_place(stream->schema(), stream->chunks()[0])
                                          : std::nullopt;
    }
    if (!owners_[column]) return std::nullopt;
    return MatrixView::by_columns(columns_[column].values.data(), rows_, 1);
  }

 private:
  std::span<const ColumnData> columns_;  ///< They last only while the table is made.
  std::vector<std::unique_ptr<ImportedStream>> streams_;
  std::vector<std::shared_ptr<const void>> owners_;
  Index rows_ = 0;
};

Table table_in_memory(const std::shared_ptr<const TypedSource>& source, const Selection& selection,
                      const ReadOptions& options) {
  refuse_text_options(options, "a frame");
  Table table = typed_table(
      source, selection, {0, std::ssize(source->batch_rows())},
      {.missing = options.missing, .threads = options.threads, .memory = options.memory}, HUGE_VAL);
  mark_identifiers(table);
  return table;
}

}  // namespace

Table make_table(std::span<const ColumnData> columns, const ReadOptions& options) {
  std::vector<std::string> names(columns.size());
  std::ranges::transform(columns, names.begin(), &ColumnData::name);
  const Selection selection(std::move(names), options);
  return table_in_memory(std::make_shared<ColumnSource>(columns, selection), selection, options);
}

Table make_table(ArrowArrayStream& batches, const ReadOptions& options) {
  std::vector<NamedBatches> parts;
  parts.push_back({"", batches_of(batches)});
  const Selection selection(column_names(parts.front().batches->schema()), options);
  return table_in_memory(source_of(std::move(parts), selection), selection, options);
}

}  // namespace talweg

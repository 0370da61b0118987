#pragma once

#include "core/table/arrow/c_interface.hpp"
#include "core/table/typed_table.hpp"

// From Arrow's arrays to a table's values.
namespace talweg {

ColumnType type_of(const ArrowSchema& schema);

/// The array's own memory, if it holds floating-point numbers and no null.
std::optional<MatrixView> view_in_place(const ArrowSchema& schema, const ArrowArray& array);

/// The value of a key in a schema's metadata.
std::optional<std::string_view> metadata_of(const ArrowSchema& schema, std::string_view key);

/// Writes one chunk of a column after another, as TypedSource::write does.
class ArrowDecoder {
 public:
  ArrowDecoder(std::span<double> values, bool exactly) : rest_(values), exactly_(exactly) {}

  void append(const ArrowSchema& schema, const ArrowArray& array);
  /// Returns the texts. Throws InputError unless the chunks filled the values.
  std::vector<std::string> finish() const;

 private:
  void append_levels(const ArrowSchema& schema, const ArrowArray& array, std::span<double> values);

  std::span<double> rest_;
  bool exactly_;
  TextSet texts_;
};

}  // namespace talweg

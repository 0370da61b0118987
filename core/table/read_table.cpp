// Sends each file to the reader of its format.
#include <fmt/format.h>

#include <algorithm>
#include <charconv>

#include "core/base/option.hpp"
#include "core/table/arrow/arrow_files.hpp"
#include "core/table/csv/csv.hpp"
#include "core/table/formats.hpp"
#include "core/table/identifiers.hpp"
#include "core/table/libsvm.hpp"
#include "core/table/limits.hpp"
#include "core/table/npy.hpp"
#include "talweg/error.hpp"

namespace talweg {
namespace {

Table read_files(const std::vector<std::string>& paths, const ReadOptions& options) {
  std::vector<std::shared_ptr<Source>> sources;
  Format format = Format::text;
  for (const std::string& path : paths) {
    const Format own =
        format_of(*sources.emplace_back(std::make_shared<Source>(path, options.encoding)), options);
    if (own == Format::npy && paths.size() > 1)
      throw InputError(fmt::format("{} is a .npy file, which must be read alone", path));
    if (sources.size() > 1 && own != format)
      throw InputError(fmt::format("{} is not in the same format as {}", path, paths.front()));
    format = own;
  }
  if (format == Format::npy) return read_npy(sources.front(), options);
  if (format == Format::libsvm) return read_libsvm(sources, options);
  if (format == Format::text) return read_csv(std::move(sources), options);
  return read_arrow_files(sources, format, options);
}

}  // namespace

LineRange parse_line_range(std::string_view text) {
  const auto read = [](std::string_view digits, Index& line) {
    const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), line);
    return digits.empty() || (error == std::errc() && end == digits.data() + digits.size());
  };
  LineRange lines;
  const std::size_t colon = text.find(':');
  if (colon == std::string_view::npos || !read(text.substr(0, colon), lines.first) ||
      !read(text.substr(colon + 1), lines.last))
    throw InputError(fmt::format("'{}' is not a range of lines, such as 5:120", text));
  return lines;
}

Table read_table(const std::vector<std::string>& paths, const ReadOptions& options) {
  if (paths.empty()) throw InputError("name a file to read");
  if (options.ranks && std::ranges::count(paths, "-") > 0)
    throw InputError("ranks cannot share standard input; name a file");
  if (options.memory && !(*options.memory >= 65536))
    throw InputError(spelt(Option::memory) + " must be at least 64K");
  Table table = read_files(paths, options);
  mark_identifiers(table);
  return table;
}

void stream_in_parallel(const std::string& path, const ReadOptions& options, Index names,
                        const PieceVisitor& work) {
  const auto source = std::make_shared<Source>(path, options.encoding);
  const Format format = format_of(*source, options);
  if (format == Format::text) return stream_csv(*source, options, names, work);
  if (format != Format::npy && format != Format::libsvm)
    return stream_arrow_file(source, format, options, work);
  const Table table =
      format == Format::npy ? read_npy(source, options) : read_libsvm({source}, options);
  work(table)(table.notices);
}

void stream_table(const std::string& path, const ReadOptions& options,
                  const std::function<void(const Table&)>& consume) {
  stream_in_parallel(path, options, kMaxGuessedLevels, [&](const Table& piece) {
    return [&, table = piece](std::span<const std::string> notices) mutable {
      table.notices.assign(notices.begin(), notices.end());
      table.threads = options.threads;
      consume(table);
    };
  });
}

}  // namespace talweg

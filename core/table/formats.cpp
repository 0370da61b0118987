#include "core/table/formats.hpp"

#include <fmt/format.h>

#include <array>

#include "core/base/option.hpp"
#include "core/table/libsvm.hpp"
#include "talweg/error.hpp"

namespace talweg {
namespace {

using std::string_view_literals::operator""sv;

struct Foreign {
  std::string_view magic;
  std::string_view name;
  std::string_view remedy;
  std::size_t offset = 0;
};

constexpr std::string_view kSaveSheet = "save the sheet as CSV";
constexpr std::string_view kFromR = "load it in R, and save it with write.csv";
constexpr std::string_view kFromPickle =
    "if you trust it, load it in Python, and save it with to_csv";
constexpr std::string_view kFromHtml = "read it with pandas.read_html, and save it with to_csv";
constexpr std::string_view kFromStata = "read it with pandas.read_stata, and save it with to_csv";
constexpr std::string_view kFromSpss = "read it with pandas.read_spss, and save it with to_csv";
constexpr std::string_view kFromSas = "read it with pandas.read_sas, and save it with to_csv";

constexpr std::array kForeign{
    Foreign{"\xD0\xCF\x11\xE0", "an Excel workbook", kSaveSheet},
    Foreign{"1AY&SY", "compressed by bzip2", "unpack it with bunzip2", 4},
    Foreign{"\xFD\x37zXZ", "compressed by xz", "unpack it with unxz"},
    Foreign{"\x28\xB5\x2F\xFD", "compressed by Zstandard", "unpack it with unzstd"},
    Foreign{"7z\xBC\xAF", "a 7-Zip archive", "unpack it with 7z x"},
    Foreign{"ustar\0"sv, "a tar archive", "unpack it with tar -xf", 257},
    Foreign{"ustar  \0"sv, "a tar archive", "unpack it with tar -xf", 257},
    Foreign{"SQLite format 3\0"sv, "an SQLite database",
            "export a table with sqlite3 -header -csv"},
    Foreign{"\x89HDF", "an HDF5 file", "read it with h5py, and save an array with numpy.save"},
    Foreign{"MATLAB 5.0 MAT", "a MATLAB file", "save a table from MATLAB with writetable"},
    Foreign{"<stata_dta>", "a Stata file", kFromStata},
    Foreign{"\x72\x02\x01\0"sv, "a Stata file", kFromStata},
    Foreign{"\x73\x02\x01\0"sv, "a Stata file", kFromStata},
    Foreign{"$FL2@(#)", "an SPSS file", kFromSpss},
    Foreign{"$FL3@(#)", "an SPSS file", kFromSpss},
    Foreign{"\xC2\xEA\x81\x60", "a SAS file", kFromSas, 12},
    Foreign{"HEADER RECORD*******", "a SAS transport file", kFromSas},
    Foreign{"X\n\0\0"sv, "an R data file", kFromR},
    Foreign{"RDX2\n", "an R data file", kFromR},
    Foreign{"RDX3\n", "an R data file", kFromR},
    Foreign{"\x80\x02", "a Python pickle", kFromPickle},
    Foreign{"\x80\x03", "a Python pickle", kFromPickle},
    Foreign{"\x80\x04", "a Python pickle", kFromPickle},
    Foreign{"\x80\x05", "a Python pickle", kFromPickle},
    Foreign{"%PDF-", "a PDF document", "copy its table into a sheet, and save that as CSV"},
    Foreign{"<?xml", "XML", "read it with pandas.read_xml, and save it with to_csv"},
    Foreign{"<!DOCTYPE", "a web page", kFromHtml},
    Foreign{"<!doctype", "a web page", kFromHtml},
    Foreign{"<html", "a web page", kFromHtml},
    Foreign{"<table", "a web page", kFromHtml}};

bool is_json(std::string_view head) {
  constexpr std::string_view kSpaces = " \t\r\n";
  if (!head.starts_with('{') && !head.starts_with('[')) return false;
  const std::size_t second = head.find_first_not_of(kSpaces, 1);
  return second != std::string_view::npos &&
         (head[0] == '{' ? "\""sv : "{["sv).find(head[second]) != std::string_view::npos;
}

std::optional<Foreign> foreign_format(std::string_view head) {
  const auto has = [&](std::string_view part) { return head.find(part) != std::string_view::npos; };
  if (head.starts_with("PK\x03\x04")) {
    if (has("[Content_Types].xml") || has("xl/") || has("docProps/") || has("opendocument"))
      return Foreign{{}, "a workbook", kSaveSheet};
    if (has(".npy")) return Foreign{{}, "a NumPy archive", "unpack its .npy files with unzip"};
    return Foreign{
        {}, "a zip archive or a workbook", "unpack it with unzip, or save the sheet as CSV"};
  }
  if (is_json(head)) {
    return has("\"talweg\"")
               ? Foreign{{}, "a file that talweg wrote, not a table", "name the data in its place"}
               : Foreign{{}, "JSON", "read it with pandas.read_json, and save it with to_csv"};
  }
  for (const Foreign& format : kForeign) {
    if (head.substr(std::min(format.offset, head.size())).starts_with(format.magic)) return format;
  }
  return std::nullopt;
}

}  // namespace

Format format_of(Source& source, const ReadOptions& options) {
  constexpr std::size_t kHead = 512;
  const std::string_view head = source.peek(kHead).substr(0, kHead);
  for (const auto& [magic, format] : {std::pair{"\x93NUMPY"sv, Format::npy},
                                      {"PAR1\x15"sv, Format::parquet},
                                      {"ARROW1\0\0"sv, Format::arrow_file},
                                      {"\xFF\xFF\xFF\xFF"sv, Format::arrow_stream}}) {
    if (!head.starts_with(magic)) continue;
    refuse_text_options(options, source.name());
    return format;
  }
  if (const std::optional<Foreign> format = foreign_format(head))
    throw InputError(fmt::format("{} is {}; {}", source.name(), format->name, format->remedy));
  if (head.starts_with("\xFF\xFE") || head.starts_with("\xFE\xFF")) {
    throw InputError(fmt::format("{} is text in UTF-16; give {}", source.name(),
                                 spelt(Option::encoding, "utf-16")));
  }
  const bool delimited = options.delimiter || options.header || options.skip || options.rows;
  return !delimited && looks_like_libsvm(head) ? Format::libsvm : Format::text;
}

void refuse_text_options(const ReadOptions& options, std::string_view what) {
  if (options.rows || options.skip.value_or(0) != 0) {
    throw InputError(fmt::format("{} counts lines of text, and {} has none",
                                 options.rows ? Option::rows : Option::skip, what));
  }
}

}  // namespace talweg

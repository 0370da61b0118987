#include "tools/cli/problem_options.hpp"

namespace talweg::cli {
namespace {

using Text = const std::string&;

char to_delimiter(Text value) {
  if (value == "tab" || value == "\\t") return '\t';
  if (value == "space") return ' ';
  if (value.size() != 1) throw InputError("'" + value + "' is not one character, tab or space");
  return value[0];
}

}  // namespace

void FileOptions::declare(Arguments& arguments) {
  const auto option = [&](Text name, Text placeholder, Text help, const Arguments::Setter& set) {
    arguments.option(name, placeholder, help, [this, name, set](Text value) {
      set(value);
      given.insert(given.end(), {name, value});
    });
  };
  arguments.group("File (all but the encoding are normally worked out)");
  option("--delimiter", "C", "One character, tab or space",
         [&](Text value) { read.delimiter = to_delimiter(value); });
  option("--decimal", ".|,", "The decimal mark",
         [&](Text value) { read.decimal = value.size() == 1 ? value[0] : '?'; });
  option("--encoding", "NAME", "Such as windows-1252 or utf-16 (utf-8)",
         [&](Text value) { read.encoding = value; });
  option("--skip", "N", "Lines above the header", [&](Text value) { read.skip = to_count(value); });
  for (const bool header : {false, true}) {
    const std::string name = header ? "--header" : "--no-header";
    arguments.flag(name,
                   header ? "The first row holds names, whatever it looks like"
                          : "The first row is data; the columns are c1, c2, ...",
                   [this, name, header] {
                     read.header = header;
                     given.push_back(name);
                   });
  }
  arguments.list("--missing", "A,B", "More spellings of a missing value", [&](Text value) {
    read.missing.push_back(value);
    given.push_back("--missing=" + value);
  });
}

}  // namespace talweg::cli

#include "tools/cli/problem_options.hpp"

#include "core/base/option.hpp"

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
  option("--rows", "A:B", "Read only these lines, as for one of several tables",
         [&](Text value) { read.rows = parse_line_range(value); });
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
  const auto texts = [&](Text name, Text help, std::vector<std::string>& list) {
    arguments.list(name, "A,B", help, [this, name, &list](Text value) {
      list.push_back(value);
      given.push_back(name + "=" + list_item(value));
    });
  };
  texts("--missing", "More spellings of a missing value", read.missing);
  texts("--not-missing", "Spellings such as NA that are levels among texts", read.not_missing);
}

}  // namespace talweg::cli

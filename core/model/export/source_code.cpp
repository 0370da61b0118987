// A program in C or Python, which differ little.

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "core/model/export/languages.hpp"

namespace talweg::exporting {
namespace {

/// Keywords of C, C++ and Python, macros that compilers define, and names that the code uses.
constexpr std::string_view kReserved =
    " False None True ValueError alignas alignof and and_eq as asm assert async auto await bitand "
    "bitor bool break case catch char char8_t char16_t char32_t class co_await co_return co_yield "
    "compl complex concept const const_cast consteval constexpr constinit continue cos decltype "
    "def "
    "default del delete do double dynamic_cast elif else enum errno except exp explicit export "
    "extern fabs false finally float fmax fmin for friend from global goto i386 if imaginary "
    "import "
    "in inline int is isnan lambda linux log log10 log1p log2 long math math_errhandling max min "
    "mutable namespace new noexcept nonlocal not not_eq nullptr operator or or_eq pass pow predict "
    "private protected public raise register reinterpret_cast requires restrict return short "
    "signed "
    "sin sizeof sqrt static static_assert static_cast strcmp struct switch tan template this "
    "thread_local throw true try typedef typeid typename typeof typeof_unqual union unix unsigned "
    "using virtual void volatile wchar_t while with xor xor_eq yield ";

/// The code's own names all start with this, and no argument's does.
constexpr std::string_view kOwnPrefix = "tw_";

constexpr std::string_view kFindText =
    R"(static int tw_find_text(const char *text, const char *const *levels, int count) {
  for (int k = 0; k < count; ++k) {
    if (strcmp(text, levels[k]) == 0) return k;
  }
  return -1;
}

)";

constexpr std::string_view kFindNumber =
    R"(static int tw_find_number(double number, const double *levels, int count) {
  for (int k = 0; k < count; ++k) {
    if (number == levels[k]) return k;
  }
  return -1;
}

)";

constexpr std::string_view kFindLevel = R"(def tw_find(level, levels, name):
    if level not in levels:
        raise ValueError(f"the model does not know {level!r} in {name}")
    return levels[level]


)";

/// Items with commas between them, on lines of about 100 columns.
std::string wrapped(const std::vector<std::string>& items) {
  std::string text;
  std::size_t line = 0;
  for (const std::string& item : items) {
    if (!text.empty()) text += ',';
    const bool breaks = text.size() - line + item.size() > 72 && !text.empty();
    if (breaks) line = text.size();
    text += breaks ? "\n    " : text.empty() ? "" : " ";
    text += item;
  }
  return text;
}

class SourceWriter {
 public:
  SourceWriter(const Program& program, Language language)
      : program_(program), c_(language == Language::c), names_(argument_names(program, language)) {}

  std::string text(const std::vector<std::string>& notes) {
    const std::string body = guards() + steps();
    // Python would take a comment in its first two lines for the name of an encoding.
    std::string text = c_ ? "#include <math.h>\n#include <string.h>\n\n" : "import math\n\n";
    for (const std::string& note : notes) text += fmt::format("{} {}\n", c_ ? "//" : "#", note);
    text += "\n" + constants();
    const auto uses = [&](bool texts) {
      return std::ranges::any_of(
          program_.levels, [&](const Levels& levels) { return levels.numbers.empty() == texts; });
    };
    if (c_ && uses(true)) text += kFindText;
    if (c_ && uses(false)) text += kFindNumber;
    if (!c_) text.append("\n").append(program_.levels.empty() ? "" : kFindLevel);

    std::vector<std::string> arguments;
    std::string unused;
    for (std::size_t k = 0; k < names_.size(); ++k) {
      const char* type = !c_ ? "" : program_.inputs[k].is_text ? "const char *" : "double ";
      arguments.push_back(type + names_[k]);
      if (c_ && !used_.contains(static_cast<Index>(k)))
        unused += fmt::format("  (void){};\n", names_[k]);
    }
    if (!c_) return text + fmt::format("def predict({}):\n{}", wrapped(arguments), body);
    return text + fmt::format("double predict({}) {{\n{}{}}}\n",
                              arguments.empty() ? "void" : wrapped(arguments), unused, body);
  }

 private:
  std::string number(double value) const {
    if (std::isinf(value))
      return std::string(value < 0 ? "-" : "") + (c_ ? "HUGE_VAL" : "math.inf");
    const std::string digits = fmt::format("{}", value);
    return digits.find_first_of(".e") == std::string::npos ? digits + ".0" : digits;
  }

  std::string literal(std::string_view text) const {
    std::string quoted = "\"";
    for (const char letter : text) {
      const auto byte = static_cast<unsigned char>(letter);
      if (byte < ' ' || byte == 0x7F || (c_ && byte > 0x7F)) {
        quoted += fmt::format("\\{:03o}", byte);
        continue;
      }
      if (letter == '"' || letter == '\\' || (c_ && letter == '?'))
        quoted += '\\';  // For trigraphs.
      quoted += letter;
    }
    return quoted + '"';
  }

  std::string constants() const {
    std::string text;
    for (std::size_t k = 0; k < program_.levels.size(); ++k) {
      const Levels& levels = program_.levels[k];
      const bool texts = levels.numbers.empty();
      std::vector<std::string> items;
      for (std::size_t place = 0; place < levels.names.size(); ++place) {
        items.push_back(texts ? literal(levels.names[place]) : number(levels.numbers[place]));
        if (!c_) items.back() += fmt::format(": {}", place);
      }
      text += c_ ? fmt::format("static const {} tw_levels{}[] = {{{}}};\n",
                               texts ? "char *const" : "double", k, wrapped(items))
                 : fmt::format("tw_levels{} = {{{}}}\n", k, wrapped(items));
    }
    for (std::size_t k = 0; k < program_.tables.size(); ++k) {
      std::vector<std::string> items;
      for (const double entry : program_.tables[k]) items.push_back(number(entry));
      text += c_ ? fmt::format("static const double tw_table{}[] = {{{}}};\n", k, wrapped(items))
                 : fmt::format("tw_table{} = [{}]\n", k, wrapped(items));
    }
    return text.empty() ? "" : text + "\n";
  }

  std::string guards() {
    std::string text;
    for (std::size_t k = 0; k < names_.size(); ++k) {
      const Input& input = program_.inputs[k];
      if (!input.is_text && !input.needs_guard) continue;
      used_.insert(static_cast<Index>(k));
      if (c_) {
        text += fmt::format(fmt::runtime(input.is_text ? "  if ({} == NULL) return NAN;\n"
                                                       : "  if (isnan({})) return NAN;\n"),
                            names_[k]);
      } else {
        text += fmt::format(
            fmt::runtime(input.is_text ? "    if {} is None:\n" : "    if math.isnan({}):\n"),
            names_[k]);
        text += "        return math.nan\n";
      }
    }
    return text;
  }

  std::string statement(const std::string& text) const {
    return c_ ? "  " + text + ";\n" : "    " + text + "\n";
  }

  /// A long sum takes a line for each term, which also spares Python's parser.
  std::string steps() {
    std::string text;
    for (std::size_t k = 0; k < program_.steps.size(); ++k) {
      const Node& step = program_.steps[k];
      const std::string name = fmt::format("{}{}", kOwnPrefix, k);
      const bool level = step.kind == Node::Kind::level;
      const bool split = step.is_sum() && step.arguments.size() > 2;
      const char* type = !c_ ? "" : level ? "int " : "double ";
      text += statement(type + name + " = " + spelling(split ? step.arguments[0] : step));
      for (std::size_t j = 0; split && j < step.text.size(); ++j)
        text += statement(
            fmt::format("{} {}= {}", name, step.text[j], spelling(step.arguments[j + 1])));
      if (level && c_) text += statement("if (" + name + " < 0) return NAN");
    }
    return text + statement(fmt::format("return {}{}", kOwnPrefix, program_.steps.size() - 1));
  }

  /// As a test, with no cast to a number.
  std::string condition(const Node& node) {
    if (node.kind == Node::Kind::compare)
      return fmt::format("{} {} {}", spelling(node.arguments[0]), node.text,
                         spelling(node.arguments[1]));
    if (node.kind != Node::Kind::is_text) return spelling(node) + " != 0";
    return fmt::format(fmt::runtime(c_ ? "strcmp({}, {}) == 0" : "{} == {}"), names_[node.index],
                       literal(node.text));
  }

  std::string spelling(const Node& node) {
    using Kind = Node::Kind;
    if (node.kind == Kind::compare || node.kind == Kind::is_text)
      return (c_ ? "(double)(" : "float(") + condition(node) + ")";
    std::vector<std::string> parts;
    for (const Node& argument : node.arguments) {
      const bool test = node.kind == Kind::choice && parts.empty();
      parts.push_back(test ? condition(argument) : spelling(argument));
    }
    switch (node.kind) {
      case Kind::number:
        return number(node.number);
      case Kind::input:
        used_.insert(node.index);
        return names_[node.index];
      case Kind::step:
        return fmt::format("{}{}", kOwnPrefix, node.index);
      case Kind::call:
        return filled(c_ ? builtin(node.text).c : builtin(node.text).python, parts);
      case Kind::choice:
        return fmt::format(fmt::runtime(c_ ? "({0} ? {1} : {2})" : "({1} if {0} else {2})"),
                           parts[0], parts[1], parts[2]);
      case Kind::level: {
        const Levels& levels = program_.levels[node.index];
        if (!c_)
          return fmt::format("tw_find({}, tw_levels{}, {})", parts[0], node.index,
                             literal(node.text));
        return fmt::format("tw_find_{}({}, tw_levels{}, {})",
                           levels.numbers.empty() ? "text" : "number", parts[0], node.index,
                           levels.names.size());
      }
      case Kind::lookup:
        return fmt::format(fmt::runtime(c_ ? "tw_table{}[(int)({})]" : "tw_table{}[int({})]"),
                           node.index, parts[0]);
      case Kind::chain:
      case Kind::compare:
      case Kind::is_text:
        break;
    }
    return chained(node, parts, " ");
  }

  const Program& program_;
  bool c_;
  std::vector<std::string> names_;
  std::set<Index> used_;
};

}  // namespace

std::vector<std::string> argument_names(const Program& program, Language language) {
  std::vector<std::string> names;
  std::set<std::string> taken;
  for (const Input& input : program.inputs) {
    std::string name;
    for (char letter : input.column) {
      // C's macros have capitals.
      if (language == Language::c && letter >= 'A' && letter <= 'Z')
        letter = static_cast<char>(letter - 'A' + 'a');
      const bool plain = (letter >= 'a' && letter <= 'z') || (letter >= 'A' && letter <= 'Z') ||
                         (letter >= '0' && letter <= '9');
      if (plain || (!name.empty() && name.back() != '_')) name += plain ? letter : '_';
    }
    if (name.ends_with('_')) name.pop_back();
    if (name.empty() || name[0] <= '9' || name.starts_with(kOwnPrefix)) name.insert(0, "x");
    if (kReserved.contains(" " + name + " ") || name == "tw") name += "_value";
    std::string unique = name;
    for (std::size_t k = names.size() + 1; !taken.insert(unique).second; ++k)
      unique = fmt::format("{}_{}", name, k);
    names.push_back(std::move(unique));
  }
  return names;
}

std::string source_code(const Program& program, Language language,
                        const std::vector<std::string>& notes) {
  return SourceWriter(program, language).text(notes);
}

}  // namespace talweg::exporting

#include "talweg/export.hpp"

#include "talweg/error.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "core/model/export/languages.hpp"
#include "core/model/export/rounding.hpp"

namespace talweg {
namespace {

using exporting::Input;

std::string described(const Input& input, Language language) {
  using Form = Notation::Form;
  const bool sheet = language == Language::excel;
  if (input.is_text) return "text, spelt exactly as in the code";
  if (input.notation.form == Form::date)
    return sheet ? "a date" : "a date, in days since 1970-01-01";
  if (input.notation.form == Form::boolean || input.notation.form == Form::truth_words)
    return "1 for true and 0 for false";
  if (input.is_category) return "a number that is one of its levels";
  std::string text = input.notation.sign == "%" ? "a number, such as 10 for 10%" : "a number";
  if (input.range && !input.range->column.empty())
    text += fmt::format(", fitted from {:.10g} to {:.10g}", input.range->min, input.range->max);
  return text;
}

/// To one digit, rounded up.
std::string at_most(double error) {
  if (error == 0) return "0";
  if (std::isinf(error)) return "an overflow";
  const double unit = std::pow(10, std::floor(std::log10(error)));
  return fmt::format("{:.0e}", std::ceil(error / unit) * unit);
}

std::string rounding_note(const exporting::Program& program, Language language) {
  const exporting::RoundingErrors errors = exporting::rounding_errors(program);
  if (errors.points == 0)
    return "Its rounding error is unknown, since the model does not tell where its data lay.";
  const bool sheet = language == Language::excel;
  return fmt::format(
      "At {} points spread over the data's range, its largest rounding error was {} in float64{}, "
      "and {} in float32.",
      errors.points, at_most(sheet ? std::max(errors.spreadsheet, errors.float64) : errors.float64),
      sheet ? " with Excel's 15 digits" : "", at_most(errors.float32));
}

/// A name or label must not end its comment's line. Each note ends in a full stop, so none goes on
/// to the next either.
std::string on_one_line(std::string note) {
  std::ranges::replace_if(note, [](unsigned char byte) { return byte < ' ' || byte == 0x7F; }, ' ');
  return note;
}

}  // namespace

Export export_model(const Model& model, Language language, bool original_units) {
  if (model.basis.stacked()) throw InputError("a model of more than two labels cannot be exported");
  const exporting::Program program = exporting::program_of(model, original_units);
  const bool sheet = language == Language::excel;
  const std::vector<std::string> names =
      sheet ? exporting::cell_names(program) : exporting::argument_names(program, language);
  Export result;
  result.notes.push_back(fmt::format("This gives {}.", program.meaning));
  for (std::size_t k = 0; k < names.size(); ++k) {
    const Input& input = program.inputs[k];
    result.inputs.push_back(input.column);
    result.notes.push_back(fmt::format(
        "{} is {}{}.", names[k], names[k] == input.column ? "" : "column " + input.column + ": ",
        described(input, language)));
  }
  if (!program.levels.empty()) {
    result.notes.push_back(fmt::format("A level that the model has not seen {}.",
                                       sheet                     ? "gives #N/A"
                                       : language == Language::c ? "gives NaN"
                                                                 : "raises ValueError"));
  }
  result.notes.push_back(rounding_note(program, language));
  std::ranges::transform(result.notes, result.notes.begin(), on_one_line);
  result.code = sheet ? exporting::cell_formula(program) + "\n"
                      : exporting::source_code(program, language, result.notes);
  return result;
}

}  // namespace talweg

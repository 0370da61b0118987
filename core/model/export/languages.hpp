#pragma once

#include "core/model/export/program.hpp"

namespace talweg::exporting {

/// For each input, the name of an argument that is safe in C or Python, or else its cell.
std::vector<std::string> argument_names(const Program& program, Language language);
std::vector<std::string> cell_names(const Program& program);

/// C or Python. Each note becomes a comment.
std::string source_code(const Program& program, Language language,
                        const std::vector<std::string>& notes);

/// Throws InputError if Excel could not hold it.
std::string cell_formula(const Program& program);

}  // namespace talweg::exporting

#pragma once

#include "talweg/tune.hpp"

// Judging candidates once their folds are scored.
namespace talweg {

/// Sets its error, and that error's standard error.
void average_folds(Candidate& candidate);

/// Whether `better` beats `other` by enough to matter, beside the noise in their errors.
bool clearly_beats(const Candidate& better, const Candidate& other);

/// Nothing if none has an error. With `prefers_no_penalty`, a penalty must clearly beat none.
std::optional<std::size_t> choose_winner(std::span<const Candidate> candidates, Rule rule,
                                         bool prefers_no_penalty);

/// Sets the fit's status and message, when no candidate won. Throws InputError if none could be
/// scored.
void explain_failure(Tuning& tuning);

/// Of candidates that failed, and of a winner at the edge of a list that was given.
std::vector<std::string> winner_warnings(const Tuning& tuning, const TuneOptions& lists);

}  // namespace talweg

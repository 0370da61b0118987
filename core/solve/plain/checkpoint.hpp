#pragma once

#include "core/objective/problem.hpp"

namespace talweg {

/// A plain run's file, tied to its data and options. Among ranks, the first reads and writes it.
class Checkpoint {
 public:
  explicit Checkpoint(const Problem& problem);

  /// Moves the run to where the file left it, if there is a file. Throws InputError if that is
  /// damaged, or is of other data or options.
  void resume(Run& run) const;

  /// Throws InputError, and leaves the earlier file whole, if it cannot be written.
  void save(const Run& run) const;

 private:
  const Problem& problem_;
  const std::string& path_;
  std::string data_;
  bool leads_;
};

}  // namespace talweg

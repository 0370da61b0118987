#include "core/output/report/gnuplot.hpp"

#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cstdio>
#include <memory>

#include "talweg/error.hpp"

namespace talweg::report {
namespace {

struct CloseFile {
  void operator()(std::FILE* file) const { std::fclose(file); }
};

std::string contents(std::FILE* file) {
  std::string text(lseek(fileno(file), 0, SEEK_END), '\0');
  if (pread(fileno(file), text.data(), text.size(), 0) != std::ssize(text))
    throw InputError("gnuplot's output cannot be read");
  return text;
}

}  // namespace

std::optional<std::string> run_gnuplot(const std::string& script) {
  std::array<std::unique_ptr<std::FILE, CloseFile>, 3> streams;
  for (auto& stream : streams) stream.reset(std::tmpfile());
  if (!streams[0] || !streams[1] || !streams[2] ||
      pwrite(fileno(streams[0].get()), script.data(), script.size(), 0) != std::ssize(script)) {
    throw InputError("a temporary file for gnuplot cannot be written");
  }
  posix_spawn_file_actions_t actions{};
  posix_spawn_file_actions_init(&actions);
  for (int k = 0; k < 3; ++k)
    posix_spawn_file_actions_adddup2(&actions, fileno(streams.at(k).get()), k);
  // With -d it reads no start-up file, so a user's own settings change nothing.
  std::array<std::string, 2> words{"gnuplot", "-d"};
  const std::array<char*, 3> arguments{words[0].data(), words[1].data(), nullptr};
  pid_t child = 0;
  const int error =
      posix_spawnp(&child, arguments[0], &actions, nullptr, arguments.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) return std::nullopt;
  int status = 0;
  if (waitpid(child, &status, 0) != child || status != 0)
    throw InputError("gnuplot failed: " + contents(streams[2].get()));
  return contents(streams[1].get());
}

}  // namespace talweg::report

#include "tests/support/program.hpp"

#include <fcntl.h>
#include <pty.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>

#include "tests/support/files.hpp"

namespace talweg::test {
namespace {

std::vector<char*> pointers_to(std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  pointers.reserve(strings.size() + 1);
  for (std::string& text : strings) pointers.push_back(text.data());
  pointers.push_back(nullptr);
  return pointers;
}

}  // namespace

Outcome talweg_cli(const std::vector<std::string>& arguments, const Launch& launch) {
  const Scratch scratch;
  std::vector<std::string> words{launch.program.empty() ? (build_folder() / "bin/talweg").string()
                                                        : launch.program};
  words.insert(words.end(), arguments.begin(), arguments.end());
  std::vector<std::string> environment = launch.environment;
  for (char** entry = environ; *entry != nullptr; ++entry) environment.emplace_back(*entry);

  std::array<int, 2> ends{};
  const int opened = launch.terminal ? openpty(ends.data(), &ends[1], nullptr, nullptr, nullptr)
                                     : pipe(ends.data());
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, 0, launch.input.c_str(), O_RDONLY, 0);
  posix_spawn_file_actions_addopen(&actions, 1, scratch.path("out").c_str(), O_WRONLY | O_CREAT,
                                   0600);
  posix_spawn_file_actions_adddup2(&actions, ends[1], 2);
  pid_t child = 0;
  const int failed = posix_spawn(&child, words[0].c_str(), &actions, nullptr,
                                 pointers_to(words).data(), pointers_to(environment).data());
  posix_spawn_file_actions_destroy(&actions);
  close(ends[1]);
  if (opened != 0 || failed != 0) throw std::runtime_error("cannot start " + words[0]);

  Outcome outcome;
  bool waiting = !launch.interrupt_after.empty();
  std::array<char, 4096> buffer{};
  for (ssize_t count = 0; (count = read(ends[0], buffer.data(), buffer.size())) > 0;) {
    outcome.err.append(buffer.data(), count);
    if (waiting && outcome.err.find(launch.interrupt_after) != std::string::npos)
      waiting = kill(child, SIGINT) != 0;
  }
  close(ends[0]);
  int status = 0;
  waitpid(child, &status, 0);
  outcome.code = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
  outcome.out = read_file(scratch.path("out"));
  return outcome;
}

Json talweg_json(std::vector<std::string> arguments) {
  arguments.emplace_back("--json");
  const Outcome outcome = talweg_cli(arguments);
  if (outcome.code != 0)
    throw std::runtime_error("exit " + std::to_string(outcome.code) + ": " + outcome.err +
                             outcome.out);
  return outcome.json();
}

}  // namespace talweg::test

// The command line, with the stand-in installed as its CUDA module.
#include <gmock/gmock.h>

#include "tests/standin/control.hpp"
#include "tests/support/files.hpp"
#include "tests/support/program.hpp"

namespace talweg::test {
namespace {

using standin::Fault;
using testing::HasSubstr;

class Module : public testing::Test {
 protected:
  Module() {
    for (const auto& [from, to] : {std::pair{"bin/talweg", "bin/talweg"},
                                   {"lib/libtalweg.so", "lib/libtalweg.so"},
                                   {"lib/libtalweg_standin.so", "lib/libtalweg_cuda.so"}}) {
      std::filesystem::create_directories(std::filesystem::path(scratch_.path(to)).parent_path());
      std::filesystem::copy(build_folder() / from, scratch_.path(to));
    }
  }

  Outcome run(std::vector<std::string> arguments, Fault fault = Fault::none) const {
    if (arguments[0] != "devices")
      arguments.insert(arguments.end(), {example_curve(), "--target", "y", "--degree", "14"});
    arguments.emplace_back("--json");
    return talweg_cli(arguments, {.program = scratch_.path("bin/talweg"),
                                  .environment = {"TALWEG_STANDIN_FAULT=" +
                                                  std::to_string(static_cast<int>(fault))}});
  }

  /// Checks that CUDA is unavailable for this reason, and that the CPU still fits.
  void expect_unavailable(const std::string& reason, Fault fault = Fault::none) const {
    const Json cuda = run({"devices"}, fault).json()["backends"][1];
    EXPECT_EQ(cuda["available"], false);
    EXPECT_THAT(cuda["reason"], HasSubstr(reason));
    EXPECT_EQ(run({"fit"}, fault).json()["status"], "converged");
    const Outcome compared = run({"compare"}, fault);
    EXPECT_EQ(compared.code, 0);
    EXPECT_THAT(compared.json()["not_checked"][0]["reason"], HasSubstr(reason));
    for (const Outcome& refused :
         {run({"fit", "--backend", "cuda"}, fault), run({"compare", "--require", "cuda"}, fault)}) {
      EXPECT_EQ(refused.code, 2);
      EXPECT_THAT(refused.err, HasSubstr(reason));
    }
  }

  void replace_in_module(const std::string& from, const std::string& to) const {
    std::string bytes = read_file(scratch_.path("lib/libtalweg_cuda.so"));
    for (std::size_t at = 0; (at = bytes.find(from, at)) != std::string::npos;)
      bytes.replace(at, from.size(), to);
    scratch_.write("lib/libtalweg_cuda.so", bytes);
  }

  Scratch scratch_;
};

TEST_F(Module, IsFoundBesideTheLibrary) {
  EXPECT_THAT(run({"devices"}).json()["backends"][1]["device"], HasSubstr("stand-in"));
  EXPECT_EQ(run({"fit", "--backend", "cuda"}).json()["backend"], "cuda");
  const Json comparison = run({"compare", "--require", "cuda"}).json();
  EXPECT_EQ(comparison["agree"], true);
  EXPECT_EQ(comparison["pairs"].size(), 3);
}

TEST_F(Module, ADisagreementExitsOne) {
  const Outcome outcome = run({"compare"}, Fault::wrong_entry);
  EXPECT_EQ(outcome.code, 1);
  EXPECT_EQ(outcome.json()["agree"], false);
}

TEST_F(Module, ASmallJobNeverLoadsIt) {
  const Outcome outcome =
      talweg_cli({"fit", example_curve(), "--target", "y", "--degree", "14"},
                 {.program = scratch_.path("bin/talweg"), .environment = {"LD_DEBUG=files"}});
  EXPECT_THAT(outcome.err, HasSubstr("libtalweg.so"));
  EXPECT_THAT(outcome.err, testing::Not(HasSubstr("libtalweg_cuda.so")));
}

TEST_F(Module, NoDriver) { expect_unavailable("no NVIDIA driver", Fault::no_driver); }
TEST_F(Module, OldDriver) {
  expect_unavailable("too old: it supports CUDA 11.4", Fault::old_driver);
}
TEST_F(Module, NoGpu) { expect_unavailable("found no GPU", Fault::no_gpu); }

TEST_F(Module, NoLibraries) {
  replace_in_module("libstdc++.so.6", "libmissing.so.");
  expect_unavailable("libraries could not be loaded (libmissing.so.");
}

TEST_F(Module, AnotherBuild) {
  const std::string version = talweg_cli({"--version"}).out;
  const std::string number = version.substr(7, version.size() - 8) + "-";
  replace_in_module(number, std::string(number.size(), '9'));
  expect_unavailable("another build");
}

TEST_F(Module, NoModule) {
  std::filesystem::remove(scratch_.path("lib/libtalweg_cuda.so"));
  expect_unavailable("no CUDA module");
}

TEST_F(Module, NoSuchCard) {
  EXPECT_THAT(run({"fit", "--backend", "cuda", "--device", "3"}).err,
              HasSubstr("there is no GPU 3: the driver found 1"));
}

}  // namespace
}  // namespace talweg::test

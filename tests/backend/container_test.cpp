#include "core/base/container.hpp"

#include <gtest/gtest.h>

#include <cmath>
#include <fstream>

#include "tests/support/files.hpp"

namespace talweg::test {
namespace {

class Container : public testing::Test {
 protected:
  void write(const std::string& name, const std::string& text) const {
    std::filesystem::create_directories((root() / name).parent_path());
    std::ofstream(root() / name) << text;
  }

  std::filesystem::path root() const { return folder_.path("root"); }

 private:
  Scratch folder_;
};

TEST_F(Container, TheTightestGroupAboveTheProcessSetsEachLimit) {
  write("proc/self/cgroup", "0::/pod/job:1\n");
  write("proc/meminfo", "MemTotal: 900 kB\nMemAvailable: 800 kB\n");
  write("sys/fs/cgroup/pod/cpu.max", "125000 50000\n");
  write("sys/fs/cgroup/pod/memory.max", "9000\n");
  write("sys/fs/cgroup/pod/memory.current", "8500\n");
  write("sys/fs/cgroup/pod/memory.stat", "anon 7000\ninactive_file 1000\nactive_file 500\n");
  write("sys/fs/cgroup/pod/job:1/cpu.max", "max 100000\n");
  write("sys/fs/cgroup/pod/job:1/memory.max", "4000\n");
  write("sys/fs/cgroup/pod/job:1/memory.current", "100\n");
  EXPECT_EQ(container_processors(root()), 2.5);
  EXPECT_EQ(container_memory(root()).limit, 4000);
  EXPECT_EQ(container_memory(root()).available, 2000);
}

TEST_F(Container, GroupsOfVersionOneCountToo) {
  write("proc/self/cgroup", "5:cpuset:/other\n4:memory:/docker/a\n2:cpu,cpuacct:/docker/a\n0::/\n");
  write("sys/fs/cgroup/cpu/other/cpu.cfs_quota_us", "1000\n");
  write("sys/fs/cgroup/cpu/other/cpu.cfs_period_us", "100000\n");
  // A container sees its own group at the top.
  write("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "50000\n");
  write("sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n");
  write("sys/fs/cgroup/memory/memory.limit_in_bytes", "4000\n");
  write("sys/fs/cgroup/memory/memory.usage_in_bytes", "3000\n");
  write("sys/fs/cgroup/memory/memory.stat", "inactive_file 9\ntotal_inactive_file 600\n");
  EXPECT_EQ(container_processors(root()), 0.5);
  EXPECT_EQ(container_memory(root()).limit, 4000);
  EXPECT_EQ(container_memory(root()).available, 1600);
}

TEST_F(Container, WithoutLimitsTheMachineDecides) {
  write("proc/self/cgroup", "2:cpu:/\n0::/\n");
  write("proc/meminfo", "MemTotal: 900 kB\nMemAvailable: 800 kB\n");
  write("sys/fs/cgroup/memory.max", "max\n");
  write("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1\n");
  write("sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n");
  EXPECT_EQ(container_processors(root()), HUGE_VAL);
  EXPECT_EQ(container_memory(root()).limit, HUGE_VAL);
  EXPECT_EQ(container_memory(root()).available, 800 * 1024);
}

}  // namespace
}  // namespace talweg::test

#include "common/base/cgroup.h"

#include <fstream>

#include "tests/support/test_graph.h"

namespace mqgnn {
namespace {

class Limits : public testing::Test {
 protected:
  void Write(const Path& file, const std::string& text) {
    MakeFolders((root_.path() / file).parent_path());
    std::ofstream(root_.path() / file) << text << '\n';
  }
  ControlGroups Groups() const { return ControlGroups(root_.path()); }

  TemporaryFolder root_;
};

TEST_F(Limits, TheTightestAncestorDecidesAndCachedFilesAreFree) {
  Write("proc/self/cgroup", "0::/job:7/step");
  Write("proc/self/mountinfo", "30 24 0:26 / /cg rw,nosuid shared:4 - cgroup2 cgroup2 rw");
  Write("cg/job:7/step/cpu.max", "max 100000");
  Write("cg/job:7/step/memory.max", "max");
  EXPECT_EQ(Groups().Cores(), std::nullopt);
  EXPECT_EQ(Groups().FreeMemory(), std::nullopt);
  Write("cg/job:7/cpu.max", "250000 100000");
  Write("cg/job:7/step/memory.max", "5000");
  Write("cg/job:7/memory.max", "1000");
  Write("cg/job:7/memory.current", "900");
  Write("cg/job:7/memory.stat", "anon 400\nactive_file 200\ninactive_file 300");
  EXPECT_EQ(Groups().Cores(), 3);
  EXPECT_EQ(Groups().FreeMemory(), 600);
}

TEST_F(Limits, AContainerOfVersionOneSeesItsGroupAsTheMountPoint) {
  Write("proc/self/cgroup", "4:memory:/docker/a\n3:cpuset:/\n2:cpu,cpuacct:/docker/a");
  Write("proc/self/mountinfo",
        "31 24 0:27 /docker/a /cg/cpu ro - cgroup cgroup rw,cpu,cpuacct\n"
        "32 24 0:28 /docker/a /cg/memory ro - cgroup cgroup rw,memory");
  Write("cg/cpu/cpu.cfs_quota_us", "-1");
  Write("cg/cpu/cpu.cfs_period_us", "100000");
  Write("cg/memory/memory.limit_in_bytes", "9223372036854771712");
  EXPECT_EQ(Groups().Cores(), std::nullopt);
  EXPECT_EQ(Groups().FreeMemory(), std::nullopt);
  Write("cg/cpu/cpu.cfs_quota_us", "50000");
  Write("cg/memory/memory.limit_in_bytes", "1000");
  Write("cg/memory/memory.usage_in_bytes", "700");
  Write("cg/memory/memory.stat", "inactive_file 1\ntotal_inactive_file 100");
  EXPECT_EQ(Groups().Cores(), 1);
  EXPECT_EQ(Groups().FreeMemory(), 400);
}

}  // namespace
}  // namespace mqgnn

#include "launcher/hosts.h"

#include "common/base/staged_output.h"
#include "tests/support/test_graph.h"

namespace mqgnn {
namespace {

using testing::ElementsAre;
using Parts = std::vector<int>;

TEST(Hosts, AListAndAFileSayTheSame) {
  const std::vector<Host> expected = {{"a", 3}, {"b.example", 1}, {"10.0.0.3", 4}};
  EXPECT_EQ(ParseHosts("a:2, b.example,10.0.0.3:4,a"), expected);
  const TemporaryFolder folder;
  WriteFileAtomically(folder.path() / "hosts",
                      "\xEF\xBB\xBF# rack 1\r\na\tslots=2 max_slots=8\r\n\r\nb.example # slow\n"
                      "10.0.0.3:4\na");
  EXPECT_EQ(ReadHostfile(folder.path() / "hosts"), expected);
}

TEST(Hosts, MistakesAreNamedWithTheirLine) {
  const TemporaryFolder folder;
  const auto reading = [&](const std::string& text) {
    WriteFileAtomically(folder.path() / "hosts", text);
    return [&] { ReadHostfile(folder.path() / "hosts"); };
  };
  EXPECT_THAT(reading("a\nb slots=0\n"), FailsWith("hosts:2: \"0\" is not a number of slots"));
  EXPECT_THAT(reading("a b\n"), FailsWith("hosts:1: \"b\" is unexpected"));
  EXPECT_THAT(reading("-oProxyCommand\n"), FailsWith("is not a host name"));
  EXPECT_THAT(reading("# none\n"), FailsWith("names no host"));
  EXPECT_THAT([] { ParseHosts("a,,b"); }, FailsWith("is not a host name"));
}

TEST(Hosts, SlurmsRunsOfTasksAreExpanded) {
  EXPECT_THAT(SlurmHosts("n1\nn2\nn3\n", "2(x2),1"),
              ElementsAre(Host{"n1", 2}, Host{"n2", 2}, Host{"n3", 1}));
  EXPECT_THAT(SlurmHosts("n1\nn2\n", ""), ElementsAre(Host{"n1", 1}, Host{"n2", 1}));
  EXPECT_THAT([] { SlurmHosts("n1\nn2\n", "2(x3)"); }, FailsWith("2 hosts, and tasks for 3"));
}

TEST(Hosts, RanksFollowTheSlots) {
  const std::vector<Host> hosts = {{"a", 4}, {"b", 2}, {"c", 1}};
  EXPECT_THAT(PlaceRanks(hosts, 2), ElementsAre(1, 1, 0));
  EXPECT_THAT(PlaceRanks(hosts, 7), ElementsAre(4, 2, 1));
  EXPECT_THAT(PlaceRanks(hosts, 14), ElementsAre(8, 4, 2));
}

TEST(Hosts, PartsGoWhereTheyAre) {
  const Parts all = {0, 1, 2, 3};
  EXPECT_THAT(AssignParts({all, all}, 4), ElementsAre(Parts{0, 1}, Parts{2, 3}));
  EXPECT_THAT(AssignParts({all, {0, 1}, {}}, 4), ElementsAre(Parts{2, 3}, Parts{0, 1}, Parts{}));
}

}  // namespace
}  // namespace mqgnn

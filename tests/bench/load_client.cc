// A job that asks servers at random, and compares every answer with the dataset's own files. Four
// times a second, it prints what it has seen since the last time, as JSON.

#include <deque>

#include "common/base/program.h"
#include "common/graph/mapped_part.h"
#include "common/rpc/cluster.h"
#include "common/store/dataset.h"

namespace mqgnn {
namespace {

template <class T>
bool Same(const Array<T>& got, const Array<T>& want) {
  return std::ranges::equal(got, want);
}

class Asker {
 public:
  Asker(const Dataset& dataset, const Cluster& cluster, int64_t most_nodes, uint64_t seed)
      : info_(cluster.info),
        mapped_(info_, dataset.Map(dataset.AllParts())),
        holders_(cluster.Holders()),
        most_nodes_(most_nodes),
        state_(seed) {}

  // Sends a request. The function that it returns waits for the answer, notes how long that took,
  // and says whether it is right.
  std::function<bool(std::vector<double>&)> Ask() {
    const int part = static_cast<int>(Below(info_.num_parts()));
    const Range ids = PartRanges(info_).range(part);
    const auto nodes = std::make_shared<Array<NodeId>>(1 + Below(most_nodes_));
    for (NodeId& node : *nodes) node = NodeId{ids.begin + Below(ids.size())};
    const Stopwatch age;
    if (Below(2) == 0) {
      const SampleOptions options{.fanout = static_cast<int>(Below(16)), .key = {state_}};
      return [=, this, answer = holders_[part]->Sample(*nodes, options).share()](auto& times) {
        const Neighbors& got = answer.get();
        times.push_back(age.seconds());
        const Neighbors want = mapped_.Sample(*nodes, options).get();
        return Same(got.sources, want.sources) && Same(got.offsets, want.offsets) &&
               Same(got.ordinals, want.ordinals) && Same(got.degrees, want.degrees);
      };
    }
    const Column* column = &info_.GetColumn(kFeatureColumn);
    return [=, this, answer = holders_[part]->Read(*nodes, *column).share()](auto& times) {
      const Rows& got = answer.get();
      times.push_back(age.seconds());
      return Same(got.data, mapped_.Read(*nodes, *column).get().data);
    };
  }

 private:
  int64_t Below(int64_t count) { return static_cast<int64_t>(MixBits(++state_) % count); }

  const GraphInfo& info_;
  MappedPart mapped_;
  std::vector<std::shared_ptr<Part>> holders_;
  int64_t most_nodes_;
  uint64_t state_;
};

int Run(const Arguments& arguments) {
  std::string folder;
  std::string servers;
  int64_t nodes = 1024;
  int64_t depth = 2;
  int64_t seed = 1;
  double seconds = 10;
  Options options("load_client", "Load graph servers, and check their answers.", "");
  options.Text("DATASET", "DIR", folder, "What the servers hold").required = true;
  options.Text("SERVERS", "ADDRESSES", servers, "Joined by commas").required = true;
  options.Integer("--nodes", nodes, 1, kMaxRequestNodes, "The most in one request");
  options.Integer("--depth", depth, 1, 4096, "Requests that are open at once");
  options.Integer("--seed", seed, 0, kLargestInteger, "Also names the job");
  options.Number("--seconds", seconds, 0, 1e6, "How long to ask");
  if (!options.Parse(arguments)) return 0;

  const Dataset dataset(folder);
  const uint64_t job = MixBits(seed);
  const Cluster cluster = ConnectCluster(servers, {Seconds(30), ClientKeys::Read("", ""), job});
  Asker asker(dataset, cluster, nodes, job);
  std::deque<std::function<bool(std::vector<double>&)>> open;
  std::vector<double> times;
  int64_t wrong = 0;
  const Stopwatch running;
  Stopwatch since_report;
  const auto report = [&] {
    since_report.Restart();
    PrintLine(Format(R"({{"wrong":{},"seconds":[{}]}})", std::exchange(wrong, 0),
                     Join(std::exchange(times, {}), ",")));
  };
  while (true) {
    while (std::ssize(open) < depth && running.seconds() < seconds) open.push_back(asker.Ask());
    if (open.empty()) break;
    wrong += open.front()(times) ? 0 : 1;
    open.pop_front();
    if (since_report.seconds() > 0.25) report();
  }
  report();
  return 0;
}

}  // namespace
}  // namespace mqgnn

int main(int argc, char** argv) { return mqgnn::RunProgram(argc, argv, mqgnn::Run); }

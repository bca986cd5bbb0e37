// `mqgnn serve-model`: answers queries about a trained model over HTTP.

#include <sys/prctl.h>

#include <nlohmann/json.hpp>

#include "common/base/host.h"
#include "common/base/log.h"
#include "common/base/program.h"
#include "common/base/watchdog.h"
#include "common/daemon/long_life.h"
#include "common/daemon/service_manager.h"
#include "model_server/service.h"
#include "trainer/embed/predict_vectors.h"
#include "trainer/run/run_folder.h"

namespace mqgnn {
namespace {

constexpr Seconds kDrainNotice{0.5};  // In which busy clients learn to close their connections.

struct ServeModelOptions {
  void Declare(Options& options) {
    options.Text("RUN", "DIR", run, "The run folder of `train` or `embed`").required = true;
    job.DeclareGraph(options);
    options.Text("--listen", "HOST:PORT", listen,
                 "Port 0 picks a free one; any host but loopback needs a token, and TLS");
    access.Declare(options);
    options.Flag("--watch", watch, "Swap the model in whenever its file changes, as on SIGHUP");
    options.Flag("--exact", exact,
                 "Recommend by scoring all targets, also where an index would be faster");
    options.Integer("--max-batch", most_nodes, 1, 1 << 20,
                    "Nodes of the queries that are merged; 1 takes each alone");
    options.Integer("--queue-depth", depth, 0, 16,
                    "Batches prepared ahead in each queue; 0 runs the stages in turn");
    options.Integer("--max-queue", limits.queries, 1, 4096,
                    "Open queries, past which the reply is 503; as it is once they have 8 times "
                    "--max-ids between them");
    options.Number("--max-wait", most_wait, 0.001, 1e6,
                   "Seconds that a query may wait for a batch, after which the reply is 503");
    options.Integer(
        "--max-ids", limits.ids, 1, 1 << 24,
        "The most ids in one query. An edge counts as two, and each recommended target as one");
    options.Size("--max-body", body_bytes, 64, "The largest body of a request; auto is 1M");
    options.Number("--drain-seconds", drain_seconds, 0, 1e6,
                   "How long SIGTERM waits for open queries");
    DeclareLogFormat(options, log_format);
    options.Size("--table-memory", table.memory, 1 << 10,
                 "For the table of a run of `embed`; auto is half of --memory");
    options.Text("--tmp-dir", "DIR", table.tmp_dir,
                 "For the rest of that table (default: TMPDIR, or /tmp)");
    job.DeclareDevice(options);
    job.DeclareDeviceMemory(options);
    job.DeclareAccess(options);
    options.Integer("--script", script, 0, INT32_MAX, "").saved = false;
  }

  std::string run;
  JobOptions job{.timeout = 10};
  TableSettings table;
  std::string listen = "127.0.0.1:8080";
  ServiceAccess access;
  bool watch = false;
  bool exact = false;
  int64_t most_nodes = 1024;
  int64_t depth = 1;
  ModelService::Limits limits;
  double most_wait = 10;
  std::optional<int64_t> body_bytes;
  double drain_seconds = 20;
  std::string log_format = "text";
  int64_t script = 0;  // Set by mqgnn.serve: the socket at which it computes.
};

std::optional<ServedEmbedding> LoadEmbedding(const TableSettings& table, Job& job,
                                             const Path& file) {
  if (!TensorFile::Is(file, FileKind::kEmbedding)) return std::nullopt;
  const auto loaded = std::make_shared<LoadedEmbedding>(
      job, VectorSource{
               .model = file, .table = table, .output = GetEnvironment("TMPDIR").value_or("/tmp")});
  return ServedEmbedding{loaded->state.spec.dim, loaded->state.spec.layers,
                         [loaded](std::span<const Ordinal> nodes, const std::vector<int>& fanouts) {
                           return loaded->table->Vectors(nodes, loaded->state.tower, fanouts);
                         },
                         !loaded->state.spec.own_context};
}

// Returns at SIGINT or SIGTERM. Those and SIGHUP must be blocked in all threads.
void AwaitStop(DeploymentKeeper& keeper, Batcher& batcher, ServiceManager& manager) {
  const sigset_t signals = SetOf({SIGINT, SIGTERM, SIGHUP});
  const timespec tick{.tv_nsec = 200'000'000};
  for (MemoryTrimmer trimmer;; trimmer.Tick()) {
    const int received = sigtimedwait(&signals, nullptr, &tick);
    if (received == SIGINT || received == SIGTERM) return;
    if (received == SIGHUP) keeper.ReloadSoon();
    batcher.RefuseLate();
    manager.ShowLife();
  }
}

// Null if no script has started the service. Otherwise the service ends with it.
std::shared_ptr<Script> JoinScript(int64_t socket) {
  if (socket == 0) return nullptr;
  prctl(PR_SET_PDEATHSIG, SIGTERM);
  return std::make_shared<Script>(socket);
}

void LogStart(const std::string& state, const Deployment& deployment, const JobOptions& job) {
  if (deployment.device() != nullptr) {
    LogInfo("computing on the GPU");
  } else if (job.device == JobOptions::Processor::kCuda) {
    LogWarning("the vectors of `embed` are computed on the CPU, also with --device cuda");
  }
  LogInfo("{}", state);
}

int ServeModel(const Arguments& arguments) {
  ServeModelOptions serve;
  Options options(
      "serve-model", "Answer queries about a trained model over HTTP, until stopped.",
      "  mqgnn serve-model run dataset --listen 127.0.0.1:8080\n"
      "  mqgnn serve-model run tcp://a:5601,tcp://b:5601 --listen '*:8080' --token-file token \\\n"
      "    --tls-cert tls.crt --tls-key tls.key\n"
      R"(  curl -d '{"ids": [7, 12]}' 127.0.0.1:8080/v1/predict)");
  serve.Declare(options);
  if (!options.Parse(arguments)) return 0;
  serve.limits.body_bytes = serve.body_bytes.value_or(serve.limits.body_bytes);
  const HttpAddress address(serve.listen, "--listen");
  HttpServer::Options speaking{.connections = MakeRoomFor(INT32_MAX),
                               .patience_seconds = 60,
                               .memory = serve.limits.queries * serve.limits.body_bytes};
  serve.access.Resolve(address, speaking);
  const std::shared_ptr<Script> script = JoinScript(serve.script);
  if (!script) ModelFileOf(serve.run);
  StartLog(serve.log_format);

  const sigset_t all = SetOf({SIGINT, SIGTERM, SIGHUP});
  const sigset_t stop = SetOf({SIGINT, SIGTERM});
  pthread_sigmask(SIG_BLOCK, &all, nullptr);
  ModelService service(serve.limits, serve.access);
  speaking.most_bytes = std::bind_front(&ModelService::MostBytesOf, &service);
  const std::unique_ptr<Communicator> alone = MakeLoneCommunicator();
  std::optional<Watchdog> last_resort;  // This and the next two outlive the requests.
  std::optional<DeploymentKeeper> keeper;
  std::optional<Batcher> batcher;
  std::optional<HttpServer> http(std::in_place, address, speaking,
                                 std::bind_front(&ModelService::Answer, &service));
  // Loading can take minutes. Threads that it starts must not take the signals, so this one only
  // waits.
  auto loading = std::async(std::launch::async, [&] {
    Deployment::Source source{serve.job, OpenAccelerator(*alone, 0, serve.job),
                              std::bind_front(LoadEmbedding, serve.table), serve.exact, script};
    source.job.device = JobOptions::Processor::kCpu;
    keeper.emplace(std::move(source), serve.run, serve.watch);
  });
  pthread_sigmask(SIG_UNBLOCK, &stop, nullptr);
  loading.get();
  pthread_sigmask(SIG_BLOCK, &stop, nullptr);

  std::shared_ptr<const Deployment> first = keeper.value().Current();
  LimitIdleMemory(std::min<int64_t>(first->memory().Of(kIdleShare), 256 << 20));
  service.Start(*keeper, batcher.emplace(Batcher::Options{serve.most_nodes, serve.depth,
                                                          first->resources().threads,
                                                          Seconds(serve.most_wait)}));
  const std::string state = Format("serving model {} of {} on {} at {}://{}", first->version(),
                                   serve.run, FormatCount(first->graph().info().nodes(), "node"),
                                   speaking.key.empty() ? "http" : "https", http->address());
  LogStart(state, *first, serve.job);
  if (options.json())
    PrintLine(
        nlohmann::ordered_json{{"address", http->address()}, {"model", first->version()}}.dump());
  first.reset();
  ServiceManager manager;
  manager.Notify("READY=1\nSTATUS=" + state);
  AwaitStop(*keeper, *batcher, manager);

  manager.Notify("STOPPING=1");
  LogInfo("stopping once the open queries are answered");
  service.Drain();
  http->EndConnections();
  last_resort.emplace(Seconds(serve.drain_seconds) + 2 * kDrainNotice,
                      "queries are still open after --drain-seconds");
  pthread_sigmask(SIG_UNBLOCK, &stop, nullptr);  // A second signal ends it at once.
  std::this_thread::sleep_for(kDrainNotice);
  http.reset();
  std::_Exit(0);  // The keeper may be waiting for graph servers, and nothing is left to save.
}

}  // namespace
}  // namespace mqgnn

int main(int argc, char** argv) { return mqgnn::RunProgram(argc, argv, mqgnn::ServeModel); }

// `mqgnn serve`: the graph server.

#include <csignal>
#include <nlohmann/json.hpp>

#include "common/base/host.h"
#include "common/base/log.h"
#include "common/base/program.h"
#include "common/rpc/cluster.h"
#include "graph_server/request_handler.h"
#include "graph_server/server.h"

namespace mqgnn {
namespace {

struct ServeOptions {
  std::string dataset;
  std::vector<int> parts;
  std::string listen = "tcp://127.0.0.1:5601";
  int64_t workers = std::clamp<int64_t>(std::ssize(AllowedCpus()), 2, 32);
  bool insecure = false;
  bool no_verify = false;
};

void Declare(Options& options, ServeOptions& serve) {
  options.Text("DATASET", "DIR", serve.dataset, "A folder written by `mqgnn partition`").required =
      true;
  options.Integers("--parts", serve.parts, 0, "The parts to serve (default: all)");
  options.Text("--listen", "ADDRESS", serve.listen,
               "tcp://IP:PORT, where port 0 picks a free one, or ipc://PATH");
  options.Integer("--workers", serve.workers, 1, 1024, "Threads that answer requests");
  options.Flag("--insecure", serve.insecure,
               "Allow an address that other hosts can reach; anyone there can read the graph");
  options.Flag("--no-verify", serve.no_verify, "Skip reading the parts to compare their checksums");
}

// Stops a server on SIGINT or SIGTERM. The signals must be blocked in all threads.
class StopOnSignal {
 public:
  StopOnSignal(const sigset_t& signals, Server& server)
      : thread_([signals, &server] {
          int received = 0;
          sigwait(&signals, &received);
          server.Stop();
        }) {}
  ~StopOnSignal() { pthread_kill(thread_.native_handle(), SIGINT); }

 private:
  std::jthread thread_;
};

int Serve(const Arguments& arguments) {
  ServeOptions serve;
  Options options("serve", "Serve neighbours and features from parts of a dataset, until stopped.",
                  "  mqgnn serve dataset --parts 0,1 --listen tcp://127.0.0.1:5601");
  Declare(options, serve);
  if (!options.Parse(arguments)) return 0;
  if (!IsLocalAddress(serve.listen) && !serve.insecure) {
    throw InputError(
        "{} can be reached from other hosts, and traffic is neither encrypted nor authenticated; "
        "on a network that you trust, pass --insecure",
        serve.listen);
  }
  const Dataset dataset(serve.dataset);
  const std::set distinct(serve.parts.begin(), serve.parts.end());
  const std::vector<int> parts =
      distinct.empty() ? dataset.AllParts() : std::vector(distinct.begin(), distinct.end());
  if (!serve.no_verify) dataset.Verify(parts);
  RequestHandler handler(dataset, parts);

  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGINT);
  sigaddset(&signals, SIGTERM);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  Server server(serve.listen, static_cast<int>(serve.workers),
                std::bind_front(&RequestHandler::Answer, &handler));
  const StopOnSignal stopper(signals, server);
  LogInfo("serving {} of {} at {}", NameParts(parts), serve.dataset, server.address());
  if (options.json()) {
    const nlohmann::ordered_json ready = {{"address", server.address()},
                                          {"parts", parts},
                                          {"fingerprint", dataset.info().fingerprint}};
    PrintLine(ready.dump());
  }
  server.Run();
  return 0;
}

}  // namespace
}  // namespace mqgnn

int main(int argc, char** argv) { return mqgnn::RunProgram(argc, argv, mqgnn::Serve); }

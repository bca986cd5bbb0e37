// `mqgnn serve`: the graph server.

#include <csignal>
#include <nlohmann/json.hpp>

#include "common/base/host.h"
#include "common/base/log.h"
#include "common/base/program.h"
#include "common/base/watchdog.h"
#include "common/daemon/long_life.h"
#include "common/daemon/service_manager.h"
#include "common/rpc/cluster.h"
#include "graph_server/http_status.h"
#include "graph_server/reloader.h"

namespace mqgnn {
namespace {

// SIGINT or SIGTERM drains the server, and a second stops it. SIGHUP reloads. These must be blocked
// in all threads.
class SignalHandler {
 public:
  SignalHandler(Server& server, Reloader& reloader)
      : thread_([&server, &reloader](const std::stop_token& stop) {
          const sigset_t signals = SetOf({SIGINT, SIGTERM, SIGHUP});
          bool draining = false;
          for (int received = 0; sigwait(&signals, &received) == 0 && !stop.stop_requested();) {
            if (received == SIGHUP) {
              reloader.Ask();
            } else if (std::exchange(draining, true)) {
              server.Stop();
            } else {
              server.Drain();
            }
          }
        }) {}
  SignalHandler(const SignalHandler&) = delete;
  SignalHandler& operator=(const SignalHandler&) = delete;

  ~SignalHandler() {
    thread_.request_stop();
    pthread_kill(thread_.native_handle(), SIGINT);
  }

 private:
  std::jthread thread_;
};

void Run(Server& server, std::optional<HttpStatus>& http, ServiceManager& manager) {
  bool draining = false;
  MemoryTrimmer trimmer;
  server.Run([&](const ServerStatus& status) {
    trimmer.Tick();
    if (http) http->Update(status);
    if (!status.stuck) manager.ShowLife();
    if (status.load.draining && !std::exchange(draining, true)) {
      manager.Notify("STOPPING=1");
      if (status.load.open_requests == 0) return;
      LogInfo("stopping after {}", FormatCount(status.load.open_requests, "open request"));
    }
  });
}

int Serve(const Arguments& arguments) {
  ServeOptions serve;
  Options options(
      "serve",
      "Serve neighbours and features from parts of a dataset, until stopped. After SIGHUP, new "
      "jobs get the dataset that is then at its path.",
      "  mqgnn serve dataset --parts 0,1 --listen tcp://127.0.0.1:5601\n"
      "  mqgnn serve dataset --listen 'tcp://*:5601' --key server.key --allow users.pub");
  serve.Declare(options);
  if (!options.Parse(arguments)) return 0;
  StartLog(serve.log_format);
  serve.Resolve();
  serve.server.max_clients = MakeRoomFor(serve.server.max_clients);
  LimitIdleMemory(serve.server.memory / 4);

  const sigset_t reload = SetOf({SIGHUP});
  const sigset_t stop = SetOf({SIGINT, SIGTERM});
  pthread_sigmask(SIG_BLOCK, &reload, nullptr);
  pthread_sigmask(SIG_BLOCK, &stop, nullptr);
  std::optional<HttpStatus> http;
  if (!serve.http.empty()) http.emplace(serve.http);

  pthread_sigmask(SIG_UNBLOCK, &stop, nullptr);  // Verifying can take minutes.
  std::shared_ptr<RequestHandler> first = OpenServedDataset(serve);
  const std::vector<int> parts = first->description().parts;
  const std::string fingerprint = first->fingerprint();
  const int all_parts = first->info().num_parts();
  pthread_sigmask(SIG_BLOCK, &stop, nullptr);

  std::optional<Watchdog> last_resort;  // Outlives the wait for the workers.
  Server server(serve.server, std::move(first));
  Reloader reloader(serve, server, all_parts);
  const SignalHandler signals(server, reloader);
  if (http) http->Update(server.status());
  const std::string state = Format("serving {} of {} at {}{}", NameParts(parts), serve.dataset,
                                   server.address(), serve.allow.empty() ? "" : ", encrypted");
  LogInfo("{}", state);
  if (options.json()) {
    nlohmann::ordered_json ready = {
        {"address", server.address()}, {"parts", parts}, {"fingerprint", fingerprint}};
    if (http) ready["http"] = http->address();
    PrintLine(ready.dump());
  }
  ServiceManager manager;
  manager.Notify("READY=1\nSTATUS=" + state);
  Run(server, http, manager);
  last_resort.emplace(Seconds(5), "a worker is stuck, so the server ends without it");
  return 0;
}

}  // namespace
}  // namespace mqgnn

int main(int argc, char** argv) { return mqgnn::RunProgram(argc, argv, mqgnn::Serve); }

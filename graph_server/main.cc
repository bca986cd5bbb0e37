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
#include "graph_server/serve_options.h"

namespace mqgnn {
namespace {

// SIGINT or SIGTERM drains the server, and a second stops it. SIGHUP reads the allowed keys again,
// if there are any. These must be blocked in all threads.
class SignalHandler {
 public:
  SignalHandler(Server& server, const std::string& allow)
      : thread_([&server, allow](const std::stop_token& stop) {
          const sigset_t signals =
              allow.empty() ? SetOf({SIGINT, SIGTERM}) : SetOf({SIGINT, SIGTERM, SIGHUP});
          bool draining = false;
          for (int received = 0; sigwait(&signals, &received) == 0 && !stop.stop_requested();) {
            if (received == SIGHUP) {
              Reload(server, allow);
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
  static void Reload(Server& server, const std::string& allow) {
    try {
      const std::set<PublicKey> keys = ReadAllowedKeys(allow);
      server.Allow(keys);
      LogInfo("now admitting {} from {}", FormatCount(std::ssize(keys), "key"), allow);
    } catch (const std::exception& error) {
      LogWarning("the allowed keys stay as they were: {}", error.what());
    }
  }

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
      "serve", "Serve neighbours and features from parts of a dataset, until stopped.",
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
  if (!serve.allow.empty()) pthread_sigmask(SIG_BLOCK, &reload, nullptr);
  // There it is a reload, with nothing to read, and not the end of a terminal.
  if (serve.allow.empty() && GetEnvironment("NOTIFY_SOCKET")) signal(SIGHUP, SIG_IGN);
  pthread_sigmask(SIG_BLOCK, &stop, nullptr);
  std::optional<HttpStatus> http;
  if (!serve.http.empty()) http.emplace(serve.http);

  pthread_sigmask(SIG_UNBLOCK, &stop, nullptr);  // Verifying can take minutes.
  const Dataset dataset(serve.dataset);
  const std::set distinct(serve.parts.begin(), serve.parts.end());
  const std::vector<int> parts =
      distinct.empty() ? dataset.AllParts() : std::vector(distinct.begin(), distinct.end());
  if (!serve.no_verify) dataset.Verify(parts);
  RequestHandler handler(dataset, parts);
  pthread_sigmask(SIG_BLOCK, &stop, nullptr);

  std::optional<Watchdog> last_resort;  // Outlives the wait for the workers.
  Server server(serve.server, handler);
  const SignalHandler signals(server, serve.allow);
  if (http) http->Update(server.status());
  const std::string state = Format("serving {} of {} at {}{}", NameParts(parts), serve.dataset,
                                   server.address(), serve.allow.empty() ? "" : ", encrypted");
  LogInfo("{}", state);
  if (options.json()) {
    nlohmann::ordered_json ready = {{"address", server.address()},
                                    {"parts", parts},
                                    {"fingerprint", dataset.info().fingerprint}};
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

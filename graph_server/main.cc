// `mqgnn serve`: the graph server.

#include <malloc.h>
#include <sys/resource.h>

#include <csignal>
#include <nlohmann/json.hpp>

#include "common/base/host.h"
#include "common/base/log.h"
#include "common/base/program.h"
#include "common/base/watchdog.h"
#include "common/rpc/cluster.h"
#include "graph_server/http_status.h"
#include "graph_server/serve_options.h"
#include "graph_server/service_manager.h"

namespace mqgnn {
namespace {

constexpr int64_t kSpareDescriptors = 128;
constexpr double kSecondsBetweenTrims = 10;

sigset_t SetOf(std::initializer_list<int> numbers) {
  sigset_t signals;
  sigemptyset(&signals);
  for (const int number : numbers) sigaddset(&signals, number);
  return signals;
}

// Raises the limit on descriptors as far as allowed, and returns how many clients fit in it.
int64_t MakeRoomFor(int64_t clients) {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
  const auto room = static_cast<int64_t>(std::min<rlim_t>(limit.rlim_cur, INT32_MAX));
  return std::clamp<int64_t>(room - kSpareDescriptors, 1, clients);
}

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

// The pool and the heap keep what the busiest moment needed, and over weeks such records creep up.
void GiveBackIdleMemory() {
  ReleaseIdleMemory();
  malloc_trim(0);
}

void Run(Server& server, std::optional<HttpStatus>& http, ServiceManager& manager) {
  bool draining = false;
  Stopwatch since_trim;
  server.Run([&](const ServerStatus& status) {
    if (since_trim.seconds() > kSecondsBetweenTrims) {
      GiveBackIdleMemory();
      since_trim.Restart();
    }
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
  if (serve.log_format == "json") {
    LogAsJson();
  } else {
    LogWithDates();
  }
  serve.Resolve();
  serve.server.max_clients = MakeRoomFor(serve.server.max_clients);
  LimitIdleMemory(serve.server.memory / 4);
  signal(SIGPIPE, SIG_IGN);  // A log that nobody reads any more is no reason to stop.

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

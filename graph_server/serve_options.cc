#include "graph_server/serve_options.h"

#include "common/base/host.h"
#include "common/base/log.h"
#include "common/daemon/long_life.h"
#include "common/rpc/address.h"

namespace mqgnn {
namespace {

constexpr int64_t kLeastMemory = int64_t{256} << 20;
constexpr int64_t kMostAutomaticMemory = int64_t{4} << 30;

}  // namespace

void ServeOptions::Declare(Options& options) {
  server.address = "tcp://127.0.0.1:5601";
  options.Text("DATASET", "DIR", dataset, "A folder written by `mqgnn partition`").required = true;
  options.Integers("--parts", parts, 0, "The parts to serve (default: all)");
  options.Text("--listen", "ADDRESS", server.address,
               "tcp://IP:PORT, where IP may be * or an interface and port 0 picks a free one; or "
               "ipc://PATH");
  options.Text("--key", "FILE", key, "The server's secret key, from `mqgnn keygen`");
  options.Text("--allow", "FILE", allow,
               "The public keys of the clients to admit, one a line. With --key, it turns on "
               "encryption. SIGHUP reads it again");
  options.Flag("--insecure", insecure,
               "Serve anyone who can reach the address, without keys: other users, and beyond "
               "loopback other hosts");
  options.AutoInteger("--workers", workers, 1, 1024,
                      "Threads that answer requests; auto is one for each core, from 2 to 32");
  options.Size("--memory", memory, kLeastMemory,
               "For open requests and their replies; auto is a quarter of what is free, from 256M "
               "to 4G. Past it, clients wait");
  options.Integer("--max-clients", server.max_clients, 1, 1 << 20,
                  "The most connections at once; a rank has one");
  options.Number("--timeout", server.timeout, 0.1, 1e6,
                 "Seconds for which a client may leave its replies unread before it is cut off; 2 "
                 "while others lack memory");
  options.Number("--work-timeout", server.work_timeout, 0.1, 1e6,
                 "Seconds of work on one request, after which the server counts as stuck: it falls "
                 "silent, fails /healthz and stops feeding systemd's watchdog");
  options.Number(
      "--drain-seconds", server.drain_seconds, 0, 1e6,
      "How long it may finish open requests after SIGTERM; a second signal ends it at once");
  options.Number("--linger-seconds", server.linger_seconds, 0, 1e6,
                 "How long it may first go on serving after SIGTERM, while it has clients");
  options.Text("--http", "HOST:PORT", http, "Serve /healthz and /metrics there, to anyone");
  DeclareLogFormat(options, log_format);
  options.Flag("--no-verify", no_verify, "Skip reading the parts to compare their checksums");
}

void ServeOptions::Resolve() {
  CheckAddress(server.address, true);
  if (!allow.empty() && key.empty()) {
    throw InputError("--allow needs --key too: the server's own key, from `mqgnn keygen`");
  }
  if (!IsLocalAddress(server.address) && allow.empty() && !key.empty()) {
    throw InputError(
        "{} can be reached from other hosts, so --key needs --allow too: the clients' "
        "public keys",
        server.address);
  }
  if (!IsLocalAddress(server.address) && key.empty() && !insecure) {
    throw InputError(
        "{} can be reached from other hosts, and traffic would be neither encrypted nor "
        "authenticated; pass --key and --allow, or on a network that you trust, --insecure",
        server.address);
  }
  server.only_own_user = key.empty() && !insecure;
  if (!key.empty()) server.key = ReadSecretKey(key);
  if (!allow.empty()) server.allowed = ReadAllowedKeys(allow);
  if (server.allowed && server.allowed->empty()) {
    LogWarning("{} lists no key, so no client is admitted yet", allow);
  }
  server.workers = workers.value_or(std::clamp<int64_t>(UsableCores(), 2, 32));
  server.memory =
      memory.value_or(std::clamp(AvailableMemory() / 4, kLeastMemory, kMostAutomaticMemory));
}

}  // namespace mqgnn

// `mqgnn agent`: what a launch runs first on each host. It reports on the host, and then keeps the
// host's key for as long as the job lasts. So no secret ever leaves the host that made it.

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "common/base/error.h"
#include "common/base/host.h"
#include "common/base/program.h"
#include "common/base/text.h"
#include "common/rpc/address.h"
#include "common/rpc/keys.h"
#include "common/store/dataset.h"
#include "common/store/layout.h"
#include "launcher/commands.h"
#include "launcher/host_report.h"
#include "launcher/process.h"

namespace mqgnn {
namespace {

class JobKey {
 public:
  // The file is there already if hosts share their /tmp.
  explicit JobKey(Path file)
      : file_(std::move(file)), owned_(WriteSecretKey(SecretKey::Generate(), file_)) {}
  JobKey(const JobKey&) = delete;
  JobKey& operator=(const JobKey&) = delete;
  ~JobKey() {
    if (owned_) unlink(file_.c_str());
  }

  // Keeps it from those that clean /tmp of old files.
  void Touch() const { utimensat(AT_FDCWD, file_.c_str(), nullptr, AT_SYMLINK_NOFOLLOW); }

  PublicKey Public() const {
    struct stat status{};
    if (lstat(file_.c_str(), &status) != 0 || status.st_uid != geteuid()) {
      throw Error("{} belongs to another user", file_.string());
    }
    return ReadSecretKey(file_).Public();
  }

 private:
  Path file_;
  bool owned_;
};

bool IsTaken(int port) { return !ListenOn("*", port); }

// Has the job check its own options, and say what its graph is.
void CheckJob(Supervisor& supervisor, const Arguments& check, HostReport& report) {
  ChildProcess child(supervisor, {check}, {.capture = true});
  while (!child.Poll()) Pause(supervisor, Seconds(1));
  if (child.Poll() != 0) {
    std::string_view message = Trim(child.errors());
    if (message.starts_with("error: ")) message.remove_prefix(7);
    if (child.Poll() == 2) throw InputError("{}", message);
    throw Error("{} ended with status {}: {}", check[1], *child.Poll(), message);
  }
  const auto answer = nlohmann::json::parse(child.output());
  report.graph = answer.at("graph");
  report.no_verify = answer.at("no_verify");
}

void LookAtDataset(HostReport& report) {
  try {
    const Dataset dataset(report.graph);
    report.fingerprint = dataset.info().fingerprint;
    report.num_parts = dataset.info().num_parts();
    for (const int part : dataset.AllParts()) {
      if (std::filesystem::exists(PartFolder(report.graph, part))) report.parts.push_back(part);
    }
  } catch (const std::exception& error) {
    report.no_dataset = error.what();
  }
}

}  // namespace

int RunAgent(const Arguments& arguments) {
  HostReport report{.version = VersionText(), .hostname = HostName(), .cores = UsableCores()};
  std::string key_file;
  std::vector<int> ports;
  Arguments check;
  bool once = false;
  Options options("agent", "Report on this host to `mqgnn launch`.", "  mqgnn agent --once");
  options.Text("--key", "FILE", key_file, "Make a key, and remove it at the end");
  options.Text("--dataset", "DIR", report.graph, "The dataset, unless a command follows");
  options.Integers("--ports", ports, 1, "The ports that the job needs");
  options.Flag("--once", once, "End after the report");
  options.KeepRest(check);
  if (!options.Parse(arguments)) return 0;

  signal(SIGPIPE, SIG_IGN);  // The key must be removed also if the launcher is gone.
  Supervisor supervisor;
  std::optional<JobKey> key;
  try {
    report.folder = std::filesystem::current_path();
    report.interfaces = ListInterfaces();
    std::ranges::copy_if(ports, std::back_inserter(report.taken_ports), IsTaken);
    if (!check.empty()) CheckJob(supervisor, check, report);
    if (!report.graph.empty() && !IsAddress(report.graph)) LookAtDataset(report);
    if (!key_file.empty()) report.key = key.emplace(key_file).Public().Hex();
  } catch (const EndWith&) {
    return 0;
  } catch (const std::exception& failure) {
    report.failure = failure.what();
    report.users_fault = ExitStatus(failure) == 2;
  }
  PrintLine(report.ToLine());
  while (!once && supervisor.Wait(Seconds(60)).value_or(SIGUSR1) == SIGUSR1) {
    if (key) key->Touch();
  }
  return 0;
}

}  // namespace mqgnn

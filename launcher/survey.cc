#include "launcher/survey.h"

#include <algorithm>

#include "common/base/error.h"
#include "common/base/host.h"
#include "common/base/log.h"
#include "common/base/program.h"

namespace mqgnn {
namespace {

// srun would answer SIGTERM by killing the agent, which would leave its key behind.
constexpr int kAgentStopSignal = SIGUSR2;

// The interface of a host that has an address of its name.
std::optional<NetworkInterface> InterfaceByName(const HostReport& report, const std::string& name) {
  for (const std::string& candidate : {name, report.hostname}) {
    for (const std::string& address : Resolve(candidate)) {
      const auto found = std::ranges::find(report.interfaces, address, &NetworkInterface::address);
      if (found != report.interfaces.end() && !IsLoopback(address)) return *found;
    }
  }
  return std::nullopt;
}

}  // namespace

Arguments Launch::OwnJob(const Arguments& flags) const {
  Arguments words = {SiblingProgram("mqgnn"), options.job[0]};
  if (options.max_restarts > 0) words.insert(words.end(), {"--launch-id", id});
  words.insert(words.end(), flags.begin(), flags.end());
  words.insert(words.end(), options.job.begin() + 1, options.job.end());
  return words;
}

Survey::Survey(const Launch& launch) : launch_(launch) {
  if (launch.options.dry_run) {
    Imagine();
    return;
  }
  const Starter& starter = launch.starter;
  const size_t count = starter.hosts().size();
  const ChildOptions how{.capture = true, .stop_signal = kAgentStopSignal};
  for (size_t host = 0; host < count; ++host) {
    agents_.emplace_back(launch.supervisor, starter.OnHost(host, AgentCommand(host)), how);
  }
  if (!launch.options.send_parts.empty() && !starter.IsHere(0)) {
    agents_.emplace_back(launch.supervisor, AgentCommand(count), how);
  }
  const Stopwatch waited;
  try {
    auto agent = agents_.begin();
    for (size_t host = 0; host < count; ++host) reports_.push_back(Await(*agent++, host, waited));
    if (agent != agents_.end()) outsider_ = Await(*agent, std::nullopt, waited);
  } catch (...) {
    for (ChildProcess& agent : agents_) agent.RequestStop();
    throw;
  }
  if (!starter.IsHere(0) && !launch.options.foreign()) {
    LogInfo("rank 0 writes the results on {}, working in {}", starter.hosts()[0].name,
            reports_[0].folder);
  }
}

Survey::~Survey() {
  for (ChildProcess& agent : agents_) agent.RequestStop();
}

CommandLine Survey::AgentCommand(size_t host) const {
  const LaunchOptions& options = launch_.options;
  Arguments words = {SiblingProgram("mqgnn"), "agent"};
  if (options.dry_run) {
    words.emplace_back("--once");
  } else if (!launch_.key_file.empty()) {
    words.insert(words.end(), {"--key", launch_.key_file});
  }
  if (options.port > 0 && options.serves()) {
    const int64_t hosts = std::ssize(launch_.starter.hosts());
    std::vector<int64_t> ports;
    for (auto server = static_cast<int64_t>(host); server < options.servers.value_or(hosts);
         server += hosts) {
      ports.push_back(options.port + server / hosts);
    }
    if (!ports.empty() && ports.back() > 65535)
      throw InputError("--port leaves too few ports above it");
    if (!ports.empty()) words.insert(words.end(), {"--ports", Join(ports, ",")});
  }
  if (!options.dataset.empty()) words.push_back("--dataset=" + options.dataset);
  if (!options.foreign()) {
    const Arguments check = launch_.OwnJob({"--print-graph", Format("--other-rank={}", host > 0)});
    words.insert(words.end(), check.begin(), check.end());
  }
  return {words};
}

HostReport Survey::Await(ChildProcess& agent, std::optional<size_t> host,
                         const Stopwatch& waited) const {
  const Starter& starter = launch_.starter;
  const std::string name = host ? starter.hosts()[*host].name : "this host";
  std::optional<HostReport> report;
  while (true) {
    const bool ended = agent.Poll().has_value();
    report = HostReport::FindIn(agent.output());
    if (report) break;
    if (ended || waited.seconds() > launch_.options.start_timeout) {
      agent.Relay(name);
      throw Error(
          "{}{}",
          ended ? Format("could not start mqgnn on {}", name)
                : Format("{} did not report within {:g} s", name, launch_.options.start_timeout),
          host && !starter.IsHere(*host) ? "; " + starter.Advice(*host) : "");
    }
    Pause(launch_.supervisor, Seconds(0.5));
  }
  const std::string where = starter.only_here() || !host ? "" : Format("on {}: ", name);
  if (report->version != VersionText()) {
    throw InputError("{} has {}, but this host has {}; install the same on all", name,
                     report->version, VersionText());
  }
  if (report->users_fault) throw InputError("{}{}", where, report->failure);
  if (!report->failure.empty()) throw Error("{}{}", where, report->failure);
  if (host && !report->taken_ports.empty()) {
    throw Error("{}port {} is in use; choose another --port, or drop it to get free ones", where,
                report->taken_ports[0]);
  }
  if (!launch_.options.interface.empty() && !launch_.options.dry_run) {
    AddressOn(launch_.options.interface, report->interfaces, name);
  }
  return *report;
}

void Survey::Imagine() {
  const Starter& starter = launch_.starter;
  ChildProcess agent(launch_.supervisor,
                     AgentCommand(starter.IsHere(0) ? 0 : starter.hosts().size()),
                     {.capture = true});
  HostReport here = Await(agent, std::nullopt, {});
  here.key = "KEY";
  here.parts.clear();
  for (int part = 0; part < here.num_parts; ++part) here.parts.push_back(part);
  reports_.assign(starter.hosts().size(), here);
}

std::string Survey::AddressOf(const HostReport& report, const std::string& name) const {
  const std::string& interface = launch_.options.interface;
  if (launch_.options.dry_run) return name;
  if (!interface.empty()) return AddressOn(interface, report.interfaces, name);
  if (const auto named = InterfaceByName(report, name)) return named->address;
  std::vector<NetworkInterface> outward;  // IPv6 counts only on a host without IPv4.
  for (const NetworkInterface& each : report.interfaces) {
    if (IsLoopback(each.address) ||
        std::ranges::count(outward, each.name, &NetworkInterface::name) > 0)
      continue;
    if (outward.empty() || IsIpv6(each.address) == IsIpv6(outward[0].address))
      outward.push_back(each);
  }
  if (outward.size() == 1) return outward[0].address;
  // Hosts are mostly alike, so take the interface by which another is known.
  for (size_t host = 0; host < reports_.size(); ++host) {
    const auto theirs = InterfaceByName(reports_[host], launch_.starter.hosts()[host].name);
    if (!theirs) continue;
    const auto same = std::ranges::find(outward, theirs->name, &NetworkInterface::name);
    if (same != outward.end()) return same->address;
  }
  Arguments names;
  for (const NetworkInterface& each : outward) names.push_back(each.name);
  throw InputError("it is not clear by which of its networks ({}) to reach {}; pass --interface",
                   Join(names, ", "), name);
}

std::string Survey::AddressOf(size_t host) const {
  if (reports_.size() == 1 && launch_.options.interface.empty()) return "127.0.0.1";
  return AddressOf(reports_[host], launch_.starter.hosts()[host].name);
}

std::string Survey::SenderAddress() const {
  return AddressOf(sender(),
                   launch_.starter.IsHere(0) ? launch_.starter.hosts()[0].name : HostName());
}

std::string Survey::AllKeys() const {
  Arguments keys;
  for (const HostReport& report : reports_) keys.push_back(report.key);
  return Join(keys, ",");
}

}  // namespace mqgnn

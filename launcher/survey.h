#pragma once

#include <list>
#include <optional>
#include <string>
#include <vector>

#include "launcher/host_report.h"
#include "launcher/starter.h"

namespace mqgnn {

// What all steps of one attempt at a launch share.
struct Launch {
  const LaunchOptions& options;
  const Starter& starter;
  Supervisor& supervisor;
  std::string id;        // The same in all attempts.
  std::string key_file;  // The same on all hosts. Empty without keys.
  int64_t attempt = 0;

  // One of our commands, with these flags before the user's.
  Arguments OwnJob(const Arguments& flags) const;
};

// An agent on each host, and their reports. The constructor throws for whatever would stop the job
// on one host; the keys last until the destructor. In a dry run only this host is looked at, and
// the others are taken to be like it.
class Survey {
 public:
  explicit Survey(const Launch& launch);
  ~Survey();

  const std::vector<HostReport>& hosts() const { return reports_; }

  // The host that sends parts, which is this one, whether or not the job runs on it.
  const HostReport& sender() const { return outsider_ ? *outsider_ : reports_[0]; }

  // The IP address at which the job's hosts reach one of them, or the sender.
  std::string AddressOf(size_t host) const;
  std::string SenderAddress() const;

  // The public keys of all, as --allow takes them.
  std::string AllKeys() const;

 private:
  CommandLine AgentCommand(size_t host) const;
  HostReport Await(ChildProcess& agent, std::optional<size_t> host, const Stopwatch& waited) const;
  void Imagine();
  std::string AddressOf(const HostReport& report, const std::string& name) const;

  const Launch& launch_;
  std::list<ChildProcess> agents_;
  std::vector<HostReport> reports_;
  std::optional<HostReport> outsider_;
};

}  // namespace mqgnn

#pragma once

#include <list>
#include <vector>

#include "launcher/server_plan.h"

namespace mqgnn {

// The graph servers of one launch. In a dry run, it prints their commands instead.
class ServerGroup {
 public:
  // Returns once all of them listen.
  ServerGroup(const Launch& launch, const std::vector<ServerPlan>& plans);
  ~ServerGroup();

  // With the ports that they chose.
  std::vector<ServerPlan> plans() const;

  // Starts those that have ended again, on their addresses. Throws if one keeps ending.
  void Revive();

 private:
  struct Server {
    ServerPlan plan;
    std::optional<ChildProcess> process;  // None while it waits to be started again.
    int early_ends = 0;                   // In a row.
    Stopwatch since_change;
  };

  void Start(Server& server);
  void AwaitAddress(Server& server);
  void RequestStop();

  const Launch& launch_;
  std::list<Server> servers_;
};

// Has the host of each server fetch its parts from this one, unless it has them already.
void SendParts(const Launch& launch, const Survey& survey, const std::vector<ServerPlan>& servers);

}  // namespace mqgnn

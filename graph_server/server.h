#pragma once

#include <atomic>
#include <functional>
#include <mutex>
#include <set>
#include <string>
#include <thread>
#include <vector>

#include "graph_server/connections.h"
#include "graph_server/scheduler.h"
#include "graph_server/server_status.h"
#include "graph_server/versions.h"

namespace mqgnn {

struct ServerOptions {
  std::string address;
  int64_t workers = 2;
  int64_t memory = int64_t{256} << 20;
  int64_t max_clients = 4096;
  double timeout = 60;        // Seconds for which a client may leave its replies unread.
  double work_timeout = 300;  // Seconds after which a worker counts as stuck.
  double linger_seconds = 0;  // Before it drains, while it has clients.
  double drain_seconds = 20;
  // With both, traffic is encrypted. With only the key, it is not, and clients must hold that key.
  std::optional<SecretKey> key;
  std::optional<std::set<PublicKey>> allowed;
  bool only_own_user = false;
};

// A socket in front of a pool of workers. One thread owns the socket and answers probes itself, so
// a client hears from the server however long the work takes. But while a worker is stuck, as on a
// dead disk, the server is silent: its clients then turn to a replica or fail, rather than hang.
//
// All but Run may be called from any thread.
class Server {
 public:
  // Listens at once; requests wait until Run.
  Server(const ServerOptions& options, std::shared_ptr<RequestHandler> handler);
  ~Server();

  const std::string& address() const { return address_; }
  ServerStatus status() const;

  // Serves until it has drained or is stopped, and reports its status several times a second.
  void Run(const std::function<void(const ServerStatus&)>& report = nullptr);

  // Turns new requests away, and stops once the open ones are answered or the time for it is up.
  void Drain();

  // Drops open requests. Clients send them again, to a replica or to the next server here.
  void Stop();

  // Replaces the allowed keys. If any is gone, all clients have to connect again.
  void Allow(std::set<PublicKey> allowed);

  // Serves this version of the dataset to new jobs. Running ones keep theirs.
  void Offer(std::shared_ptr<RequestHandler> handler);

 private:
  struct Finished {
    std::string client;
    Call call = Call::kUnknown;
    Stopwatch age;
    Answer answer;
    std::shared_ptr<void> receipt;
  };

  ListenOptions HowToListen();
  bool Admits(const PublicKey& key, const std::string& peer);
  void Work();
  void ReceiveSome();
  void TakeEvents();
  void Receive(int connection, Frames message);
  std::optional<Answer> Accept(int connection, Request request);
  Answer AnswerProbe(const Request& probe) const;
  void Send(const std::string& client, Answer answer, std::shared_ptr<void> receipt = nullptr);
  void SendFinished();
  void Patrol();
  void ReviewVersions();

  const ServerOptions options_;
  Versions versions_;
  Scheduler scheduler_;  // Before the socket, which holds its receipts.
  Waker waker_;
  bool draining_ = false;
  std::atomic<bool> asked_to_drain_ = false;
  std::atomic<bool> stopping_ = false;

  mutable std::mutex mutex_;  // Guards the next five.
  std::vector<Finished> finished_;
  std::set<PublicKey> allowed_;
  bool revoked_ = false;
  std::shared_ptr<RequestHandler> offered_;
  ServerStatus published_;

  Socket socket_;  // The rest belongs to the thread that calls Run.
  const std::string address_;
  Connections connections_;
  ServerStatus status_;
  const Stopwatch uptime_;
  Stopwatch since_patrol_;
  SilenceTimer overdue_;
  std::optional<Stopwatch> since_refusal_;
  std::vector<std::jthread> workers_;
};

}  // namespace mqgnn

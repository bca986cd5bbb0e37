#include "graph_server/server.h"

#include <cmath>

#include "common/base/log.h"
#include "common/base/watched_file.h"

namespace mqgnn {
namespace {

constexpr int kReceiveBurst = 64;  // Finished replies go out at least this often under a flood.
constexpr Seconds kPatrolInterval{0.05};
constexpr double kRecentSeconds = 10;

std::optional<Answer> RefuseIfOversized(const Request& request) {
  const Frames& arrays = request.arrays;
  if (TotalBytes(arrays) > kMaxRequestBytes) {
    return Refusal(request.header.id, Status::kTooLarge,
                   Format("it is over the limit of {}", FormatBytes(kMaxRequestBytes)));
  }
  // One more, for the last offset of sums.
  const int64_t most = request.header.call == Call::kProbe ? 4 * kWindowRequests
                       : request.header.call == Call::kSum ? kMaxRequestNodes + 1
                                                           : kMaxRequestNodes;
  if (std::ranges::any_of(arrays, [most](const auto& array) { return array.size() > 8 * most; })) {
    return Refusal(request.header.id, Status::kTooLarge,
                   Format("it is over the limit of {}", FormatCount(most, "id")));
  }
  return std::nullopt;
}

}  // namespace

Server::Server(const ServerOptions& options, std::shared_ptr<RequestHandler> handler)
    : options_(options),
      versions_(std::move(handler)),
      scheduler_(options.memory),
      allowed_(options.allowed.value_or(std::set<PublicKey>{})),
      socket_(Socket::Listen(options.address, HowToListen())),
      address_(socket_.address()),
      connections_({options.max_clients, options.memory, Seconds(options.timeout)}, scheduler_) {
  status_.load.memory = options.memory;
  ReviewVersions();
  published_ = status_;
  try {
    for (int64_t i = 0; i < options.workers; ++i) workers_.emplace_back([this] { Work(); });
  } catch (...) {
    scheduler_.Close();
    throw;
  }
}

Server::~Server() { scheduler_.Close(); }

ListenOptions Server::HowToListen() {
  ListenOptions listen{.max_frame_bytes = kMaxRequestBytes + kMaxHeaderBytes, .key = options_.key};
  if (options_.allowed) listen.admits = std::bind_front(&Server::Admits, this);
  return listen;
}

bool Server::Admits(const PublicKey& key, const std::string& peer) {
  const std::scoped_lock lock(mutex_);
  if (allowed_.contains(key)) return true;
  ++status_.refused_keys;
  if (!since_refusal_ || since_refusal_->seconds() > 1) {
    since_refusal_.emplace();
    LogWarning("refused the key {} from {}: it is not in --allow", key.Hex(), peer);
  }
  return false;
}

void Server::Allow(std::set<PublicKey> allowed) {
  const std::scoped_lock lock(mutex_);
  revoked_ = revoked_ || !std::ranges::includes(allowed, allowed_);
  allowed_ = std::move(allowed);
}

void Server::Offer(std::shared_ptr<RequestHandler> handler) {
  const std::scoped_lock lock(mutex_);
  offered_ = std::move(handler);
}

void Server::ReviewVersions() {
  std::unique_lock lock(mutex_);
  const std::shared_ptr<RequestHandler> offered = std::exchange(offered_, nullptr);
  lock.unlock();
  if (offered) versions_.Add(offered);
  status_.load.datasets = versions_.Review(connections_);
  if (offered)
    LogInfo("now serving dataset {} from {}", offered->fingerprint(),
            offered->description().folder);
}

ServerStatus Server::status() const {
  const std::scoped_lock lock(mutex_);
  return published_;
}

void Server::Drain() {
  asked_to_drain_ = true;
  waker_.Wake();
}

void Server::Stop() {
  stopping_ = true;
  waker_.Wake();
}

void Server::Run(const std::function<void(const ServerStatus&)>& report) {
  const std::array sockets = {&socket_};
  Stopwatch since_asked;
  for (Stopwatch since_serving; !stopping_;) {
    Socket::Wait(sockets, waker_, kPatrolInterval);
    if (!asked_to_drain_) {
      since_asked.Restart();
    } else if (connections_.count() == 0 || since_asked.seconds() >= options_.linger_seconds) {
      draining_ = true;
    }
    SendFinished();
    ReceiveSome();
    if (!draining_) since_serving.Restart();
    if (since_patrol_.seconds() < kPatrolInterval.count()) continue;
    Patrol();
    if (report) report(status_);
    if (status_.load.draining && status_.load.open_requests == 0) return;
    if (status_.load.draining && since_serving.seconds() > options_.drain_seconds) {
      LogWarning("stopping with {} unanswered", FormatCount(status_.load.open_requests, "request"));
      return;
    }
  }
}

void Server::Patrol() {
  TakeEvents();  // So that no descriptor has been closed and used again.
  const Scheduler::Load load = scheduler_.load();
  connections_.Patrol(load.starved);
  ReviewVersions();
  const double passed = since_patrol_.Restart();
  const double busy = (load.worked_seconds - status_.worked_seconds) / passed /
                      static_cast<double>(options_.workers);
  ServerLoad& shown = status_.load;
  shown.busy += (busy - shown.busy) * -std::expm1(-2 * passed / kRecentSeconds);
  shown.uptime_seconds = uptime_.seconds();
  shown.connections = connections_.count();
  shown.jobs = connections_.CountJobs(kRecentSeconds);
  shown.open_requests = load.open_requests;
  shown.memory_used = load.memory_used;
  shown.draining = draining_;
  status_.worked_seconds = load.worked_seconds;
  status_.cut_connections = connections_.cuts();

  // The timer excuses the workers of a process that has just been suspended.
  if (load.longest_running <= options_.work_timeout) overdue_.Heard();
  const bool stuck = overdue_.Tick() > std::min(options_.work_timeout, 2.0);
  if (stuck != std::exchange(status_.stuck, stuck)) {
    if (stuck) {
      LogWarning(
          "a request has taken over {:g} s, so this server is silent until it ends; check the "
          "disk that holds the dataset",
          options_.work_timeout);
    } else {
      LogInfo("no worker is stuck any more");
    }
  }
  const std::scoped_lock lock(mutex_);
  published_ = status_;
  if (std::exchange(revoked_, false)) connections_.CutAll();
}

void Server::Work() {
  while (Scheduler::Task* task = scheduler_.Take()) {
    const Request& request = task->request;
    RequestHandler& handler = *request.handler;
    Finished done{request.client, request.header.call, request.age};
    const int64_t cost = task->cost ? *task->cost : handler.Cost(request.header, request.arrays);
    if (const int64_t limit = std::min(scheduler_.largest_cost(), kMaxReplyBytes); cost > limit) {
      done.answer = Refusal(
          request.header.id, Status::kTooLarge,
          Format(
              "the answer would take {}, over the limit of {}; lower the batch size or fan-out{}",
              FormatBytes(cost), FormatBytes(limit),
              cost > kMaxReplyBytes ? "" : ", or raise the server's --memory"));
    } else if (task->cost || scheduler_.Reserve(*task, cost)) {
      done.answer = handler.Handle(request.header, request.arrays);
      StopIfWatchedFileChanged();
    } else {
      continue;
    }
    done.receipt = scheduler_.Finish(*task, TotalBytes(done.answer.frames));
    const std::scoped_lock lock(mutex_);
    finished_.push_back(std::move(done));
    waker_.Wake();
  }
}

void Server::ReceiveSome() {
  std::vector<std::pair<int, Frames>> messages;
  for (int64_t bytes = 0; messages.size() < kReceiveBurst && bytes < kWindowBytes;) {
    int connection = -1;
    std::optional<Frames> message = socket_.TryReceive(&connection);
    if (!message) break;
    bytes += TotalBytes(*message);
    messages.emplace_back(connection, std::move(*message));
  }
  TakeEvents();  // Now those of the connections that brought the messages are there.
  for (auto& [connection, message] : messages) Receive(connection, std::move(message));
}

void Server::TakeEvents() {
  while (const std::optional<SocketEvent> event = socket_.TryEvent()) {
    if (event->kind == SocketEvent::Kind::kAccepted) connections_.Opened(event->connection);
    if (event->kind == SocketEvent::Kind::kClosed) connections_.Closed(event->connection);
  }
}

void Server::Receive(int connection, Frames message) {
  if (message.size() < 2) return;
  const std::string client(reinterpret_cast<const char*>(message[0].data()), message[0].size());
  connections_.Received(connection, client, message);
  status_.received_bytes += TotalBytes(message) - message[0].size();
  if (status_.stuck) return;
  RequestHeader header;
  std::optional<Answer> answer;
  try {
    header = DecodeRequest(message[1].span());
    message.erase(message.begin(), message.begin() + 2);
    answer = Accept(connection, {client, header, std::move(message)});
  } catch (const InputError& error) {
    answer = Refusal(header.id, Status::kBadRequest, error.what());
  }
  if (!answer) return;
  ++status_.requests[{header.call, answer->status}];
  Send(client, std::move(*answer));
}

std::optional<Answer> Server::Accept(int connection, Request request) {
  const uint64_t id = request.header.id;
  if (request.header.version != kProtocolVersion) {
    return Refusal(id, Status::kWrongVersion,
                   Format("it speaks protocol version {}, and the client {}", kProtocolVersion,
                          request.header.version));
  }
  if (std::optional<Answer> refusal = RefuseIfOversized(request)) return refusal;
  const RequestHeader& header = request.header;
  if (header.call != Call::kProbe && options_.only_own_user &&
      !connections_.IsOwnUsers(connection)) {
    return Refusal(
        id, Status::kBadRequest,
        "it serves only the user who started it, unless it is given --key or --insecure");
  }
  request.handler = versions_.For(header.fingerprint);
  if (header.fingerprint == request.handler->fingerprint()) {
    connections_.Uses(connection, header.job, header.fingerprint);
    if (header.call == Call::kProbe) versions_.NoteCommon(header.fingerprint);
  } else if (header.call == Call::kHello) {
    connections_.Uses(connection, header.job, "");
  }
  if (header.call == Call::kProbe) return AnswerProbe(request);
  if (header.call == Call::kHello) return request.handler->Greet(id, status_.load);
  connections_.Asked(connection, request.header.job);
  if (draining_) return Refusal(id, Status::kDraining, "it is stopping");
  if (scheduler_.Offer(std::move(request))) return std::nullopt;
  return Refusal(id, Status::kBusy, "it has no room for more requests yet");
}

Answer Server::AnswerProbe(const Request& probe) const {
  if (probe.arrays.empty()) throw InputError("the probe has no array of ids");
  const Array<uint64_t> asked = FromFrame<uint64_t>(probe.arrays[0]);
  Array<uint64_t> absent(asked.size());
  const auto is_absent = [&](uint64_t id) { return !scheduler_.IsOpen(probe.client, id); };
  absent.Truncate(std::ranges::copy_if(asked, absent.begin(), is_absent).out - absent.begin());
  return {.frames = FramesOf(Encode(ReplyHeader{.id = probe.header.id}), absent)};
}

void Server::Send(const std::string& client, Answer answer, std::shared_ptr<void> receipt) {
  status_.sent_bytes += TotalBytes(answer.frames);
  answer.frames.insert(answer.frames.begin(), Array<char>::CopyOf(client).ShareBytes());
  socket_.Send(answer.frames, std::move(receipt));
}

void Server::SendFinished() {
  std::vector<Finished> finished;
  {
    const std::scoped_lock lock(mutex_);
    finished.swap(finished_);
  }
  for (Finished& done : finished) {
    status_.latencies.Add(done.age.seconds());
    ++status_.requests[{done.call, done.answer.status}];
    ++status_.load.answered;
    Send(done.client, std::move(done.answer), std::move(done.receipt));
  }
}

}  // namespace mqgnn

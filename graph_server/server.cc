#include "graph_server/server.h"

#include "graph_server/request_handler.h"

namespace mqgnn {
namespace {

// Past this many open requests, new ones wait in the sockets.
constexpr int64_t kMaxOpenRequests = 1024;

// Finished replies go out at least this often under a flood of requests.
constexpr int kReceiveBurst = 64;

}  // namespace

Server::Server(const std::string& address, int workers, Handler handler)
    : handler_(std::move(handler)),
      socket_(Socket::Listen(address, kMaxRequestFrameBytes)),
      address_(socket_.address()),
      jobs_(kMaxOpenRequests) {
  try {
    for (int i = 0; i < workers; ++i) workers_.emplace_back([this] { Work(); });
  } catch (...) {
    jobs_.Close();
    throw;
  }
}

Server::~Server() { jobs_.Close(); }

void Server::Stop() {
  stopping_ = true;
  socket_.Wake();
}

void Server::Run() {
  const auto has_room = [this] { return std::ssize(open_) < kMaxOpenRequests; };
  while (!stopping_) {
    socket_.Wait(Seconds(1), has_room());
    SendFinished();
    for (int i = 0; i < kReceiveBurst && has_room(); ++i) {
      std::optional<Frames> message = socket_.TryReceive();
      if (!message) break;
      Receive(std::move(*message));
    }
  }
}

void Server::Work() {
  while (std::optional<Job> job = jobs_.Pop(jobs_taken_++)) {
    job->frames = handler_(job->header, job->frames);
    const std::scoped_lock lock(finished_mutex_);
    finished_.push_back(std::move(*job));
    socket_.Wake();
  }
}

void Server::Receive(Frames message) {
  if (message.size() < 2) return;
  const std::string client(reinterpret_cast<const char*>(message[0].data()), message[0].size());
  Job job;
  try {
    job.header = DecodeRequest(message[1].span());
    job.key = {client, job.header.id};
    message.erase(message.begin(), message.begin() + 2);
    job.frames = std::move(message);
    if (job.header.version != kProtocolVersion) {
      Reply(client, Refusal(job.header.id, Status::kWrongVersion,
                            Format("it speaks protocol version {}, and the client {}",
                                   kProtocolVersion, job.header.version)));
    } else if (job.header.call == Call::kProbe) {
      Reply(client, AnswerProbe(job));
    } else if (open_.insert(job.key).second) {
      jobs_.Push(jobs_pushed_++, std::move(job));
    }
  } catch (const InputError& error) {
    Reply(client, Refusal(job.header.id, Status::kBadRequest, error.what()));
  }
}

Frames Server::AnswerProbe(const Job& probe) const {
  if (probe.frames.empty()) throw InputError("the probe has no array of ids");
  const Array<uint64_t> asked = FromFrame<uint64_t>(probe.frames[0]);
  Array<uint64_t> absent(asked.size());
  const auto is_absent = [&](uint64_t id) { return !open_.contains({probe.key.first, id}); };
  absent.Truncate(std::ranges::copy_if(asked, absent.begin(), is_absent).out - absent.begin());
  return FramesOf(Encode(ReplyHeader{.id = probe.header.id}), absent);
}

void Server::Reply(const std::string& client, Frames reply) {
  reply.insert(reply.begin(), Array<char>::CopyOf(client).ShareBytes());
  socket_.Send(reply);
}

void Server::SendFinished() {
  std::vector<Job> jobs;
  {
    const std::scoped_lock lock(finished_mutex_);
    jobs.swap(finished_);
  }
  for (Job& job : jobs) {
    Reply(job.key.first, std::move(job.frames));
    open_.erase(job.key);
  }
}

}  // namespace mqgnn

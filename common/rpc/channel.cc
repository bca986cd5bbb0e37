#include "common/rpc/channel.h"

#include <utility>

#include "common/base/log.h"
#include "common/base/random.h"

namespace mqgnn {
namespace {

constexpr Seconds kTick{0.025};  // While calls are open.

}  // namespace

Channel::Channel(const std::vector<std::string>& addresses, const ClientOptions& options)
    : timeout_(options.timeout), job_(options.job) {
  links_.reserve(addresses.size());
  for (const std::string& address : addresses) {
    links_.emplace_back(address, options.keys.For(address), timeout_);
  }
  thread_ = std::jthread([this](const std::stop_token& stop) {
    try {
      Run(stop);
      FailAll("the connection to the graph servers was closed");
    } catch (const std::exception& error) {
      FailAll(Format("the connection to the graph servers failed: {}", error.what()));
    }
  });
}

Channel::~Channel() {
  thread_.request_stop();
  waker_.Wake();
}

std::string Channel::NameOf(const Replicas& replicas) const {
  std::vector<std::string> addresses;
  addresses.reserve(replicas.servers.size());
  for (const int server : replicas.servers) addresses.push_back(links_[server].address());
  return Format("{} at {}", replicas.name, Join(addresses, " and "));
}

std::future<Reply> Channel::Call(std::shared_ptr<const Replicas> replicas, RequestHeader header,
                                 Frames arrays) {
  const std::scoped_lock lock(mutex_);
  if (!failure_.empty()) throw Error("{}", failure_);
  header.id = ++last_id_;
  header.job = job_;
  arrays.insert(arrays.begin(), Encode(header));
  if (TotalBytes(arrays) > kMaxRequestBytes) {
    throw Error("a request of {} is over the limit of {}", FormatBytes(TotalBytes(arrays)),
                FormatBytes(kMaxRequestBytes));
  }
  OpenCall& call = new_[header.id] = {std::move(replicas), std::move(arrays)};
  waker_.Wake();
  return call.promise.get_future();
}

void Channel::Claim(const std::string& fingerprint) {
  const std::scoped_lock lock(mutex_);
  claim_ = fingerprint;
  waker_.Wake();
}

void Channel::Run(const std::stop_token& stop) {
  std::vector<Socket*> sockets;
  sockets.reserve(links_.size());
  for (Link& link : links_) sockets.push_back(&link.socket());
  SilenceTimer clock;  // Stands still while this process is suspended.
  std::string claim;
  while (!stop.stop_requested()) {
    const Seconds patience = open_.empty() ? Seconds(0.5) : kTick;
    const std::vector<int> ready = Socket::Wait(sockets, waker_, patience);
    const double now = clock.Tick();
    for (const int link : ready) Receive(links_[link], now);
    {
      const std::scoped_lock lock(mutex_);
      for (auto& [id, call] : new_) call.since = now;
      open_.merge(new_);
      claim = claim_;
    }
    for (auto it = open_.begin(); it != open_.end();) {
      auto& [id, call] = *it;
      if (const std::exception_ptr failure = FailureOf(call, now)) {
        call.promise.set_exception(failure);
        it = open_.erase(it);
      } else {
        Place(id, call, now);
        ++it;
      }
    }
    for (Link& link : links_) link.Probe(now, claim, job_);
  }
}

void Channel::Receive(Link& link, double now) {
  Link::News news = link.Receive(now);
  for (const uint64_t id : news.returned) {
    if (const auto call = open_.find(id); call != open_.end()) call->second.link = nullptr;
  }
  for (Reply& reply : news.replies) {
    auto found = open_.extract(reply.header.id);
    if (found.empty()) continue;  // Answered twice.
    OpenCall& call = found.mapped();
    if (call.link != nullptr) call.link->Forget(reply.header.id);
    if (reply.header.status == Status::kOk) {
      call.promise.set_value(std::move(reply));
    } else if (Avoid(link, call, reply.header.message)) {
      call.since = now;
      open_.insert(std::move(found));
    } else {
      call.promise.set_exception(
          std::make_exception_ptr(Error("{} at {} refused a request: {}", call.replicas->name,
                                        link.address(), reply.header.message)));
    }
  }
}

// The server may have come back with other parts, or have less memory than its replicas.
bool Channel::Avoid(const Link& link, OpenCall& call, const std::string& refusal) {
  Replicas others = *call.replicas;
  std::erase_if(others.servers, [&](int server) { return &links_[server] == &link; });
  if (others.servers.empty()) return false;
  if (refusers_.insert(&link).second) {
    LogWarning("{} at {} refused a request, so a replica is asked: {}", others.name, link.address(),
               refusal);
  }
  call.replicas = std::make_shared<Replicas>(std::move(others));
  call.link = nullptr;
  return true;
}

void Channel::Place(uint64_t id, OpenCall& call, double now) {
  if (call.link != nullptr && !call.link->IsSilent(now)) return;
  const std::vector<int>& servers = call.replicas->servers;
  const size_t first = MixBits(id ^ job_) % servers.size();  // Spreads the calls of equal loads.
  Link* best = nullptr;
  for (size_t i = 0; i < servers.size(); ++i) {
    Link& link = links_[servers[(first + i) % servers.size()]];
    if (link.Accepts(now) && (best == nullptr || link.load() < best->load())) best = &link;
  }
  if (best == nullptr) return;
  if (call.link != nullptr) call.link->Forget(id);
  call.link = best;
  best->Send(id, call.request, now);
}

std::exception_ptr Channel::FailureOf(const OpenCall& call, double now) {
  const std::vector<int>& servers = call.replicas->servers;
  for (const int server : servers) {
    const Link& link = links_[server];
    if (!link.fault() && now - std::max(call.since, link.heard()) <= timeout_.count()) return {};
  }
  std::vector<std::string> reasons;
  bool users = true;
  for (const int server : servers) {
    Link& link = links_[server];
    link.TimeOut();
    reasons.push_back(Format("at {} {}", link.address(), link.fault()->reason));
    users = users && link.fault()->users;
  }
  const std::string message = Format("{} {}", call.replicas->name, Join(reasons, ". The replica "));
  return users ? std::make_exception_ptr(InputError("{}", message))
               : std::make_exception_ptr(Error("{}", message));
}

void Channel::FailAll(const std::string& failure) {
  const std::scoped_lock lock(mutex_);
  failure_ = failure;
  open_.merge(new_);
  for (auto& [id, call] : std::exchange(open_, {})) {
    call.promise.set_exception(std::make_exception_ptr(Error("{}", failure)));
  }
}

}  // namespace mqgnn

#include "graph_server/scheduler.h"

namespace mqgnn {
namespace {

// Even a small request keeps one of ZeroMQ's receive buffers alive.
constexpr int64_t kBytesPerRequest = 16 << 10;

}  // namespace

bool Scheduler::Offer(Request request) {
  const std::scoped_lock lock(mutex_);
  const auto known = clients_.find(request.client);
  std::shared_ptr<Client> client = known == clients_.end() ? nullptr : known->second;
  if (client && client->open.contains(request.header.id)) return true;
  // Twice the window, since a reply can reach its client before it is released here.
  if (client && (std::ssize(client->open) >= 2 * kWindowRequests ||
                 client->queued_bytes >= kWindowBytes + kWindowRequests * kBytesPerRequest)) {
    return false;
  }
  if (!HasRoom(client.get(), client ? client->job : request.header.job)) {
    if (!client) since_shut_out_.emplace();
    return false;
  }
  if (!client) {
    client = clients_[request.client] =
        std::make_shared<Client>(Client{.name = request.client, .job = request.header.job});
    jobs_[client->job].clients.push_front(client);
  }
  double& worked = jobs_.at(client->job).worked_seconds;
  worked = std::max(worked, level_);
  const int64_t bytes = TotalBytes(request.arrays) + kBytesPerRequest;
  Queue(*client, bytes);
  client->open.insert(request.header.id);
  client->waiting.push_back(
      {.request = std::move(request), .client = client, .queued_bytes = bytes});
  changed_.notify_one();
  return true;
}

// Each job leaves room for one more job, and each client for one more in its job.
bool Scheduler::HasRoom(const Client* client, uint64_t job_id) const {
  if (queued_bytes_ >= queue_budget_) return false;
  const auto job = jobs_.find(job_id);
  if (job == jobs_.end()) return true;
  const int64_t share = queue_budget_ / (std::ssize(jobs_) + 1);
  return job->second.queued_bytes < share &&
         (client == nullptr ||
          client->queued_bytes < share / (std::ssize(job->second.clients) + 1));
}

bool Scheduler::IsOpen(const std::string& client, uint64_t id) const {
  const std::scoped_lock lock(mutex_);
  const auto found = clients_.find(client);
  return found != clients_.end() && found->second->open.contains(id);
}

int64_t Scheduler::UnsentBytes(const std::string& client) const {
  const std::scoped_lock lock(mutex_);
  const auto found = clients_.find(client);
  return found == clients_.end() ? 0 : found->second->unsent_bytes;
}

void Scheduler::Drop(const std::string& client) {
  const std::scoped_lock lock(mutex_);
  const auto found = clients_.find(client);
  if (found == clients_.end()) return;
  const std::shared_ptr<Client> gone = found->second;
  for (const Task& task : gone->waiting) {
    Queue(*gone, -task.queued_bytes);
    gone->open.erase(task.request.header.id);
  }
  gone->waiting.clear();
  ForgetIfIdle(gone);
  changed_.notify_one();
}

bool Scheduler::HasShare(const Client& client, int64_t cost) const {
  return client.held_bytes == 0 || client.held_bytes + cost <= work_budget_ / 4;
}

std::shared_ptr<Scheduler::Client> Scheduler::NextInTurn() const {
  std::shared_ptr<Client> next;
  double least = 0;
  for (const auto& [id, job] : jobs_) {
    if (next && job.worked_seconds >= least) continue;
    const auto ready = std::ranges::find_if(job.clients, [this](const auto& client) {
      return !client->waiting.empty() && HasShare(*client, client->waiting[0].cost.value_or(0));
    });
    if (ready == job.clients.end()) continue;
    next = *ready;
    least = job.worked_seconds;
  }
  return next;
}

Scheduler::Task* Scheduler::Take() {
  std::unique_lock lock(mutex_);
  std::shared_ptr<Client> client;
  // Nothing overtakes a request that waits for memory, or a large one would never get it.
  changed_.wait(lock, [&] {
    client = NextInTurn();
    return closed_ || (client && held_bytes_ + client->waiting[0].cost.value_or(0) <= work_budget_);
  });
  if (closed_) return nullptr;
  Job& job = jobs_.at(client->job);
  level_ = std::max(level_, job.worked_seconds);
  job.clients.splice(job.clients.end(), job.clients, std::ranges::find(job.clients, client));
  Task& task = running_.emplace_back(std::move(client->waiting[0]));
  client->waiting.pop_front();
  Hold(*client, task.cost.value_or(0));
  task.running.Restart();
  if (NextInTurn()) changed_.notify_one();
  return &task;
}

void Scheduler::Close() {
  const std::scoped_lock lock(mutex_);
  closed_ = true;
  for (const auto& [name, client] : clients_) client->waiting.clear();  // They point back to it.
  changed_.notify_all();
}

bool Scheduler::Reserve(Task& task, int64_t cost) {
  const std::scoped_lock lock(mutex_);
  task.cost = cost;
  const std::shared_ptr<Client> client = task.client;
  if (HasShare(*client, cost) && held_bytes_ + cost <= work_budget_) {
    Hold(*client, cost);
    return true;
  }
  Task returned = Retire(task);
  if (!closed_) {  // It keeps its turn.
    client->waiting.push_front(std::move(returned));
    auto& turns = jobs_.at(client->job).clients;
    turns.splice(turns.begin(), turns, std::ranges::find(turns, client));
  }
  return false;
}

std::shared_ptr<void> Scheduler::Finish(Task& task, int64_t reply_bytes) {
  task.request.arrays.clear();
  const std::shared_ptr<Client> client = task.client;
  const uint64_t id = task.request.header.id;
  {
    const std::scoped_lock lock(mutex_);
    const double spent = task.running.seconds();
    worked_seconds_ += spent;
    jobs_.at(client->job).worked_seconds += spent;
    Queue(*client, -task.queued_bytes);
    Hold(*client, reply_bytes - task.cost.value_or(0));
    client->unsent_bytes += reply_bytes;
    Retire(task);
  }
  return {client.get(), [this, client, id, reply_bytes](void*) {
            const std::scoped_lock lock(mutex_);
            Hold(*client, -reply_bytes);
            client->unsent_bytes -= reply_bytes;
            client->open.erase(id);
            ForgetIfIdle(client);
            if (NextInTurn()) changed_.notify_one();
          }};
}

Scheduler::Load Scheduler::load() const {
  const std::scoped_lock lock(mutex_);
  Load load{.memory_used = queued_bytes_ + held_bytes_, .worked_seconds = worked_seconds_};
  for (const auto& [name, client] : clients_) load.open_requests += std::ssize(client->open);
  if (!running_.empty()) load.longest_running = running_.front().running.seconds();
  const std::shared_ptr<Client> next = NextInTurn();
  load.starved = (next && held_bytes_ + next->waiting[0].cost.value_or(0) > work_budget_) ||
                 (since_shut_out_ && since_shut_out_->seconds() < 1);
  return load;
}

void Scheduler::Hold(Client& client, int64_t bytes) {
  client.held_bytes += bytes;
  held_bytes_ += bytes;
}

void Scheduler::Queue(Client& client, int64_t bytes) {
  client.queued_bytes += bytes;
  jobs_.at(client.job).queued_bytes += bytes;
  queued_bytes_ += bytes;
}

Scheduler::Task Scheduler::Retire(const Task& task) {
  const auto place = std::ranges::find(running_, &task, [](const Task& each) { return &each; });
  Task retired = std::move(*place);
  running_.erase(place);
  return retired;
}

void Scheduler::ForgetIfIdle(const std::shared_ptr<Client>& client) {
  if (!client->open.empty()) return;
  Job& job = jobs_.at(client->job);
  job.clients.remove(client);
  if (job.clients.empty()) jobs_.erase(client->job);
  clients_.erase(client->name);
}

}  // namespace mqgnn

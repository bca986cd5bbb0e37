#include "model_server/service.h"

#include "common/base/log.h"
#include "common/base/text.h"
#include "common/base/watched_file.h"
#include "model_server/answer_text.h"
#include "model_server/claim.h"
#include "model_server/refusal.h"

namespace mqgnn {

extern const std::string_view kOpenApi;  // From CMake.

namespace {

constexpr int64_t kFullQueries = 8;  // All open queries together have the ids of at most so many.
constexpr int64_t kBytesPerId = 64;  // What a body counts as, until it has been read.
// Up to these, reading a body or writing an answer takes about as long as waking a worker.
constexpr int64_t kQuickBodyBytes = 1 << 10;
constexpr int64_t kQuickNumbers = 1 << 10;

HttpReply Refuse(HttpCode code, std::string_view reason) {
  HttpReply reply{static_cast<int>(code), Format(R"({{"error":{}}})", JsonString(reason))};
  if (code == HttpCode::kUnavailable) reply.headers = {{"Retry-After", "1"}};
  if (code == HttpCode::kUnauthorized) reply.headers = {{"WWW-Authenticate", "Bearer"}};
  return reply;
}

}  // namespace

struct ModelService::Route {
  std::string_view method;
  std::string_view path;
  Outcome (ModelService::*answer)(const Call& call);
  bool timed = false;  // Whether its answers count in the latencies.
};

struct ModelService::OpenCall {
  const HttpRequest& request;
  HttpServer::Respond respond;
  const Route* route;
  Stopwatch watch;
  // The rest is for a query.
  std::optional<Claim> place;
  std::shared_ptr<Claim> room;
  std::shared_ptr<const Deployment> deployment;
  std::optional<Question> question;
};

const ModelService::Route* ModelService::FindRoute(std::string_view path) {
  static constexpr std::array kRoutes = {
      Route{"POST", "/v1/predict", &ModelService::Compute<Asked::kPredictions>, true},
      Route{"POST", "/v1/embeddings", &ModelService::Compute<Asked::kEmbeddings>, true},
      Route{"POST", "/v1/links", &ModelService::Compute<Asked::kLinks>, true},
      Route{"POST", "/v1/recommend", &ModelService::Compute<Asked::kRecommendations>, true},
      Route{"POST", "/v1/explain", &ModelService::Compute<Asked::kExplanation>},
      Route{"GET", "/v1/model", &ModelService::Describe},
      Route{"POST", "/v1/reload", &ModelService::Reload},
      Route{"GET", "/healthz", &ModelService::ReportHealth},
      Route{"GET", "/metrics", &ModelService::ReportMetrics},
      Route{"GET", "/openapi.json", &ModelService::DescribeRoutes}};
  const auto* found = std::ranges::find(kRoutes, path, &Route::path);
  return found == kRoutes.end() ? nullptr : found;
}

void ModelService::Start(DeploymentKeeper& keeper, Batcher& batcher) {
  batcher_ = &batcher;
  keeper_ = &keeper;
}

void ModelService::Answer(const HttpRequest& request, HttpServer::Respond respond) {
  const Call call =
      std::make_shared<OpenCall>(request, std::move(respond), FindRoute(request.path));
  Advance(*call, [&] { return Dispatch(call); });
}

ModelService::Outcome ModelService::OnWorkerIf(bool slow, const Call& call, Step step) {
  if (!slow) return step();
  workers_.Run([this, call, step = std::move(step)] { Advance(*call, step); });
  return std::nullopt;
}

void ModelService::Advance(OpenCall& call, const Step& step) {
  const Route* route = call.route;
  HttpReply reply;
  try {
    Outcome outcome = step();
    if (!outcome) return;
    reply = std::move(*outcome);
  } catch (const Refusal& refusal) {
    reply = Refuse(refusal.code(), refusal.what());
  } catch (const InputError& error) {
    reply = Refuse(HttpCode::kBadRequest, error.what());
  } catch (const std::bad_alloc&) {
    reply = Refuse(HttpCode::kUnavailable, "out of memory; try again later");
  } catch (const std::exception& error) {
    LogWarning("a request failed: {}", error.what());
    reply = Refuse(HttpCode::kFailed, error.what());
  }
  if (reply.status == Index(HttpCode::kWrongMethod))
    reply.headers.emplace_back("Allow", route->method);
  if (!reply.body.ends_with('\n')) reply.body += '\n';
  call.place.reset();
  reply.held = std::move(call.room);
  std::unique_lock lock(mutex_);
  ++requests_[{route != nullptr ? route->path : "unknown", reply.status}];
  if (reply.status == 200 && route != nullptr && route->timed) latencies_.Add(call.watch.seconds());
  lock.unlock();
  call.respond(std::move(reply));
}

int64_t ModelService::MostBytesOf(const HttpRequest& head) const {
  return access_.Objection(head) == nullptr ? limits_.body_bytes : 0;
}

ModelService::Outcome ModelService::Dispatch(const Call& call) {
  const HttpRequest& request = call->request;
  const Route* route = call->route;
  if (const char* objection = access_.Objection(request))
    throw Refusal(HttpCode::kUnauthorized, "{}", objection);
  if (route == nullptr)
    throw Refusal(HttpCode::kNotFound, "there is no route {:.80}; GET /openapi.json lists them",
                  request.path);
  if (route->method != request.method)
    throw Refusal(HttpCode::kWrongMethod, "{} takes only {}", route->path, route->method);
  if (request.state == HttpRequest::Body::kTooLarge) {
    throw Refusal(HttpCode::kTooLarge, "the body is over the limit of {} (--max-body)",
                  FormatBytes(limits_.body_bytes));
  }
  if (request.state == HttpRequest::Body::kNoRoom)
    throw Refusal(HttpCode::kUnavailable, "overloaded: too many large bodies; try again later");
  return (this->*route->answer)(call);
}

DeploymentKeeper& ModelService::Keeper() const {
  DeploymentKeeper* keeper = keeper_;
  if (keeper == nullptr) throw Refusal(HttpCode::kUnavailable, "the service is starting");
  return *keeper;
}

template <Asked kAsked>
ModelService::Outcome ModelService::Compute(const Call& call) {
  const DeploymentKeeper& keeper = Keeper();
  if (const std::string fault = keeper.Fault(); !fault.empty())
    throw Refusal(HttpCode::kUnavailable, "{}", fault);
  const int64_t bytes = std::ssize(call->request.body);
  call->place.emplace(open_queries_, limits_.queries, "queries are open (--max-queue)").RaiseTo(1);
  call->room = std::make_shared<Claim>(open_ids_, kFullQueries * limits_.ids + limits_.queries,
                                       "ids are being asked about (--max-ids)");
  call->room->RaiseTo(bytes / kBytesPerId);
  call->deployment = keeper.Current();
  return OnWorkerIf(bytes > kQuickBodyBytes, call, [this, call] {
    const Question& question =
        call->question.emplace(kAsked, call->request.body, call->deployment, limits_.ids);
    call->room->RaiseTo(std::max(question.query.seeds.nodes.size(), std::ssize(question.ids)));
    // The ends of new edges and the nodes' times are read, perhaps from servers.
    return OnWorkerIf(question.extension || question.own_times, call,
                      [this, call] { return Ask(call); });
  });
}

ModelService::Outcome ModelService::Ask(const Call& call) {
  Question& question = call->question.value();
  const auto reply = [call, &question](std::span<const float> rows) {
    StopIfWatchedFileChanged();
    return HttpReply{.body = AnswerText(question, *call->deployment, rows),
                     .headers = {{"Mqgnn-Model", call->deployment->version()}}};
  };
  if (question.ids.empty()) return reply({});
  if (question.extension)
    question.query.extended =
        ExtendGraph(call->deployment->graph(), std::move(*question.extension));
  if (Seeds& seeds = question.query.seeds; question.own_times)
    TakeOwnTimes(question.query.graph(), *question.own_times, seeds.nodes, seeds.times);
  batcher_->Ask(std::move(question.query), [this, call, reply](Array<float> answer,
                                                               const std::exception_ptr& failure) {
    Advance(*call, [&] {
      if (failure) std::rethrow_exception(failure);
      const auto rows = std::make_shared<Array<float>>(std::move(answer));
      return OnWorkerIf(rows->size() > kQuickNumbers, call, [reply, rows] { return reply(*rows); });
    });
  });
  return std::nullopt;
}

ModelService::Outcome ModelService::Describe(const Call& /*call*/) {
  return HttpReply{.body = DescriptionOf(*Keeper().Current())};
}

// NOLINTNEXTLINE(readability-convert-member-functions-to-static): a route is a member.
ModelService::Outcome ModelService::DescribeRoutes(const Call& /*call*/) {
  return HttpReply{.body = std::string(kOpenApi)};
}

ModelService::Outcome ModelService::Reload(const Call& call) {
  const std::string_view body = call->request.body;
  if (!Trim(body).empty() && Trim(body) != "{}")
    throw InputError(
        "/v1/reload takes no body: it reads the run that the service was started with");
  return OnWorkerIf(true, call, [this, call] {
    Keeper().Reload();
    return Describe(call);
  });
}

std::string ModelService::Health() const {
  const DeploymentKeeper* keeper = keeper_;
  if (keeper == nullptr) return "starting";
  return draining_ ? "draining" : keeper->Fault().empty() ? "ok" : "no graph";
}

ModelService::Outcome ModelService::ReportHealth(const Call& /*call*/) {
  const std::string health = Health();
  return HttpReply{health == "ok" ? 200 : 503, health + "\n", "text/plain"};
}

ModelService::Outcome ModelService::ReportMetrics(const Call& /*call*/) {
  MetricsPage page;
  page.Add("healthy", Health() == "ok" ? 1 : 0,
           "1 unless it is starting, draining or without its graph.");
  page.Add("open_queries", open_queries_, "Waiting or being computed.");
  if (const DeploymentKeeper* keeper = keeper_) {
    page.Add("model_info", 1, "The model's checksum.", {{"model", keeper->Current()->version()}});
    page.Add("batches_total", batcher_->counts().batches, "That were computed.");
    page.Add("batched_queries_total", batcher_->counts().queries, "In all batches together.");
    page.Add("reloads_total", keeper->counts().reloads, "Models that were swapped in.");
    page.Add("failed_reloads_total", keeper->counts().failed_reloads, "Models that were refused.");
  }
  const std::scoped_lock lock(mutex_);
  for (const auto& [kind, count] : requests_) {
    page.Add("requests_total", count, "Replies, by route and status.",
             {{"route", std::string(kind.first)}, {"status", std::to_string(kind.second)}});
  }
  page.Add(latencies_);
  return HttpReply{200, page.Text(), MetricsPage::kContentType};
}

}  // namespace mqgnn

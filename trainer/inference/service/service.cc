#include "trainer/inference/service/service.h"

#include "common/base/log.h"
#include "common/base/text.h"
#include "common/base/watched_file.h"
#include "trainer/inference/service/answer_text.h"
#include "trainer/inference/service/refusal.h"

namespace mqgnn {

extern const std::string_view kOpenApi;  // From CMake.

namespace {

constexpr int64_t kFullQueries = 8;  // All open queries together have the ids of at most so many.
constexpr int64_t kBytesPerId = 64;  // What a body counts as, until it has been read.

// A share of a bounded count, which is given back with the object.
class Claim {
 public:
  Claim(std::atomic<int64_t>& used, int64_t limit, const char* what)
      : used_(used), limit_(limit), what_(what) {}
  Claim(const Claim&) = delete;
  Claim& operator=(const Claim&) = delete;
  ~Claim() { used_ -= taken_; }

  // Throws a Refusal if there is no room. With nothing else open, there always is.
  void RaiseTo(int64_t count) {
    const int64_t more = std::max<int64_t>(0, std::min(count, limit_) - taken_);
    for (int64_t used = used_; more > 0;) {
      if (used + more > limit_)
        throw Refusal(HttpCode::kUnavailable, "overloaded: too many {}; try again later", what_);
      if (used_.compare_exchange_weak(used, used + more)) break;
    }
    taken_ += more;
  }

 private:
  std::atomic<int64_t>& used_;
  int64_t limit_;
  const char* what_;
  int64_t taken_ = 0;
};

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
  HttpReply (ModelService::*answer)(std::string_view body);
  bool timed = false;  // Whether its answers count in the latencies.
};

const ModelService::Route* ModelService::FindRoute(std::string_view path) {
  static constexpr std::array kRoutes = {
      Route{"POST", "/v1/predict", &ModelService::Compute<Asked::kPredictions>, true},
      Route{"POST", "/v1/embeddings", &ModelService::Compute<Asked::kEmbeddings>, true},
      Route{"POST", "/v1/links", &ModelService::Compute<Asked::kLinks>, true},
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

HttpReply ModelService::Answer(const HttpRequest& request) {
  const Stopwatch watch;
  const Route* route = FindRoute(request.path);
  HttpReply reply;
  try {
    reply = Dispatch(route, request);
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
  const std::scoped_lock lock(mutex_);
  ++requests_[{route != nullptr ? route->path : "unknown", reply.status}];
  if (reply.status == 200 && route != nullptr && route->timed) latencies_.Add(watch.seconds());
  return reply;
}

int64_t ModelService::MostBytesOf(const HttpRequest& head) const {
  return access_.Objection(head) == nullptr ? limits_.body_bytes : 0;
}

HttpReply ModelService::Dispatch(const Route* route, const HttpRequest& request) {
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
  return (this->*route->answer)(request.body);
}

DeploymentKeeper& ModelService::Keeper() const {
  DeploymentKeeper* keeper = keeper_;
  if (keeper == nullptr) throw Refusal(HttpCode::kUnavailable, "the service is starting");
  return *keeper;
}

template <Asked kAsked>
HttpReply ModelService::Compute(std::string_view body) {
  const DeploymentKeeper& keeper = Keeper();
  if (const std::string fault = keeper.Fault(); !fault.empty())
    throw Refusal(HttpCode::kUnavailable, "{}", fault);
  Claim place(open_queries_, limits_.queries, "queries are open (--max-queue)");
  place.RaiseTo(1);
  const auto room = std::make_shared<Claim>(open_ids_, kFullQueries * limits_.ids + limits_.queries,
                                            "ids are being asked about (--max-ids)");
  room->RaiseTo(std::ssize(body) / kBytesPerId);
  const std::shared_ptr<const Deployment> deployment = keeper.Current();
  Question question(kAsked, body, deployment, limits_.ids);
  room->RaiseTo(std::max(question.query.seeds.nodes.size(), std::ssize(question.ids)));
  const Array<float> rows =
      question.ids.empty() ? Array<float>() : batcher_->Ask(std::move(question.query));
  StopIfWatchedFileChanged();
  return {.body = AnswerText(question, *deployment, rows),
          .headers = {{"Mqgnn-Model", deployment->version()}},
          .held = room};
}

HttpReply ModelService::Describe(std::string_view /*body*/) {
  return {.body = DescriptionOf(*Keeper().Current())};
}

// NOLINTNEXTLINE(readability-convert-member-functions-to-static): a route is a member.
HttpReply ModelService::DescribeRoutes(std::string_view /*body*/) {
  return {.body = std::string(kOpenApi)};
}

HttpReply ModelService::Reload(std::string_view body) {
  if (!Trim(body).empty() && Trim(body) != "{}")
    throw InputError(
        "/v1/reload takes no body: it reads the run that the service was started with");
  Keeper().Reload();
  return Describe(body);
}

std::string ModelService::Health() const {
  const DeploymentKeeper* keeper = keeper_;
  if (keeper == nullptr) return "starting";
  return draining_ ? "draining" : keeper->Fault().empty() ? "ok" : "no graph";
}

HttpReply ModelService::ReportHealth(std::string_view /*body*/) {
  const std::string health = Health();
  return {health == "ok" ? 200 : 503, health + "\n", "text/plain"};
}

HttpReply ModelService::ReportMetrics(std::string_view /*body*/) {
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
  return {200, page.Text(), MetricsPage::kContentType};
}

}  // namespace mqgnn

#include "graph_server/http_status.h"

#include "graph_server/metrics.h"

namespace mqgnn {
namespace {

constexpr double kStaleSeconds = 10;

}  // namespace

HttpStatus::HttpStatus(const std::string& address)
    : http_({address, "--http"}, {},
            [this](const HttpRequest& request, const HttpServer::Respond& respond) {
              respond(Answer(request));
            }) {}

HttpReply HttpStatus::Answer(const HttpRequest& request) {
  std::unique_lock lock(mutex_);
  const ServerStatus status = status_.value_or(ServerStatus{});
  const std::string_view health = !status_ ? "starting"
                                  : status.stuck || since_update_.seconds() > kStaleSeconds
                                      ? "stuck"
                                  : status.load.draining ? "draining"
                                                         : "ok";
  lock.unlock();
  if (request.method == "GET" && request.path == "/healthz")
    return {health == "ok" ? 200 : 503, Format("{}\n", health), "text/plain"};
  if (request.method == "GET" && request.path == "/metrics")
    return {200, MetricsText(status, health == "ok"), MetricsPage::kContentType};
  return {404, "there are only GET /healthz and GET /metrics\n", "text/plain"};
}

void HttpStatus::Update(const ServerStatus& status) {
  const std::scoped_lock lock(mutex_);
  status_ = status;
  since_update_.Restart();
}

}  // namespace mqgnn

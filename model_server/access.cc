#include "model_server/access.h"

#include <algorithm>

#include "common/base/checksum.h"
#include "common/base/error.h"
#include "common/base/files.h"
#include "common/base/host.h"
#include "common/base/input_stream.h"
#include "common/base/text.h"

namespace mqgnn {
namespace {

constexpr size_t kShortestToken = 16;
constexpr int64_t kLargestSecretFile = 1 << 20;

std::string ReadSecret(const std::string& file, std::string_view what) {
  std::string text = ReadText(file, kLargestSecretFile);
  RequirePrivate(file, what);
  return text;
}

// Never by a look-up, since a web page's own name can be made to resolve to loopback.
bool NamesLoopback(const std::string& host) {
  return host.empty() || host == "localhost" || host == "[::1]" ||
         (host.starts_with("127.") && host.find_first_not_of("0123456789.") == std::string::npos);
}

}  // namespace

void ServiceAccess::Declare(Options& options) {
  options.Text("--token-file", "FILE", token_file_,
               "The bearer token that clients must send (default: MQGNN_TOKEN)");
  options.Text("--tls-cert", "FILE", certificate_file_, "The certificate and its chain, as PEM");
  options.Text("--tls-key", "FILE", key_file_, "The certificate's secret key");
  options.Flag("--insecure", insecure_,
               "Beyond loopback, speak plain HTTP. On loopback without a token, serve all users");
}

std::string ServiceAccess::ReadToken() const {
  std::string token(Trim(token_file_.empty() ? GetEnvironment("MQGNN_TOKEN").value_or("")
                                             : ReadSecret(token_file_, "the token file")));
  if (token.empty() && token_file_.empty()) return token;
  if (token.size() < kShortestToken ||
      !std::ranges::all_of(token, [](char c) { return c > ' ' && c <= '~'; })) {
    throw InputError(
        "{} must be one word of at least {} ASCII characters, as from `openssl rand -hex 32`",
        token_file_.empty() ? "MQGNN_TOKEN" : token_file_, kShortestToken);
  }
  return token;
}

void ServiceAccess::Resolve(const HttpAddress& address, HttpServer::Options& http) {
  own_name_ = ToLower(address.host);
  token_ = ReadToken();
  if (certificate_file_.empty() != key_file_.empty())
    throw InputError("--tls-cert and --tls-key go together");
  if (!key_file_.empty()) {
    http.certificates = ReadText(certificate_file_, kLargestSecretFile);
    http.key = ReadSecret(key_file_, "the TLS key");
    if (http.key.empty()) throw InputError("{} is empty", key_file_);
  }
  if (address.IsLoopback()) return;
  if (token_.empty()) {
    throw InputError(
        "{} is not a loopback address, so clients need a token; pass --token-file, or set "
        "MQGNN_TOKEN",
        address.host);
  }
  if (key_file_.empty() && !insecure_) {
    throw InputError(
        "{} is not a loopback address, and plain HTTP would show the token and the answers to the "
        "network; pass --tls-cert and --tls-key, or behind a proxy with TLS, --insecure",
        address.host);
  }
}

const char* ServiceAccess::Objection(const HttpRequest& request) const {
  if (request.path == "/healthz") return nullptr;
  // Any page in a browser on this host can reach the loopback address.
  if (token_.empty() && request.from_web_page)
    return "a request with an Origin needs a service that has a token";
  if (token_.empty() && !NamesLoopback(request.host) && request.host != own_name_)
    return "a request for another Host than loopback needs a service that has a token";
  if (request.path == "/metrics") return nullptr;
  if (token_.empty()) {
    return request.from_own_user || insecure_
               ? nullptr
               : "it serves only the user who started it, unless it is given a token or --insecure";
  }
  constexpr std::string_view kScheme = "bearer ";
  const std::string_view given = request.authorization;
  const std::string_view token =
      ToLower(given).starts_with(kScheme) ? Trim(given.substr(kScheme.size())) : "";
  // Hashes are compared, so the time that it takes says nothing of the token.
  return WideHash(token) == WideHash(token_) && token == token_
             ? nullptr
             : "send this service's token as \"Authorization: Bearer TOKEN\"";
}

}  // namespace mqgnn

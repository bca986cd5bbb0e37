#pragma once

#include <string>

#include "common/base/options.h"
#include "common/daemon/http_server.h"

namespace mqgnn {

// Who may ask the model service, and what keeps the traffic private.
class ServiceAccess {
 public:
  void Declare(Options& options);

  // Reads the token, and gives `http` any certificate. Throws InputError unless that is enough for
  // this address.
  void Resolve(const HttpAddress& address, HttpServer::Options& http);

  // Why a request is refused, or null. It needs only the headers.
  const char* Objection(const HttpRequest& request) const;

 private:
  std::string ReadToken() const;

  std::string token_file_;
  std::string certificate_file_;
  std::string key_file_;
  bool insecure_ = false;
  std::string token_;
  std::string own_name_;
};

}  // namespace mqgnn

#pragma once

#include "common/base/error.h"

namespace mqgnn {

enum class HttpCode : int16_t {
  kBadRequest = 400,
  kUnauthorized = 401,
  kNotFound = 404,
  kWrongMethod = 405,
  kConflict = 409,
  kTooLarge = 413,
  kFailed = 500,
  kUnavailable = 503,
};

// Why a request gets no answer. An InputError stands for one with kBadRequest.
class Refusal : public Error {
 public:
  template <class... Args>
  Refusal(HttpCode code, std::format_string<const Args&...> pattern, const Args&... args)
      : Error(pattern, args...), code_(code) {}

  HttpCode code() const { return code_; }

 private:
  HttpCode code_;
};

}  // namespace mqgnn

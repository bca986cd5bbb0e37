#pragma once

#include <cerrno>
#include <stdexcept>
#include <system_error>
#include <utility>

#include "common/base/format.h"

namespace mqgnn {

// A failure whose message is meant for the user: what was found, where, and what to do.
class Error : public std::runtime_error {
 public:
  template <class... Args>
  explicit Error(std::format_string<const Args&...> pattern, const Args&... args)
      : std::runtime_error(Format(pattern, args...)) {}
};

// Bad usage or bad input. Programs exit with 2 for it, and with 1 for every other failure.
class InputError : public Error {
 public:
  using Error::Error;
};

// The text of the current `errno`.
inline std::string LastSystemError() { return std::generic_category().message(errno); }

// Converts between integer types, or throws naming `what` if the value does not fit.
template <class To, class From>
To Narrow(From value, std::string_view what) {
  if (!std::in_range<To>(value)) {
    throw InputError("{} is {}, which does not fit in {} bits", what, value, 8 * sizeof(To));
  }
  return static_cast<To>(value);
}

}  // namespace mqgnn

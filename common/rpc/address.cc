#include "common/rpc/address.h"

#include "common/base/error.h"
#include "common/base/text.h"

namespace mqgnn {

bool IsAddress(std::string_view text) { return text.find("://") != std::string_view::npos; }

bool IsLocalAddress(std::string_view address) {
  if (!address.starts_with("tcp://")) return true;
  const std::string_view host = address.substr(6, address.rfind(':') - 6);
  const bool numeric = host.find_first_not_of("0123456789.") == std::string_view::npos;
  return (numeric && host.starts_with("127.")) || host == "localhost" || host == "lo" ||
         host == "[::1]";
}

void CheckAddress(const std::string& address, bool listening) {
  if (address.starts_with("ipc://") && address.size() > 6) return;
  const size_t colon = address.rfind(':');
  if (address.starts_with("tcp://") && colon > 6) {
    const std::string port = address.substr(colon + 1);
    const int64_t number = port == "*" ? 0 : ParseInteger(port).value_or(-1);
    if (number >= (listening ? 0 : 1) && number <= 65535) return;
  }
  throw InputError("\"{}\" is not an address such as tcp://127.0.0.1:5601 or ipc://PATH", address);
}

}  // namespace mqgnn

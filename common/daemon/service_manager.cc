#include "common/daemon/service_manager.h"

#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <cstddef>

#include "common/base/descriptor.h"
#include "common/base/error.h"
#include "common/base/host.h"
#include "common/base/log.h"
#include "common/base/text.h"

namespace mqgnn {

ServiceManager::ServiceManager() : socket_(GetEnvironment("NOTIFY_SOCKET").value_or("")) {
  const auto microseconds = ParseInteger(GetEnvironment("WATCHDOG_USEC").value_or(""));
  const auto watched = ParseInteger(GetEnvironment("WATCHDOG_PID").value_or(""));
  if (microseconds > 0 && watched.value_or(getpid()) == getpid()) {
    watchdog_seconds_ = static_cast<double>(*microseconds) / 1e6;
  }
}

void ServiceManager::Notify(std::string_view state) const {
  sockaddr_un address{.sun_family = AF_UNIX};
  if (socket_.empty() || socket_.size() > sizeof(address.sun_path)) return;
  socket_.copy(address.sun_path, socket_.size());
  if (socket_[0] == '@') address.sun_path[0] = '\0';  // The abstract namespace.
  const Descriptor sender(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  if (sendto(sender.get(), state.data(), state.size(), MSG_NOSIGNAL,
             reinterpret_cast<const sockaddr*>(&address),
             offsetof(sockaddr_un, sun_path) + socket_.size()) < 0) {
    LogWarning("cannot notify the service manager at {}: {}", socket_, LastSystemError());
  }
}

void ServiceManager::ShowLife() {
  if (!watchdog_seconds_ || since_fed_.seconds() < *watchdog_seconds_ / 2) return;
  since_fed_.Restart();
  Notify("WATCHDOG=1");
}

}  // namespace mqgnn

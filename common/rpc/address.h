#pragma once

#include <string>
#include <string_view>

namespace mqgnn {

// Whether `text` starts like tcp://host:port or ipc://path, and so is not a folder's name.
bool IsAddress(std::string_view text);

// Whether only this host can reach `address`.
bool IsLocalAddress(std::string_view address);

// Throws InputError unless it is well formed. Only a listener may leave its port open.
void CheckAddress(const std::string& address, bool listening);

}  // namespace mqgnn

#pragma once

#include <string>

#include "common/base/files.h"

namespace mqgnn {

// Completes `file` from an HTTP or HTTPS address, going on from what it already holds. Tries again
// after a broken connection or `timeout` seconds of silence, until three tries in a row add
// nothing.
void Transfer(const std::string& url, const Path& file, int64_t timeout);

}  // namespace mqgnn

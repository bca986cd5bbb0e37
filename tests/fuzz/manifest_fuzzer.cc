// Any bytes, read as a manifest. One that is accepted must be safe to describe and to write again.

#include <cstdlib>
#include <nlohmann/json.hpp>

#include "common/base/error.h"
#include "common/store/description.h"
#include "common/store/manifest.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace mqgnn;
  try {
    const GraphInfo info = DecodeManifest({reinterpret_cast<const char*>(data), size}, "input");
    const PartRanges ranges(info);
    if (ranges.Contains(NodeId{0}) && ranges.range(ranges.Owner(NodeId{0})).size() < 1)
      std::abort();
    DescribeAsText(info);
    DescribeAsJson(info).dump();
    if (Fingerprint(DecodeManifest(EncodeManifest(info), "output")) != Fingerprint(info))
      std::abort();
  } catch (const InputError&) {
    return 0;
  }
  return 0;
}

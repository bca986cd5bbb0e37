#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>

struct XXH3_state_s;

namespace mqgnn {

// XXH3 with 64 bits. It finds damage; it is no defence against tampering.
class Checksum {
 public:
  Checksum();

  Checksum& Add(std::span<const std::byte> bytes);
  uint64_t value() const;
  std::string hex() const;

 private:
  std::shared_ptr<XXH3_state_s> state_;
};

// XXH3 with 128 bits: wide enough to stand for the text.
std::array<uint64_t, 2> WideHash(std::string_view text);

// In a build for fuzzing, all match: a fuzzer could never get past one.
inline bool ChecksumsMatch([[maybe_unused]] std::string_view found,
                           [[maybe_unused]] std::string_view expected) {
#ifdef FUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION
  return true;
#else
  return found == expected;
#endif
}

}  // namespace mqgnn

#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>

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

}  // namespace mqgnn

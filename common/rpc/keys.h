#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "common/base/files.h"
#include "common/base/options.h"

namespace mqgnn {

// Curve25519 keys, and their files. No message ever shows a secret key.

using KeyBytes = std::array<uint8_t, 32>;

// For names that must not collide or be guessed.
uint64_t UnpredictableId();

struct PublicKey {
  KeyBytes bytes{};

  std::string Hex() const;
  auto operator<=>(const PublicKey&) const = default;
};

struct SecretKey {
  KeyBytes bytes{};

  static SecretKey Generate();
  PublicKey Public() const;

  // What proves this key without encryption. The key cannot be worked out from it.
  std::string Password() const;
  bool HasPassword(std::string_view text) const;
};

// Creates a file that only this user can read. False if there is one already, which is kept.
bool WriteSecretKey(const SecretKey& key, const Path& file);

// Refuses a file that other users can read.
SecretKey ReadSecretKey(const Path& file);

// A line for a file of public keys.
std::string PublicKeyLine(const PublicKey& key, std::string_view remark);

struct ListedKey {
  PublicKey key;
  std::string remark;  // Whose it is; for a server's key, perhaps that server's address.
};

// `list` is a file of public keys, or the keys themselves, as HEX or HEX@REMARK joined by commas.
std::vector<ListedKey> ReadPublicKeys(const std::string& list);

// The same without the remarks.
std::set<PublicKey> ReadAllowedKeys(const std::string& list);

// What a client shows to one server, and expects of it. With both, traffic is encrypted. With only
// its own key, it is not, and the server must be on this host and hold the same key.
struct Credentials {
  std::optional<SecretKey> own;
  std::optional<PublicKey> server;
};

class ClientKeys {
 public:
  ClientKeys() = default;
  ClientKeys(const SecretKey& own, std::vector<ListedKey> servers)
      : own_(own), servers_(std::move(servers)) {}

  // From the values of --key and --server-key, or else from MQGNN_KEY and MQGNN_SERVER_KEY.
  static ClientKeys Read(std::string key, std::string server_key);
  static void Declare(Options& options, std::string& key, std::string& server_key);

  // Takes the key that is listed for `address`, or else the one that is listed for no address.
  Credentials For(const std::string& address) const;

 private:
  std::optional<SecretKey> own_;
  std::vector<ListedKey> servers_;
};

}  // namespace mqgnn

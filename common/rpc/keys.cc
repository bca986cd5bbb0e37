#include "common/rpc/keys.h"

#include <sodium.h>

#include <algorithm>
#include <cstdlib>

#include "common/base/error.h"
#include "common/base/host.h"
#include "common/base/input_stream.h"
#include "common/base/staged_output.h"
#include "common/base/text.h"
#include "common/rpc/address.h"

namespace mqgnn {
namespace {

// A line starts with one of these, and its format's version.
constexpr std::string_view kSecretMark = "mqgnn-secret-key-";
constexpr std::string_view kPublicMark = "mqgnn-public-key-";
constexpr int64_t kKeyFormatVersion = 1;

void StartSodium() {
  if (sodium_init() < 0) throw Error("cannot start libsodium");
}

std::string ToHex(const KeyBytes& bytes) {
  std::array<char, 2 * sizeof(KeyBytes) + 1> text{};
  return sodium_bin2hex(text.data(), text.size(), bytes.data(), bytes.size());
}

std::optional<KeyBytes> FromHex(std::string_view text) {
  KeyBytes bytes{};
  if (text.size() != 2 * bytes.size() ||
      sodium_hex2bin(bytes.data(), bytes.size(), text.data(), text.size(), nullptr, nullptr,
                     nullptr) != 0) {
    return std::nullopt;
  }
  return bytes;
}

std::string_view TakeWord(std::string_view& line) {
  const std::string_view word = line.substr(0, line.find_first_of(" \t"));
  line = Trim(line.substr(word.size()));
  return word;
}

// The keys of a file whose lines must all start with `mark`.
std::vector<ListedKey> ReadKeyFile(const Path& file, std::string_view mark) {
  std::vector<ListedKey> keys;
  for (const auto& [number, text] : ReadListFile(file)) {
    std::string_view line = text;
    const std::string where = Format("{}:{}", file.string(), number);
    const std::string_view kind = TakeWord(line);
    if (mark == kPublicMark && kind.starts_with(kSecretMark)) {
      throw InputError("{}: this is a secret key, where the .pub file is needed", where);
    }
    if (mark == kSecretMark && kind.starts_with(kPublicMark)) {
      throw InputError("{}: this is a public key, where the .key file is needed", where);
    }
    const auto version = kind.starts_with(mark) ? ParseInteger(kind.substr(mark.size())) : 0;
    if (version > kKeyFormatVersion) {
      throw InputError("{}: this key has format version {}; upgrade mqgnn", where, *version);
    }
    const std::optional<KeyBytes> bytes = FromHex(TakeWord(line));
    if (version != kKeyFormatVersion || !bytes || line.find(mark) != std::string_view::npos) {
      throw InputError("{}: this is not one whole key, as `mqgnn keygen` writes it", where);
    }
    keys.push_back({{*bytes}, std::string(line)});
  }
  return keys;
}

}  // namespace

uint64_t UnpredictableId() {
  StartSodium();
  uint64_t id = 0;
  randombytes_buf(&id, sizeof(id));
  return id;
}

std::string PublicKey::Hex() const { return ToHex(bytes); }

SecretKey SecretKey::Generate() {
  StartSodium();
  SecretKey key;
  randombytes_buf(key.bytes.data(), key.bytes.size());
  return key;
}

PublicKey SecretKey::Public() const {
  StartSodium();
  PublicKey key;
  if (crypto_scalarmult_base(key.bytes.data(), bytes.data()) != 0) {
    throw InputError("a secret key is not valid; make a new one with `mqgnn keygen`");
  }
  return key;
}

std::string SecretKey::Password() const {
  StartSodium();
  KeyBytes derived{};
  crypto_kdf_derive_from_key(derived.data(), derived.size(), 1, "mqgnn-pw", bytes.data());
  return ToHex(derived);
}

bool SecretKey::HasPassword(std::string_view text) const {
  const std::string own = Password();
  return text.size() == own.size() && sodium_memcmp(text.data(), own.data(), own.size()) == 0;
}

bool WriteSecretKey(const SecretKey& key, const Path& file) {
  const std::string line = Format("{}{} {}\n", kSecretMark, kKeyFormatVersion, ToHex(key.bytes));
  return WriteFileIfAbsent(file, line, 0600);
}

SecretKey ReadSecretKey(const Path& file) {
  const std::vector<ListedKey> keys = ReadKeyFile(file, kSecretMark);
  if (keys.size() != 1) throw InputError("{} holds {} keys, not one", file.string(), keys.size());
  RequirePrivate(file, "the secret key");
  return {keys[0].key.bytes};
}

std::string PublicKeyLine(const PublicKey& key, std::string_view remark) {
  return Format("{}{} {} {}\n", kPublicMark, kKeyFormatVersion, key.Hex(), remark);
}

std::vector<ListedKey> ReadPublicKeys(const std::string& list) {
  std::vector<ListedKey> keys;
  for (const std::string& entry : SplitText(list, ',')) {
    const size_t at = std::min(entry.find('@'), entry.size());
    const std::optional<KeyBytes> bytes = FromHex(entry.substr(0, at));
    if (!bytes) return ReadKeyFile(list, kPublicMark);
    keys.push_back({{*bytes}, entry.substr(std::min(at + 1, entry.size()))});
  }
  return keys;
}

std::set<PublicKey> ReadAllowedKeys(const std::string& list) {
  std::set<PublicKey> allowed;
  for (const ListedKey& listed : ReadPublicKeys(list)) allowed.insert(listed.key);
  return allowed;
}

ClientKeys ClientKeys::Read(std::string key, std::string server_key) {
  if (key.empty()) key = GetEnvironment("MQGNN_KEY").value_or("");
  if (server_key.empty()) server_key = GetEnvironment("MQGNN_SERVER_KEY").value_or("");
  if (key.empty()) {
    if (server_key.empty()) return {};
    throw InputError("--server-key needs --key too: a key of your own, from `mqgnn keygen`");
  }
  if (server_key.empty()) return {ReadSecretKey(key), {}};
  std::vector<ListedKey> servers = ReadPublicKeys(server_key);
  if (servers.empty()) throw InputError("{} holds no key", server_key);
  return {ReadSecretKey(key), std::move(servers)};
}

void ClientKeys::Declare(Options& options, std::string& key, std::string& server_key) {
  options.Text("--key", "FILE", key, "Your secret key, for servers with keys (default: MQGNN_KEY)");
  options.Text("--server-key", "FILE", server_key,
               "The servers' public key (default: MQGNN_SERVER_KEY)");
}

Credentials ClientKeys::For(const std::string& address) const {
  if (servers_.empty()) {
    if (own_ && !IsLocalAddress(address)) {
      throw InputError("{} is on the network, so --key needs --server-key too", address);
    }
    return {.own = own_};
  }
  std::set<PublicKey> general;
  for (const auto& [key, remark] : servers_) {
    if (remark == address) return {own_, key};
    if (!IsAddress(remark)) general.insert(key);
  }
  if (general.size() != 1) {
    throw InputError(
        "--server-key has {} keys that could be that of {}; write the address after the right one",
        general.size(), address);
  }
  return {own_, *general.begin()};
}

}  // namespace mqgnn

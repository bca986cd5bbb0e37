#include <nlohmann/json.hpp>

#include "common/base/error.h"
#include "common/base/log.h"
#include "common/base/program.h"
#include "common/base/staged_output.h"
#include "common/rpc/keys.h"
#include "launcher/commands.h"

namespace mqgnn {

int RunKeygen(const Arguments& arguments) {
  std::string name;
  Options options(
      "keygen",
      "Make a pair of keys, for a server or a user: NAME.key is secret, and NAME.pub is "
      "for the other side. No file is ever replaced.",
      "  mqgnn keygen -o server\n  mqgnn keygen -o ~/.mqgnn/me");
  options.Text("-o,--output", "NAME", name, "The path of both files, without their endings")
      .required = true;
  if (!options.Parse(arguments)) return 0;
  if (name.ends_with(".key") || name.ends_with(".pub")) name.resize(name.size() - 4);
  const std::string owner = Path(name).filename();
  if (owner.empty() || std::filesystem::is_directory(name))
    throw InputError("{} is a folder; add a name for the keys", name);
  const std::string secret_file = name + ".key";
  const std::string public_file = name + ".pub";
  const auto refuse = [](const std::string& file) {
    throw InputError("{} already exists; choose another name, or remove it first", file);
  };
  if (std::filesystem::exists(public_file)) refuse(public_file);
  MakeFolders(std::filesystem::absolute(name).parent_path());
  const SecretKey key = SecretKey::Generate();
  if (!WriteSecretKey(key, secret_file)) refuse(secret_file);
  WriteFileAtomically(public_file, PublicKeyLine(key.Public(), owner));
  LogInfo("wrote {}, which is secret, and {}", secret_file, public_file);
  if (options.json()) {
    const nlohmann::ordered_json report = {{"secret_file", secret_file},
                                           {"public_file", public_file},
                                           {"public_key", key.Public().Hex()}};
    PrintLine(report.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace));
  }
  return 0;
}

}  // namespace mqgnn

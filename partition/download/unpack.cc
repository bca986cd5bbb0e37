#include "partition/download/unpack.h"

#include <sodium.h>

#include <algorithm>
#include <array>

#include "common/base/error.h"
#include "common/base/progress.h"
#include "common/tables/spool.h"
#include "common/tables/workspace.h"
#include "partition/readers/zip_file.h"

namespace mqgnn {

std::string Sha256Of(const Path& file) {
  const FileReader reader(file);
  Progress activity("verifying", reader.size());
  crypto_hash_sha256_state state;
  crypto_hash_sha256_init(&state);
  std::vector<unsigned char> piece;
  for (int64_t done = 0; done < reader.size(); done += kBlockBytes) {
    piece.resize(std::min(kBlockBytes, reader.size() - done));
    reader.Read(done, std::as_writable_bytes(std::span(piece)));
    crypto_hash_sha256_update(&state, piece.data(), piece.size());
    activity.Reach(done);
  }
  std::array<unsigned char, crypto_hash_sha256_BYTES> digest{};
  crypto_hash_sha256_final(&state, digest.data());
  std::string text;
  for (const int byte : digest) text += Format("{:02x}", byte);
  return text;
}

void UnpackFolder(const Path& zip, const Path& folder, int64_t most_expansion) {
  const ZipFile archive(FileReader(zip), zip, most_expansion);
  std::vector<std::pair<const ZipFile::Entry*, Path>> files;
  Path top;
  int64_t bytes = 0;
  for (const ZipFile::Entry& entry : archive.entries()) {
    const Path name = entry.name;
    if (entry.link || name.empty() || name.is_absolute() ||
        std::count(name.begin(), name.end(), "..") > 0) {
      throw InputError("{} holds \"{:.200}\", which is a link or leads out of its folder",
                       zip.string(), entry.name);
    }
    if (entry.name.ends_with('/') || *name.begin() == "__MACOSX") continue;
    if (top.empty()) top = *name.begin();
    if (*name.begin() != top || name == top)
      throw InputError("{} holds \"{:.200}\" outside its one folder", zip.string(), entry.name);
    files.emplace_back(&entry, folder / name.lexically_relative(top));
    bytes = std::min(bytes + entry.size, INT64_MAX / 2);
  }
  MakeFolders(folder);
  RequireDiskSpace(folder, bytes, "free some, and run the command again");
  for (const auto& [entry, file] : files) {
    MakeFolders(file.parent_path());
    FileWriter writer(file);
    archive.Unpack(*entry, [&](std::string_view piece) { writer.Write(piece); });
    writer.Sync();
  }
}

}  // namespace mqgnn

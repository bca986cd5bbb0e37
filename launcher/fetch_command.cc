#include <sys/stat.h>

#include <set>
#include <thread>

#include "common/base/checksum.h"
#include "common/base/log.h"
#include "common/base/program.h"
#include "common/base/staged_output.h"
#include "common/rpc/cluster.h"
#include "common/rpc/remote_part.h"
#include "common/store/dataset.h"
#include "common/store/layout.h"
#include "common/store/manifest.h"
#include "launcher/commands.h"

namespace mqgnn {
namespace {

// Copies one file, and returns its size. The next piece travels while the last is written.
int64_t CopyFile(RemotePart& server, FilePiece piece, const std::string& expected, const Path& to) {
  FileWriter writer(to);
  Checksum checksum;
  int64_t size = 0;
  for (auto next = server.ReadFile(piece); next.valid();) {
    const Array<std::byte> bytes = next.get();
    piece.offset = size += bytes.size();
    if (bytes.size() == kFilePieceBytes) next = server.ReadFile(piece);
    checksum.Add(bytes.span());
    writer.Write(bytes.span());
  }
  if (checksum.hex() != expected) {
    throw InputError("{} of part {} is damaged on its server: its checksum is {}, not {}",
                     piece.name, piece.part, checksum.hex(), expected);
  }
  writer.Sync();
  return size;
}

int64_t CopyPart(const Cluster& cluster, int part, const Path& folder) {
  CheckHoldsOnly(PartFolder(folder, part), {"node.*.npy", "edge.*.npy"});
  RemotePart server(cluster.info, cluster.channel, cluster.ReplicasOf(part));
  StagedOutput output(PartFolder(folder, part));
  MakeFolders(output.path());
  int64_t bytes = 0;
  for (const auto& [name, checksum] : cluster.info.parts[part].checksums) {
    bytes += CopyFile(server, {part, name}, checksum, output.path() / name);
  }
  output.Commit();
  return bytes;
}

// Hosts that share `folder` may all do this at once, and write the same.
void PutManifest(const Path& folder, const GraphInfo& info) {
  const std::string drafts = Format(".{}.", kManifestFile);
  const auto is_draft = [&](const Path& file) {
    return file.filename().string().starts_with(drafts);
  };
  MakeFolders(std::filesystem::absolute(folder / "").parent_path().parent_path());
  mkdir(folder.c_str(), S_IRWXU);  // Only those with a key may have read the servers' copy.
  MakeFolders(folder);
  const bool empty = std::ranges::all_of(std::filesystem::directory_iterator(folder), is_draft);
  if (std::filesystem::exists(folder / kManifestFile)) return;
  if (!empty) CheckOutputFolder(folder, false, false, "a dataset");
  WriteFileIfAbsent(folder / kManifestFile, EncodeManifest(info));
}

// Such processes take turns. One that holds the lock is bound by its own time-out.
Descriptor AwaitTurn(const Path& folder) {
  const Stopwatch waited;
  for (bool said = false;; std::this_thread::sleep_for(Seconds(0.05))) {
    if (Descriptor lock = TryLock(folder / kManifestFile)) return lock;
    if (waited.seconds() > 1 && !std::exchange(said, true)) {
      LogInfo("waiting for another process that is fetching into {}", folder.string());
    }
  }
}

// Leaves `folder` with the manifest, unless it holds something else.
Dataset Prepare(const Path& folder, const GraphInfo& info) {
  PutManifest(folder, info);
  Dataset dataset(folder);
  if (dataset.info().fingerprint != info.fingerprint) {
    throw InputError("{} holds another dataset ({}, not {}); remove it, or choose another folder",
                     folder.string(), dataset.info().fingerprint, info.fingerprint);
  }
  return dataset;
}

bool IsWhole(const Dataset& dataset, int part) {
  try {
    dataset.Verify(std::array{part});
    return true;
  } catch (const InputError&) {
    return false;
  }
}

}  // namespace

int RunFetch(const Arguments& arguments) {
  std::string servers;
  std::string output;
  std::vector<int> listed;
  std::string key;
  std::string server_key;
  double timeout = 60;
  Options options(
      "fetch",
      "Copy parts of a dataset from its servers. Parts that are already there and whole "
      "are kept, and damaged ones are replaced.",
      "  mqgnn fetch tcp://10.0.0.1:5601 --parts 2,3 -o /scratch/dataset");
  options.Text("SERVERS", "ADDRESSES", servers, "Server addresses, joined by commas").required =
      true;
  options.Text("-o,--output", "DIR", output, "The dataset folder to make or complete").required =
      true;
  options.Integers("--parts", listed, 0, "The parts to copy (default: all)");
  options.Number("--timeout", timeout, 0.1, 1e6, "Seconds that a server may be silent");
  ClientKeys::Declare(options, key, server_key);
  if (!options.Parse(arguments)) return 0;

  const Cluster cluster = ConnectCluster(
      servers, {Seconds(timeout), ClientKeys::Read(key, server_key), UnpredictableId()},
      {.parts = listed});
  cluster.Require(listed);
  std::set<int> parts(listed.begin(), listed.end());
  for (int part = 0; listed.empty() && part < cluster.info.num_parts(); ++part) parts.insert(part);
  const Dataset dataset = Prepare(output, cluster.info);
  const Descriptor lock = AwaitTurn(output);
  std::vector<int> copied;
  int64_t bytes = 0;
  for (const int part : parts) {
    if (IsWhole(dataset, part)) continue;
    bytes += CopyPart(cluster, part, output);
    copied.push_back(part);
  }
  if (copied.empty()) {
    LogInfo("{} already has {}", output, NameParts({parts.begin(), parts.end()}));
  } else {
    LogInfo("copied {} into {}: {}", NameParts(copied), output, FormatBytes(bytes));
  }
  if (options.json())
    PrintLine(Format(R"({{"copied":[{}],"bytes":{}}})", Join(copied, ","), bytes));
  return 0;
}

}  // namespace mqgnn

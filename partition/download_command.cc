#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "common/base/error.h"
#include "common/base/input_stream.h"
#include "common/base/log.h"
#include "common/base/program.h"
#include "common/base/staged_output.h"
#include "common/base/text.h"
#include "partition/commands.h"
#include "partition/download/transfer.h"
#include "partition/download/unpack.h"

namespace mqgnn {
namespace {

namespace fs = std::filesystem;

struct OgbSet {
  std::string_view name;
  std::string_view file;
  int release;
};

// As version 1.3.6 of the `ogb` package lists them.
constexpr auto kSets = std::to_array<OgbSet>({
    {"ogbn-arxiv", "nodeproppred/arxiv.zip", 1},
    {"ogbn-mag", "nodeproppred/mag.zip", 2},
    {"ogbn-papers100M", "nodeproppred/papers100M-bin.zip", 1},
    {"ogbn-products", "nodeproppred/products.zip", 1},
    {"ogbn-proteins", "nodeproppred/proteins.zip", 1},
    {"ogbl-biokg", "linkproppred/biokg.zip", 1},
    {"ogbl-citation2", "linkproppred/citation-v2.zip", 1},
    {"ogbl-collab", "linkproppred/collab.zip", 1},
    {"ogbl-ddi", "linkproppred/ddi.zip", 1},
    {"ogbl-ppa", "linkproppred/ppassoc.zip", 1},
    {"ogbl-vessel", "linkproppred/vessel.zip", 1},
    {"ogbl-wikikg2", "linkproppred/wikikg-v2.zip", 1},
});

struct DownloadJob {
  std::string name;
  std::string output;
  std::string mirror = "https://snap.stanford.edu/ogb/data";
  std::string sha256;
  int64_t timeout = 60;
  int64_t most_expansion = kDefaultExpansion;
};

std::string SetNames() {
  std::vector<std::string_view> names(kSets.size());
  std::ranges::transform(kSets, names.begin(), &OgbSet::name);
  return Join(names, ", ");
}

const OgbSet& FindSet(const std::string& name) {
  for (const OgbSet& set : kSets) {
    if (ToLower(set.name) == ToLower(name)) return set;
  }
  throw InputError("there is no data set \"{}\"; the names are {}", name, SetNames());
}

void RequireEmpty(const Path& folder) {
  if (fs::exists(folder) && !(fs::is_directory(folder) && fs::is_empty(folder))) {
    throw InputError("{} already exists; choose another --output, or remove it", folder.string());
  }
}

// Returns the file's SHA-256.
std::string VerifyAndUnpack(const DownloadJob& job, const OgbSet& set, const Path& zip,
                            const Path& folder) {
  const std::string sha256 = Sha256Of(zip);
  try {
    if (!job.sha256.empty() && ToLower(job.sha256) != sha256)
      throw InputError("the download's SHA-256 is {}, not {}", sha256, job.sha256);
    UnpackFolder(zip, folder, job.most_expansion);
    if (!fs::exists(folder / Format("RELEASE_v{}.txt", set.release)) ||
        !fs::is_directory(folder / "raw")) {
      throw InputError("the download is not release {} of {}", set.release, set.name);
    }
  } catch (const InputError& error) {
    throw Error("{}; to download it afresh, remove {} and run the command again", error.what(),
                zip.string());
  }
  return sha256;
}

}  // namespace

int RunDownload(const Arguments& arguments) {
  DownloadJob job;
  Options options("download",
                  "Download a data set of the Open Graph Benchmark, for `mqgnn partition`. After a "
                  "break, the same command goes on where it was. It checks each file's CRC and the "
                  "release number, and refuses links and paths that leave the folder.",
                  "  mqgnn download ogbn-arxiv -o arxiv");
  options.Text("NAME", "NAME", job.name, "One of " + SetNames()).required = true;
  options.Text("-o,--output", "DIR", job.output, "The folder to write").required = true;
  options.Text("--mirror", "URL", job.mirror,
               "A server with the folders nodeproppred and linkproppred");
  options.Text("--sha256", "HEX", job.sha256, "Refuse a zip file with another digest");
  options.Integer("--timeout", job.timeout, 1, 86400,
                  "Seconds of silence after which to connect again");
  options.Integer("--max-expansion", job.most_expansion, 1, 1'000'000,
                  "How many times its size the zip file may unpack to");
  if (!options.Parse(arguments)) return 0;
  const OgbSet& set = FindSet(job.name);
  if (!job.mirror.starts_with("http://") && !job.mirror.starts_with("https://"))
    throw InputError("--mirror must start with http:// or https://");
  RequireEmpty(job.output);

  StagedOutput output(job.output);  // Its lock also keeps a second download off the zip file.
  const Path zip = Format("{}.{}.partial",
                          (fs::absolute(job.output) / "").lexically_normal().parent_path().string(),
                          Path(set.file).filename().string());
  const std::string url =
      Format("{}{}{}", job.mirror, job.mirror.ends_with('/') ? "" : "/", set.file);
  LogInfo("downloading {}", url);
  Transfer(url, zip, job.timeout);
  const std::string sha256 = VerifyAndUnpack(job, set, zip, output.path());
  RequireEmpty(job.output);
  output.Commit();
  const auto bytes = static_cast<int64_t>(fs::file_size(zip));
  fs::remove(zip);
  LogInfo("wrote {0} from {1} with SHA-256 {2}; next, `mqgnn partition {0} -o DATASET`", job.output,
          FormatBytes(bytes), sha256);
  if (options.json())
    PrintLine(
        nlohmann::ordered_json{{"name", set.name}, {"bytes", bytes}, {"sha256", sha256}}.dump());
  return 0;
}

}  // namespace mqgnn

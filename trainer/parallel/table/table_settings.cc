#include "trainer/parallel/table/table_settings.h"

#include "common/base/error.h"
#include "common/base/host.h"

namespace mqgnn {

Path TableSettings::ScratchFolder(const Path& output) const {
  if (!tmp_dir.empty()) {
    if (std::filesystem::is_directory(tmp_dir)) return tmp_dir;
    throw InputError("--tmp-dir {} is not a folder on {}", tmp_dir, HostName());
  }
  Path folder = std::filesystem::absolute(output);  // Other hosts need not have the output's.
  while (!std::filesystem::is_directory(folder)) folder = folder.parent_path();
  return folder;
}

void TableSettings::DeclareHost(Options& options) {
  options.Group("Table of embeddings");
  options.Size("--table-memory", memory, 1 << 10,
               "Host memory per rank for the embedding table, whose rest goes to the disk; auto is "
               "half of --memory");
  options.Text("--tmp-dir", "DIR", tmp_dir,
               "For rows that do not fit in memory (default: beside the output)");
}

void TableSettings::DeclareTraining(Options& options) {
  DeclareHost(options);
  options.Size("--table-device-memory", device_memory, 1 << 10,
               "GPU memory per rank for the table; auto is half of what is left");
  options.Text("--links", "FILE", links,
               "A line for each rank, such as `a - 50 3`: its host, and its GB/s to every rank "
               "(default: 25 between GPUs with peer access, 8 within a host, and 3 between hosts)");
  options
      .Choice("--relay", relays, {{"auto", true}, {"off", false}},
              "Whether rows may go through other ranks, which merge equal keys, so that a row "
              "crosses the network once for each host")
      .For(Options::Scope::kJob)
      .ForBenchmarks();
}

}  // namespace mqgnn

#include "trainer/table/table_settings.h"

namespace mqgnn {

void TableSettings::DeclareHost(Options& options) {
  options.Size("--table-memory", memory, 1 << 10,
               "Host memory per rank for the embedding table, whose rest goes to the disk; auto is "
               "half of --memory");
  options.Text("--tmp-dir", "DIR", tmp_dir, "Where that rest goes (default: beside the output)");
}

void TableSettings::DeclareTraining(Options& options) {
  DeclareHost(options);
  options.Size("--table-device-memory", device_memory, 1 << 10,
               "GPU memory per rank for the table; auto is half of what is left");
  options.Text("--links", "FILE", links,
               "A line for each rank: its host, and its GB/s to every rank (default: detected)");
  options.Choice("--relay", relay, {"auto", "off"},
                 "Whether rows may go through other ranks, which merge equal keys");
}

}  // namespace mqgnn

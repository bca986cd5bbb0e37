#include "trainer/engine/job_options.h"

#include "common/base/error.h"

namespace mqgnn {

void JobOptions::DeclareGraph(Options& options) {
  options.Text("GRAPH", "GRAPH", graph, "A dataset folder, or server addresses joined by commas")
      .required = true;
}

void JobOptions::DeclareResources(Options& options) {
  options.Choice("--map", map, {"host", "own", "none"},
                 "Which served parts a rank maps instead of asking for: all on its host, only its "
                 "home parts, or none");
  Options::Option& choice =
      options.Choice("--device", device, {"auto", "cpu"}, "Where the model is computed");
  choice.set = [set = choice.set](const std::string& text) {
    if (text.starts_with("cuda")) throw InputError("this version computes only on the CPU");
    set(text);
  };
  options.AutoInteger("--threads", threads, 1, 4096,
                      "Computing threads per rank; auto divides a host's cores among its ranks");
  options.Size(
      "--memory", memory, 1 << 20,
      "Memory per rank for batches, the cache and inference; auto divides what a host has free");
  options.Number("--timeout", timeout, 0.1, 1e6,
                 "Seconds that a server or rank may be silent; slow work does not count");
  options.Flag("--no-verify", no_verify, "Skip reading a dataset folder to compare its checksums");
  options.Flag("--print-graph", print_graph, "").saved = false;
  options.Flag("--launched-servers", launched_servers, "").saved = false;
}

}  // namespace mqgnn

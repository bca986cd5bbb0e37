// Usage: consumer GRAPH NODE. Prints the node's id, its first feature and its neighbours.

#include <mqgnn/graph_reader.h>

#include <iostream>

int main(int argc, char** argv) try {
  if (argc != 3) return 2;
  const mqgnn::GraphReader graph(argv[1]);
  const std::vector<int64_t> nodes = {std::stoll(argv[2])};
  std::cout << graph.Ids(nodes)[0] << ' ' << graph.Features(nodes)[0];
  for (const int64_t source : graph.Neighbors(nodes).sources) std::cout << ' ' << source;
} catch (const std::runtime_error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}

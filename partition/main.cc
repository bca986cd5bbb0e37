// `mqgnn partition` and `mqgnn generate`: the offline tools.

#include "common/base/error.h"
#include "common/base/program.h"
#include "partition/commands.h"

int main(int argc, char** argv) {
  return mqgnn::RunProgram(argc, argv, [](const mqgnn::Arguments& words) {
    if (words.empty()) throw mqgnn::InputError("run this program through `mqgnn`");
    const mqgnn::Arguments rest(words.begin() + 1, words.end());
    return words[0] == "generate" ? mqgnn::RunGenerate(rest) : mqgnn::RunPartition(rest);
  });
}

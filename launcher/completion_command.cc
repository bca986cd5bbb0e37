#include "common/base/program.h"
#include "common/base/text.h"
#include "launcher/commands.h"

namespace mqgnn {

extern const std::string_view kCompletion;  // From CMake.

int RunCompletion(const Arguments& arguments) {
  std::string shell = "bash";
  Options options("completion", "Print the script that completes commands and options in a shell.",
                  "  mqgnn completion bash >~/.local/share/bash-completion/completions/mqgnn\n"
                  "  eval \"$(mqgnn completion zsh)\"");
  options.Choice("SHELL", shell, {"bash", "zsh"}, "bash or zsh");
  if (!options.Parse(arguments)) return 0;
  if (shell == "zsh") {
    PrintLine("(( $+functions[compdef] )) || { autoload -U compinit && compinit; }");
    PrintLine("autoload -U bashcompinit && bashcompinit");
  }
  PrintLine(Trim(kCompletion));
  return 0;
}

}  // namespace mqgnn

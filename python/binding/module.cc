// mqgnn._core: the module itself, its errors, and the ranks.

#include "common/base/log.h"
#include "common/base/program.h"
#include "common/comm/world.h"
#include "python/binding/bindings.h"
#include "python/binding/scripted_ranks.h"
#include "python/binding/waiting.h"

namespace mqgnn {
namespace {

WatchedWorld* joined = nullptr;  // Never destroyed: threads that were left behind may use it.
double joined_timeout = 0;

void Translate(const std::exception_ptr& failure, void* /*payload*/) {
  try {
    std::rethrow_exception(failure);
  } catch (const Error& error) {
    const nb::object raised = nb::module_::import_("mqgnn.options")
                                  .attr("from_core")(nb::bytes(error.what()), ExitStatus(error));
    PyErr_SetObject(raised.type().ptr(), raised.ptr());
  }
}

std::pair<int, int> JoinJob(double timeout, const std::string& interface, nb::handle make_ranks) {
  if (joined != nullptr) throw Error("this process has joined its job already");
  if (!interface.empty()) UseInterface(interface);
  if (make_ranks.is_none()) {
    joined = Interruptibly([=] { return new WatchedWorld(JoinWorld({Seconds(timeout), true})); });
  } else {
    joined = new WatchedWorld(MakeScriptedRanks(make_ranks(timeout)));
  }
  joined_timeout = timeout;
  if (joined->rank() != 0) SetLogLevel(LogLevel::kError);
  return {joined->rank(), joined->size()};
}

std::vector<nb::bytes> GatherBytes(const nb::bytes& mine) {
  std::vector<std::string> all;
  {
    const std::string text(mine.c_str(), mine.size());
    const nb::gil_scoped_release released;
    all = GatherStrings(World(), text);
  }
  std::vector<nb::bytes> copies;
  copies.reserve(all.size());
  for (const std::string& each : all) copies.emplace_back(each.data(), each.size());
  return copies;
}

nb::bytes BroadcastBytes(const nb::bytes& given) {
  std::string text(given.c_str(), given.size());
  {
    const nb::gil_scoped_release released;
    text = BroadcastString(World(), std::move(text));
  }
  return nb::bytes(text.data(), text.size());
}

}  // namespace

double WorldTimeout() { return joined_timeout; }

WatchedWorld& World() {
  if (joined == nullptr) throw Error("this process has not joined its job");
  return *joined;
}

void BindWorld(nb::module_& module) {
  module.def("join", JoinJob, nb::arg(), nb::arg(), nb::arg().none());
  module.def("gather", GatherBytes);
  module.def("broadcast", BroadcastBytes);
  module.def("leave", [] { World().Finish(); }, WithoutGil());
  module.def(
      "claim_failure",
      [] {
        World().Abandon();
        return World().ClaimFailure();
      },
      WithoutGil());
  module.def("version", VersionText);
  module.def("log", [](const std::string& text) { LogInfo("{}", text); });
  module.def("warn", [](const std::string& text) { LogWarning("{}", text); });
}

}  // namespace mqgnn

NB_MODULE(_core, module) {  // NOLINT(performance-unnecessary-value-param)
  mqgnn::FillStandardStreams();
  nanobind::set_leak_warnings(false);
  nanobind::register_exception_translator(mqgnn::Translate);
  mqgnn::BindWorld(module);
  mqgnn::BindGraph(module);
  mqgnn::BindLayers(module);
  mqgnn::BindExamples(module);
  mqgnn::BindBatches(module);
  mqgnn::BindPlaced(module);
  mqgnn::BindResults(module);
  mqgnn::BindGpu(module);
  mqgnn::BindSharing(module);
  mqgnn::BindRun(module);
}

// The module `_rank_tests`, which runs the tests of ranks on those of an object in Python.

#include <gtest/gtest.h>

#include "python/binding/scripted_ranks.h"
#include "tests/support/ranks.h"

namespace mqgnn {
namespace {

Communicator* world = nullptr;

// Returns how many have passed, or 0 if any has failed.
int RunTests(nanobind::handle ranks) {
  const std::unique_ptr<Communicator> comm = MakeScriptedRanks(ranks);
  const nanobind::gil_scoped_release released;
  world = comm.get();
  testing::InitGoogleTest();
  const int status = RUN_ALL_TESTS();
  comm->Finish();
  return status == 0 ? testing::UnitTest::GetInstance()->successful_test_count() : 0;
}

}  // namespace

void RunOnRanks(const std::function<void(Communicator&)>& body) {
  body(*world);
  Barrier(*world);
}

}  // namespace mqgnn

NB_MODULE(_rank_tests, module) {  // NOLINT(performance-unnecessary-value-param)
  module.def("run", mqgnn::RunTests);
}

#include <gtest/gtest.h>

#include "common/base/error.h"
#include "common/base/program.h"
#include "common/comm/world.h"
#include "tests/support/ranks.h"

namespace mqgnn {
namespace {

Communicator* world = nullptr;

int RunTests(const Arguments& /*arguments*/) {
  const std::unique_ptr<Communicator> comm = JoinWorld({Seconds(30)});
  if (comm->size() < 2) throw Error("run these tests under mpirun, with at least two ranks");
  world = comm.get();
  const int status = RUN_ALL_TESTS();
  comm->Finish();
  return status;
}

}  // namespace

void RunOnRanks(const std::function<void(Communicator&)>& body) {
  body(*world);
  Barrier(*world);
}

}  // namespace mqgnn

int main(int argc, char** argv) {
  testing::InitGoogleTest(&argc, argv);
  return mqgnn::RunProgram(argc, argv, mqgnn::RunTests);
}

#include <numeric>

#include "common/device/arena.h"
#include "common/kernels/best_matches.h"
#include "common/kernels/gpu_kernels.h"
#include "tests/support/gpus.h"
#include "tests/support/matrices.h"
#include "trainer/commands/checks/check.h"
#include "trainer/data/batch_buffers.h"

namespace mqgnn {
namespace {

TEST(CudaKernels, AgreeWithTheReferenceOnTheEmulatedGrid) {
  const emulation::Scope scope({.gpus = 2, .delay = kLongDelay});
  const EmulatedGpu gpu(1);
  for (const Check& check : GpuKernelChecks(*gpu.stream))
    EXPECT_NO_THROW(check.run()) << check.name;
}

TEST(CudaKernels, DrawAndLayOutWhatTheHostDoes) {
  const emulation::Scope scope({.gpus = 2, .delay = kLongDelay});
  const EmulatedGpu gpu(1);
  for (const Check& check : GpuSamplingChecks(*gpu.stream))
    EXPECT_NO_THROW(check.run()) << check.name;
}

TEST(CudaKernels, ALaunchWithPageableMemoryIsRefused) {
  const EmulatedGpu gpu;
  ArenaGpu work(*gpu.stream);
  const std::vector<float> pageable(7);
  float* out = work.Take<float>(7).data();
  const auto gather = [&] { GatherRows(work, {.data = pageable.data(), .width = 7}, 1, out); };
  EXPECT_THAT(gather, FailsWith("it was given pageable memory"));
  const std::shared_ptr<void> pin = gpu.device->Pin(std::as_bytes(std::span(pageable)));
  EXPECT_NO_THROW(gather());
}

TEST(CudaKernels, KeepEachSourcesBestTargetsButTheKnownOnes) {
  const EmulatedGpu gpu;
  BatchBuffer buffer(*gpu.stream);
  std::vector<float> scores(600);  // The first source's rise, and the second's are all equal.
  std::iota(scores.begin(), scores.begin() + 300, 0.0F);
  Array<Match> heaps = buffer.Send<Match>(std::vector(6, Match::None()));
  Offer(buffer, {buffer.Send<float>(scores).data(), 2, 300}, 1000,
        {{heaps.data(), 2, 3},
         buffer.Send<int64_t>(std::vector<int64_t>{0, 1, 2}).data(),
         buffer.Send<Ordinal>(std::vector{Ordinal{1298}, Ordinal{1001}}).data()});
  std::vector<int64_t> targets;
  for (const Match& match : buffer.Receive<Match>(heaps)) targets.push_back(Index(match.target));
  EXPECT_THAT(std::span(targets).first(3), testing::UnorderedElementsAre(1299, 1297, 1296));
  EXPECT_THAT(std::span(targets).last(3), testing::UnorderedElementsAre(1000, 1002, 1003));
}

TEST(CudaKernels, AMatrixWithoutEntriesGivesZeros) {
  const EmulatedGpu gpu;
  ArenaGpu work(*gpu.stream);
  const SparseMatrix empty{.columns = 2,
                           .offsets = Upload<int64_t>(*gpu.stream, std::vector<int64_t>(4))};
  Array<float> out = work.Take<float>(21);
  SparseProduct(work, empty, {.width = 7}, out.data());
  EXPECT_THAT(Download<float>(*gpu.stream, out), testing::Each(0));
}

// That reference is itself checked against the CPU kernels, which have dense tests of their own.
TEST(PlainKernels, AgreeWithTheVectorisedOnes) {
  OnEveryInstructionSet([] {
    for (const Check& check : CpuKernelChecks()) EXPECT_NO_THROW(check.run()) << check.name;
  });
}

TEST(Digest, ChangesWithAnyBitAndWithTheOrder) {
  const std::vector<float> values = {1, 2, 3, 4, 0};
  for (const std::vector<float>& other :
       {std::vector<float>{2, 1, 3, 4, 0}, {3, 4, 1, 2, 0}, {1, 2, 3, 4, -0.0F}}) {
    EXPECT_NE(Digest(other), Digest(values));
  }
}

TEST(Arena, AllocatesNoMoreOnceARoundFits) {
  const EmulatedGpu gpu;
  Arena arena(*gpu.device, Arena::Kind::kDevice);
  const auto round = [&](int64_t bytes) {
    arena.Reset();
    for (int i = 0; i < 10; ++i)
      EXPECT_EQ(std::bit_cast<uintptr_t>(arena.TakeBytes(bytes)) % 256, 0);
  };
  round(100'001);
  round(100'001);
  const emulation::Stalls before = emulation::CountStalls();
  for (const int64_t bytes : {0, 120'000, 5}) round(bytes);
  EXPECT_EQ(emulation::CountStalls(), before);
}

TEST(Device, MemoryIsFreedOnlyAfterTheWorkThatUsesIt) {
  const emulation::Scope scope({.delay = Seconds(1000)});
  const EmulatedGpu gpu;
  Array<float> copy = gpu.device->AllocatePinned<float>(1);
  gpu.stream->Copy<float>(Upload<float>(*gpu.stream, std::vector<float>{7}), copy.data());
  gpu.stream->Finish();
  EXPECT_EQ(copy[0], 7);
}

TEST(DeviceDeathTest, TheHostCannotReadItsMemory) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const EmulatedGpu gpu;
  const Array<float> values = Upload<float>(*gpu.stream, std::vector<float>{7});
  EXPECT_DEATH(std::printf("%f", values[0]), "");
  EXPECT_THAT(Download<float>(*gpu.stream, values), testing::ElementsAre(7));
}

TEST(Device, RunningOutOfMemoryIsAnErrorWithTheSize) {
  const emulation::Scope scope({.memory = 1 << 20});
  const EmulatedGpu gpu;
  EXPECT_THAT([&] { gpu.device->Allocate<float>(1 << 20); },
              FailsWith("cannot allocate 4.0 MiB on GPU 0: out of memory"));
}

}  // namespace
}  // namespace mqgnn

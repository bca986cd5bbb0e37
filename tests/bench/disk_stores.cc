// Times the disk tier beside other stores, on what passes ask of it: read a thirtieth of the rows,
// and write them back. Prints each one's rows per second as JSON. Usage: disk_stores FOLDER
//
// scripts/bench also compiles it with MQGNN_KEPT_STORES, against LMDB and RocksDB.

#include <sys/mman.h>

#include <cstdio>
#include <cstring>
#include <functional>

#include "common/base/clock.h"
#include "common/base/error.h"
#include "common/base/parallel.h"
#include "common/base/random.h"
#include "common/base/scratch_file.h"
#include "trainer/parallel/table/disk_rows.h"

#ifdef MQGNN_KEPT_STORES
#include <lmdb.h>
#include <rocksdb/db.h>
#endif

namespace mqgnn {
namespace {

constexpr int64_t kRows = 1'000'000;
constexpr int64_t kStride = 129;
constexpr int64_t kRowBytes = 4 * kStride;
constexpr int64_t kPassRows = kRows / 30;

using Move = std::function<void(std::span<const RowPlace>)>;

// The rows of a pass ascend, which favours the others.
void Report(const char* name, const Move& read, const Move& write) {
  std::vector<float> values(kPassRows * kStride, 1);
  std::vector<RowPlace> pass(kPassRows);
  const auto pick = [&](const std::function<int64_t(int64_t)>& row) {
    for (int64_t i = 0; i < kPassRows; ++i) pass[i] = {row(i), &values[i * kStride]};
    std::ranges::sort(pass, {}, &RowPlace::row);
  };
  for (int64_t first = 0; first < kRows; first += kPassRows) {
    pick([&](int64_t i) { return (first + i) % kRows; });
    write(pass);
  }
  constexpr int64_t kPasses = 60;
  double seconds = 0;
  for (int64_t round = 0; round < kPasses; ++round) {
    pick(Permutation(kRows, RandomKey{1}.With(round)));
    const Stopwatch watch;
    read(pass);
    write(pass);
    seconds += watch.seconds();
  }
  std::printf("\"%s\": %.0f, ", name, kPasses * kPassRows / seconds);
}

void InPlace(const Path& folder) {
  const Descriptor file = OpenScratchFile(folder);
  if (ftruncate(file.get(), kRows * kRowBytes) != 0) throw Error("{}", LastSystemError());
  auto* rows = static_cast<float*>(
      mmap(nullptr, kRows * kRowBytes, PROT_READ | PROT_WRITE, MAP_SHARED, file.get(), 0));
  const auto move = [rows](bool writing, std::span<const RowPlace> pass) {
    for (const auto [row, values] : pass)
      std::memcpy(writing ? rows + row * kStride : values, writing ? values : rows + row * kStride,
                  kRowBytes);
    madvise(rows, kRows * kRowBytes, MADV_DONTNEED);
  };
  Report("a mapped file, written in place", std::bind_front(move, false),
         std::bind_front(move, true));
  munmap(rows, kRows * kRowBytes);
}

#ifdef MQGNN_KEPT_STORES
void Lmdb(const Path& folder) {
  MDB_env* env = nullptr;
  mdb_env_create(&env);
  mdb_env_set_mapsize(env, 8 * kRows * kRowBytes);
  if (mdb_env_open(env, folder.c_str(), MDB_NOSYNC | MDB_WRITEMAP, 0600) != 0)
    throw Error("cannot open LMDB");
  const auto move = [env](bool writing, std::span<const RowPlace> pass) {
    MDB_txn* work = nullptr;
    MDB_dbi table = 0;
    mdb_txn_begin(env, nullptr, writing ? 0 : MDB_RDONLY, &work);
    mdb_dbi_open(work, nullptr, MDB_INTEGERKEY, &table);
    for (auto [row, values] : pass) {
      MDB_val key{sizeof(row), &row};
      MDB_val data{kRowBytes, values};
      if ((writing ? mdb_put(work, table, &key, &data, 0) : mdb_get(work, table, &key, &data)) != 0)
        throw Error("LMDB failed");
      if (!writing) std::memcpy(values, data.mv_data, kRowBytes);
    }
    mdb_txn_commit(work);
  };
  Report("LMDB", std::bind_front(move, false), std::bind_front(move, true));
  mdb_env_close(env);
}

void RocksDb(const Path& folder) {
  rocksdb::Options options;
  options.create_if_missing = true;
  options.compression = rocksdb::kNoCompression;
  std::unique_ptr<rocksdb::DB> store;
  if (!rocksdb::DB::Open(options, folder / "rocksdb", &store).ok())
    throw Error("cannot open RocksDB");
  const auto move = [&](bool writing, std::span<const RowPlace> pass) {
    rocksdb::WriteBatch batch;
    for (const auto [row, values] : pass) {
      const uint64_t ordered = __builtin_bswap64(row);
      const rocksdb::Slice key(reinterpret_cast<const char*>(&ordered), sizeof(ordered));
      rocksdb::PinnableSlice found;
      const rocksdb::Status status =
          writing ? batch.Put(key, {reinterpret_cast<const char*>(values), kRowBytes})
                  : store->Get({}, store->DefaultColumnFamily(), key, &found);
      if (!status.ok()) throw Error("RocksDB failed");
      std::memcpy(values, found.data(), found.size());
    }
    rocksdb::WriteOptions unlogged;
    unlogged.disableWAL = true;
    store->Write(unlogged, &batch);
  };
  Report("RocksDB", std::bind_front(move, false), std::bind_front(move, true));
}
#endif

}  // namespace
}  // namespace mqgnn

int main(int argc, char** argv) {
  using namespace mqgnn;
  if (argc != 2) return 2;
  SetParallelThreads(1);
  std::printf("{");
  DiskRows ours(argv[1], kRows, kStride);
  Report("ours", [&](auto pass) { ours.Read(pass); }, [&](auto pass) { ours.Write(pass); });
  InPlace(argv[1]);
#ifdef MQGNN_KEPT_STORES
  Lmdb(argv[1]);
  RocksDb(argv[1]);
#endif
  std::printf("\"rows\": %ld}\n", kRows);
}

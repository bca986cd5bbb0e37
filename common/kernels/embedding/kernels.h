#pragma once

#include <variant>

#include "common/kernels/embedding/neighborhoods.h"
#include "common/kernels/embedding/pair_loss.h"
#include "common/kernels/embedding/sparse_update.h"
#include "common/kernels/embedding/walks.h"
#include "common/kernels/gpu.h"

namespace mqgnn {

// Those that give an item to a thread, and those that give it to a team.
using ItemKernel =
    std::variant<AnswerQueries, AskForEdges, AskForLists, CountDrawsOfLists, CountInputKeys,
                 CountTargets, FindKeys, KeysOfAnswers, KeysOfNumbers, ListInputKeys, ListPairs,
                 ListTargets, NextRanks, OrderKeys, OrdinalsOfNodes, PopularityOffsets, RowsAtOwner,
                 TakeColumns, TakeWalks, WeighNeighbors, WriteSelection>;
using TeamKernel = std::variant<AddSlots, BlendRows, CopyRows, NormalizeGradients, NormalizeRows,
                                PairGradients, ScorePairs, SlotGradients, SumPairs, UpdateRows>;

// Threaded. The second is built for each vector width.
void RunItems(const ItemKernel& kernel, int64_t count);
void RunTeams(const TeamKernel& kernel, int64_t count);

void RunItems(Gpu& gpu, const ItemKernel& kernel, int64_t count);
void RunTeams(Gpu& gpu, const TeamKernel& kernel, int64_t count);

// Gives each key its row in a table that holds `held` keys and has room for these. New ones are
// numbered in order of first appearance, and kNoKey gets kNoRow. Returns how many are new.
int64_t InsertKeys(const KeyTable& table, int64_t held, std::span<const Key> keys, Row* rows);
const int64_t* InsertKeys(Gpu& gpu, const KeyTable& table, int64_t held, std::span<const Key> keys,
                          Row* rows);

// Queues a memset of all bits to 1.
void SetAllBits(Gpu& gpu, std::span<std::byte> bytes);

}  // namespace mqgnn

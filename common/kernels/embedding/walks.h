#pragma once

#include "common/graph/part_edges.h"
#include "common/kernels/embedding/keys.h"

namespace mqgnn {

// The types of the in-edges that a walk takes in turn.
struct WalkPath {
  int32_t first = 0;  // In WalkRules::types.
  int32_t hops = 1;
  bool repeats = true;
};

struct WalkStart {
  NodeId node;
  RandomKey key;
  WalkPath path;
};

struct WalkRules {
  const int32_t* types = nullptr;
  int32_t length = 2;  // In nodes.
  bool by_weight = false;
  // The chances that node2vec accepts a drawn node: the one before, a neighbour of that, any other.
  float back = 1;
  float near = 1;
  float far = 1;
};

// One walk, as a series of queries. What it does not reach is kNoKey.
class Walker {
 public:
  MQGNN_KERNEL Walker(const WalkRules& rules, const WalkStart& start, Key* nodes, uint32_t* degrees)
      : rules_(&rules), start_(start), nodes_(nodes), degrees_(degrees) {}

  MQGNN_KERNEL bool done() const { return at_ == rules_->length; }

  MQGNN_KERNEL EdgeQuery Query() const {
    using enum EdgeQuery::Kind;
    if (at_ == 0) return {start_.node};
    if (drawn_.node != kNoNode)
      return {NodeIn(nodes_[at_ - 2]), static_cast<uint64_t>(drawn_.ordinal), -1, kFind};
    return {NodeIn(nodes_[at_ - 1]), start_.key.Bits(2 * draws_),
            rules_->types[start_.path.first + hop_], rules_->by_weight ? kByWeight : kUniform};
  }

  MQGNN_KERNEL void Take(const EdgeAnswer& answer) {
    if (drawn_.node != kNoNode)
      return Decide(drawn_, answer.node != kNoNode ? rules_->near : rules_->far);
    if (answer.node == kNoNode) return End();
    if (at_ < 2 || answer.edges == 1 || rules_->back + rules_->near + rules_->far == 3)
      return Accept(answer);
    if (answer.node == NodeIn(nodes_[at_ - 2])) return Decide(answer, rules_->back);
    // Only a throw between the two chances needs to know which of them applies.
    if ((Throw() < rules_->near) == (Throw() < rules_->far)) return Decide(answer, rules_->near);
    drawn_ = answer;
  }

 private:
  MQGNN_KERNEL double Throw() const { return start_.key.Uniform(2 * draws_ + 1); }

  MQGNN_KERNEL void Decide(EdgeAnswer drawn, float chance) {
    drawn_ = {};
    if (Throw() < chance) return Accept(drawn);
    ++draws_;
  }

  MQGNN_KERNEL void Accept(const EdgeAnswer& next) {
    ++draws_;
    nodes_[at_] = KeyOfNode(next.node, next.ordinal);
    degrees_[at_] = next.degree;
    if (at_++ == 0 || ++hop_ < start_.path.hops) return;
    hop_ = 0;
    if (!start_.path.repeats) End();
  }

  MQGNN_KERNEL void End() {
    for (; at_ < rules_->length; ++at_) {
      nodes_[at_] = kNoKey;
      degrees_[at_] = 0;
    }
  }

  const WalkRules* rules_;
  WalkStart start_;
  Key* nodes_;
  uint32_t* degrees_;
  int32_t at_ = 0;
  int32_t hop_ = 0;
  int64_t draws_ = 0;
  EdgeAnswer drawn_;  // While it is not known whether it is a neighbour of the node before.
};

// A thread to a walk.
struct TakeWalks {
  GraphEdges graph;
  WalkRules rules;
  const WalkStart* starts;
  Key* nodes;
  uint32_t* degrees;

  MQGNN_KERNEL void operator()(int64_t i) const {
    Walker walker(rules, starts[i], nodes + i * rules.length, degrees + i * rules.length);
    while (!walker.done()) walker.Take(graph.Answer(walker.Query()));
  }
};

struct AnswerQueries {
  GraphEdges graph;
  const EdgeQuery* queries;
  EdgeAnswer* answers;

  MQGNN_KERNEL void operator()(int64_t i) const { answers[i] = graph.Answer(queries[i]); }
};

// For each place in the walks, its pairs with the `window` places after it.
struct ListPairs {
  const Key* nodes;
  int64_t length;
  int64_t window;
  Key* pairs;

  MQGNN_KERNEL void operator()(int64_t i) const {
    const int64_t left = length - 1 - i % length;
    for (int64_t ahead = 1; ahead <= window; ++ahead) {
      const bool both = ahead <= left && nodes[i + ahead] != kNoKey;
      pairs[i * window + ahead - 1] = both ? KeyOfPair(nodes[i], nodes[i + ahead]) : kNoKey;
    }
  }
};

}  // namespace mqgnn

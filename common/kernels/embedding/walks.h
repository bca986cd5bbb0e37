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
  // For a node2vec on edges that are all alike: no weights, and one type. See Walker::Throw.
  bool shortcuts = false;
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
    const Way way = rules_->shortcuts ? Throw().way : Way::kAny;
    const NodeId here = NodeIn(nodes_[at_ - 1]);
    if (way == Way::kBack)
      return {here, static_cast<uint64_t>(OrdinalIn(nodes_[at_ - 2])), -1, kFind};
    if (drawn_.node != kNoNode)
      return {way == Way::kAny ? before() : here, static_cast<uint64_t>(drawn_.ordinal), -1, kFind};
    return {way == Way::kAny ? here : before(), start_.key.Bits(2 * draws_),
            rules_->types[start_.path.first + hop_], rules_->by_weight ? kByWeight : kUniform};
  }

  MQGNN_KERNEL void Take(const EdgeAnswer& answer) {
    if (rules_->shortcuts && Throw().way != Way::kAny) return TakeShortcut(answer);
    if (drawn_.node != kNoNode)
      return Decide(drawn_, answer.node != kNoNode ? rules_->near : rules_->far);
    if (answer.node == kNoNode) return End();
    if (at_ < 2 || answer.edges == 1 || rules_->back + rules_->near + rules_->far == 3)
      return Accept(answer);
    if (answer.node == before()) return Decide(answer, rules_->back);
    // Only a throw between the two chances needs to know which of them applies.
    const double height = Throw().height;
    if ((height < rules_->near) == (height < rules_->far)) return Decide(answer, rules_->near);
    drawn_ = answer;
  }

 private:
  enum class Way : uint8_t { kAny, kShared, kBack };
  struct Dart {
    Way way;
    double height;  // To compare with a chance.
  };

  MQGNN_KERNEL NodeId before() const { return NodeIn(nodes_[at_ - 2]); }

  // Rejection sampling. At a hub, the few likely nodes would seldom be drawn, and all others
  // refused. So any neighbour is drawn only up to a level, and the chance above that has its own
  // ways: straight back, or to a neighbour of the node before, if this node shares it.
  MQGNN_KERNEL Dart Throw() const {
    const double unit = start_.key.Uniform(2 * draws_ + 1);
    if (!rules_->shortcuts || at_ < 2 || degrees_[at_ - 1] < 2) return {Way::kAny, unit};
    const double edges = degrees_[at_ - 1];
    const double earlier = degrees_[at_ - 2];
    const double level =
        rules_->near > rules_->far && earlier >= edges ? rules_->near : rules_->far;
    const double any = level * edges;
    const double shared = rules_->near > level ? (rules_->near - level) * earlier : 0;
    const double dart = unit * (any + shared + (rules_->back > level ? rules_->back - level : 0));
    return {dart < any ? Way::kAny : dart < any + shared ? Way::kShared : Way::kBack, dart / edges};
  }

  MQGNN_KERNEL void TakeShortcut(const EdgeAnswer& answer) {
    const bool searched = drawn_.node != kNoNode || Throw().way == Way::kBack;
    drawn_ = {};
    if (answer.node == kNoNode || (!searched && answer.node == before())) {
      ++draws_;
    } else if (searched) {
      Accept(answer);
    } else {
      drawn_ = answer;
    }
  }

  MQGNN_KERNEL void Decide(EdgeAnswer drawn, float chance) {
    drawn_ = {};
    if (Throw().height < chance) return Accept(drawn);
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
  EdgeAnswer drawn_;  // While it is not known whether it is a neighbour of both last nodes.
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

// The paper's -kF: one k for every row. With k = 0 it is plain ridge.
#pragma once

#include "kforward/forward/plain_rule.hpp"

namespace kforward {

class FixedK : public PlainRule<FixedK> {
 public:
  explicit FixedK(double k) : k_(k) {}

  double ks(const PerK&) const { return k_; }
  bool is_ridge() const { return k_ == 0; }

 private:
  double k_;
};

}  // namespace kforward

// The paper's -kF: one k for every row. With k = 0 it is plain ridge.
#pragma once

#include "kforward/forward/plain_rule.hpp"

namespace kforward {

class FixedK : public PlainRule<FixedK> {
 public:
  static std::optional<FixedK> from(const Options& given) {
    if (!given.holds<double>("k")) return std::nullopt;
    return FixedK(given.number("k"));
  }

  double ks(const PerK&) const { return k_; }
  bool is_ridge() const { return k_ == 0; }

 private:
  explicit FixedK(double k) : k_(k) {}

  double k_;
};

}  // namespace kforward

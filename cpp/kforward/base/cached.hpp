// A value together with a cache of what has been worked out from it. Readers fill the cache. The
// only way to write to the value resets it, so no method has to remember to.
#pragma once

#include <utility>

namespace kforward {

// `Cache` has reset(), as std::optional does.
template <class Value, class Cache>
class Cached {
 public:
  explicit Cached(Value value = {}) : value_(std::move(value)) {}

  const Value& operator*() const { return value_; }
  const Value* operator->() const { return &value_; }
  Cache& cache() const { return cache_; }

  Value& change() {
    cache_.reset();
    return value_;
  }
  // For a change that leaves the cache true, or that the caller also makes to the cache.
  Value& change_keeping_cache() { return value_; }
  // An archive's one list both saves and loads, and only loading changes anything.
  Value& archived(bool loading) { return loading ? change() : value_; }

 private:
  Value value_;
  mutable Cache cache_;
};

}  // namespace kforward

// A member that is no part of its owner's state, such as a cache: in a copy, it starts afresh.
#pragma once

namespace kforward {

template <class Value>
struct Uncopied {
  Uncopied() = default;
  Uncopied(const Uncopied&) {}
  Uncopied& operator=(const Uncopied&) {
    value = Value();
    return *this;
  }

  Value value{};
};

}  // namespace kforward

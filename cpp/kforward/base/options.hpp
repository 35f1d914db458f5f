// What a learner is made from: its parameters under their public names, already checked for range,
// beside the shape of its data and its fixed arrays.
#pragma once

#include <map>
#include <variant>

#include "kforward/base/types.hpp"

namespace kforward {

class Options {
 public:
  // Whole numbers and switches are doubles. A value of None is left out.
  using Value = std::variant<double, std::string, Matrix, std::vector<Matrix>>;

  void set(const std::string& name, Value value) { values_[name] = std::move(value); }

  template <class Type>
  bool holds(const std::string& name) const {
    const auto found = values_.find(name);
    return found != values_.end() && std::holds_alternative<Type>(found->second);
  }

  template <class Type>
  const Type& get(const std::string& name) const {
    if (!holds<Type>(name)) throw std::invalid_argument("The option " + name + " is unusable.");
    return std::get<Type>(values_.at(name));
  }

  // Moves a large value out.
  template <class Type>
  Type take(const std::string& name) {
    return holds<Type>(name) ? std::move(std::get<Type>(values_.at(name))) : Type();
  }

  double number(const std::string& name) const { return get<double>(name); }
  Index whole(const std::string& name) const { return static_cast<Index>(number(name)); }
  bool flag(const std::string& name) const { return number(name) != 0; }

  // `otherwise` stands for a word, or for None.
  double number_or(const std::string& name, double otherwise) const {
    return holds<double>(name) ? number(name) : otherwise;
  }
  Index whole_or(const std::string& name, Index otherwise) const {
    return holds<double>(name) ? whole(name) : otherwise;
  }

  bool is(const std::string& name, const char* word) const {
    return holds<std::string>(name) && get<std::string>(name) == word;
  }

 private:
  std::map<std::string, Value> values_;
};

}  // namespace kforward

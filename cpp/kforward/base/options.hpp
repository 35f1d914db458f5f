// Parameters under their public names, as Python passes them. A binding turns them into its
// learner's typed settings.
#pragma once

#include <map>
#include <set>
#include <variant>

#include "kforward/base/types.hpp"

namespace kforward {

class Options {
 public:
  // Whole numbers and switches are doubles. A value of None is left out.
  using Value = std::variant<double, std::string, Matrix, std::vector<Matrix>>;

  void set(const std::string& name, Value value) {
    values_[name] = std::move(value);
    unread_.insert(name);
  }

  template <class Type>
  bool holds(const std::string& name) const {
    const auto found = values_.find(name);
    return found != values_.end() && std::holds_alternative<Type>(found->second);
  }

  template <class Type>
  const Type& get(const std::string& name) const {
    if (!holds<Type>(name)) refuse(name);
    ignore(name);
    return std::get<Type>(values_.at(name));
  }

  // Moves a large value out. It is empty if there is none.
  template <class Type>
  Type take(const std::string& name) {
    return holds<Type>(name) ? std::move(const_cast<Type&>(get<Type>(name))) : Type();
  }

  double number(const std::string& name) const { return get<double>(name); }
  Index whole(const std::string& name) const { return static_cast<Index>(number(name)); }
  bool flag(const std::string& name) const { return number(name) != 0; }

  // Of a list of numbers, or of None.
  Selection wholes(const std::string& name) {
    const Matrix list = take<Matrix>(name);
    return Selection(list.data(), list.data() + list.size());
  }

  // `otherwise` stands for a word, or for None.
  double number_or(const std::string& name, double otherwise) const {
    return holds<double>(name) ? number(name) : otherwise;
  }
  Index whole_or(const std::string& name, Index otherwise) const {
    return holds<double>(name) ? whole(name) : otherwise;
  }

  // Whether it is this word. Only a word that has matched counts as read.
  bool is(const std::string& name, const char* word) const {
    if (!holds<std::string>(name) || std::get<std::string>(values_.at(name)) != word) return false;
    ignore(name);
    return true;
  }

  // What its word stands for, or `otherwise` if it is none of these.
  template <class Type>
  Type choice(const std::string& name, std::initializer_list<std::pair<const char*, Type>> words,
              Type otherwise) const {
    for (const auto& [word, meaning] : words) {
      if (is(name, word)) return meaning;
    }
    return otherwise;
  }

  void ignore(const std::string& name) const { unread_.erase(name); }
  // Call after reading, so that a misspelled name or word is an error and not a default.
  void require_all_read() const {
    if (!unread_.empty()) refuse(*unread_.begin());
  }

 private:
  [[noreturn]] static void refuse(const std::string& name) {
    throw std::invalid_argument("The option " + name + " is unknown, missing or unusable.");
  }

  std::map<std::string, Value> values_;
  mutable std::set<std::string> unread_;
};

}  // namespace kforward

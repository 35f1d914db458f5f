// State as named matrices of doubles, the same on every instruction set and compiler.
#pragma once

#include <cmath>
#include <map>
#include <string>

#include "kforward/base/types.hpp"

namespace kforward {

// A class lists its state once, in `archive(Archive)`, and that list both saves and loads it.
// Loading trusts nothing: each field must be present, finite and of the shape the object expects.
// A failed load leaves the object half written, so load into a new one.
//
// A tuning constant that a saved number depends on for its meaning is itself state, and is saved.
class Archive {
 public:
  using Fields = std::map<std::string, Matrix>;
  enum class Mode { kSave, kLoad };

  // Counts are exact in a double up to here.
  static constexpr Index kLargestCount = Index{1} << 53;
  static bool is_count(double value, Index most = kLargestCount) {
    return value >= 0 && value <= static_cast<double>(most) && value == std::floor(value);
  }

  // Loading removes from `fields` what it has read.
  Archive(Fields& fields, Mode mode) : fields_(&fields), mode_(mode) {}

  bool loading() const { return mode_ == Mode::kLoad; }

  Archive section(const std::string& name) const {
    Archive inner = *this;
    inner.prefix_ += name + ".";
    return inner;
  }

  // A matrix or vector that already has its right shape.
  template <class Derived>
  void field(const std::string& name, Eigen::DenseBase<Derived>& value) const {
    if (!loading()) {
      (*fields_)[prefix_ + name] = value.derived().matrix();
      return;
    }
    const Matrix stored = take(name);
    require(stored.rows() == value.rows() && stored.cols() == value.cols(), name,
            "has the wrong shape");
    value.derived().matrix() = stored;
  }

  // A matrix whose width is known and whose height is part of the state.
  void rows(const std::string& name, Matrix& value) const {
    if (!loading()) return field(name, value);
    const Index cols = value.cols();
    value = take(name);
    require(value.cols() == cols, name, "has the wrong shape");
  }

  void number(const std::string& name, double& value, double least = -HUGE_VAL) const {
    Matrix cell = Matrix::Constant(1, 1, value);
    field(name, cell);
    value = cell(0, 0);
    require(value >= least, name, "is out of range");
  }

  void count(const std::string& name, Index& value, Index most = kLargestCount) const {
    auto stored = static_cast<double>(value);
    number(name, stored);
    require(is_count(stored, most), name, "is out of range");
    value = static_cast<Index>(stored);
  }

  void flag(const std::string& name, bool& value) const {
    Index stored = value;
    count(name, stored, 1);
    value = stored != 0;
  }

  void require(bool holds, const std::string& name, const char* fault) const {
    if (loading() && !holds) throw DamageError("'" + prefix_ + name + "' " + fault);
  }

  // Call after loading: a field that nothing read would be lost silently.
  void require_all_read() const {
    if (!fields_->empty()) require(false, fields_->begin()->first, "is not part of this model");
  }

 private:
  Matrix take(const std::string& name) const {
    auto node = fields_->extract(prefix_ + name);
    require(!node.empty(), name, "is missing");
    require(node.mapped().allFinite(), name, "is not finite");
    return std::move(node.mapped());
  }

  Fields* fields_;
  Mode mode_;
  std::string prefix_;
};

}  // namespace kforward

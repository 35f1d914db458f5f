// State as named matrices of doubles, the same on every instruction set and compiler.
#pragma once

#include <cmath>
#include <map>
#include <string>
#include <string_view>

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
  using Name = std::string_view;
  enum class Mode { kSave, kLoad };

  // Counts are exact in a double up to here.
  static constexpr Index kLargestCount = Index{1} << 53;
  static bool is_count(double value, Index most = kLargestCount) {
    return value >= 0 && value <= static_cast<double>(most) && value == std::floor(value);
  }

  // Loading removes from `fields` what it has read.
  Archive(Fields& fields, Mode mode) : fields_(&fields), mode_(mode) {}

  bool loading() const { return mode_ == Mode::kLoad; }

  Archive section(Name name) const;

  // A matrix or vector that already has its right shape, with no entry below `least`. It must
  // be contiguous.
  template <class Dense>
  void field(Name name, Dense& value, double least = -HUGE_VAL) const {
    static_assert(Dense::IsVectorAtCompileTime || std::is_same_v<Dense, Matrix> ||
                  std::is_same_v<Dense, MatrixMap>);
    cells(name, value.data(), value.rows(), value.cols(), least);
  }
  // A matrix whose width is known and whose height is part of the state.
  void rows(Name name, Matrix& value) const;
  void number(Name name, double& value, double least = -HUGE_VAL, double most = HUGE_VAL) const;
  void count(Name name, Index& value, Index most = kLargestCount) const;
  void flag(Name name, bool& value) const;

  void require(bool holds, Name name, const char* fault = "is out of range") const;
  // Call after loading: a field that nothing read would be lost silently.
  void require_all_read() const;

 private:
  void cells(Name name, double* values, Index height, Index width, double least) const;
  Matrix take(Name name) const;

  Fields* fields_;
  Mode mode_;
  std::string prefix_;
};

}  // namespace kforward

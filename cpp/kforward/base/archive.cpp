#include "kforward/base/archive.hpp"

#include <algorithm>

namespace kforward {

Archive Archive::section(Name name) const {
  Archive inner = *this;
  inner.prefix_.append(name).append(".");
  return inner;
}

void Archive::cells(Name name, double* values, Index height, Index width, double least) const {
  if (!loading()) {
    (*fields_)[std::string(prefix_).append(name)] = MatrixMap(values, height, width);
    return;
  }
  const Matrix stored = take(name);
  require(stored.rows() == height && stored.cols() == width, name, "has the wrong shape");
  require(least == -HUGE_VAL || stored.size() == 0 || stored.minCoeff() >= least, name);
  std::copy_n(stored.data(), stored.size(), values);
}

void Archive::rows(Name name, Matrix& value) const {
  if (!loading()) return field(name, value);
  const Index cols = value.cols();
  value = take(name);
  require(value.cols() == cols, name, "has the wrong shape");
}

void Archive::number(Name name, double& value, double least, double most) const {
  cells(name, &value, 1, 1, least);
  require(value <= most, name);
}

void Archive::count(Name name, Index& value, Index most) const {
  auto stored = static_cast<double>(value);
  number(name, stored);
  require(is_count(stored, most), name);
  value = static_cast<Index>(stored);
}

void Archive::flag(Name name, bool& value) const {
  Index stored = value;
  count(name, stored, 1);
  value = stored != 0;
}

void Archive::require(bool holds, Name name, const char* fault) const {
  if (loading() && !holds) throw DamageError("'" + prefix_ + std::string(name) + "' " + fault);
}

void Archive::require_all_read() const {
  if (!fields_->empty()) require(false, fields_->begin()->first, "is not part of this model");
}

Matrix Archive::take(Name name) const {
  auto node = fields_->extract(std::string(prefix_).append(name));
  require(!node.empty(), name, "is missing");
  require(node.mapped().allFinite(), name, "is not finite");
  return std::move(node.mapped());
}

}  // namespace kforward

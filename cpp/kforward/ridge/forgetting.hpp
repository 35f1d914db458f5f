// Exponential forgetting with the factor f, as weights on rows.
//
// Rather than fade the state at every row, later rows get more weight, so the state holds A times
// an inflation. Forgetting must fade the data and not the prior, but a state can only fade as a
// whole. So once a period the inflation is divided out, and what the prior has lost is put back,
// to a level that makes its mean λ.
#pragma once

#include <algorithm>
#include <cmath>

#include "kforward/base/archive.hpp"

namespace kforward {

class Forgetting {
 public:
  // Multiply the state by `kept`, then add `prior` to its λ.
  struct Restoration {
    double kept;
    double prior;
  };

  // The period is in rows. It is 0 if f is 1, and nothing here then has any effect.
  Forgetting(double factor, Index period) : factor_(factor), period_(period) {}

  static bool fit_together(double factor, Index period) {
    if (factor == 1) return period == 0;
    // The inflation must stay far from overflow.
    return factor > 0 && factor < 1 && period >= 1 &&
           static_cast<double>(period - 1) * std::log(factor) > -50;
  }

  double factor() const { return factor_; }
  double inflation() const { return inflation_; }

  // The λ that the state holds just after a restoration.
  double prior(double alpha) const {
    if (period_ <= 1) return alpha;
    const auto rows = static_cast<double>(period_);
    return alpha * rows * (1 - factor_) / -std::expm1(rows * std::log(factor_));
  }

  // How many of these rows may be learned before the next restoration.
  Index room_for(Index rows) const { return period_ > 0 ? std::min(rows, period_ - age_) : rows; }

  // Counts rows as learned: inflates their weights, and records by how much.
  void inflate(double* weights, double* inflations, Index count) {
    if (period_ == 0) return;
    for (Index i = 0; i < count; ++i) {
      inflations[i] = inflation_;
      inflation_ /= factor_;
      weights[i] *= inflation_;
    }
    age_ += count;
  }

  // An inflated state understates leverages: by the recorded inflations, or by the present one.
  void correct(double* leverages, const double* inflations, Index count) const {
    for (Index i = 0; period_ > 0 && i < count; ++i) leverages[i] *= inflations[i];
  }
  void correct(double* leverages, Index count) const {
    if (period_ > 0) VectorMap(leverages, count) *= inflation_;
  }

  Index restorations_in(Index rows) const { return period_ > 0 ? (age_ + rows) / period_ : 0; }
  bool restoration_is_due() const { return period_ > 0 && age_ == period_; }
  Restoration restore(double held_prior) {
    const double kept = 1 / inflation_;
    age_ = 0;
    inflation_ = 1;
    return {kept, held_prior * (1 - kept)};
  }

  void archive(Archive archive) {
    archive.count("age", age_, std::max<Index>(0, period_ - 1));
    archive.number("inflation", inflation_, 1.0);
  }

 private:
  double factor_;
  Index period_;
  Index age_ = 0;  // Rows since the last restoration.
  double inflation_ = 1;
};

}  // namespace kforward

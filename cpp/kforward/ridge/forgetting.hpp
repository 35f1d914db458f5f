// The weights with which rows are learned, under exponential forgetting with the factor f.
//
// Rather than fade the state at every row, later rows get more weight, so the state holds A times
// an inflation. Forgetting must fade the data and not the prior, but a state can only fade as a
// whole. So once a period the inflation is divided out, and what the prior has lost is put back,
// to a level that makes its mean λ.
#pragma once

#include <algorithm>
#include <cmath>

#include "kforward/base/archive.hpp"
#include "kforward/stats/weights.hpp"

namespace kforward {

class Forgetting {
 public:
  // Multiply the state by `kept`, then add `prior` times the penalties.
  struct Restoration {
    double kept;
    double prior;
  };

  // What one row means to the state.
  struct Step {
    double share;      // Of the weight so far, by which the row moves the means.
    double weight;     // With which it is learned.
    double inflation;  // By which the state understates its leverage.
  };

  // The period is in rows. It is 0 if f is 1, and nothing then fades.
  Forgetting(double factor, Index period) : factor_(factor), period_(period) {
    const auto rows = static_cast<double>(period);
    if (period > 1) prior_ = rows * (1 - factor) / -std::expm1(rows * std::log(factor));
  }

  static bool fit_together(double factor, Index period) {
    if (factor == 1) return period == 0;
    // The inflation must stay far from overflow.
    return factor > 0 && factor < 1 && period >= 1 &&
           static_cast<double>(period - 1) * std::log(factor) > -50;
  }

  double factor() const { return factor_; }
  double inflation() const { return inflation_; }

  double weight() const { return tally_.weight; }
  double rows() const { return tally_.rows; }
  double unit_weight() const { return tally_.unit(); }

  // The multiple of the penalties that the state holds just after a restoration.
  double prior() const { return prior_; }

  // How many of these rows may be learned before the next restoration.
  Index room_for(Index rows) const { return period_ > 0 ? std::min(rows, period_ - age_) : rows; }

  // Counts a row of weight w, which is negative to take it back. For a `centred` row's weight, see
  // centring.hpp.
  Step count(double w, bool centred) {
    const double earlier = tally_.faded(factor_), before = inflation_;
    tally_.count(w, factor_);
    if (period_ > 0) {
      inflation_ /= factor_;
      ++age_;
    }
    const double share = w != 0 ? w / weight() : 0.0;
    return {share, (centred ? earlier * share : w) * inflation_, before};
  }
  // Counts rows that were summed elsewhere. Only without forgetting.
  void add(double rows) { tally_.add({rows, rows, 0}); }
  void add(const Forgetting& other) { tally_.add(other.tally_); }

  Index restorations_in(Index rows) const { return period_ > 0 ? (age_ + rows) / period_ : 0; }
  bool restoration_is_due() const { return period_ > 0 && age_ == period_; }
  Restoration restore() {
    const double kept = 1 / inflation_;
    age_ = 0;
    inflation_ = 1;
    return {kept, prior_ * (1 - kept)};
  }

  void archive(Archive archive) {
    archive.number("weight", tally_.weight, 0.0);
    archive.number("rows", tally_.rows, 0.0);
    archive.number("fractions", tally_.fractions, 0.0);
    archive.count("age", age_, std::max<Index>(0, period_ - 1));
    archive.number("inflation", inflation_, 1.0);
  }

 private:
  double factor_;
  Index period_;
  double prior_ = 1;
  WeightTally tally_;
  Index age_ = 0;  // Rows since the last restoration.
  double inflation_ = 1;
};

}  // namespace kforward

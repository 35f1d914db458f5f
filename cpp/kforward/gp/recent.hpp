// What the last few rows say about the next one: an exact Gaussian process on the errors that the
// sparse one makes on them.
//
// Distances d are in strides: each input over the root mean square of its change from row to row.
// Rows that lie t rows apart covary by
//
//   c = exp(−d²/2ℓ²) · (1 + t/τ)·exp(−t/τ),   and a row with itself by 1 + η.
//
// Where the targets are smoother than the errors, it is better to follow them. A direct candidate
// does that, about their mean, and its m is what its forecast adds to the sparse one, faded by the
// share of the variance that the rows explain.
//
// Every candidate (ℓ, 1/τ, η, direct) forecasts each row before it is learned. A target follows the
// one with the least recent loss, or none if the sparse process alone has done better.
//
// A candidate's forecast is N(m, a·u), where u is the variance that the rows leave of 1 + η, and
// the amplitude a is measured. The smooth candidates have an a far above the variance v of the
// errors themselves, and would overshoot far from the rows. So the prior N(0, a) is exchanged for
// N(0, v):
//
//   1/variance = 1/(a·u) − 1/(a·(1 + η)) + 1/v,   mean = m · variance/(a·u).
//
// The corrected forecast is then mixed with a linear model's (linear_blend.hpp).
#pragma once

#include "kforward/base/records.hpp"
#include "kforward/gp/linear_blend.hpp"
#include "kforward/gp/settings.hpp"

namespace kforward::gp {

class Recent {
 public:
  explicit Recent(const Settings& settings);

  void fit(const Stream& stream, const Call& call) { linear_->fit(stream, call); }

  // [x, y, weight], the oldest first.
  const Matrix& rows() const { return rows_; }

  // Adds to the sparse process's `means` for these inputs, and narrows its `deviations`, unless
  // they are empty. `errors` are its errors on rows().
  void correct(const MatrixIn& inputs, const Matrix& errors, bool noisy, Matrix& means,
               Matrix& deviations, Team& team) const;

  // What all would say of one row: the sparse process's `predicted` means, each
  // candidate's u and m, and the linear model's record. It waits with a late label, so that the
  // candidates are judged at their true horizon.
  void record(const RowVector& inputs, const Matrix& errors, const Matrix& predicted, double* out,
              Team& team) const;
  Index record_size() const { return own_record_size() + (linear_ ? linear_->record_size() : 0); }

  // Judges the candidates by a row [x, y, weight] and its record, and then takes the row in.
  void learn(const RowVector& row, const double* record);

  void add_features(Index count, Team& team);
  void archive(Archive archive);

 private:
  struct Candidate {
    double length;  // ℓ
    double fading;  // 1/τ
    double nugget;  // η
    bool direct;

    void archive(RecordArchive& record);
  };
  struct Forecast {
    Matrix means;    // m, n × targets
    Vector unknown;  // u
  };

  static std::vector<Candidate> first_candidates();
  Index candidate_count() const { return static_cast<Index>(candidates_.size()); }
  const Candidate& candidate(Index c) const { return candidates_[static_cast<std::size_t>(c)]; }
  Index own_record_size() const {
    return spreads_.size() + candidate_count() * (1 + spreads_.size());
  }
  // The candidate that a target follows, or −1.
  Index best(Index target) const;
  // d² from each of these to each of the rows.
  Matrix distances(const MatrixIn& inputs) const;
  // For rows of which the sparse process has `predicted` these means.
  Forecast forecast(const Candidate& candidate, const Matrix& among_rows, const Matrix& to_rows,
                    const Matrix& errors, const Matrix& predicted, Team& team) const;

  Index inputs_;
  Index capacity_;
  std::vector<Candidate> candidates_;
  Matrix rows_;
  // Means over the latest rows.
  RowVector strides_;                  // Squared.
  RowVector spreads_;                  // v, which is also the loss of no correction.
  Matrix losses_;                      // candidates × targets
  Matrix amplitudes_;                  // a, likewise
  double weight_ = 0;                  // Of those rows.
  std::optional<LinearBlend> linear_;  // A saved model may have none.
};

}  // namespace kforward::gp

// The forward term of a batch, as a filter on ridge. With H = Uη†Uᵀ for the centred batch U, the
// recursion (8, 9) has the closed form
//
//     Ŷ = (I + kH)⁻¹·Uθ          θ_k = θ − k·η†Uᵀ·Ŷ
//
// so only the ridge state is stored, and any k can be applied to it.
#pragma once

#include "kforward/ridge/ridge.hpp"

namespace kforward {

// Lower triangular L with LLᵀ = scale·H + shift·I, for positive semi-definite H. Where rounding
// in H would swamp the shift, L comes from `root` (H = root·rootᵀ) if there is one. Empty if H
// turns out indefinite.
Matrix shifted_factor(const Matrix& gram, const Matrix* root, double scale, double shift,
                      Team& team);

// Rows with the same BᵀB, and no more of them than columns.
Matrix at_most_square(Matrix rows, Team& team);

class Lookahead {
 public:
  Lookahead(const Ridge& ridge, const MatrixIn& batch, Team& team);

  // Ŷ (b × m), without the baseline.
  Matrix predictions(double k) const;

  // Frees what only predictions() needs, which is as large as the batch.
  void end_predictions() { tall_rows_ = Matrix(); }

  // θ_k − θ (d × m).
  Matrix correction(double k) const;

  // The factor of scale·H + shift·I.
  Matrix factor(double scale, double shift) const;

  // A batch taller than the model is wide stands in as a d × d factor of UᵀU, so H is never larger
  // than d × d. `rows` and `projection` then describe that factor.
  Index size() const { return size_; }
  bool is_tall() const { return size_ > rows_.rows(); }
  const Matrix& rows() const { return rows_; }
  const Projection& projection() const { return projection_; }
  // Null if that is not the projection of the batch's own rows.
  const Projection* own_projection() const { return is_tall() ? nullptr : &projection_; }

 private:
  Matrix filtered(double k) const;

  const Ridge& ridge_;
  Team& team_;
  Index size_;
  Matrix rows_;
  Matrix tall_rows_;
  Projection projection_;
};

// How one ridge predicted a batch that it is about to learn.
struct Prediction {
  Prediction(const Ridge& ridge, const MatrixIn& rows, Team& team) : lookahead(ridge, rows, team) {}

  Lookahead lookahead;
  double k = 0;   // The mean, if there were several.
  Matrix signal;  // Ŷ, of the last k that was tried
};

}  // namespace kforward

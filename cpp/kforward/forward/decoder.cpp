#include "kforward/forward/decoder.hpp"

#include "kforward/linalg/linalg.hpp"

namespace kforward {

RowVector class_shares(const Ridge& ridge) {
  const RowVector shares = ridge.target_mean();
  return (shares.array() > 1e-12).select(shares, 0.0);
}

Matrix explained_share(const Ridge& ridge, Team& team) {
  return ridge.solver(team).explained(team) / (ridge.inflation() * ridge.weight());
}

Matrix class_means(const RowVector& shares, const Matrix& explained) {
  const Vector inverse_shares = (shares.array() > 0).select(shares.cwiseInverse(), 0.0);
  return inverse_shares.asDiagonal() * explained;
}

CosineDecoder::CosineDecoder(const std::vector<Head>& heads, const RowVector& factors, Team& team) {
  const RowVector present = (class_shares(heads.front().leader()).array() > 0).cast<double>();
  const Index m = present.size();
  level_ = present / std::max(1.0, present.sum());
  Matrix typical = Matrix::Zero(m, m);
  for (std::size_t head = 0; present.any() && head < heads.size(); ++head) {
    const Ridge& ridge = heads[head].leader();
    typical += factors[static_cast<Index>(head)] / factors.sum() *
               (class_means(class_shares(ridge), explained_share(ridge, team)).rowwise() +
                ridge.baseline());
  }
  directions_ = Matrix::Identity(m, m);
  for (Index c = 0; c < m; ++c) {
    const RowVector own = (typical.row(c) - level_).cwiseProduct(present);
    // A class that is not told apart from the rest has no direction but its own score.
    if (present[c] > 0 && own[c] > 1e-9) directions_.row(c) = own.normalized();
  }
}

void CosineDecoder::decode(MatrixOut scores, Team& team) const {
  const Matrix centred = (scores.array() == -HUGE_VAL).select(0.0, scores.rowwise() - level_);
  const Matrix lengths = product(centred, directions_, Form::kTransposeRight, team);
  scores = (scores.array() == -HUGE_VAL).select(scores, lengths.rowwise() + level_);
}

}  // namespace kforward

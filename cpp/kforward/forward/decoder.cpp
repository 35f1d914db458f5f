#include "kforward/forward/decoder.hpp"

#include "kforward/linalg/matrices.hpp"

namespace kforward {

RowVector class_shares(const Ridge& ridge) {
  RowVector shares = ridge.target_mean();
  for (Index c = 0; c < shares.size(); ++c) shares[c] = shares[c] > 1e-12 ? shares[c] : 0.0;
  return shares;
}

Matrix explained_share(const Ridge& ridge, Team& team) {
  return 1 / (ridge.inflation() * ridge.weight()) * ridge.solver(team).explained(team);
}

Matrix class_means(const RowVector& shares, const Matrix& explained) {
  Vector inverses(shares.size());
  for (Index c = 0; c < shares.size(); ++c) inverses[c] = shares[c] > 0 ? 1 / shares[c] : 0.0;
  Matrix means = explained;
  scale_rows(means, inverses.data());
  return means;
}

CosineDecoder::CosineDecoder(const std::vector<Head>& heads, const RowVector& factors, Team& team) {
  RowVector present = class_shares(heads.front().leader());
  const Index m = present.size();
  for (Index c = 0; c < m; ++c) present[c] = present[c] > 0;
  const double count = present.sum();
  level_ = present / std::max(1.0, count);
  Matrix typical = Matrix::Zero(m, m);
  for (std::size_t head = 0; count > 0 && head < heads.size(); ++head) {
    const Ridge& ridge = heads[head].leader();
    const double share = factors.data()[head] / factors.sum();
    add_scaled(typical, class_means(class_shares(ridge), explained_share(ridge, team)), share);
    add_to_rows(typical, ridge.baseline().data(), share);
  }
  add_to_rows(typical, level_.data(), -1);
  scale_columns(typical, present.data());
  const Vector squares = row_squares(typical);
  directions_ = identity(m);
  for (Index c = 0; c < m; ++c) {
    // A class that is not told apart from the rest has no direction but its own score.
    if (present[c] == 0 || !(typical(c, c) > 1e-9)) continue;
    for (Index j = 0; j < m; ++j) directions_(c, j) = typical(c, j) / std::sqrt(squares[c]);
  }
}

void CosineDecoder::decode(MatrixOut scores, Team& team) const {
  const auto for_seen = [&](const auto& visit) {
    for (Index i = 0; i < scores.rows(); ++i) {
      for (Index c = 0; c < scores.cols(); ++c) {
        if (scores(i, c) != -HUGE_VAL) visit(i, c);
      }
    }
  };
  Matrix centred = Matrix::Zero(scores.rows(), scores.cols());
  for_seen([&](Index i, Index c) { centred(i, c) = scores(i, c) - level_[c]; });
  const Matrix lengths = product(centred, directions_, Form::kTransposeRight, team);
  for_seen([&](Index i, Index c) { scores(i, c) = lengths(i, c) + level_[c]; });
}

}  // namespace kforward

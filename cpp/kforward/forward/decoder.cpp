#include "kforward/forward/decoder.hpp"

#include "kforward/linalg/matrices.hpp"

namespace kforward {

RowVector class_shares(const Ridge& ridge) {
  RowVector shares = ridge.target_mean();
  for (Index c = 0; c < shares.size(); ++c) shares[c] = shares[c] > 1e-12 ? shares[c] : 0.0;
  return shares;
}

Matrix explained_share(const Ridge& ridge, Team& team, Solver::Entries entries) {
  return 1 / (ridge.inflation() * ridge.weight()) * ridge.solver(team).explained(entries, team);
}

Matrix class_means(const RowVector& shares, const Matrix& explained) {
  Vector inverses(shares.size());
  for (Index c = 0; c < shares.size(); ++c) inverses[c] = shares[c] > 0 ? 1 / shares[c] : 0.0;
  Matrix means = explained;
  scale_rows(means, inverses.data());
  return means;
}

namespace {

// A small class's is low for its size alone, which rebalancing has made up for. So each is drawn to
// that of all the rows.
RowVector own_scores(const Matrix& typical, const RowVector& counts) {
  constexpr double kRowsForHalf = 20;
  const RowVector own = diagonal_of(typical).transpose();
  const double all = own.dot(counts) / std::max(1.0, counts.sum());
  RowVector drawn(own.size());
  for (Index c = 0; c < own.size(); ++c) {
    const double value = (counts[c] * own[c] + kRowsForHalf * all) / (counts[c] + kRowsForHalf);
    drawn[c] = value > 1e-9 ? value : 1.0;
  }
  return drawn;
}

}  // namespace

Decoder::Decoder(Index targets, bool are_tags)
    : directions_(Matrix::Zero(are_tags ? 1 : targets, targets)),
      offsets_(RowVector::Zero(targets)),
      boosts_(RowVector::Ones(targets)),
      typical_(boosts_) {}

// For calibrated scores the best threshold for F1 is half of that F1, which grows about as the root
// of a tag's level where it is present. Each tag's levels are first drawn halfway to those of all
// tags, or a weak one would be given to too many rows. The three numbers were fitted to held-out
// rows of 15 sets: the first two for F1, and the last for the log loss.
Decoder Decoder::for_tags(const TagLevels& levels) {
  constexpr double kOfPresent = 0.41, kOfAbsent = 0.45, kSlope = 8;
  const auto& [present, absent, shares] = levels;
  const RowVector parts = shares / std::max(shares.sum(), 1e-300);
  const double all_present = parts.dot(present), all_absent = parts.dot(absent);
  Decoder made(shares.size(), true);
  for (Index t = 0; t < shares.size(); ++t) {
    const double variance = shares[t] * (1 - shares[t]);
    const double threshold = variance < 1e-12
                                 ? 0.5
                                 : kOfPresent * std::pow(present[t] * all_present, 0.25) +
                                       kOfAbsent * (absent[t] + all_absent) / 2;
    const double unexplained = std::max(0.05, 1 - (present[t] - absent[t]));
    made.directions_(0, t) = kSlope / std::pow(std::max(variance, 1e-3) * unexplained, 0.25);
    made.offsets_[t] = -threshold * made.directions_(0, t);
  }
  return made;
}

void Decoder::archive(Archive archive) {
  archive.field("directions", directions_);
  archive.field("offsets", offsets_);
  archive.field("boosts", boosts_, 0);
  archive.field("typical", typical_, 1e-300);
}

Decoder::Decoder(const std::vector<Head>& heads, const RowVector& factors, const ClassSizes& sizes,
                 bool rebalances, bool cosine, Team& team)
    : rebalances_(rebalances) {
  const RowVector& counts = sizes.counts;
  RowVector present = class_shares(heads.front().leader());
  const Index m = present.size();
  for (Index c = 0; c < m; ++c) present[c] = present[c] > 0;
  const double count = present.sum();
  const RowVector level = present / std::max(1.0, count);
  RowVector gains = RowVector::Ones(m), last_gains = gains;  // They stay 1 among equal classes.
  for (Index c = 0; rebalances && c < m; ++c) {
    const double smallness = counts[c] > 0 ? counts.sum() / (std::max(1.0, count) * counts[c]) : 1;
    gains[c] = std::pow(smallness, 0.3);
    last_gains[c] = std::pow(smallness, 0.2);
  }
  boosts_ = RowVector::Ones(m);
  if (sizes.boosts.size() == m && sizes.boosts.dot(counts) > 0)
    boosts_ = sizes.boosts.unaryExpr([](double boost) { return std::cbrt(boost); });
  Matrix typical = Matrix::Zero(m, m);
  for (std::size_t head = 0; cosine && count > 0 && head < heads.size(); ++head) {
    const Ridge& ridge = heads[head].leader();
    const double share = factors.data()[head] / factors.sum();
    add_scaled(typical, class_means(class_shares(ridge), explained_share(ridge, team)), share);
    add_to_rows(typical, ridge.baseline().data(), share);
  }
  typical_ = own_scores(typical, counts);
  scale_columns(typical, gains.data());
  add_to_rows(typical, level.data(), -1);
  scale_columns(typical, present.data());
  const Vector squares = row_squares(typical);
  directions_ = identity(m);
  for (Index c = 0; c < m; ++c) {
    // A class that is not told apart from the rest has no direction but its own score.
    if (present[c] == 0 || !(typical(c, c) > 1e-9)) continue;
    for (Index j = 0; j < m; ++j) directions_(c, j) = typical(c, j) / std::sqrt(squares[c]);
  }
  offsets_ = level - product(level, directions_, Form::kTransposeRight, team);
  scale_columns(directions_, gains.data());
  scale_rows(directions_, last_gains.data());
  scale_columns(offsets_, last_gains.data());
}

void Decoder::decode(MatrixOut scores, Team& team) const {
  if (directions_.rows() == 1) {
    scale_columns(scores, directions_.data());
    return add_to_rows(scores, offsets_.data());
  }
  const auto for_seen = [&](const auto& visit) {
    for (Index i = 0; i < scores.rows(); ++i) {
      for (Index c = 0; c < scores.cols(); ++c) {
        if (scores(i, c) != -HUGE_VAL) visit(i, c);
      }
    }
  };
  Matrix seen = Matrix::Zero(scores.rows(), scores.cols());
  for_seen([&](Index i, Index c) { seen(i, c) = scores(i, c); });
  const Matrix lengths = product(seen, directions_, Form::kTransposeRight, team);
  for_seen([&](Index i, Index c) { scores(i, c) = lengths(i, c) + offsets_[c]; });
}

void Decoder::boost(MatrixOut scores) const {
  for (Index c = 0; c < scores.cols(); ++c) {
    if (boosts_[c] == 0)
      scores.col(c).setConstant(-HUGE_VAL);
    else if (boosts_[c] != 1)
      scores.col(c) *= boosts_[c];
  }
}

}  // namespace kforward

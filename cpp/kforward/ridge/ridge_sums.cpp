// How a Ridge learns rows that need no forecast. A run of them is centred on its own mean, and one
// more row stands for the distance from the mean before it (kernels/centring.hpp).
#include <algorithm>

#include "kforward/ridge/ridge.hpp"
#include "kforward/ridge/sparse_columns.hpp"

namespace kforward {

kernels::RunWeights Ridge::count_run(const double* weights, Index count) {
  kernels::RunWeights run{weights, weights, static_cast<double>(count), weight()};
  if (std::count(weights, weights + count, 1.0) == count) {
    forgetting_.add(run.total);
    return run;
  }
  double* const roots = row_weights_.vector(count).data();
  run.roots = roots;
  run.total = 0;
  for (Index i = 0; i < count; ++i) {
    forgetting_.count(weights[i], false);
    run.total += weights[i];
    roots[i] = std::sqrt(weights[i]);
  }
  return run;
}

// Without an intercept the rows are only weighted, and only the targets' mean `moves`.
void Ridge::centre_run(RunningMean& mean, bool moves, const MatrixIn& rows,
                       const kernels::RunWeights& run, MatrixMap out) {
  if (moves) {
    if (run.before == 0)
      mean.start_at(kernels::block_of(rows).row(first_weighted(run.weights, rows.rows())));
    kernels::centre_together(mean.view(), kernels::block_of(rows), run, out.data());
  }
  if (settings_.intercept) return;
  MatrixMap own(out.data(), rows.rows(), rows.cols());
  own = rows;
  scale_rows(own, run.roots);
  std::fill_n(&out(rows.rows(), 0), out.cols(), 0.0);
}

void Ridge::sum(const Batch& batch, Team& team) {
  const kernels::RunWeights run = count_run(batch.weights, batch.size());
  if (run.total == 0) return;
  const MatrixMap rows = centred_rows_.matrix(batch.size() + 1, settings_.features),
                  targets = centred_targets_.matrix(batch.size() + 1, settings_.targets);
  centre_run(feature_mean_, settings_.intercept, batch.rows, run, rows);
  centre_run(target_mean_, true, batch.targets, run, targets);
  equations_.change().as_sums(team).add(rows, targets, team);
}

// With u = x − c for any c, the scatter of the run is Σ w·uuᵀ − ssᵀ/Σw, where s = Σ w·u.
void Ridge::sum(const SparseBatch& batch, const RowVector& nonzero, Team& team) {
  const Index count = batch.size(), d = settings_.features;
  const kernels::RunWeights run = count_run(batch.weights, count);
  if (run.total == 0) return;
  const Rows::Sparse& rows = *batch.rows.sparse();
  const MatrixMap targets = centred_targets_.matrix(count + 1, settings_.targets);
  centre_run(target_mean_, true, batch.targets, run, targets);
  const SparseColumns columns(
      d, [&](Index j) { return settings_.intercept && 2 * nonzero[j] > run.total; });
  Matrix centre = Matrix::Zero(1, d), sums = centre, scratch = centre;
  if (settings_.intercept && run.before == 0) {
    batch.rows.read(first_weighted(batch.weights, count), scratch);
    feature_mean_.start_at(scratch.data());
  }
  if (columns.full_count() > 0) {
    for (Index j = 0; j < d; ++j) centre(0, j) = columns.is_full(j) ? feature_mean_.origin(j) : 0.0;
    for (Index i = 0; i < count; ++i) {
      columns.visit(rows, i, centre.data(), scratch.data(),
                    [&](Index j, double u) { sums(0, j) += batch.weights[i] * u; });
    }
    for (Index j = 0; j < d; ++j) centre(0, j) += columns.is_full(j) ? sums(0, j) / run.total : 0.0;
    sums.setZero();
  }
  GramSums& gram = equations_.change().as_sums(team);
  GramSums::Entries entries;
  for (Index i = 0; i < count; ++i) {
    const double root = run.roots[i];
    entries.clear();
    columns.visit(rows, i, centre.data(), scratch.data(), [&](Index j, double u) {
      entries.emplace_back(j, root * u);
      sums(0, j) += batch.weights[i] * u;
    });
    gram.add(entries, &targets(i, 0));
  }
  if (!settings_.intercept) return;
  Matrix& distance = scratch;
  for (Index j = 0; j < d; ++j) {
    distance(0, j) = ((centre(0, j) - feature_mean_.origin(j)) + sums(0, j) / run.total) -
                     feature_mean_.offset(j);
  }
  feature_mean_.move(distance, run.total / weight());
  gram.subtract(sums /= std::sqrt(run.total), team);
  if (run.before > 0)
    gram.add(distance *= std::sqrt(run.before * run.total / weight()), targets.bottomRows(1), team);
}

void Ridge::hold(const Batch& batch, const Selection& dormant) {
  const kernels::RunWeights run = count_run(batch.weights, batch.size());
  Matrix rows(batch.size() + 1, settings_.features), targets(batch.size() + 1, settings_.targets);
  centre_run(feature_mean_, settings_.intercept, batch.rows, run,
             {rows.data(), rows.rows(), rows.cols()});
  centre_run(target_mean_, true, batch.targets, run,
             {targets.data(), targets.rows(), targets.cols()});
  for (Index i = 0; i < rows.rows(); ++i) {
    for (const Index j : dormant) rows(i, j) = 0;
  }
  if (const Selection kept = batch.weighted(); static_cast<Index>(kept.size()) < batch.size()) {
    rows = select_rows(rows, kept);
    targets = select_rows(targets, kept);
  }
  equations_.change().hold(std::move(rows), std::move(targets), alpha());
}

// Returns false, with nothing changed, unless both are sums, and their total keeps its digits.
bool Ridge::merge_sums(const Ridge& other, const Batch& between, Team& team) {
  if (!sums() || !other.sums()) return false;
  const Matrix row = between.scaled_rows(), target = between.scaled_targets();
  const Matrix both = side_by_side(row, target);
  Matrix more =
      side_by_side(RowVector(other.sums()->diagonal().transpose()), other.sums()->target_squares());
  add_scaled(more, column_squares(both), 1);
  if (!sums()->is_certified(settings_.automatic, more.data())) return false;
  GramSums& own = equations_.change().as_sums(team);
  own.add(*other.sums());
  own.add(row, target, team);
  own.shift_prior(-other.penalties_, 1);  // The prior counts once.
  return true;
}

}  // namespace kforward

// What a pipeline does for a classifier in service: corrections, "none of these", and the form that
// only predicts.
#include <algorithm>

#include "kforward/linalg/matrices.hpp"
#include "kforward/network/pipeline.hpp"

namespace kforward {

bool Pipeline::can_relabel(const Batch& rows) const {
  return keeps_rows() && head(0).state().has_only_bytes() && are_whole(rows.weights, rows.size());
}

// Only the sums with the targets change, so the head keeps its factor, and its λ.
void Pipeline::relabel(const Batch& old, const MatrixIn& targets, Team& team) {
  const Selection places = old.weighted();
  const Matrix rows = select_rows(old.rows, places), before = select_rows(old.targets, places),
               after = select_rows(targets, places);
  const RowVector leaving = column_squares(before);
  for (Index c = 0; c < leaving.size(); ++c) {
    require(
        leaving[c] <= class_counts_[c],
        "Cannot take back these rows: they hold more rows of a class than the model has learned.");
  }
  if (places.empty()) return;
  const Team::Hold hold(team);
  map_->transform_to_bytes(
      rows, workspace_.value, team, [&](Index, const BytesIn& nodes, const MatrixIn& inputs) {
        heads_.change().all.front().state().relabel({nodes, inputs, before}, after, team);
      });
  const Vector ones = Vector::Ones(rows.rows());
  count_classes({rows, before, ones.data()}, -1);
  count_classes({rows, after, ones.data()}, 1);
}

void Pipeline::join_classes(Index from, Index to, Team& team) {
  for (Head& own : heads_.change().all) own.state().join_classes(from, to, team);
  class_counts_[to] += class_counts_[from];
  kept_rows_.join_classes(from, to);
}

void Pipeline::boost_classes(const RowVector& boosts) {
  if (settings_.exported || (boosts.size() == boosts_.size() && boosts == boosts_)) return;
  boosts_ = boosts;
  heads_.cache().readout = {};
}

// A row of a known class has one score as large as that class's usually is, and the others near 0.
// An unknown one has no large score; and as it lies where the model has few rows, its scores
// scatter below 0 too. That tells only among many classes, hence the first term, which was chosen
// on held-out rows of 2 to 80.
Vector Pipeline::familiarity_of(MatrixMap scores, Team& team) const {
  const SeenClasses classes{class_counts_};
  const auto present = static_cast<double>((class_counts_.array() > 0).count());
  Vector found(scores.rows());
  for (Index i = 0; i < scores.rows(); ++i) {
    found[i] = std::pow(4 / present, 2);
    for (Index c = 0; c < scores.cols(); ++c) found[i] += std::pow(std::min(0.0, scores(i, c)), 2);
  }
  link_->apply_to_head(scores, classes);
  const std::shared_ptr<const Decoder> decoder = read_out(false, team).decoder;
  decoder->decode(scores, team);
  for (Index i = 0, best = 0; i < scores.rows(); ++i) {
    const double top = scores.row(i).maxCoeff(&best);
    found[i] = top / (decoder->typical(best) * std::sqrt(found[i]));
  }
  return found;
}

Vector Pipeline::familiarity(const Rows& rows, Team& team) const {
  require(keeps_rows(), "This model cannot tell known rows.");
  head(0).state().solve(team);
  Vector found(rows.rows());
  for (Index first = 0; first < rows.rows(); first += kByteBlockRows) {
    const Index count = std::min(kByteBlockRows, rows.rows() - first);
    team.poll();
    score_heads(rows.view(first, count, rows_), ridge_predictors(team).data(), team,
                [&](Index, MatrixMap scores) {
                  found.segment(first, count) = familiarity_of(scores, team);
                });
  }
  return found;
}

// A row of weight w and leverage h that is left out has the scores (s − w·h·y) / (1 − w·h). Its
// copies are left out with it, or they would make it look more familiar than a new row.
const Matrix& Pipeline::known_familiarities(Team& team) const {
  std::optional<Matrix>& cached = heads_.cache().familiarities;
  if (cached) return *cached;
  head(0).state().solve(team);
  const KeptRows::Sample kept = kept_rows_.sample(settings_.inputs);
  const Ridge& ridge = head(0).leader();
  std::vector<std::pair<double, double>> found;
  for (Index first = 0; first < kept.rows.rows(); first += kByteBlockRows) {
    const Index count = std::min(kByteBlockRows, kept.rows.rows() - first), m = settings_.targets;
    Matrix scores(count, m);
    map_->transform(
        kept.rows.middleRows(first, count), workspace_.value, team,
        [&](Index, const MatrixIn& features) {
          const Forecast own = ridge.forecast(features, team);
          for (Index i = 0; i < count; ++i) {
            const double leverage = own.leverage[i] / ridge.lookahead_weight() + 1 / ridge.weight();
            const double pull = std::min(0.999, kept.weights.data()[first + i] * leverage);
            for (Index c = 0; c < m; ++c) {
              const double label = c == kept.labels.data()[first + i];
              scores(i, c) =
                  (own.baseline[i * m + c] + own.signal[i * m + c] - pull * label) / (1 - pull);
            }
          }
        });
    const Vector values = familiarity_of({scores.data(), count, m}, team);
    for (Index i = 0; i < count; ++i)
      found.emplace_back(values[i], static_cast<double>(kept.copies.data()[first + i]));
  }
  std::sort(found.begin(), found.end());
  Matrix table(static_cast<Index>(found.size()), 2);
  for (Index i = 0; i < table.rows(); ++i) std::tie(table(i, 0), table(i, 1)) = found.data()[i];
  return cached.emplace(std::move(table));
}

// The heads stay blank, and the cache of what they would give is all that there is.
void Pipeline::archive_exported(Archive archive, Team& team) {
  const bool loading = archive.loading(), decodes = link_->reads_heads();
  const std::shared_ptr<FeatureMap> own = map_->clone();
  own->archive_exported(archive);
  if (loading) {
    map_ = own;
    restart();
  }
  for (const Head& each : heads_->all) each.state().solve(team);
  archive.field("class_counts", class_counts_, 0);
  heads_.archived(loading).weights.archive(archive);

  std::vector<LinearPredictor> predictors;
  for (Index h = 0; h < size(); ++h) {
    predictors.push_back(loading ? head(h).blank_predictor() : ridge_predictors(team).data()[h]);
    predictors.back().archive(archive.section("head" + std::to_string(h)), settings_.head.wide,
                              is_linear());
  }
  const Index m = settings_.targets;
  const Readout readout = loading ? Readout{} : read_out(true, team);
  const auto decoder = !decodes  ? nullptr
                       : loading ? std::make_shared<Decoder>(m, settings_.link.tags)
                                 : std::make_shared<Decoder>(*readout.decoder);
  if (decoder) decoder->archive(archive.section("decoder"));
  double sharpness = readout.sharpness.value_or(1);
  archive.number("sharpness", sharpness, 0.0, 1e6);
  Matrix known = keeps_rows() && !loading ? known_familiarities(team) : Matrix(0, 2);
  archive.rows("familiarities", known);
  if (!loading) return;
  Link::Cache& cache = heads_.cache();
  cache.predictors = std::move(predictors);
  cache.readout = {decoder, sharpness};
  cache.familiarities = std::move(known);
}

}  // namespace kforward

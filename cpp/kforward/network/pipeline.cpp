#include "kforward/network/pipeline.hpp"

#include <algorithm>

#include "kforward/kernels/vectors.hpp"
#include "kforward/linalg/matrices.hpp"

namespace kforward {
namespace {

// The deviations of the heads' mean, gathered head by head.
class Deviations {
 public:
  Deviations(Index rows, Index targets, bool noisy)
      : noisy_(noisy), variance_(Matrix::Zero(rows, targets)), bias_(variance_) {}

  // `plain` is plain ridge's predictor, unless the predictions are its own.
  void add(const Head& head, double share, const MatrixIn& features, const MatrixIn& predictions,
           const LinearPredictor* plain, Team& team) {
    add_scaled(variance_, head.variance(features, noisy_, team), share);
    if (!plain) return;
    Matrix ridge(bias_.rows(), bias_.cols());
    Scratch scratch;
    plain->predict(Rows(features), {ridge.data(), ridge.rows(), ridge.cols()}, scratch, team);
    add_scaled(ridge, predictions, -1);
    add_scaled(bias_, ridge, share);
  }

  // A bias that two deviations do not cover takes their place.
  void write(double* out) const {
    for (Index at = 0; at < bias_.size(); ++at) {
      const double spread = std::sqrt(variance_.data()[at]);
      out[at] = std::max(spread, std::abs(bias_.data()[at]) - spread);
    }
  }

 private:
  bool noisy_;
  Matrix variance_;
  Matrix bias_;  // What the forward term takes off ridge.
};

}  // namespace

// Making the parts.

Pipeline::Pipeline(const ModelSettings& settings, ModelArrays arrays)
    : settings_(settings),
      prior_(std::move(arrays.prior)),
      link_(Link::make(settings)),
      kept_scores_(std::max<Index>(0, settings.targets)) {
  require(settings.inputs > 0 && settings.targets > 0, "A model needs columns.");
  require(
      prior_.size() == 0 || (prior_.rows() == settings.inputs && prior_.cols() == settings.targets),
      "The prior has the wrong shape.");
  map_ = FeatureMap::make(settings.features, std::move(arrays.features), settings.inputs,
                          settings.classifier);
  allows_held_rows_ = map_->warmup_rows() > 0;
  for (Index h = 0; h < map_->heads(); ++h) {
    heads_.change().all.emplace_back(ridge_settings(h), settings.head.k, map_->shape(h).width(),
                                     settings.targets);
  }
  reset_weights();
  class_counts_.setZero(settings.targets);
  block_rows_ = fitting_block_rows();
}

RidgeState::Settings Pipeline::ridge_settings(Index head) const {
  const HeadSettings& given = settings_.head;
  const FeatureMap::Shape shape = map_->shape(head);
  // Averaging heads removes variance, so each needs less of a penalty than it would alone.
  const double alpha_share =
      shape.alpha_share / static_cast<double>(std::min<Index>(map_->heads(), 4));
  // The Bayes rules subtract nearly equal matrices, which needs every digit.
  const bool single =
      settings_.features.arithmetic == FeatureSettings::Arithmetic::kSingle && !given.k.is_bayes();
  std::optional<Index> most_held;
  if (given.forgetting == 1 && !given.k.is_bayes() &&
      (shape.width() >= (shape.nodes > 0 ? 256 : 64) || shape.bytes)) {
    most_held = given.wide ? shape.width() / 4 : allows_held_rows_ ? shape.width() / 2 : 0;
  }
  return {
      AlphaRule::make(given.alpha, {settings_.classifier, shape.nodes, alpha_share, shape.alpha}),
      given.forgetting,
      given.intercept,
      shape.nodes == 0,
      given.solver,
      single ? Precision::kSingle : Precision::kDouble,
      most_held,
      map_->most_nodes() + shape.inputs,
      shape.nodes == 0 || map_->learns_from_targets() || shape.bytes,
      {shape.bytes, settings_.classifier, given.wide}};
}

void Pipeline::configure_heads(Team& team) {
  Index place = 0;
  for (Head& own : heads_.change().all)
    own.configure(ridge_settings(place++), settings_.head.k, team);
}

void Pipeline::reset_weights() {
  heads_.change().weights = HeadWeights(size(), map_->weighs_heads(), settings_.classifier);
}

Index Pipeline::width() const {
  Index most = 0;
  for (const Head& own : heads_->all) most = std::max(most, own.state().features());
  return most;
}

bool Pipeline::learns_from_predictions() const {
  return std::any_of(heads_->all.begin(), heads_->all.end(),
                     [](const Head& own) { return own.learns_from_predictions(); });
}

bool Pipeline::is_ridge() const {
  return std::all_of(heads_->all.begin(), heads_->all.end(),
                     [](const Head& own) { return own.is_ridge(); });
}

double Pipeline::flops(Index rows, Index batch_size) const {
  double total = 0;
  for (const Head& own : heads_->all) total += own.flops(rows, batch_size);
  return total;
}

// Narrow blocks stay in the L1 cache. Wide ones must be tall enough to fill a matrix product, and
// yet short enough to hold off an interruption.
Index Pipeline::fitting_block_rows() const {
  const double row_flops =
      2 * std::pow(static_cast<double>(width()), 2) * static_cast<double>(2 * size() - 1);
  Index rows = map_->shape(0).nodes > 0 ? 256 : width() > 4096 ? 64 : 128;
  while (rows > 16 && static_cast<double>(rows) * row_flops > Team::kLongestHold) rows /= 2;
  return rows;
}

// Learning.

void Pipeline::learn(const Batch& rows, Index batch_size, const Outputs& outputs, Team& team) {
  for (Head& own : heads_.change_keeping_cache().all) own.state().prepare(team);
  Readout readout;
  if (outputs.probabilities || (outputs.any() && link_->reads_heads()))
    readout = read_out(outputs.probabilities, team);
  const bool tiny = rows.size() * width() * size() < 256;  // Even counting its flops would show.
  if (!can_fail() && (tiny || flops(rows.size(), batch_size) < 1.5 * Team::kLongestHold)) {
    const Team::Hold hold(team);
    return learn_heads(rows, batch_size, outputs, readout, team);
  }
  backup_.value = heads_->all;
  try {
    learn_heads(rows, batch_size, outputs, readout, team);
  } catch (...) {
    heads_.change().all.swap(backup_.value);
    throw;
  }
  if (!can_fail()) backup_.value.clear();  // Such blocks are too rare to keep the memory for.
}

void Pipeline::follow_scores(const Batch& rows, bool one_by_one, Team& team) {
  if (!one_by_one || !is_linear() || !link_->is_calibrated()) return kept_scores_.drop();
  kept_scores_.follow(rows, head(0), class_counts_, team);
}

// Calls take(its place, the head, its features and targets) for each head.
template <class Take>
void Pipeline::for_each_head(const Batch& rows, Team& team, const Take& take) {
  const MatrixIn targets = without_prior(rows, team);
  Head* const heads = heads_.change().all.data();
  map_->transform(rows.rows, workspace_.value, team, [&](Index h, const MatrixIn& features) {
    take(h, heads[h], Batch{features, targets, rows.weights});
  });
}

void Pipeline::learn_heads(const Batch& rows, Index batch_size, const Outputs& outputs,
                           const Readout& readout, Team& team) {
  const Index count = rows.size();
  const bool answers = outputs.values || outputs.labels;
  const SeenClasses classes{class_counts_, &rows, batch_size};
  const MatrixMap sum = sum_.matrix(count, settings_.targets);
  double* const ks = ks_.vector(count).data();
  for_each_head(rows, team, [&](Index h, Head& own, const Batch& features) {
    const MatrixMap scores = h == 0 ? sum : own_.matrix(count, settings_.targets);
    own.learn(features, batch_size, scores, ks, team);
    if (answers) add_scores(sum, scores, h, classes);
    for (Index i = 0; outputs.ks && i < count; ++i) outputs.ks[i * size() + h] = ks[i];
  });
  if (answers) write_answers(rows.rows, sum, classes, readout, outputs, team);
  count_classes(rows, 1);
  if (settings_.head.forgetting != 1 && optimism_.rows > 0)
    optimism_.age += static_cast<double>(count);
}

MatrixIn Pipeline::without_prior(const Batch& rows, Team& team) const {
  if (prior_.size() == 0) return rows.targets;
  MatrixMap shifted = shifted_.matrix(rows.size(), settings_.targets);
  shifted = rows.targets;
  add_product(shifted, rows.rows, prior_, Form::kPlain, -1.0, team);
  return shifted;
}

void Pipeline::count_classes(const MatrixIn& targets, const double* weights, double sign) {
  for (Index i = 0; settings_.classifier && i < targets.rows(); ++i) {
    if (weights[i] > 0)
      kernels::add_multiple(class_counts_.data(), sign, kernels::block_of(targets).row(i),
                            targets.cols());
  }
}

void Pipeline::count_classes(const Batch& rows, double sign) {
  count_classes(rows.targets, rows.weights, sign);
  if (keeps_rows()) kept_rows_.count(rows, sign, class_counts_.sum());
}

Readout Pipeline::read_out(bool probabilities, Team& team) const {
  return link_->read_out(*heads_, {class_counts_, boosts_}, probabilities, kept_scores_,
                         heads_.cache(), team);
}

bool Pipeline::prefers_sums(Index rows) const {
  return std::all_of(heads_->all.begin(), heads_->all.end(),
                     [rows](const Head& own) { return own.state().prefers_sums(rows); });
}

void Pipeline::sum(const Batch& rows, Team& team) {
  kept_scores_.drop();
  for_each_head(rows, team,
                [&](Index, Head& own, const Batch& features) { own.state().sum(features, team); });
  count_classes(rows, 1);
}

bool Pipeline::prefers_entries(const Rows& rows) const {
  const Rows::Sparse* sparse = rows.sparse();
  return sparse && is_plain_line() &&
         8 * (sparse->row_starts[rows.rows()] - sparse->row_starts[0]) < rows.rows() * rows.cols();
}

void Pipeline::sum(const SparseBatch& rows, Team& team) {
  kept_scores_.drop();
  heads_.change().all.front().state().sum(rows, team);
  count_classes(rows.targets, rows.weights, 1);
}

// A hedge that learns needs the rows' forecasts, which only rows held as they are can give.
void Pipeline::hold(const Batch& rows, Team& team) {
  RidgeState& state = heads_.change().all.front().state();
  if (learns_from_predictions()) {
    state.hold_at_most(rows.size(), team);
    const Index batch_size = settings_.batch_size > 0 ? settings_.batch_size : rows.size();
    learn_heads(rows, batch_size, {}, {}, team);
  } else {
    count_classes(rows, 1);
  }
  state.hold({rows.rows, without_prior(rows, team), rows.weights}, team);
}

bool Pipeline::certify(Team& team) {
  std::vector<Head>& all = heads_.change().all;
  return std::all_of(all.begin(), all.end(), [&](Head& own) { return own.state().certify(team); });
}

void Pipeline::sum_bytes(const Batch& rows, Index sign, Team& team) {
  if (const Selection kept = rows.weighted(); static_cast<Index>(kept.size()) < rows.size()) {
    const Vector ones = Vector::Constant(rows.size(), 1.0);
    if (!kept.empty())
      sum_bytes({select_rows(rows.rows, kept), select_rows(rows.targets, kept), ones.data()}, sign,
                team);
    return;
  }
  const Team::Hold hold(team);
  Head* const heads = heads_.change().all.data();
  map_->transform_to_bytes(rows.rows, workspace_.value, team,
                           [&](Index h, const BytesIn& nodes, const MatrixIn& inputs) {
                             heads[h].state().sum_bytes({nodes, inputs, rows.targets}, sign, team);
                           });
  count_classes(rows, static_cast<double>(sign));
}

void Pipeline::unlearn(const Batch& rows, Team& team) {
  if (head(0).state().has_only_bytes() && are_whole(rows.weights, rows.size()))
    return sum_bytes(rows, -1, team);
  for_each_head(rows, team, [&](Index, Head& own, const Batch& features) {
    own.state().unlearn(features, team);
  });
  count_classes(rows, -1);
}

Index Pipeline::record_size() const {
  return ForecastRecord<double>::size(size(), head(0).state().size(), settings_.targets);
}

void Pipeline::pause_hedges(bool paused) {
  for (Head& own : heads_.change().all) own.pause_hedge(paused);
}

void Pipeline::prefer_ridge(Index elsewhere) {
  for (Head& own : heads_.change().all) own.prefer_ridge(elsewhere);
}

void Pipeline::reweight(const Batch& row, const double* record, Team& team) {
  const Index variants = head(0).state().size();
  // A head that has since been widened may have dropped some variants.
  if (*record != static_cast<double>(variants)) return;
  const Team::Hold hold(team);
  const Batch shifted{row.rows, without_prior(row, team), row.weights};
  Index place = 0;
  for (Head& own : heads_.change().all) own.reweight({record, place++, size(), variants}, shifted);
}

void Pipeline::review(Team& team, bool hurried) {
  // A search costs about as much as 3d rows.
  const Team::Hold hold(team, flops(3 * width(), 1) < Team::kLongestHold);
  kept_scores_.drop();
  Heads& heads = heads_.change();
  for (Head& own : heads.all) own.state().choose_alpha(hurried, team);
  heads.weights.update(heads.all, optimism_, team);
}

void Pipeline::audit(const Batch& unseen, Team& team) {
  if (unseen.size() == 0 || !weights().can_change()) return;
  RowVector squares(size());
  const auto weights = Vector::Map(unseen.weights, unseen.size());
  score_heads(unseen.rows, ridge_predictors(team).data(), team, [&](Index h, MatrixMap scores) {
    add_scaled(scores, unseen.targets, -1);
    squares[h] = row_squares(scores).dot(weights) / weights.sum();
  });
  Heads& heads = heads_.change();
  optimism_ = heads.weights.correct(heads.all, squares);
}

// Predicting.

void Pipeline::predict(const Rows& rows, const Query& query, const Outputs& outputs, double* record,
                       Team& team) const {
  if (record) {
    require(rows.rows() == 1 && query.own_lookahead, "A record is for one row alone.");
    *record = static_cast<double>(head(0).state().has_rows() ? head(0).state().size() : 0);
  }
  require(!settings_.exported || !(record || outputs.deviations),
          "An exported model gives no deviations. Use the model that it came from.");
  for (const Head& own : heads_->all) own.state().solve(team);
  const Readout readout = read_out(query.probabilities, team);
  // Solving for θ costs as much as substituting one row for each target.
  const bool by_theta = is_ridge() && !record && !outputs.ks &&
                        (rows.rows() > settings_.targets || solves_for_lone_rows());
  const bool looks_at_batch = !query.own_lookahead && query.batch && !is_ridge();
  std::vector<LinearPredictor> for_batch;
  const LinearPredictor* predictors = nullptr;  // None if each row is its own look-ahead.
  if (looks_at_batch) {
    const std::vector<Matrix> lookahead = features(*query.batch, team);
    for (Index h = 0; h < size(); ++h)
      for_batch.push_back(head(h).linear_predictor(lookahead.data() + h, team));
    predictors = for_batch.data();
  } else if (by_theta || !query.own_lookahead) {
    predictors = ridge_predictors(team).data();
    if (is_plain_line() && !outputs.deviations) {
      if (predict_directly(rows, readout, outputs, team) || query.checked) return;
      throw UncheckedValue();
    }
  }
  if (!query.checked && rows.first_beyond(kLargestValue)) throw UncheckedValue();
  const Index step =
      predictors && head(0).state().settings().bytes.scale ? kByteBlockRows : block_rows_;
  for (Index first = 0; first < rows.rows(); first += step) {
    if (first > 0) team.poll();
    predict_block(rows.view(first, std::min(step, rows.rows() - first), rows_), predictors, readout,
                  query.noisy, outputs.from(first, settings_.targets, size()), record, team);
  }
}

// A model that serves single rows must not read its factor for each. But where each is learned in
// turn, θ would serve only that row, and repays solving only if the targets are few and the rows
// wide.
bool Pipeline::solves_for_lone_rows() const {
  if (!is_ridge()) return false;
  if (settings_.head.wide || settings_.exported) return true;
  return may_solve_for_lone_rows() &&
         (!learned_lone_row_ || (settings_.targets <= 2 && width() > 256));
}

const std::vector<LinearPredictor>& Pipeline::ridge_predictors(Team& team) const {
  std::vector<LinearPredictor>& all = heads_.cache().predictors;
  if (!all.empty()) return all;
  std::vector<LinearPredictor> made;
  for (const Head& own : heads_->all) made.push_back(own.linear_predictor(nullptr, team));
  return all = std::move(made);
}

// The caller's rows go to the one head as they are, in a single pass. Returns false as it does.
bool Pipeline::predict_directly(const Rows& rows, const Readout& readout, const Outputs& outputs,
                                Team& team) const {
  const LinearPredictor& predictor = heads_.cache().predictors.front();
  const SeenClasses classes{class_counts_};
  const Index targets = settings_.targets, step = predictor.block_rows(rows);
  std::atomic<bool> ordinary{true};
  const auto predict_rows = [&](Index first, Index last, Scratch& read, Scratch& own) {
    for (; first < last; first += step) {
      const Index count = std::min(step, last - first);
      const Outputs out = outputs.from(first, targets, 1);
      const MatrixMap scores =
          out.values ? MatrixMap(out.values, count, targets) : own.matrix(count, targets);
      if (!predictor.predict(rows.part(first, count), scores, read, team)) ordinary = false;
      link_->apply_to_head(scores, classes);
      link_->apply_to_mean(scores, classes, readout, out.labels, team);
    }
  };
  const Index task = 16 * step;
  if (rows.rows() <= task) {
    predict_rows(0, rows.rows(), rows_, sum_);
    return ordinary;
  }
  // Reading a number from memory takes about as long as 16 flops.
  const double flops = static_cast<double>(rows.rows()) * static_cast<double>(width()) *
                       static_cast<double>(16 + 2 * targets);
  team.run((rows.rows() + task - 1) / task, flops, [&](Index i) {
    Scratch read, own;
    predict_rows(i * task, std::min(rows.rows(), (i + 1) * task), read, own);
  });
  return ordinary;
}

// The first head's scores are in `sum_`.
void Pipeline::score_heads(const MatrixIn& rows, const LinearPredictor* predictors, Team& team,
                           FunctionRef<Index, MatrixMap> take) const {
  const auto scores_of = [&](Index h) {
    return (h == 0 ? sum_ : own_).matrix(rows.rows(), settings_.targets);
  };
  if (!head(0).state().settings().bytes.scale) {
    return map_->transform(rows, workspace_.value, team, [&](Index h, const MatrixIn& features) {
      predictors[h].predict(Rows(settings_.exported ? features : head(h).state().masked(features)),
                            scores_of(h), centred_, team);
      take(h, scores_of(h));
    });
  }
  map_->transform_to_bytes(rows, workspace_.value, team,
                           [&](Index h, const BytesIn& nodes, const MatrixIn& inputs) {
                             predictors[h].predict(nodes, inputs, scores_of(h), centred_, team);
                             take(h, scores_of(h));
                           });
}

void Pipeline::predict_block(const MatrixIn& rows, const LinearPredictor* predictors,
                             const Readout& readout, bool noisy, const Outputs& outputs,
                             double* record, Team& team) const {
  const Index count = rows.rows(), targets = settings_.targets;
  const SeenClasses classes{class_counts_};
  const MatrixMap sum = sum_.matrix(count, targets);
  if (predictors && !outputs.deviations) {
    score_heads(rows, predictors, team,
                [&](Index h, MatrixMap scores) { add_scores(sum, scores, h, classes); });
    return write_answers(rows, sum, classes, readout, outputs, team);
  }
  std::optional<Deviations> deviations;
  if (outputs.deviations) deviations.emplace(count, targets, noisy);
  map_->transform(rows, workspace_.value, team, [&](Index h, const MatrixIn& given) {
    const MatrixIn features = head(h).state().masked(given);
    const MatrixMap scores = h == 0 ? sum : own_.matrix(count, targets);
    if (!predictors) {
      const double k =
          head(h).predict(features, scores, {record, h, size(), head(h).state().size()}, team);
      if (outputs.ks) outputs.ks[h] = k;
    } else {
      predictors[h].predict(Rows(features), scores, centred_, team);
    }
    if (deviations) {
      deviations->add(head(h), weights().factors()[h] / static_cast<double>(size()), features,
                      scores, head(h).is_ridge() ? nullptr : &ridge_predictors(team).data()[h],
                      team);
    }
    add_scores(sum, scores, h, classes);
  });
  write_answers(rows, sum, classes, readout, outputs, team);
  if (deviations) deviations->write(outputs.deviations);
}

// The first head's scores are already in `sum`.
void Pipeline::add_scores(MatrixMap sum, MatrixMap own, Index head,
                          const SeenClasses& classes) const {
  link_->apply_to_head(own, classes);
  if (weights().by_error()) own *= weights().factors()[head];
  if (head > 0) sum += own;
}

void Pipeline::write_answers(const MatrixIn& rows, MatrixMap sum, const SeenClasses& classes,
                             const Readout& readout, const Outputs& outputs, Team& team) const {
  if (size() > 1) sum /= static_cast<double>(size());
  if (prior_.size() > 0) add_product(sum, rows, prior_, Form::kPlain, 1.0, team);
  link_->apply_to_mean(sum, classes, readout, outputs.labels, team);
  if (outputs.values) std::copy_n(sum.data(), sum.size(), outputs.values);
}

std::vector<Matrix> Pipeline::features(const Rows& rows, Team& team) const {
  std::vector<Matrix> all;
  for (const Head& own : heads_->all) all.emplace_back(rows.rows(), own.state().features());
  for (Index first = 0; first < rows.rows(); first += block_rows_) {
    const Index count = std::min(block_rows_, rows.rows() - first);
    map_->transform(
        rows.view(first, count, rows_), workspace_.value, team, [&](Index h, const MatrixIn& own) {
          MatrixMap(&all.data()[h](first, 0), count, own.cols()) = head(h).state().masked(own);
        });
  }
  return all;
}

// Other changes.

void Pipeline::set_map(std::shared_ptr<const FeatureMap> map) {
  map_ = std::move(map);
  optimism_ = {};
  restart();
}

void Pipeline::archive_map(Archive archive, bool only_fitted) {
  const std::shared_ptr<FeatureMap> own = map_->clone();
  only_fitted ? own->archive_fitted(archive) : own->archive(archive);
  if (own->learns_from_targets()) optimism_.archive(archive.section("optimism"), size());
  if (!archive.loading()) return;
  map_ = own;
  restart();
}

void Pipeline::restart() {
  Index place = 0;
  for (Head& own : heads_.change().all) {
    own.restart(ridge_settings(place), map_->shape(place).width());
    ++place;
  }
  reset_weights();
  class_counts_.setZero();
  kept_scores_.drop();
  kept_rows_ = {};
  block_rows_ = fitting_block_rows();
}

void Pipeline::allow_held_rows(bool allowed, Team& team) {
  allows_held_rows_ = allowed;
  configure_heads(team);
}

void Pipeline::configure(const ModelSettings& settings, Team& team) {
  require(!settings_.exported, "An exported model cannot change its settings.");
  const AlphaSettings old = settings_.head.alpha;
  settings_.batch_size = settings.batch_size;
  settings_.head.alpha = settings.head.alpha;
  settings_.head.k = settings.head.k;
  settings_.link = settings.link;
  link_ = Link::make(settings_);
  kept_scores_.drop();
  configure_heads(team);
  if (settings.head.alpha.rule == old.rule && settings.head.alpha.value == old.value) return;
  heads_.change().weights.update(heads_->all, optimism_, team);
}

void Pipeline::merge(const Pipeline& other, Team& team) {
  require(other.size() == size() && other.settings_.targets == settings_.targets,
          "These models cannot be merged.");
  for (Index h = 0; h < size(); ++h) {
    require(other.head(h).state().features() == head(h).state().features(),
            "These models differ in width.");
    heads_.change().all.data()[h].merge(other.head(h), team);
  }
  class_counts_ += other.class_counts_;
  if (keeps_rows()) kept_rows_.merge(other.kept_rows_, class_counts_.sum());
  review(team);
}

void Pipeline::select_features(const Selection& places, Team& team) {
  const Index count = static_cast<Index>(places.size()) - settings_.inputs;
  require(!places.empty() && *std::max_element(places.begin(), places.end()) < settings_.inputs,
          "These features cannot be selected.");
  const bool appends = count >= 0 && places == with_new_features(settings_.inputs, count);
  if (appends && count == 0) return;
  require(appends || map_->shape(0).nodes == 0, "A network can only take new inputs, at its end.");
  require(appends || prior_.size() == 0,
          "A model with a prior_coef cannot lose a category, or merge with one that met others.");
  std::shared_ptr<FeatureMap> map = map_->clone();
  map->add_inputs(count);
  Heads heads = *heads_;
  for (Index h = 0; h < size(); ++h) {
    const FeatureMap::Shape shape = map->shape(h);
    if (shape.inputs > 0)
      heads.all.data()[h].select_features(after_first(shape.nodes, places), team);
  }
  heads_.change() = std::move(heads);
  map_ = map;
  settings_.inputs += count;
  if (keeps_rows()) kept_rows_.add_inputs(count);
  if (prior_.size() > 0) prior_ = select_rows(prior_, places);
  block_rows_ = fitting_block_rows();
}

Index Pipeline::drop_held_rows(const Selection& kept, Team& team) {
  kept_scores_.drop();
  return heads_.change().all.front().state().drop_held_rows(kept, team);
}

void Pipeline::select_targets(const Selection& selection) {
  require(!selection.empty() &&
              *std::max_element(selection.begin(), selection.end()) < settings_.targets &&
              prior_.size() == 0,
          "These targets cannot be selected.");
  for (Head& own : heads_.change().all) own.state().select_targets(selection);
  class_counts_ = select_columns(class_counts_, selection);
  kept_scores_.select_targets(selection);
  kept_rows_.select_targets(selection);
  boosts_.resize(0);
  settings_.targets = class_counts_.size();
}

void Pipeline::archive(Archive archive) {
  archive_map(archive, false);
  archive.field("class_counts", class_counts_);
  archive.flag("lone_row", learned_lone_row_);
  kept_scores_.archive(archive.section("kept_scores"));
  if (keeps_rows())
    kept_rows_.archive(archive.section("kept_rows"), settings_.inputs, settings_.targets);
  Heads& heads = heads_.archived(archive.loading());
  heads.weights.archive(archive);
  for (std::size_t h = 0; h < heads.all.size(); ++h)
    heads.all[h].archive(archive.section("head" + std::to_string(h)));
}

}  // namespace kforward

#include "kforward/ridge/byte_state.hpp"

#include <algorithm>

#include "kforward/base/pages.hpp"
#include "kforward/kernels/vectors.hpp"
#include "kforward/linalg/matrices.hpp"

namespace kforward {
namespace {

bool are_same_row(const ByteBatch& one, Index i, const ByteBatch& other, Index j) {
  const auto same = [i, j](const auto& a, const auto& b) {
    const auto* row = a.data() + i * a.outerStride();
    return std::equal(row, row + a.cols(), b.data() + j * b.outerStride());
  };
  return same(one.nodes, other.nodes) && same(one.inputs, other.inputs) &&
         same(one.targets, other.targets);
}

// The lower triangle of the products of the rows' nodes, less their zeros. Nearly all nodes have
// one step, so that is a product of bytes, which a narrow one corrects for the others.
Matrix kernel_of(const BytesIn& rows, const RowVector& steps, Team& team) {
  std::vector<double> sorted(steps.begin(), steps.end());
  std::nth_element(sorted.begin(), sorted.begin() + steps.size() / 2, sorted.end());
  const double usual = sorted.data()[steps.size() / 2];
  Matrix kernel = large_zeros<Matrix>(rows.rows(), rows.rows());
  add_row_products(kernel, rows, usual * usual, team);

  Selection others;
  for (Index j = 0; j < steps.size(); ++j) {
    if (steps[j] != usual) others.push_back(j);
  }
  if (others.empty()) return kernel;
  Matrix rest(rows.rows(), static_cast<Index>(others.size()));
  for (Index i = 0; i < rest.rows(); ++i) {
    for (Index k = 0; k < rest.cols(); ++k) rest(i, k) = rows(i, others.data()[k]);
  }
  Matrix scaled = rest;
  scale_columns(scaled,
                RowVector(select_columns(steps, others).array().square() - usual * usual).data());
  add_lower_product(kernel, scaled, rest, Form::kTransposeRight, 1.0, team);
  return kernel;
}

// From that of some rows to that of the centred rows. Only the lower triangle counts.
void centre_kernel(Matrix& kernel) {
  const Index n = kernel.rows();
  Vector means = Vector::Zero(n);
  for (Index i = 0; i < n; ++i) {
    means[i] += kernel.row(i).head(i + 1).sum();
    kernels::add_multiple(means.data(), 1, &kernel(i, 0), i);
  }
  means /= static_cast<double>(n);
  const double all = means.sum() / static_cast<double>(n);
  for (Index i = 0; i < n; ++i) {
    kernel.row(i).head(i + 1).array() += all - means[i] - means.head(i + 1).transpose().array();
  }
}

}  // namespace

ByteState::ByteState(const Settings& settings, const Ridge& base)
    : sums_(ByteSums(settings.scale, base.settings().features - settings.scale->steps.size(),
                     base.settings().targets, settings.one_hot)),
      alpha_(base.alpha()),
      wide_(settings.wide),
      holds_all_(settings.wide) {
  forget_recent();
}

ByteBatch ByteState::recent() const {
  return {ByteMatrix::Map(recent_nodes_.data(), recent_size(), sums_->bytes()), recent_inputs_,
          recent_targets_};
}

void ByteState::remember(const ByteBatch& batch) {
  batch.append_nodes_to(recent_nodes_);
  append_rows(recent_inputs_, batch.inputs);
  append_rows(recent_targets_, batch.targets);
}

void ByteState::forget_recent() const {
  recent_nodes_ = std::vector<std::int8_t>();
  recent_inputs_.resize(0, sums_->inputs());
  recent_targets_.resize(0, sums_->targets());
  learned_ = 0;
}

void ByteState::add(const ByteBatch& batch, Team& team) {
  // Learning a few rows is bound by memory, so a factorisation costs about as much as d/16 of them.
  const Index most = holds_all_ ? most_held() : sums_.cache() ? 1 + sums_->nodes() / 16 : 0;
  if (recent_size() + batch.size() <= most) {
    sums_.change_keeping_cache().add(batch, team);
    remember(batch);
  } else {
    sums_.change().add(batch, team);
    holds_all_ = false;
    forget_recent();
  }
  if (!holds_all_ && sums_->is_worth_flushing()) sums_->flush(team);
}

void ByteState::set_alpha(double alpha) {
  alpha_ = alpha;
  undecided_.reset();
}

void ByteState::choose_alpha(const Context& context) {
  if (context.rule.needs_factor()) {
    undecided_ = std::make_shared<const ByteSums>(*sums_);
    return;
  }
  Scatter scatter{sums_->scatter(), sums_->count() - 1};
  if (context.base.weight() > 0) {  // Near enough, without the gap between the two means.
    scatter.squares += Scatter::of(context.base, context.team).squares;
    scatter.freedom += context.base.observations();
  }
  set_alpha(context.rule.choose_by_scatter(scatter).value_or(context.base.alpha()));
}

double ByteState::alpha(const Context& context) const {
  if (undecided_) {
    // From the base's λ, which no earlier choice has moved: whether one was made must not matter.
    const Ridge then = solve(*undecided_, context.base.alpha(), context);
    alpha_ = context.rule.choose(then, {}, false, context.team).value_or(then.alpha());
    undecided_.reset();
  }
  return alpha_;
}

Ridge ByteState::solve(const ByteSums& sums, double alpha, const Context& context) const {
  Ridge::Settings settings = context.base.settings();
  settings.alpha = alpha;
  if (sums.count() == 0) return context.base;
  std::optional<Ridge> ridge;
  if (const Precision precision = precision_for(sums, alpha); precision != Precision::kDouble)
    ridge = sums.solved(settings, precision, context.team);
  if (!ridge) ridge = sums.solved(settings, Precision::kDouble, context.team);
  if (!ridge) throw_indefinite_sums();
  ridge->merge(context.base, context.team);
  return std::move(*ridge);
}

// Of a factorisation's longest products. The larger λ is, the less their errors grow in the
// solution. Shorts leave four digits down to half of the λ that "auto" aims at.
Precision ByteState::precision_for(const ByteSums& sums, double alpha) const {
  const auto nodes = static_cast<double>(sums.nodes());
  if (!(wide_ && nodes > 2048 && alpha * nodes > 1e-3 * sums.scatter())) return Precision::kDouble;
  const double aim = Scatter{sums.scatter(), sums.count() - 1}.suitable_alpha();
  return alpha > aim / 2 ? Precision::kShort : Precision::kSingle;
}

Ridge ByteState::solve_held_rows(const Context& context) const {
  Ridge::Settings settings = context.base.settings();
  settings.alpha = alpha_;
  settings.most_held = most_held();
  const Index n = recent_size();
  if (n == 0) return Ridge(settings, Forgetting(1, 0));
  const ByteBatch held = recent();
  const ByteScale& scale = sums_->scale();
  const RowVector means = sums_->means();
  DualSolver::ByteRows rows{large<ByteMatrix>(n, sums_->nodes()),
                            scale.zeros - means.head(sums_->nodes()), scale.steps};
  rows.bytes = held.nodes;
  Matrix targets = held.targets;
  add_to_rows(targets, means.data() + sums_->nodes(), -1);
  Matrix kernel = kernel_of(held.nodes, scale.steps, context.team);
  centre_kernel(kernel);
  DualSolver solver(std::move(rows), std::move(targets), std::move(kernel), alpha_,
                    precision_for(*sums_, alpha_), context.team);
  return Ridge(settings, NormalEquations(settings.features, std::move(solver), most_held()),
               means.data(), static_cast<double>(n));
}

const Ridge& ByteState::solved(const Context& context) const {
  std::optional<Ridge>& ridge = sums_.cache();
  if (const double wanted = alpha(context); ridge && ridge->alpha() != wanted) ridge.reset();
  // An eighth more rows cost as much to add to the last solution as all of them do afresh.
  if (holds_all_ && (!ridge || 8 * (recent_size() - learned_) > recent_size())) {
    ridge.reset();
    ridge = solve_held_rows(context);
    together_ = learned_ = recent_size();
  } else if (!ridge) {
    ridge = solve(*sums_, alpha_, context);
    learned_ = recent_size();
  }
  constexpr Index kRowsAtOnce = 256;
  try {
    while (learned_ < recent_size()) {
      const Index count = std::min(kRowsAtOnce, recent_size() - learned_);
      const ByteBatch rows = recent().part(learned_, count);
      Matrix features(count, ridge->settings().features);
      sums_->scale().expand(rows.nodes, rows.inputs, features);
      const Vector ones = Vector::Ones(count);
      ridge->learn({features, rows.targets, ones.data()}, context.team);
      learned_ += count;
    }
  } catch (...) {
    ridge.reset();
    throw;
  }
  if (!holds_all_) forget_recent();
  return *ridge;
}

Ridge ByteState::take_solved(const Context& context) {
  solved(context);
  return *std::exchange(sums_.cache(), std::nullopt);
}

void ByteState::sum_held_rows(Team& team) {
  sums_.change().clear();
  sums_.change().add(recent(), team);
}

void ByteState::remove(const ByteBatch& batch, Team& team) {
  if (!(sums_->count() > static_cast<double>(batch.size()))) throw_no_weight_left();
  if (!holds_all_) {
    forget_recent();
    return sums_.change().subtract(batch, team);
  }
  Selection kept = after_first(recent_size(), {});
  for (const Index at : held_places(batch)) kept.data()[at] = -1;
  kept.erase(std::remove(kept.begin(), kept.end(), -1), kept.end());
  keep_held_rows(kept, team);
}

// The latest held row that is the same, and another for each.
Selection ByteState::held_places(const ByteBatch& batch) const {
  const ByteBatch held = recent();
  Selection left = after_first(held.size(), {}), places;
  for (Index i = 0; i < batch.size(); ++i) {
    const auto latest = std::find_if(left.rbegin(), left.rend(),
                                     [&](Index at) { return are_same_row(held, at, batch, i); });
    require(latest != left.rend(),
            "Cannot take back these rows: one of them was not learned with these values and this "
            "label.");
    places.push_back(*latest);
    left.erase(std::next(latest).base());
  }
  return places;
}

void ByteState::keep_held_rows(const Selection& kept, Team& team) {
  const std::vector<std::int8_t> nodes = std::move(recent_nodes_);
  const Matrix inputs = recent_inputs_, targets = recent_targets_;
  const ByteBatch held{ByteMatrix::Map(nodes.data(), recent_size(), sums_->bytes()), inputs,
                       targets};
  forget_recent();
  for (const Index at : kept) remember(held.part(at, 1));
  sum_held_rows(team);
}

Index ByteState::drop_held_rows(const Selection& classes, Team& team) {
  if (!holds_all_) return 0;
  const Index before = recent_size();
  const Vector is_kept = row_squares(select_columns(recent_targets_, classes));
  keep_held_rows(Batch{recent_inputs_, recent_targets_, is_kept.data()}.weighted(), team);
  return before - recent_size();
}

// The cached ridge can follow if it has every row, and the rows are few enough to repay that.
void ByteState::relabel(const ByteBatch& old, const MatrixIn& targets, const Context& context) {
  const Selection places = holds_all_ ? held_places(old) : Selection();
  Matrix changes = targets;
  add_scaled(changes, old.targets, -1);
  if (!is_solved() || old.size() > sums_->nodes() / 16) {
    sums_.change();
    if (!holds_all_) forget_recent();
  }
  std::optional<Ridge>& ridge = sums_.cache();
  Matrix held_changes = Matrix::Zero(holds_all_ ? recent_size() : 0, changes.cols());
  for (std::size_t i = 0; i < places.size(); ++i) {
    recent_targets_.row(places[i]) = targets.row(static_cast<Index>(i));
    held_changes.row(places[i]) = changes.row(static_cast<Index>(i));
  }
  if (ridge && ridge->dual()) {
    ridge->change_held_targets(std::move(held_changes), together_, context.team);
  } else if (ridge) {
    Matrix features(old.size(), ridge->settings().features);
    sums_->scale().expand(old.nodes, old.inputs, features);
    ridge->change_classes(features, changes, context.team);
  }
  sums_.change_keeping_cache().relabel(old, targets, context.team);
}

// The caller chooses λ again.
void ByteState::join_classes(Index from, Index to, Team& team) {
  std::optional<Ridge>& ridge = sums_.cache();
  if (ridge && ridge->dual()) {
    Matrix changes = Matrix::Zero(learned_, recent_targets_.cols());
    changes.col(to) = recent_targets_.col(from).head(learned_);
    ridge->change_held_targets(std::move(changes), together_, team);
  } else if (ridge) {
    ridge->join_classes(from, to, team);
  }
  recent_targets_.col(to) += recent_targets_.col(from);
  sums_.change_keeping_cache().join_classes(from, to);
}

// What remains must be a sum of squares, with the targets as further columns.
void ByteState::check_after_removal(const Context& context) const {
  if (holds_all_) return;
  Ridge::Settings settings = context.base.settings();
  settings.alpha *= 0.01;
  const std::optional<Ridge> rest = sums_->solved(settings, Precision::kDouble, context.team);
  if (!rest) throw_not_learned();
  const Matrix means = rest->target_mean();
  for (Index j = 0; j < means.size(); ++j) {
    const double squares =
        sums_->peak_squares(j) + 1e-3 * rest->weight() * means(0, j) * means(0, j);
    if (rest->solver(context.team).residual()[j] < -1e-9 * squares) throw_not_learned();
  }
  if (sums_->has_lost_digits(alpha_)) throw_rows_dwarf_the_rest();
}

void ByteState::merge(const ByteState& other, Team& team) {
  if (other.holds_all_) return add(other.recent(), team);
  holds_all_ = false;
  forget_recent();
  sums_.change().merge(*other.sums_, team);
}

void ByteState::select_targets(const Selection& selection) {
  recent_targets_ = select_columns(recent_targets_, selection);
  sums_.change_keeping_cache().select_targets(selection);
  if (sums_.cache()) sums_.cache()->select_targets(selection);
  if (!undecided_) return;
  const auto selected = std::make_shared<ByteSums>(*undecided_);
  selected->select_targets(selection);
  undecided_ = selected;
}

void ByteState::archive(Archive archive, const Context& context) {
  if (!archive.loading()) alpha(context);
  archive.number("alpha", alpha_, kSmallestAlpha * 1e-10);
  archive.flag("holds_rows", holds_all_);
  if (!holds_all_) return sums_.archived(archive.loading()).archive(archive.section("sums"));
  archive.require(wide_ && sums_->inputs() == 0, "holds_rows", "is out of range");
  archive.rows("reals", recent_targets_);
  archive.require(recent_size() <= most_held(), "reals", "has the wrong shape");
  recent_inputs_.resize(recent_size(), 0);
  recent_nodes_.resize(static_cast<std::size_t>(recent_size() * sums_->bytes()));
  archive_bytes(archive, "nodes", recent_nodes_);
  if (archive.loading()) sum_held_rows(context.team);
}

}  // namespace kforward

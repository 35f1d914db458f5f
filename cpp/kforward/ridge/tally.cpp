#include "kforward/ridge/tally.hpp"

namespace kforward {
namespace {

Index most_held_by(const ByteSums& sums) { return sums.nodes() / 4; }

}  // namespace

ByteRows Tally::recent() const {
  return {ByteMatrix::Map(recent_nodes_.data(), recent_size(), sums_.nodes()),
          recent_reals_.leftCols(sums_.inputs()), recent_reals_.rightCols(sums_.targets())};
}

void Tally::remember(const ByteRows& rows) {
  for (Index i = 0; i < rows.size(); ++i) {
    const std::int8_t* bytes = rows.nodes.row(i).data();
    recent_nodes_.insert(recent_nodes_.end(), bytes, bytes + sums_.nodes());
  }
  recent_reals_.conservativeResize(recent_size() + rows.size(), Eigen::NoChange);
  recent_reals_.bottomLeftCorner(rows.size(), sums_.inputs()) = rows.inputs;
  recent_reals_.bottomRightCorner(rows.size(), sums_.targets()) = rows.targets;
}

void Tally::forget_recent() const {
  recent_nodes_ = std::vector<std::int8_t>();
  recent_reals_.resize(0, sums_.inputs() + sums_.targets());
  taught_ = 0;
}

void Tally::add(const ByteRows& rows, Team& team) {
  sums_.add(rows, team);
  // Teaching a few rows is bound by memory, so a factorisation costs about as much as d/16 of them.
  const Index most = holds_all_ ? most_held_by(sums_) : cache_ ? 1 + sums_.nodes() / 16 : 0;
  if (recent_size() + rows.size() <= most) {
    remember(rows);
  } else {
    holds_all_ = false;
    cache_.reset();
    forget_recent();
  }
  if (!holds_all_ && sums_.is_worth_flushing()) sums_.flush(team);
}

void Tally::set_alpha(double alpha) {
  alpha_ = alpha;
  undecided_.reset();
}

double Tally::alpha(const Context& context) const {
  if (undecided_) {
    // From the base's λ, which no earlier choice has moved: whether one was made must not matter.
    alpha_ = context.choose_alpha(solve(*undecided_, context.base.alpha(), context));
    undecided_.reset();
  }
  return alpha_;
}

Ridge Tally::solve(const ByteSums& sums, double alpha, const Context& context) const {
  Ridge::Settings settings = context.base.settings();
  settings.alpha = alpha;
  if (sums.count() == 0) return context.base;
  const auto nodes = static_cast<double>(sums.nodes());
  std::optional<Ridge> ridge;
  if (wide_ && nodes > 2048 && alpha * nodes > 1e-3 * sums.scatter()) {
    ridge = sums.solved(settings, Precision::kSingle, context.team);
  }
  if (!ridge) ridge = sums.solved(settings, Precision::kDouble, context.team);
  if (!ridge) throw NumericalError("The model's sums are not positive definite. Fit it again.");
  ridge->merge(context.base, context.team);
  return std::move(*ridge);
}

const Ridge& Tally::ridge(const Context& context) const {
  if (const double wanted = alpha(context); cache_ && cache_->alpha() != wanted) cache_.reset();
  if (!cache_ && holds_all_) {
    Ridge::Settings settings = context.base.settings();
    settings.alpha = alpha_;
    settings.most_held = most_held_by(sums_);
    cache_.emplace(settings, Forgetting(1, 0));
    taught_ = 0;
  } else if (!cache_) {
    cache_ = solve(sums_, alpha_, context);
    taught_ = recent_size();
  }
  constexpr Index kRowsAtOnce = 256;
  try {
    while (taught_ < recent_size()) {
      const ByteRows rows = recent().part(taught_, std::min(kRowsAtOnce, recent_size() - taught_));
      Matrix features(rows.size(), sums_.nodes() + sums_.inputs());
      sums_.scale().expand(rows.nodes, features.leftCols(sums_.nodes()));
      features.rightCols(sums_.inputs()) = rows.inputs;
      cache_->learn(features, rows.targets, Vector::Ones(rows.size()).eval().data(), context.team);
      taught_ += rows.size();
    }
  } catch (...) {
    cache_.reset();
    throw;
  }
  if (!holds_all_) forget_recent();
  return *cache_;
}

Ridge Tally::take_ridge(const Context& context) {
  ridge(context);
  return *std::exchange(cache_, std::nullopt);
}

void Tally::sum_held_rows(Team& team) {
  cache_.reset();
  sums_.clear();
  sums_.add(recent(), team);
}

void Tally::remove(const ByteRows& rows, Team& team) {
  if (!(sums_.count() > static_cast<double>(rows.size()))) throw_no_weight_left();
  cache_.reset();
  if (!holds_all_) {
    forget_recent();
    return sums_.subtract(rows, team);
  }
  const ByteMatrix nodes = recent().nodes;
  const Matrix inputs = recent().inputs, targets = recent().targets;
  std::vector<bool> removed(static_cast<std::size_t>(nodes.rows()));
  for (Index i = 0; i < rows.size(); ++i) {
    const auto differs = [&](Index at) {
      return removed[static_cast<std::size_t>(at)] || nodes.row(at) != rows.nodes.row(i) ||
             inputs.row(at) != rows.inputs.row(i) || targets.row(at) != rows.targets.row(i);
    };
    Index at = nodes.rows() - 1;
    while (at >= 0 && differs(at)) --at;
    if (at < 0) throw_not_learned();
    removed[static_cast<std::size_t>(at)] = true;
  }
  forget_recent();
  for (Index at = 0; at < nodes.rows(); ++at) {
    if (removed[static_cast<std::size_t>(at)]) continue;
    remember(ByteRows{nodes, inputs, targets}.part(at, 1));
  }
  sum_held_rows(team);
}

// What remains must be a sum of squares, with the targets as further columns.
void Tally::check_after_removal(const Context& context) const {
  if (holds_all_) return;
  Ridge::Settings settings = context.base.settings();
  settings.alpha *= 0.01;
  const std::optional<Ridge> rest = sums_.solved(settings, Precision::kDouble, context.team);
  if (!rest) throw_not_learned();
  const RowVector squares =
      sums_.peak_squares() + rest->weight() * rest->target_mean().cwiseAbs2() * 1e-3;
  if ((rest->solver(context.team).residual().array() < -1e-9 * squares.array()).any())
    throw_not_learned();
  if (sums_.has_lost_digits()) throw_rows_dwarf_the_rest();
}

void Tally::merge(const Tally& other, Team& team) {
  if (other.holds_all_) return add(other.recent(), team);
  holds_all_ = false;
  cache_.reset();
  forget_recent();
  sums_.merge(other.sums_, team);
}

void Tally::select_targets(const Selection& selection) {
  Matrix reals(recent_size(), sums_.inputs() + static_cast<Index>(selection.size()));
  reals.leftCols(sums_.inputs()) = recent().inputs;
  reals.rightCols(reals.cols() - sums_.inputs()) = select_columns(recent().targets, selection);
  recent_reals_ = std::move(reals);
  sums_.select_targets(selection);
  if (undecided_) {
    ByteSums selected = *undecided_;
    selected.select_targets(selection);
    undecided_ = std::make_shared<const ByteSums>(std::move(selected));
  }
  if (cache_) cache_->select_targets(selection);
}

void Tally::archive(Archive archive, const Context& context) {
  if (!archive.loading()) alpha(context);
  Index held = holds_all_;
  archive.number("alpha", alpha_, kSmallestAlpha * 1e-10);
  archive.count("holds_rows", held, wide_ ? 1 : 0);
  holds_all_ = held == 1;
  if (!holds_all_) return sums_.archive(archive.section("sums"));
  archive.rows("reals", recent_reals_);
  archive.require(recent_size() <= most_held_by(sums_), "reals", "has the wrong shape");
  recent_nodes_.resize(static_cast<std::size_t>(recent_size() * sums_.nodes()));
  archive_bytes(archive, "nodes", recent_nodes_);
  if (archive.loading()) sum_held_rows(context.team);
}

}  // namespace kforward

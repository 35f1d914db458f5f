#include "kforward/ridge/byte_state.hpp"

#include <algorithm>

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
  const auto nodes = static_cast<double>(sums.nodes());
  std::optional<Ridge> ridge;
  if (wide_ && nodes > 2048 && alpha * nodes > 1e-3 * sums.scatter()) {
    ridge = sums.solved(settings, Precision::kSingle, context.team);
  }
  if (!ridge) ridge = sums.solved(settings, Precision::kDouble, context.team);
  if (!ridge) throw_indefinite_sums();
  ridge->merge(context.base, context.team);
  return std::move(*ridge);
}

const Ridge& ByteState::solved(const Context& context) const {
  std::optional<Ridge>& ridge = sums_.cache();
  if (const double wanted = alpha(context); ridge && ridge->alpha() != wanted) ridge.reset();
  if (!ridge && holds_all_) {
    Ridge::Settings settings = context.base.settings();
    settings.alpha = alpha_;
    settings.most_held = most_held();
    ridge.emplace(settings, Forgetting(1, 0));
    learned_ = 0;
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
  const std::vector<std::int8_t> nodes = recent_nodes_;
  const Matrix inputs = recent_inputs_, targets = recent_targets_;
  const ByteBatch held{ByteMatrix::Map(nodes.data(), recent_size(), sums_->bytes()), inputs,
                       targets};
  Selection kept;
  for (Index at = 0; at < held.size(); ++at) kept.push_back(at);
  for (Index i = 0; i < batch.size(); ++i) {
    const auto latest = std::find_if(kept.rbegin(), kept.rend(),
                                     [&](Index at) { return are_same_row(held, at, batch, i); });
    if (latest == kept.rend()) throw_not_learned();
    kept.erase(std::next(latest).base());
  }
  forget_recent();
  for (const Index at : kept) remember(held.part(at, 1));
  sum_held_rows(team);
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

#include "kforward/ridge/lanes.hpp"

#include <tuple>
#include <utility>

#include "kforward/ridge/narrow.hpp"
#include "kforward/ridge/sweep.hpp"

namespace kforward {

// A number for each state.
struct RidgeLanes::Lane {
  using Packet = sweep::simd::packet_traits<double>::type;
  using Numbers = double[sweep::kLanes];

  static EIGEN_ALWAYS_INLINE Lane of(double value) { return {sweep::simd::pset1<Packet>(value)}; }
  static EIGEN_ALWAYS_INLINE Lane of(const Numbers& values) {
    return {sweep::simd::ploadu<Packet>(values)};
  }
  EIGEN_ALWAYS_INLINE void store(Numbers& values) const { sweep::simd::pstoreu(values, packet); }

  EIGEN_ALWAYS_INLINE Lane operator+(Lane b) const { return {sweep::simd::padd(packet, b.packet)}; }
  EIGEN_ALWAYS_INLINE Lane operator-(Lane b) const { return {sweep::simd::psub(packet, b.packet)}; }
  EIGEN_ALWAYS_INLINE Lane operator*(Lane b) const { return {sweep::simd::pmul(packet, b.packet)}; }
  EIGEN_ALWAYS_INLINE Lane reciprocal() const {
    return {sweep::simd::pdiv(of(1.0).packet, packet)};
  }
  // The same where many are wanted at once, since a divider takes 16 cycles for each. Two of
  // Newton's steps reach the last bit, and a third rounds it as division would.
  EIGEN_ALWAYS_INLINE Lane pipelined_reciprocal() const {
#ifdef EIGEN_VECTORIZE_AVX512
    Lane guess{_mm512_rcp14_pd(packet)};
    for (int step = 0; step < 3; ++step) guess = guess.plus(guess, of(1.0).minus(*this, guess));
    return guess;
#else
    return reciprocal();
#endif
  }
  EIGEN_ALWAYS_INLINE Lane plus(Lane a, Lane b) const {
    return {sweep::simd::pmadd(a.packet, b.packet, packet)};
  }
  EIGEN_ALWAYS_INLINE Lane minus(Lane a, Lane b) const {
    return {sweep::subtract_product(packet, a.packet, b.packet)};
  }

  Packet packet;
};

// Up to a vector's worth of states. Lanes beyond them hold copies of the last, and are dropped.
class RidgeLanes::Group {
 public:
  Group(Ridge* ridges, Index count, Team& team)
      : ridges_(ridges),
        count_(count),
        d_(ridges->settings_.features),
        m_(ridges->settings_.targets),
        width_(d_ + m_),
        intercept_(ridges->settings_.intercept),
        storage_(static_cast<std::size_t>((2 * d_ + 5) * width_)),
        factor_(storage_.data()),
        prior_rows_(factor_ + d_ * width_),
        reciprocals_(prior_rows_ + d_ * width_),
        residuals_(reciprocals_ + width_),
        origins_(residuals_ + width_),
        offsets_(origins_ + width_),
        row_(offsets_ + width_) {
    for (Index lane = 0; lane < count_; ++lane) {
      factors_.emplace_back(ridges_[lane].state_.as_factor(team));
      priors_[lane] = ridges_[lane].prior(ridges_[lane].alpha());
    }
    for_each_number([&](Lane& all, const auto& own) {
      Lane::Numbers numbers;
      for (Index lane = 0; lane < sweep::kLanes; ++lane) {
        numbers[lane] = own(std::min(lane, count_ - 1));
      }
      all = Lane::of(numbers);
    });
    for (Index j = 0; j < d_; ++j) reciprocals_[j] = factor_[j * width_ + j].reciprocal();
  }

  void learn(const double* x, const double* y, double weight, Index row, Forecast* forecasts);

  void put_back(Team& team) {
    for_each_number([&](Lane& all, const auto& own) {
      Lane::Numbers numbers;
      all.store(numbers);
      for (Index lane = 0; lane < count_; ++lane) own(lane) = numbers[lane];
    });
    for (Index lane = 0; lane < count_; ++lane) {
      ridges_[lane].forget_solutions();
      // Only this clears what has faded toward the subnormal numbers.
      if (ridges_[lane].forgetting_factor() < 1) ridges_[lane].state_.as_factor(team).fade(1.0);
    }
  }

 private:
  // Calls visit(all, own), where own(lane) refers to that state's copy of the number.
  template <class Visit>
  void for_each_number(const Visit& visit) {
    const NarrowFactor* factors = factors_.data();
    for (Index k = 0; k < width_; ++k) {
      for (Index j = 0; j <= k && j < d_; ++j) {
        visit(factor_[j * width_ + k],
              [&](Index lane) -> double& { return factors[lane].entry(j, k); });
      }
      const Index column = k < d_ ? k : k - d_;
      const auto mean = [&](Index lane) -> RunningMean& {
        return k < d_ ? ridges_[lane].feature_mean_ : ridges_[lane].target_mean_;
      };
      visit(origins_[k], [&](Index lane) -> double& { return mean(lane).origin_[column]; });
      visit(offsets_[k], [&](Index lane) -> double& { return mean(lane).offset_[column]; });
      if (k < d_) continue;
      visit(residuals_[column],
            [&](Index lane) -> double& { return factors[lane].residual(column); });
    }
  }

  void restore_priors(Lane kept, Lane change);

  Ridge* ridges_;
  Index count_;
  Index d_, m_, width_;
  bool intercept_;
  std::vector<NarrowFactor> factors_;
  Lane::Numbers priors_ = {};
  std::vector<Lane> storage_;
  Lane* factor_;      // d × (d + m), of which the upper triangle is used
  Lane* prior_rows_;  // (d + m) × d: the rows e_i on their way, a column of theirs in each row
  Lane *reciprocals_, *residuals_, *origins_, *offsets_, *row_;
};

void RidgeLanes::Group::learn(const double* x, const double* y, double weight, Index row,
                              Forecast* forecasts) {
  const Index d = d_, m = m_, width = width_;
  Lane::Numbers shares = {}, weights = {}, inflations = {}, numbers;
  bool restores = false;
  for (Index lane = 0; lane < count_; ++lane) {
    Ridge& ridge = ridges_[lane];
    std::tie(shares[lane], weights[lane]) = ridge.count_row(ridge.weight_, ridge.rows_, weight);
    inflations[lane] = 1;
    ridge.forgetting_.inflate(weights + lane, inflations + lane, 1);
    restores |= ridge.forgetting_.restoration_is_due();
  }
  const Lane share = Lane::of(shares), zero = Lane::of(0.0);
  Lane* const u = row_;
  for (Index k = intercept_ ? 0 : d; k < width; ++k) {
    if (k >= d) {
      (intercept_ ? origins_[k] + offsets_[k] : zero).store(numbers);
      for (Index lane = 0; lane < count_; ++lane)
        forecasts[lane].baseline(row, k - d) = numbers[lane];
    }
    u[k] = (Lane::of(k < d ? x[k] : y[k - d]) - origins_[k]) - offsets_[k];
    offsets_[k] = offsets_[k].plus(share, u[k]);
  }
  for (Index k = 0; !intercept_ && k < width; ++k) u[k] = Lane::of(k < d ? x[k] : y[k - d]);

  Lane w = Lane::of(weights), leverage = zero, sums[NarrowFactor::kMostTargets];
  for (Index t = 0; t < m; ++t) sums[t] = zero;
  for (Index j = 0; j < d; ++j) {
    Lane* const s = factor_ + j * width;
    const Lane p = u[j], q = p * reciprocals_[j], g = w * p, pivot = s[j];
    leverage = leverage.plus(p, q);
    s[j] = pivot.plus(g, p);
    reciprocals_[j] = s[j].reciprocal();
    w = w * (pivot * reciprocals_[j]);
    for (Index k = j + 1; k < d; ++k) {
      const Lane old = u[k], stored = s[k];
      u[k] = old.minus(q, stored);
      s[k] = stored.plus(g, old);
    }
    for (Index t = 0; t < m; ++t) {
      const Lane stored = s[d + t];
      s[d + t] = stored.plus(g, u[d + t] - sums[t]);
      sums[t] = sums[t].plus(q, stored);
    }
  }
  (leverage * Lane::of(inflations)).store(numbers);
  for (Index lane = 0; lane < count_; ++lane) forecasts[lane].leverage[row] = numbers[lane];
  for (Index t = 0; t < m; ++t) {
    const Lane error = u[d + t] - sums[t];
    residuals_[t] = residuals_[t].plus(w * error, error);
    sums[t].store(numbers);
    for (Index lane = 0; lane < count_; ++lane) forecasts[lane].signal(row, t) = numbers[lane];
  }
  if (!restores) return;

  Lane::Numbers kept, changes = {};
  for (Index lane = 0; lane < sweep::kLanes; ++lane) {
    kept[lane] = 1;
    if (lane >= count_ || !ridges_[lane].forgetting_.restoration_is_due()) continue;
    const Forgetting::Restoration change = ridges_[lane].forgetting_.restore(priors_[lane]);
    kept[lane] = change.kept;
    changes[lane] = change.prior;
  }
  restore_priors(Lane::of(kept), Lane::of(changes));
}

// The prior is the rows e_i, with the weight `change` and targets of 0. Row i starts at pivot i.
// One pivot at a time over all its rows, so that no division waits for another.
void RidgeLanes::Group::restore_priors(Lane kept, Lane change) {
  const Index d = d_, width = width_;
  Lane w[NarrowFactor::kMostFeatures], q[NarrowFactor::kMostFeatures],
      g[NarrowFactor::kMostFeatures];
  const Lane zero = Lane::of(0.0);
  for (Index j = 0; j < d; ++j) {
    Lane* const s = factor_ + j * width;
    const Lane* const p = prior_rows_ + j * d;
    Lane pivot = s[j] * kept, reciprocal = pivot.reciprocal();
    for (Index i = 0; i < j; ++i) {
      q[i] = p[i] * reciprocal;
      g[i] = w[i] * p[i];
      const Lane old = std::exchange(pivot, pivot.plus(g[i], p[i]));
      reciprocal = pivot.pipelined_reciprocal();
      w[i] = w[i] * (old * reciprocal);
    }
    s[j] = pivot + change;
    reciprocals_[j] = s[j].reciprocal();
    w[j] = change * (pivot * reciprocals_[j]);
    // Two columns at a time, which share the loads of the rotations.
    Index k = j + 1;
    for (; k + 1 < width; k += 2) {
      Lane *const left = prior_rows_ + k * d, *const right = left + d;
      Lane a = s[k] * kept, b = s[k + 1] * kept;
      for (Index i = 0; i < j; ++i) {
        const Lane old_left = left[i], old_right = right[i], qi = q[i], gi = g[i];
        left[i] = old_left.minus(qi, a);
        right[i] = old_right.minus(qi, b);
        a = a.plus(gi, old_left);
        b = b.plus(gi, old_right);
      }
      left[j] = zero.minus(reciprocal, s[k] = a);
      right[j] = zero.minus(reciprocal, s[k + 1] = b);
    }
    if (k == width) continue;
    Lane* const last = prior_rows_ + k * d;
    Lane a = s[k] * kept;
    for (Index i = 0; i < j; ++i) {
      const Lane old = last[i];
      last[i] = old.minus(q[i], a);
      a = a.plus(g[i], old);
    }
    last[j] = zero.minus(reciprocal, s[k] = a);
  }
  for (Index t = 0; t < m_; ++t) {
    const Lane* const errors = prior_rows_ + (d + t) * d;
    Lane residual = residuals_[t] * kept;
    for (Index i = 0; i < d; ++i) residual = residual.plus(w[i] * errors[i], errors[i]);
    residuals_[t] = residual;
  }
}

bool RidgeLanes::suit(const std::vector<Ridge>& ridges, Index rows) {
  constexpr Index kFewestRows = 2;
  const Ridge& first = ridges.front();
  return ridges.size() > 1 && rows >= kFewestRows && first.is_narrow(NarrowFactor::kMostFeatures);
}

std::vector<Forecast> RidgeLanes::learn(std::vector<Ridge>& ridges, const MatrixIn& rows,
                                        const MatrixIn& targets, const double* weights,
                                        Team& team) {
  std::vector<Forecast> forecasts;
  for (const Ridge& ridge : ridges) forecasts.push_back(ridge.reserve_forecast(rows.rows()));
  // From the end, where the short memories are, so that as few groups as possible restore often.
  for (auto last = static_cast<Index>(ridges.size()); last > 0; last -= sweep::kLanes) {
    const Index first = std::max<Index>(0, last - sweep::kLanes);
    Group group(ridges.data() + first, last - first, team);
    for (Index i = 0; i < rows.rows(); ++i) {
      group.learn(rows.row(i).data(), targets.row(i).data(), weights[i], i,
                  forecasts.data() + first);
    }
    group.put_back(team);
  }
  return forecasts;
}

}  // namespace kforward

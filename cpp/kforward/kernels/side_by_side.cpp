// The states are gathered for one block of rows and then put back, so nothing else knows of lanes.
#include "kforward/kernels/elementwise.hpp"
#include "kforward/kernels/narrow.hpp"
#include "kforward/kernels/rotation.hpp"

namespace kforward::kernels {
namespace {

// Up to a pack's worth of states. Lanes beyond them hold copies of the last, and are dropped.
class StateLanes {
 public:
  StateLanes(const NarrowState* states, Index count, bool intercept)
      : states_(states),
        count_(count),
        d_(states->factor.features),
        m_(states->factor.targets),
        width_(d_ + m_),
        intercept_(intercept),
        storage_((2 * d_ + 6) * width_),
        factor_(storage_.data()),
        prior_rows_(factor_ + d_ * width_),
        reciprocals_(prior_rows_ + d_ * width_),
        residuals_(reciprocals_ + width_),
        origins_(residuals_ + width_),
        offsets_(origins_ + width_),
        row_(offsets_ + width_),
        penalties_(row_ + width_) {
    for (Index l = 0; l < Pack::kSize; ++l) {
      for_each_number(std::min(l, count_ - 1), [l](Pack& all, double own) { lane(all, l) = own; });
      for (Index j = 0; j < d_; ++j)
        lane(penalties_[j], l) = states_[std::min(l, count_ - 1)].penalties[j];
    }
    for (Index j = 0; j < d_; ++j) reciprocals_[j] = Pack(1.0) / factor_[j * width_ + j];
  }

  void learn(const double* x, const double* y, const NarrowStep* steps, Index row);

  void put_back() {
    const auto clear_faint = [](Pack& value) {
      value = if_less(size_of(value), kFaintest, 0.0, value);
    };
    std::for_each(factor_, factor_ + d_ * width_, clear_faint);
    std::for_each(residuals_, residuals_ + m_, clear_faint);
    for (Index l = 0; l < count_; ++l) {
      for_each_number(l, [l](Pack& all, double& own) { own = lane(all, l); });
    }
  }

 private:
  // Calls visit(all, own), where `own` is that state's copy of the number.
  template <class Visit>
  void for_each_number(Index which, const Visit& visit) {
    const NarrowState state = states_[which];
    const BlockOut triangle = state.factor[0], rectangle = state.factor[1];
    for (Index j = 0; j < d_; ++j) {
      for (Index k = j; k < d_; ++k) visit(factor_[j * width_ + k], triangle.row(j)[k]);
      for (Index t = 0; t < m_; ++t) visit(factor_[j * width_ + d_ + t], rectangle.row(j)[t]);
      visit(origins_[j], state.feature_mean.origin[j]);
      visit(offsets_[j], state.feature_mean.offset[j]);
    }
    for (Index t = 0; t < m_; ++t) {
      visit(origins_[d_ + t], state.target_mean.origin[t]);
      visit(offsets_[d_ + t], state.target_mean.offset[t]);
      visit(residuals_[t], state.factor.residuals[t]);
    }
  }

  Pack of_each(const NarrowStep* steps, double NarrowStep::* field) const {
    double values[Pack::kSize];
    for (Index l = 0; l < Pack::kSize; ++l) values[l] = steps[std::min(l, count_ - 1)].*field;
    return load<Pack>(values);
  }
  void write(Pack values, double* Forecast::* output, Index at) const {
    for (Index l = 0; l < count_; ++l) (states_[l].forecast.*output)[at] = lane(values, l);
  }

  void restore_priors(Pack kept, Pack change);

  const NarrowState* states_;
  Index count_;
  Index d_, m_, width_;
  bool intercept_;
  Buffer<Pack> storage_;
  Pack* factor_;      // d × (d + m), of which the upper triangle is used
  Pack* prior_rows_;  // (d + m) × d: the rows e_i on their way, a column of theirs in each row
  Pack *reciprocals_, *residuals_, *origins_, *offsets_, *row_, *penalties_;
};

void StateLanes::learn(const double* x, const double* y, const NarrowStep* steps, Index row) {
  const Index d = d_, m = m_, width = width_;
  const Pack share = of_each(steps, &NarrowStep::share);
  Pack* const u = row_;
  for (Index k = intercept_ ? 0 : d; k < width; ++k) {
    if (k >= d) {
      write(intercept_ ? origins_[k] + offsets_[k] : 0.0, &Forecast::baseline, row * m + k - d);
    }
    u[k] = (Pack(k < d ? x[k] : y[k - d]) - origins_[k]) - offsets_[k];
    offsets_[k] = madd(share, u[k], offsets_[k]);
  }
  for (Index k = 0; !intercept_ && k < width; ++k) u[k] = k < d ? x[k] : y[k - d];

  Pack w = of_each(steps, &NarrowStep::weight), leverage = 0.0, sums[kMostNarrowTargets];
  for (Index t = 0; t < m; ++t) sums[t] = 0.0;
  for (Index j = 0; j < d; ++j) {
    Pack* const s = factor_ + j * width;
    Pivot<Pack> pivot(s[j], reciprocals_[j]);
    const auto rotation = pivot.meet<true>(u[j], w);
    leverage = madd(u[j], rotation.q, leverage);
    s[j] = pivot.value;
    reciprocals_[j] = pivot.reciprocal;
    for (Index k = j + 1; k < d; ++k) {
      Pack entry = u[k], stored = s[k];
      rotation.apply(entry, stored);
      u[k] = entry, s[k] = stored;
    }
    for (Index t = 0; t < m; ++t) rotation.apply_to_target(u[d + t], sums[t], s[d + t]);
  }
  write(leverage * of_each(steps, &NarrowStep::inflation), &Forecast::leverage, row);
  for (Index t = 0; t < m; ++t) {
    const Pack error = u[d + t] - sums[t];
    residuals_[t] = madd(w * error, error, residuals_[t]);
    write(sums[t], &Forecast::signal, row * m + t);
  }
  if (std::any_of(steps, steps + count_, [](const NarrowStep& step) { return step.kept != 1; })) {
    restore_priors(of_each(steps, &NarrowStep::kept), of_each(steps, &NarrowStep::prior));
  }
}

// The prior is the rows e_i, with `change` times their penalties as weights, and targets of 0. Row
// i starts at pivot i. One pivot at a time over all its rows, so that no division waits for
// another.
void StateLanes::restore_priors(Pack kept, Pack change) {
  const Index d = d_, width = width_;
  Pack* const rows = prior_rows_;
  Pack w[kMostNarrowFeatures];
  Rotation<true, Pack> rotations[kMostNarrowFeatures];
  for (Index j = 0; j < d; ++j) {
    Pack* const s = factor_ + j * width;
    Pivot<Pack> pivot(s[j] * kept);
    for (Index i = 0; i < j; ++i) {
      rotations[i] = pivot.meet<true, true>(rows[j * d + i], w[i]);
    }
    // Row j is 1 here and 0 further on, so it changes the pivot alone.
    w[j] = change * penalties_[j];
    const Pack q = pivot.meet<true>(1.0, w[j]).q;
    s[j] = pivot.value;
    reciprocals_[j] = pivot.reciprocal;
    // The columns of one call share the loads of the rotations.
    const auto rotate_columns = [&](Index k, auto count) {
      Pack stored[decltype(count)::value];
      for (Index c = 0; c < count; ++c) stored[c] = s[k + c] * kept;
      for (Index i = 0; i < j; ++i) {
        const Rotation<true, Pack> rotation = rotations[i];
        for (Index c = 0; c < count; ++c) rotation.apply(rows[(k + c) * d + i], stored[c]);
      }
      for (Index c = 0; c < count; ++c) {
        s[k + c] = stored[c];
        rows[(k + c) * d + j] = nmadd(q, stored[c], 0.0);
      }
    };
    Index k = j + 1;
    for (; k + 1 < width; k += 2) rotate_columns(k, std::integral_constant<Index, 2>());
    if (k < width) rotate_columns(k, std::integral_constant<Index, 1>());
  }
  for (Index t = 0; t < m_; ++t) {
    const Pack* const errors = rows + (d + t) * d;
    Pack residual = residuals_[t] * kept;
    for (Index i = 0; i < d; ++i) residual = madd(w[i] * errors[i], errors[i], residual);
    residuals_[t] = residual;
  }
}

}  // namespace

void learn_side_by_side(const NarrowState* states, Block<const NarrowStep> steps, BlockIn rows,
                        BlockIn targets, bool intercept) {
  // From the end, where the short memories are, so that as few packs as possible restore often.
  for (Index last = steps.cols; last > 0; last -= Pack::kSize) {
    const Index first = std::max<Index>(0, last - Pack::kSize);
    StateLanes lanes(states + first, last - first, intercept);
    for (Index i = 0; i < rows.rows; ++i) {
      lanes.learn(rows.row(i), targets.row(i), steps.row(i) + first, i);
    }
    lanes.put_back();
  }
}

}  // namespace kforward::kernels

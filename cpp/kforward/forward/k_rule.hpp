// The rule for k. This class is the plain one, with a fixed k (the paper's -kF, and ridge if k is
// 0) or with the choice left to the hedge. Its offer does not depend on the rows, and the ridge
// learns them as they are. A row's forecast then comes free with learning it, and rows that need no
// forecast may be summed.
//
// Any other rule, as in bayes_k.hpp, may throw while it learns, and has a state of one variant.
#pragma once

#include "kforward/forward/hedge.hpp"
#include "kforward/forward/lookahead.hpp"
#include "kforward/forward/settings.hpp"

namespace kforward {

class KRule {
 public:
  explicit KRule(const KSettings& settings) : settings_(settings) {}
  KRule(const KRule&) = default;
  KRule& operator=(const KRule&) = default;
  virtual ~KRule() = default;

  // The offers as the model reports them: the k of the last batch, and the paper's k″.
  virtual Offer last() const {
    return settings_.rule == KSettings::Rule::kFixed ? settings_.value : kAnyK;
  }
  virtual Offer recomputed() const { return last(); }
  virtual Offer for_batch(const Ridge&, const Lookahead&, Team&) const { return last(); }
  // The k of each row as its own look-ahead. A plain rule is not asked.
  virtual Vector for_rows(const Ridge&, const MatrixIn&, const double* /*leverage*/, Team&) const {
    return {};
  }

  // Has the ridge learn a batch that it has predicted.
  virtual void learn(Ridge& ridge, const Prediction& prediction, const Batch& batch, Team& team) {
    ridge.learn(batch, team, prediction.lookahead.own_projection());
  }

  const KSettings& settings() const { return settings_; }
  void configure(const KSettings& settings) { settings_ = settings; }
  virtual void select_features(const Selection&) {}
  virtual void archive(Archive) {}

 private:
  KSettings settings_;
};

}  // namespace kforward

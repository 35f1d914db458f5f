// The rules for λ. This class keeps the λ that it is given, and alpha_rule.cpp has four that
// choose.
//
// Evidence: the λ that maximises the marginal likelihood of the targets, from the state alone. With
// the noise variance integrated out, and shared by the targets, that is the minimum of
//
//     n·log(Σ residual) + log det(A/λ).
//
// A factor gives both terms at once, so each trial is one factorisation: d³/3 flops at the rate of
// a matrix product, which an eigendecomposition is far from reaching. Under forgetting, n is the
// effective count of rows, and the state's inflation only adds a constant.
//
// Sized, for columns in their own units: the same, for a penalty of λ times each column's size
// (column_sizes.hpp). With more rows than columns, and too many of those to factor often, it takes
// MacKay's (1992) steps toward the minimum, of which the second usually arrives.
//
// Scatter, for a layer too wide to factor more than once: a share of the squared distance of a row
// from the mean, which is a Gaussian process's ratio of noise to signal.
//
// Known, for nodes that were fitted to the targets, which makes the evidence too hopeful: the λ
// that they ask for, in proportion to the rows' weights.
#pragma once

#include <memory>

#include "kforward/base/function_ref.hpp"
#include "kforward/ridge/ridge.hpp"

namespace kforward {

// Σ w·‖x − x̄‖² in observations, and its degrees of freedom.
struct Scatter {
  double suitable_alpha() const;  // For embeddings.
  static Scatter of(const Ridge& ridge, Team& team);

  double squares;
  double freedom;
};

class AlphaRule {
 public:
  struct Context {
    bool classifier;
    Index nodes;   // A network's come before its scaled inputs. A linear model has none.
    double share;  // Of the evidence's λ, which is meant for a head that predicts alone.
    double known;  // If it is positive, the λ that the nodes ask for, in place of the evidence's.
  };
  static std::shared_ptr<const AlphaRule> make(const AlphaSettings& given, const Context& context);

  explicit AlphaRule(const AlphaSettings& given) : given_(given) {}
  virtual ~AlphaRule() = default;

  const AlphaSettings& given() const { return given_; }
  bool chooses() const { return given_.rule != AlphaSettings::Rule::kFixed; }
  bool is_sized() const { return given_.rule == AlphaSettings::Rule::kSized; }
  // For rows of weight 1.
  virtual double first(Index /*features*/) const { return std::max(kSmallestAlpha, given_.value); }

  // Both are empty if the rows cannot tell. The second is for a rule that needs no factor. `sizes`
  // are empty unless the rule is sized.
  virtual std::optional<double> choose(const Ridge& ridge, const Vector& sizes, bool hurried,
                                       Team& team) const;
  virtual std::optional<double> choose_by_scatter(const Scatter&) const { return std::nullopt; }
  // In place of choose(), if the rule takes steps. `set` gives that very ridge another λ.
  virtual bool takes_steps(const Ridge&) const { return false; }
  virtual void step(const Ridge&, const Vector& /*sizes*/, FunctionRef<double> /*set*/,
                    Team&) const {}
  virtual bool needs_factor() const { return false; }

 private:
  AlphaSettings given_;
};

}  // namespace kforward

// The rules for λ. This class keeps the λ that it is given, and alpha_rule.cpp has two that choose.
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
// Scatter, for a layer too wide to factor more than once: a share of the squared distance of a row
// from the mean, which is a Gaussian process's ratio of noise to signal.
#pragma once

#include <memory>

#include "kforward/ridge/ridge.hpp"

namespace kforward {

// Σ w·‖x − x̄‖², and its degrees of freedom.
struct Scatter {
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
  };
  static std::shared_ptr<const AlphaRule> make(const AlphaSettings& given, const Context& context);

  explicit AlphaRule(const AlphaSettings& given) : given_(given) {}
  virtual ~AlphaRule() = default;

  const AlphaSettings& given() const { return given_; }
  bool chooses() const { return given_.rule != AlphaSettings::Rule::kFixed; }
  double first() const { return std::max(kSmallestAlpha, given_.value.value_or(1)); }

  // Both are empty if the rows cannot tell. The second is for a rule that needs no factor.
  virtual std::optional<double> choose(const Ridge& ridge, Team& team) const {
    return choose_by_scatter(Scatter::of(ridge, team));
  }
  virtual std::optional<double> choose_by_scatter(const Scatter&) const { return std::nullopt; }
  virtual bool needs_factor() const { return false; }

 private:
  AlphaSettings given_;
};

// Where a rule starts if it is not told: at the size of the first centred row that is not zero, if
// that is below 1. Raising λ later is harmless, but lowering it far is not.
std::optional<double> alpha_for_rows(const Matrix& centred, const double* weights);

// Whether λ, and not the data, decides coefficients that 20 rows a feature or more have shown to
// matter. It costs O(d²).
bool prior_decides(const Ridge& ridge, Team& team);

}  // namespace kforward

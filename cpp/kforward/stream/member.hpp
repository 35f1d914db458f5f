// One of the library's models, linear or a network of one layer, as a stream uses it: asked a row
// at a time, and taught in small blocks, which costs a third as much.
#pragma once

#include "kforward/network/model.hpp"
#include "kforward/stream/records.hpp"

namespace kforward::stream {

struct Recipe {
  double role = 0;      // See recipes.hpp.
  double width = 0;     // How many of its view's first features it takes.
  double nodes = 0;     // 0 for a linear model.
  double factor = 1;    // Of forgetting.
  double block = 1;     // The most rows that wait to be learned.
  double alpha = 0;     // 0 to follow the evidence.
  double relevant = 0;  // The rows from which its nodes are drawn by relevance; 0 for random nodes.
  double seed = 0;

  bool is_valid(Index widest) const;

  template <class Visit>
  void each(const Visit& visit) {
    visit(role, width, nodes, factor, block, alpha, relevant, seed);
  }
};

class Member {
 public:
  // `layer` is a network's random weights, with the biases as a last row. A regressor has 0
  // classes.
  Member(const Recipe& recipe, Matrix layer, Index classes);

  // Weights under which a node's argument has a deviation near 1, if the features' variances add up
  // to `energy`.
  static Matrix draw_layer(const Recipe& recipe, double energy);

  // Writes one score for each class, or the forecast.
  void predict(const Vector& features, double* scores, Team& team) const;
  void learn(const Vector& features, double label, double weight, Team& team);
  void add_classes(Index classes);

  void archive(Archive archive);

 private:
  Model new_model() const;
  void learn_waiting(Team& team);

  Recipe recipe_;
  Index width_;
  Index classes_;
  Matrix layer_;
  Model model_;
  std::vector<double> rows_, labels_, weights_;  // Waiting.

  mutable Matrix coefficients_;  // A row for each score; empty while out of date.
  mutable Vector intercepts_;
  mutable Scratch scratch_;
};

}  // namespace kforward::stream

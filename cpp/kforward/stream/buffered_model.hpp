// One of the library's models, linear or a network of one layer, as a stream uses it: asked a row
// at a time, and updated in small blocks, which costs a third as much.
#pragma once

#include "kforward/network/model.hpp"
#include "kforward/stream/recipes.hpp"

namespace kforward::stream {

class BufferedModel {
 public:
  // The features' variances add up to about `total_variance`. A regressor has 0 classes.
  BufferedModel(const Recipe& recipe, double total_variance, Index classes);

  // Writes one score for each class, or the forecast.
  void predict(const Vector& features, double* scores, Team& team) const;
  void learn(const Vector& features, double label, double weight, Team& team);
  void add_classes(Index classes);

  void archive(Archive archive);

 private:
  Model new_model() const;
  void learn_buffer(Team& team);

  Recipe recipe_;
  Index classes_;
  Matrix layer_;  // A network's random weights, with the biases as a last row.
  Model model_;
  std::vector<double> rows_, labels_, weights_;  // The buffer.

  mutable Matrix coefficients_;  // A row for each score; empty while out of date.
  mutable Matrix intercepts_;
  mutable Scratch scratch_;
};

}  // namespace kforward::stream

// What turns rows into the features of each head. This class is the map of a linear model, whose
// one head takes the rows as they are. A new kind of node is a subclass, and a line in make().
//
// Copies of a model share their map, which they only read. A change is made to a clone.
#pragma once

#include <memory>

#include "kforward/base/function_ref.hpp"
#include "kforward/features/settings.hpp"
#include "kforward/online/call.hpp"
#include "kforward/ridge/byte_sums.hpp"
#include "kforward/stats/scaling.hpp"

namespace kforward {

class FeatureMap {
 public:
  // A head's features are [nodes, inputs].
  struct Shape {
    Index nodes;
    Index inputs;
    std::shared_ptr<const ByteScale> bytes = nullptr;  // Of the nodes, if they are bytes.
    double alpha_share = 1;                            // Of the λ that the evidence would choose.
    double alpha = 0;  // If it is positive, the λ that suits these nodes, for rows of weight 1.

    Index width() const { return nodes + inputs; }
  };
  // Memory that a caller lends, and keeps for the next call.
  struct Workspace {
    Scratch features[2], inputs;
    ByteMatrix bytes[2];
  };
  // Rows of positive weight: a draw from all those of a fit, or the first of a stream.
  struct Sample {
    enum Kind { kWhole, kEarly, kLast };  // The last ends a stream's warm-up.

    const Batch& batch;
    Kind kind;
  };
  // Each call takes one short step toward the fitted map, and the last one returns it.
  using Fitting = std::function<std::shared_ptr<const FeatureMap>(Team&)>;
  // Each is called for every head in turn. Its features are valid until it returns.
  using Visit = FunctionRef<Index, const MatrixIn&>;
  using VisitBytes = FunctionRef<Index, const BytesIn& /*nodes*/, const MatrixIn& /*inputs*/>;

  static std::unique_ptr<FeatureMap> make(const FeatureSettings& settings, FeatureArrays arrays,
                                          Index inputs, bool classifier);

  explicit FeatureMap(Index inputs) : inputs_(inputs) {}
  FeatureMap(const FeatureMap&) = default;
  virtual ~FeatureMap() = default;
  virtual std::unique_ptr<FeatureMap> clone() const { return std::make_unique<FeatureMap>(*this); }

  Index inputs() const { return inputs_; }
  virtual Index heads() const { return 1; }
  virtual Shape shape(Index /*head*/) const { return {0, inputs_}; }
  virtual Index most_nodes() const { return shape(0).nodes; }  // Of any head, after any fit.
  // Whether the heads are of different kinds, and so count by their errors and not alike.
  virtual bool weighs_heads() const { return false; }

  virtual void transform(const MatrixIn& rows, Workspace&, Team&, Visit visit) const {
    visit(0, rows);
  }
  // For nodes that are bytes: whether these rows may be summed as such, and their features for
  // that.
  virtual bool suits_bytes(const MatrixIn& /*rows*/) const { return false; }
  virtual void transform_to_bytes(const MatrixIn&, Workspace&, Team&, VisitBytes) const {}

  // The first rows of a stream that it learns from. While they arrive it is fitted again and again,
  // to those so far, which may change the heads' widths.
  virtual Index warmup_rows() const { return 0; }
  // The most rows that a fit draws for it, and the fewest that make it final there.
  virtual Index sample_rows() const { return warmup_rows(); }
  virtual Index fewest_final_rows() const { return warmup_rows(); }
  // Only a map that has a warm-up is asked. Neither it nor the sample need outlive the call.
  virtual Fitting fitting(const Sample&) const { return nullptr; }
  // If it learns from them, the heads' errors on its sample are too hopeful, but for the rows at
  // these places.
  virtual bool learns_from_targets() const { return false; }
  virtual Selection unseen_rows(Index /*sample*/) const { return {}; }
  // Once it is final: whether it holds one of these rows or a cell of one, and how many of the
  // first inputs have their scale from the sample.
  virtual bool keeps_any_of(const MatrixIn& /*rows*/, Team&) const { return false; }
  virtual Index estimated_inputs() const { return 0; }

  // Appends inputs, or drops a linear model's. Rows in which the new ones are 0 keep their nodes.
  virtual void add_inputs(Index count) { inputs_ += count; }

  // The arrays that define it, by name. It is empty if the map has none of that name.
  virtual Description describe(const std::string& /*name*/) const { return {}; }
  // What it has learned. The caller saves the arrays that it was made from.
  virtual void archive(Archive) {}
  // The same for a model that only predicts, which may hold no row.
  virtual void archive_exported(Archive all) { archive(all); }
  // The part of that which a sample has fixed, for a map of the same settings to take over.
  virtual void archive_fitted(Archive all) { archive(all); }

 protected:
  static Scaling given_scale(const FeatureArrays& arrays, Index inputs);
  static bool are_near_scale(const MatrixIn& rows, const Selection& columns, const Scaling& scale);
  // transform(), by way of transform_to_bytes().
  void expand_bytes(const MatrixIn& rows, Workspace& work, Team& team, Visit visit) const;

 private:
  Index inputs_;
};

}  // namespace kforward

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

namespace kforward {

class FeatureMap {
 public:
  // A head's features are [nodes, inputs].
  struct Shape {
    Index nodes;
    Index inputs;
    std::shared_ptr<const ByteScale> bytes = nullptr;  // Of the nodes, if they are bytes.
    double alpha_share = 1;                            // Of the λ that the evidence would choose.

    Index width() const { return nodes + inputs; }
  };
  // Memory that a caller lends, and keeps for the next call.
  struct Workspace {
    Scratch features[2], inputs;
    ByteMatrix bytes[2];
  };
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
  // Whether the heads are of different kinds, and so count by their errors and not alike.
  virtual bool weighs_heads() const { return false; }

  virtual void transform(const MatrixIn& rows, Workspace&, Team&, Visit visit) const {
    visit(0, rows);
  }
  // For nodes that are bytes: whether these rows may be summed as such, and their features for
  // that.
  virtual bool suits_bytes(const MatrixIn& /*rows*/) const { return false; }
  virtual void transform_to_bytes(const MatrixIn&, Workspace&, Team&, VisitBytes) const {}

  // The rows that it learns from. While they arrive it is fitted again and again, to those so far:
  // with no outliers, and with positive weights.
  virtual Index warmup_rows() const { return 0; }
  virtual void fit(const Batch& /*sample*/, Team&) {}
  // Once it is final: whether it holds one of these rows or a cell of one, and how many of the
  // first inputs have their scale from the sample.
  virtual bool keeps_any_of(const MatrixIn& /*rows*/, Team&) const { return false; }
  virtual Index estimated_inputs() const { return 0; }
  // Takes what a map of the same settings has learned.
  virtual void adopt(const FeatureMap&) {}

  // Appends inputs, or drops a linear model's. Rows in which the new ones are 0 keep their nodes.
  virtual void add_inputs(Index count) { inputs_ += count; }

  // The arrays that define it, by name. It is empty if the map has none of that name.
  virtual Description describe(const std::string& /*name*/) const { return {}; }
  // What it has learned. The caller saves the arrays that it was made from.
  virtual void archive(Archive) {}

 private:
  Index inputs_;
};

}  // namespace kforward

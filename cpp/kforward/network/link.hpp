// What turns the heads' scores into a model's answers. This class is a regressor's link, which
// leaves their mean as it is. link.cpp has a classifier's two: the paper's mean of softmaxes (71),
// and the mean score, perhaps decoded, with calibrated probabilities. It also has that of tags.
#pragma once

#include "kforward/forward/calibration.hpp"
#include "kforward/network/head_weights.hpp"
#include "kforward/network/settings.hpp"

namespace kforward {

// A class can be predicted from the batch after its first row on.
struct SeenClasses {
  Index first_row(Index label) const;
  void hide_unseen(MatrixMap scores) const;  // Their scores become −∞.
  // The best class of each row, or −1 while there is none.
  void write_labels(MatrixMap scores, std::int64_t* labels) const;

  const RowVector& counts;      // Before the rows in hand.
  const Batch* rows = nullptr;  // Those, if they are being learned.
  Index batch_size = 1;
};

// What a link has worked out from the heads.
struct Readout {
  std::shared_ptr<const Decoder> decoder;
  std::optional<double> sharpness;  // Only where probabilities are wanted.
};

class Link {
 public:
  struct Cache {
    void reset() {
      readout = {};
      predictors.clear();
      familiarities.reset();
    }

    std::vector<LinearPredictor> predictors;  // Plain ridge's, for each head.
    Readout readout;
    std::optional<Matrix> familiarities;
    Uncopied<SimulatedSharpness> simulation;
  };

  static std::shared_ptr<const Link> make(const ModelSettings& settings);
  virtual ~Link() = default;

  // Whether its labels depend on the heads' state, and so must be read out again for each batch.
  virtual bool reads_heads() const { return false; }
  virtual bool is_calibrated() const { return false; }
  virtual Readout read_out(const Heads&, const ClassSizes&, bool /*probabilities*/,
                           const KeptScores&, Cache&, Team&) const {
    return {};
  }

  // In place: on each head's scores, and then on their weighted mean. `labels` may be null.
  virtual void apply_to_head(MatrixMap, const SeenClasses&) const {}
  virtual void apply_to_mean(MatrixMap, const SeenClasses&, const Readout&,
                             std::int64_t* /*labels*/, Team&) const {}
};

}  // namespace kforward

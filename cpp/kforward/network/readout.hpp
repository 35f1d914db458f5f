// What turns a classifier's mean scores into its answers. It is a cache, made from the heads when
// someone asks.
#pragma once

#include "kforward/forward/calibration.hpp"

namespace kforward {

class Readout {
 public:
  // Call whenever the heads change.
  void expire() {
    decoder_.reset();
    sharpness_.reset();
  }

  const CosineDecoder& decoder(const std::vector<Head>& heads, const RowVector& factors,
                               Team& team) {
    if (!decoder_) decoder_.emplace(heads, factors, team);
    return *decoder_;
  }

  double sharpness(const std::vector<Head>& heads, const RowVector& factors,
                   const CosineDecoder* decoder, Team& team) {
    if (!sharpness_) sharpness_ = calibrator_.sharpness(heads, factors, decoder, team);
    return *sharpness_;
  }

 private:
  std::optional<CosineDecoder> decoder_;
  std::optional<double> sharpness_;
  Calibrator calibrator_;
};

}  // namespace kforward

// How a triangular factor lies in memory: in strips of kStrip columns, each of them row-major and
// as tall as its part of the upper triangle. The targets' columns follow, in strips of full height.
// A strip is thus already laid out as a matrix product wants its operand.
#pragma once

#include <algorithm>

#include "kforward/kernels/block.hpp"

namespace kforward::kernels {

constexpr Index kStrip = 32;
// Heights are padded to this many rows, with pivots of 1. It is the height of a tile.
constexpr Index kPivots = 4;
// Widths are padded with zeros to the widest vector, so that all processors have one layout.
constexpr Index kPadding = 8;

constexpr Index strip_count(Index columns) { return (columns + kStrip - 1) / kStrip; }
constexpr Index strip_columns(Index strip, Index columns) {
  return std::min(kStrip, columns - strip * kStrip);
}

// A view. linalg/strip_matrix.hpp owns the memory.
struct Strips {
  static constexpr Index triangle_offset(Index strip) {
    return kStrip * kStrip * strip * (strip + 1) / 2;
  }
  Index height() const { return round_up(features, kPivots); }

  // Both include the padding.
  BlockOut feature_strip(Index strip) const {
    const Index width = round_up(strip_columns(strip, features), kPadding);
    return {triangle + triangle_offset(strip), std::min(height(), (strip + 1) * kStrip), width,
            width};
  }
  BlockOut target_strip(Index strip) const {
    const Index width = round_up(strip_columns(strip, targets), kPadding);
    return {rectangle + strip * kStrip * height(), height(), width, width};
  }

  // The features' strips and then the targets', under one numbering.
  Index count() const { return strip_count(features) + strip_count(targets); }
  BlockOut operator[](Index strip) const {
    const Index target = strip - strip_count(features);
    return target < 0 ? feature_strip(strip) : target_strip(target);
  }

  double& entry(Index row, Index column) const {
    return feature_strip(column / kStrip)(row, column % kStrip);
  }

  Index features;
  Index targets;
  double* triangle;
  double* rectangle;
  double* residuals;  // A sum of squares for each target.
};

}  // namespace kforward::kernels

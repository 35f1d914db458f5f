#include "kforward/network/kept_rows.hpp"

#include <algorithm>

#include "kforward/kernels/elementwise.hpp"
#include "kforward/linalg/random.hpp"

namespace kforward {
namespace {

constexpr double kMostKept = 1024;

}  // namespace

// Zeros add nothing, so an input that comes later changes no hash.
bool KeptRows::is_chosen(const std::vector<std::int8_t>& direction) const {
  std::uint64_t sum = 0, factor = 1;
  for (const std::int8_t value : direction)
    sum += (factor *= 0x9e3779b97f4a7c15) * static_cast<std::uint64_t>(std::int64_t{value});
  return Random(sum).next() >> 1 >> (63 - zeros_) == 0;
}

void KeptRows::thin(double all_rows) {
  const Index before = zeros_;
  while (zeros_ < 62 && all_rows > std::ldexp(kMostKept, static_cast<int>(zeros_))) ++zeros_;
  for (auto at = rows_.begin(); zeros_ > before && at != rows_.end();)
    at = is_chosen(at->first.first) ? std::next(at) : rows_.erase(at);
}

void KeptRows::count(const Batch& rows, double sign, double all_rows) {
  thin(all_rows);
  const Index d = rows.rows.cols();
  Key key{std::vector<std::int8_t>(static_cast<std::size_t>(d)), 0};
  for (const Index i : rows.weighted()) {
    const double *const row = kernels::block_of(rows.rows).row(i),
                        *const targets = kernels::block_of(rows.targets).row(i);
    const double largest = std::max(kernels::largest_size(row, d), 1e-300);
    for (Index j = 0; j < d; ++j) {  // Not at a half, where whole numbers could tie.
      key.first.data()[j] =
          static_cast<std::int8_t>(static_cast<int>(row[j] / largest * 127 + 128.4999) - 128);
    }
    key.second = std::max_element(targets, targets + rows.targets.cols()) - targets;
    if (!is_chosen(key.first)) continue;
    Tally& own = rows_[key];
    own += {sign * rows.weights[i], static_cast<Index>(sign)};
    if (own.copies <= 0 || own.weight <= 0) rows_.erase(key);
  }
}

void KeptRows::merge(const KeptRows& other, double all_rows) {
  for (const auto& [key, tally] : other.rows_) rows_[key] += tally;
  const Index most = std::max(std::exchange(zeros_, 0), other.zeros_);
  thin(std::max(all_rows, std::ldexp(kMostKept, static_cast<int>(most))));
}

void KeptRows::join_classes(Index from, Index to) {
  for (const auto& [key, tally] : std::exchange(rows_, {}))
    rows_[{key.first, key.second == from ? to : key.second}] += tally;
}

void KeptRows::select_targets(const Selection& selection) {
  std::map<Key, Tally> kept;
  for (const auto& [key, tally] : rows_) {
    const auto place = std::find(selection.begin(), selection.end(), key.second);
    if (place != selection.end()) kept[{key.first, place - selection.begin()}] = tally;
  }
  rows_ = std::move(kept);
}

void KeptRows::add_inputs(Index count) {
  std::map<Key, Tally> wider;
  for (const auto& [key, tally] : rows_) {
    Key own = key;
    own.first.resize(own.first.size() + static_cast<std::size_t>(count));
    wider[own] = tally;
  }
  rows_ = std::move(wider);
}

KeptRows::Sample KeptRows::sample(Index inputs) const {
  Sample found{Matrix(static_cast<Index>(rows_.size()), inputs), {}, {}, {}};
  double* to = found.rows.data();
  for (const auto& [key, tally] : rows_) {
    to = std::copy(key.first.begin(), key.first.end(), to);
    found.labels.push_back(key.second);
    found.weights.push_back(tally.weight);
    found.copies.push_back(tally.copies);
  }
  return found;
}

void KeptRows::archive(Archive archive, Index inputs, Index targets) {
  Matrix tallies(static_cast<Index>(rows_.size()), 3);  // The class, the weight and the copies.
  std::vector<std::int8_t> directions;
  double* to = tallies.data();
  for (const auto& [key, tally] : rows_) {
    directions.insert(directions.end(), key.first.begin(), key.first.end());
    for (const double value :
         {static_cast<double>(key.second), tally.weight, static_cast<double>(tally.copies)})
      *to++ = value;
  }
  archive.count("zeros", zeros_, 62);
  archive.rows("tallies", tallies);
  archive.require(tallies.rows() <= 1 << 16, "tallies", "has the wrong shape");
  directions.resize(static_cast<std::size_t>(tallies.rows() * inputs));
  archive_bytes(archive, "directions", directions);
  for (Index i = 0; archive.loading() && i < tallies.rows(); ++i) {
    archive.require(Archive::is_count(tallies(i, 0), targets - 1) && tallies(i, 1) > 0 &&
                        tallies(i, 2) > 0 && Archive::is_count(tallies(i, 2)),
                    "tallies");
    const auto first = directions.begin() + i * inputs;
    rows_[{{first, first + inputs}, static_cast<Index>(tallies(i, 0))}] = {
        tallies(i, 1), static_cast<Index>(tallies(i, 2))};
  }
}

}  // namespace kforward

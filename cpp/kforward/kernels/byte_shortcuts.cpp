#include "kforward/kernels/byte_shortcuts.hpp"

#include <algorithm>
#include <array>
#include <numeric>

namespace kforward::kernels {
namespace {

constexpr int kStepBytes = 4 * kTileColumns;

const std::uint8_t* bytes_of(const Word* right, Index steps, Index column, Index step) {
  return reinterpret_cast<const std::uint8_t*>(right + column * steps + step * kTileColumns);
}

// For the two steps of each pair, and each of the four places in a word: the columns whose entry
// wraps if added to the largest at that place in the other step. They are at 8·pair + 4·step +
// place.
std::vector<std::vector<Index>> suspects(const Word* right, Index steps, Index width) {
  const auto pairs = static_cast<std::size_t>(steps / kStepsToAPair);
  const auto visit = [&](const auto& take) {
    for (Index column = 0; column < width; column += kTileColumns) {
      const auto count =
          static_cast<std::size_t>(std::min<Index>(kStepBytes, 4 * (width - column)));
      for (std::size_t k = 0; k < 2 * pairs; ++k)
        take(k, bytes_of(right, steps, column, static_cast<Index>(k / 2 * kStepsToAPair + k % 2)),
             count, column);
    }
  };
  std::vector<std::array<std::uint8_t, kStepBytes>> most(2 * pairs);
  visit([&](std::size_t k, const std::uint8_t* own, std::size_t count, Index) {
    std::uint8_t* __restrict const to = most[k].data();
    for (std::size_t at = 0; at < count; ++at) to[at] = std::max(to[at], own[at]);
  });
  for (auto& step : most) {  // Every word becomes the largest of all.
    for (std::size_t at = 4; at < step.size(); ++at) step[at] = std::max(step[at], step[at - 4]);
    for (std::size_t at = step.size() - 4; at-- > 0;) step[at] = step[at + 4];
  }
  std::vector<std::vector<Index>> found(8 * pairs);
  visit([&](std::size_t k, const std::uint8_t* own, std::size_t count, Index column) {
    const std::uint8_t* const other = most[k ^ 1].data();
    const auto wraps = [&](std::size_t at) {
      return own[at] > static_cast<std::uint8_t>(~other[at]);
    };
    std::uint8_t any = 0;
    for (std::size_t at = 0; at < kStepBytes; ++at) any |= wraps(at);
    for (std::size_t at = 0; any && at < count; ++at) {
      if (wraps(at)) found[4 * k + at % 4].push_back(column + static_cast<Index>(at / 4));
    }
  });
  return found;
}

}  // namespace

bool are_mostly_small(ByteBlock values) {
  if (std::min(values.rows, values.cols) < 256) return false;  // Padding is not small.
  constexpr Index kSample = 8;
  Index squares = 0;
  for (Index k = 0; k < kSample; ++k) {
    const std::int8_t* const row = values.row(k * values.rows / kSample);
    for (Index j = 0; j < values.cols; ++j) squares += (row[j] + 128) * (row[j] + 128);
  }
  return squares < 600 * kSample * values.cols;
}

// The kernel takes the first bracket as unsigned, and the second, less 128, as signed.
bool Shortcut::find_wraps(const Word* right, Index steps, Index width) {
  // In checks of two suspects, so much work would take half of the gain. A wrap costs a hundred.
  Index allowed = steps * width * width / 3000;
  const std::vector<std::vector<Index>> columns = suspects(right, steps, width);
  for (Index at = 0; at < steps / kStepsToAPair * 4; ++at) {
    const Index pair = at / 4, place = at % 4;
    const auto entry = [&](Index step, Index j) -> Word {
      const Index within = j % kTileColumns;
      return bytes_of(right, steps, j - within, pair * kStepsToAPair + step)[4 * within + place];
    };
    const std::vector<Index>* const own = columns.data() + 8 * pair + place;
    for (const Index x : own[0]) {
      if ((allowed -= static_cast<Index>(own[4].size())) < 0) return false;
      for (const Index y : own[4]) {
        if (entry(0, x) + entry(1, y) < 256) continue;
        allowed -= 100;
        const Word other = entry(1, x) + entry(0, y);
        corrections_.push_back({place_of(y, x), 256 * (other - 128)});
        corrections_.push_back({place_of(x, y), 256 * (other % 256)});
      }
    }
  }
  std::sort(corrections_.begin(), corrections_.end());
  return true;
}

std::optional<Shortcut> Shortcut::by_pairs(const Word* right, Index steps, Index width, Word* left,
                                           Index height, Word* excess) {
  if (width < 1024 || steps < 16) return std::nullopt;  // These passes would take the gain.
  Shortcut made(width);
  if (!made.find_wraps(right, steps, width)) return std::nullopt;
  for (Index column = 0; column < width; column += kTileColumns) {
    Word products[kStepBytes] = {}, seconds[kStepBytes] = {};
    for (Index step = 0; step + kStepsToAPair <= steps; step += kStepsToAPair) {
      const std::uint8_t* const pair = bytes_of(right, steps, column, step);
      for (int at = 0; at < kStepBytes; ++at) {
        products[at] += static_cast<std::uint16_t>(pair[at] * pair[at + kStepBytes]);
        seconds[at] += pair[at + kStepBytes];
      }
    }
    for (Index j = 0; j < kTileColumns; ++j) {
      const Word product = std::accumulate(products + 4 * j, products + 4 * j + 4, Word{0});
      const Word raise = 128 * std::accumulate(seconds + 4 * j, seconds + 4 * j + 4, Word{0});
      made.column_excess_.push_back(product + raise);
      if (column + j < height) excess[column + j] += product - raise;
    }
  }
  for (Index row = 0; row < height; row += kTileRows) {
    for (Index step = 0; step + kStepsToAPair <= steps; step += kStepsToAPair) {
      Word* const second = left + row * steps + (step + 1) * kTileRows;
      for (int i = 0; i < kTileRows; ++i) second[i] ^= kRaise;
    }
  }
  return made;
}

Shortcut Shortcut::by_raising(Index steps, Word* left, Index height, const Word* excess) {
  Shortcut made(height);
  made.column_excess_.resize(static_cast<std::size_t>(made.side_));
  for (Index j = 0; j < height; ++j)
    made.column_excess_.data()[j] = excess[j] + static_cast<Word>(128 * 128 * 4 * steps);
  for (Index at = 0; at < steps * height; ++at) left[at] ^= kRaise;
  return made;
}

void Shortcut::correct(Index first, Index last, Index strip, Word* sums) const {
  Word excess[kTileColumns];
  std::copy_n(column_excess_.data() + strip * kTileColumns, kTileColumns, excess);
  for (Index i = 0; i < last - first; ++i) {
    for (int j = 0; j < kTileColumns; ++j) sums[i * kTileColumns + j] -= excess[j];
  }
  const Index start = place_of(first, strip * kTileColumns);
  const Index end = place_of(last, strip * kTileColumns);
  for (auto at = std::lower_bound(corrections_.begin(), corrections_.end(), Correction{start, 0});
       at != corrections_.end() && at->place < end; ++at) {
    sums[at->place - start] += at->amount;
  }
}

}  // namespace kforward::kernels

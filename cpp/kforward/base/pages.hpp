// Large arrays. Touching one for the first time costs a fault for each page, which can take longer
// than the arithmetic on it. So they ask for huge pages, as NumPy's do.
#pragma once

#include <cstddef>

namespace kforward {

void ask_for_huge_pages(void* start, std::size_t bytes);

// An Eigen array of this size, whose entries are not set.
template <class Array, class... Sizes>
Array large(Sizes... sizes) {
  Array made(sizes...);
  ask_for_huge_pages(made.data(), static_cast<std::size_t>(made.size()) * sizeof *made.data());
  return made;
}

template <class Array, class... Sizes>
Array large_zeros(Sizes... sizes) {
  Array made = large<Array>(sizes...);
  made.setZero();
  return made;
}

}  // namespace kforward

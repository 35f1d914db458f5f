// A learner as Python holds it, and long calls without the GIL.
#pragma once

#include <chrono>
#include <cstdint>

#include "bindings/arrays.hpp"
#include "bindings/gil.hpp"
#include "kforward/online/online.hpp"

namespace kforward::bindings {

// Marks an object as in use. The GIL guards the flag. Python's own lock makes other threads wait,
// so this catches only a signal handler that calls back into the same model.
class Claim {
 public:
  explicit Claim(bool& busy) : busy_(busy) {
    if (busy) throw std::runtime_error("The model is in the middle of another call.");
    busy = true;
  }
  Claim(const Claim&) = delete;
  Claim& operator=(const Claim&) = delete;
  ~Claim() { busy_ = false; }

 private:
  bool& busy_;
};

struct Runner {
  // Runs work(call) without the GIL. Its poll throws if a signal handler has raised, as the one for
  // Ctrl-C does.
  template <class Work>
  auto run(const Work& work) {
    using Clock = std::chrono::steady_clock;
    const Claim claim(busy);
    const WithoutGil release;
    Clock::time_point last = Clock::now();
    const auto poll = [&last] {
      if (Clock::now() - last < std::chrono::milliseconds(50)) return;
      with_gil([] {
        if (PyErr_CheckSignals() != 0) throw py::error_already_set();
      });
      last = Clock::now();
    };
    Team team(threads, poll);
    return work(Call{team});
  }

  int threads = 1;
  bool busy = false;
};

template <class State>
py::dict save_state(State& own) {
  Archive::Fields fields;
  own.archive(Archive(fields, Archive::Mode::kSave));
  py::dict state;
  for (auto& [name, value] : fields) state[py::str(name)] = py::cast(std::move(value));
  return state;
}

template <class State>
void load_state(State& own, Archive::Fields& fields) {
  const Archive archive(fields, Archive::Mode::kLoad);
  own.archive(archive);
  archive.require_all_read();
}

struct Handle : Runner {
  explicit Handle(Online initial) : learner(std::move(initial)) {}

  // For short work that holds the GIL.
  Online& idle() {
    const Claim claim(busy);
    return learner;
  }

  Online learner;
  bool quick = true;                // False while the single-row functions are out of date.
  std::uint64_t latest_ticket = 0;  // See quick_rows.cpp.
  py::tuple names;  // The keys of a row that is a dict: distinct, and one for each feature.
  Scratch row, target;
};

}  // namespace kforward::bindings

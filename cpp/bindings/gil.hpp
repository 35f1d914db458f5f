// Leaving and retaking the GIL.
//
// Before Python 3.14, a daemon thread that asks for the GIL while the interpreter exits is ended by
// unwinding its stack, which would abort the process at the first destructor. Such a thread sleeps
// instead, until the process ends, as later Pythons have it do.
#pragma once

#include <pybind11/pybind11.h>

#include <chrono>
#include <optional>
#include <thread>

namespace kforward::bindings {

template <class Work>
void sleep_if_ended(const Work& work) {
  try {
    work();
  } catch (const std::exception&) {
    throw;
  } catch (...) {
    for (;;) std::this_thread::sleep_for(std::chrono::hours(1));
  }
}

class WithoutGil {
 public:
  WithoutGil() : thread_(PyEval_SaveThread()) {}
  WithoutGil(const WithoutGil&) = delete;
  WithoutGil& operator=(const WithoutGil&) = delete;
  ~WithoutGil() {
    sleep_if_ended([this] { PyEval_RestoreThread(thread_); });
  }

 private:
  PyThreadState* thread_;
};

template <class Work>
void with_gil(const Work& work) {
  std::optional<pybind11::gil_scoped_acquire> gil;
  sleep_if_ended([&] {
    gil.emplace();
    work();
  });
}

}  // namespace kforward::bindings

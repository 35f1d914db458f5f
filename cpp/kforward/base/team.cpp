#include "kforward/base/team.hpp"

#include <algorithm>
#include <system_error>
#include <utility>

namespace kforward {

void Team::share(Index count, const std::function<void(Index)>& task) {
  while (static_cast<Index>(workers_.size()) + 1 < std::min<Index>(size_, count)) {
    try {
      workers_.emplace_back([this, job = job_.load()] { serve(job); });
    } catch (const std::system_error&) {
      size_ = static_cast<int>(workers_.size()) + 1;  // The system has no more threads to give.
    }
  }
  const bool polling = polls_;
  const Hold hold(*this);  // Tasks may run jobs of their own, on any thread.
  sharing_ = true;
  task_ = &task;
  count_ = count;
  next_task_ = 0;
  working_ = workers_.size();
  ++job_;
  take_tasks(polling);
  wait_until([this] { return working_ == 0; });
  sharing_ = false;
  if (failed_.exchange(false)) std::rethrow_exception(std::exchange(failure_, nullptr));
}

void Team::serve(long job) {
  for (;; ++job) {
    wait_until([&] { return job_ != job || dismissed_; });
    if (dismissed_) return;
    take_tasks(false);
    --working_;
  }
}

// A task that has been taken always runs, since a later one may be waiting for it.
void Team::take_tasks(bool polling) {
  for (Index i = next_task_++; i < count_; i = next_task_++) {
    try {
      (*task_)(i);
      if (polling && !failed_) poll_();
    } catch (...) {
      if (!failed_.exchange(true)) failure_ = std::current_exception();
      next_task_ = count_;
    }
  }
}

void Team::dismiss() {
  dismissed_ = true;
  for (std::thread& worker : workers_) worker.join();
}

}  // namespace kforward

// The threads of one call, and the moments at which it may be interrupted.
#pragma once

#include <atomic>
#include <exception>
#include <functional>
#include <thread>
#include <utility>
#include <vector>

#include "kforward/base/numbers.hpp"

namespace kforward {

// Workers start with the first parallel job and end with the team. None outlives a call, so a
// forked child inherits no half-dead pool.
//
// Callers cut work into the same tasks whatever the size of the team, which makes results
// identical for any number of threads.
class Team {
 public:
  // While one lives, the call cannot be interrupted. It is for short work that changes a state in
  // place. All other work must leave its owner whole if run() throws.
  class Hold {
   public:
    explicit Hold(Team& team, bool holds = true)
        : team_(team), before_(std::exchange(team.polls_, team.polls_ && !holds)) {}
    Hold(const Hold&) = delete;
    Hold& operator=(const Hold&) = delete;
    ~Hold() { team_.polls_ = before_; }

   private:
    Team& team_;
    bool before_;
  };

  // About half a second of work.
  static constexpr double kLongestHold = 2e10;

  // `poll` runs on the calling thread, and may throw to end the call.
  explicit Team(int size = 1, std::function<void()> poll = nullptr)
      : size_(size), poll_(std::move(poll)), polls_(poll_) {}
  Team(const Team&) = delete;
  Team& operator=(const Team&) = delete;
  ~Team() {
    if (!workers_.empty()) dismiss();
  }

  void poll() {
    if (polls_) poll_();
  }

  // Runs task(0) ... task(count - 1). Tasks start in that order, so one may wait for an earlier
  // one. `flops` estimates the whole job: small jobs stay on the calling thread.
  template <class Task>
  void run(Index count, double flops, const Task& task) {
    if (size_ > 1 && count > 1 && flops >= kFlopsWorthSharing && !sharing_) {
      share(count, std::cref(task));
    } else {
      for (Index i = 0; i < count; ++i) {
        if (polls_) count_work(flops / static_cast<double>(count));
        task(i);
      }
    }
  }

 private:
  // About 40 microseconds of work, the cost of starting a thread.
  static constexpr double kFlopsWorthSharing = 3e6;

  void count_work(double flops) {
    if ((unpolled_ += flops) < kFlopsWorthSharing) return;
    unpolled_ = 0;
    poll();
  }
  void share(Index count, const std::function<void(Index)>& task);
  void serve(long job);
  void take_tasks(bool polling);
  void dismiss();

  int size_;
  std::function<void()> poll_;
  bool polls_;
  double unpolled_ = 0;
  bool sharing_ = false;
  std::vector<std::thread> workers_;
  const std::function<void(Index)>* task_ = nullptr;
  Index count_ = 0;
  std::exception_ptr failure_;
  std::atomic<bool> failed_{false};
  std::atomic<bool> dismissed_{false};
  std::atomic<long> job_{0};
  std::atomic<Index> next_task_{0};
  std::atomic<std::size_t> working_{0};
};

// Waits are short, so they yield at first and sleep only when they turn out long.
template <class Condition>
void wait_until(const Condition& holds) {
  for (int tries = 0; !holds(); ++tries) {
    if (tries < 4000) {
      std::this_thread::yield();
    } else {
      std::this_thread::sleep_for(std::chrono::microseconds(50));
    }
  }
}

}  // namespace kforward

// Lets the caller cancel work that runs on other threads.
#pragma once

#include <atomic>
#include <stdexcept>

namespace bmakit {

class CancellationToken {
 public:
  void cancel() { is_cancelled_.store(true, std::memory_order_relaxed); }

  void throw_if_cancelled() const {
    if (is_cancelled_.load(std::memory_order_relaxed))
      throw std::runtime_error("the computation was cancelled");
  }

 private:
  alignas(64) std::atomic<bool> is_cancelled_{false};
};

}  // namespace bmakit

// A fiber (a user-space thread with its own stack) that AddressSanitizer can track.
#pragma once

#include <sanitizer/asan_interface.h>

#include <boost/context/detail/fcontext.hpp>
#include <boost/context/protected_fixedsize_stack.hpp>
#include <cstddef>

namespace learnsim::simt {

namespace raw = boost::context::detail;

// boost::context::fiber does not report its stack switches to the sanitizer, and unwinds a fiber
// that is destroyed while suspended, so this class uses the underlying fcontext API.
class Fiber {
 public:
  // Until restart() is called, it represents the execution context that calls its switch_to().
  Fiber() = default;
  Fiber(const Fiber&) = delete;
  Fiber& operator=(const Fiber&) = delete;
  ~Fiber() {
    if (stack_.sp != nullptr) StackAllocator(kStackBytes).deallocate(stack_);
  }

  // Discards the fiber's current state. `body` must end with a switch_to() that has `is_final` set.
  void restart(void (*body)(), std::size_t fiber_index) {
    if (stack_.sp == nullptr) stack_ = StackAllocator(kStackBytes).allocate();
    char* const top = static_cast<char*>(stack_.sp);
    if (context_ != nullptr) {
      ASAN_UNPOISON_MEMORY_REGION(context_, top - static_cast<char*>(context_));
    }
    bottom_ = top - stack_.size;
    size_ = stack_.size;
    body_ = body;
    // Offset each stack, so that the tops of the stacks do not compete for the same cache sets.
    const std::size_t stagger = fiber_index % 32 * 384;
    context_ = raw::make_fcontext(top - stagger, size_ - stagger, enter);
  }

  void switch_to(Fiber& next, [[maybe_unused]] bool is_final = false) {
    entering_ = &next;
#ifdef __SANITIZE_ADDRESS__
    __sanitizer_start_switch_fiber(is_final ? nullptr : &fake_stack_, next.bottom_, next.size_);
#endif
    finish_switch(raw::jump_fcontext(next.context_, this));
  }

 private:
  using StackAllocator = boost::context::protected_fixedsize_stack;
  static constexpr std::size_t kStackBytes = std::size_t{1} << 20;

  static void enter(raw::transfer_t from) {
    entering_->fake_stack_ = nullptr;
    entering_->finish_switch(from);
    entering_->body_();
  }

  void finish_switch(raw::transfer_t from) {
    auto& previous = *static_cast<Fiber*>(from.data);
    previous.context_ = from.fctx;
#ifdef __SANITIZE_ADDRESS__
    __sanitizer_finish_switch_fiber(fake_stack_, &previous.bottom_, &previous.size_);
#endif
  }

  inline static Fiber* entering_ = nullptr;

  raw::fcontext_t context_ = nullptr;  // the stack pointer while suspended
  const void* bottom_ = nullptr;
  std::size_t size_ = 0;
  void* fake_stack_ = nullptr;
  void (*body_)() = nullptr;
  boost::context::stack_context stack_;
};

}  // namespace learnsim::simt

// Switching between stacks.
#pragma once
#include <stddef.h>
#include <sys/mman.h>

#if defined(__x86_64__) && !defined(WT_PORTABLE_FIBERS)

struct Context { void* stack_pointer; };

extern "C" void wt_switch_stacks(void** save, void* load);
asm(".text\n.globl wt_switch_stacks\n.hidden wt_switch_stacks\n.type wt_switch_stacks, @function\nwt_switch_stacks:\n"
    "push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15\n"
    "mov %rsp, (%rdi); mov %rsi, %rsp\n"
    "pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp\n"
    "ret\n");

static void switch_to(Context& from, Context& to) { wt_switch_stacks(&from.stack_pointer, to.stack_pointer); }

static void start_fiber(Context& from, char* stack, size_t bytes, void (*entry)()) {
  // Six registers, the address to return to, and a word that aligns the stack as a call would.
  void** frame = (void**)(stack + bytes) - 8;
  frame[6] = (void*)entry;
  wt_switch_stacks(&from.stack_pointer, frame);
}

#else
#include <setjmp.h>
#include <ucontext.h>

// swapcontext makes a system call each time, so ucontext only starts a fiber.
struct Context { jmp_buf registers; };

static void switch_to(Context& from, Context& to) {
  if (!_setjmp(from.registers)) _longjmp(to.registers, 1);
}

static void start_fiber(Context& from, char* stack, size_t bytes, void (*entry)()) {
  static ucontext_t fresh;
  if (_setjmp(from.registers)) return;
  getcontext(&fresh);
  fresh.uc_stack.ss_sp = stack;
  fresh.uc_stack.ss_size = bytes;
  makecontext(&fresh, entry, 0);
  setcontext(&fresh);
}

#endif

// A thread that never waits hands its stack straight on, so most kernels use few.
class Stacks {
 public:
  struct Stack { char* low; size_t bytes; };

  Stack take() {
    if (spare_count) return spare[--spare_count];
    char* low = (char*)reserve(GUARD + BYTES);
    mprotect(low, GUARD, PROT_NONE);
    // Staggered tops spread the lanes of a warp over the cache's sets.
    return {low + GUARD, BYTES - made++ % 32 * 64};
  }

  void give_back(Stack stack) { spare[spare_count++] = stack; }

 private:
  static constexpr size_t BYTES = 576 << 10, GUARD = 64 << 10;  // CUDA allows a thread 512 KB
  Stack spare[MAX_CLUSTER * MAX_BLOCK];
  int spare_count, made;
};

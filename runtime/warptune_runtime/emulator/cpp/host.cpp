// The emulator's process: `host LIBRARY DATA_FD` runs the request on its standard input (see emulator/request.py).
// A trace goes to standard output and a finding to standard error. It uses only the C library, so it builds quickly.
#include <dlfcn.h>
#include <signal.h>

#include "arithmetic.h"
#include "memory.h"

wt_dim threadIdx, blockIdx, blockDim = {1, 1, 1}, gridDim = {1, 1, 1};

// The program is built with the compiler's undefined-behaviour checks, which call these.
struct SourceLocation { const char* file; u32 line, column; };
#define WT_HANDLER(NAME, KIND, DETAIL) \
  extern "C" void __ubsan_handle_##NAME##_abort(const SourceLocation* at) { finding_line = at->line; report(KIND, {}, DETAIL); }
WT_HANDLER(add_overflow, "overflow", "a signed addition overflows")
WT_HANDLER(sub_overflow, "overflow", "a signed subtraction overflows")
WT_HANDLER(mul_overflow, "overflow", "a signed multiplication overflows")
WT_HANDLER(negate_overflow, "overflow", "a signed negation overflows")
WT_HANDLER(divrem_overflow, "overflow", "an integer division overflows, or divides by zero")
WT_HANDLER(shift_out_of_bounds, "overflow", "a shift count is negative or too large")
WT_HANDLER(out_of_bounds, "out of bounds", "indexes a local array outside its bounds")

static pid_t parent;

static void on_signal(int number) {
  if (number != SIGALRM) report("crash", {}, "%s (memory must be reached through the accessors)", strsignal(number));
  // A kernel that hangs must not outlive its caller.
  if (getppid() != parent) _exit(EXIT_MACHINE);
  alarm(1);
}

static void catch_signals() {
  stack_t spare = {reserve(1 << 17), 0, 1 << 17};
  sigaltstack(&spare, nullptr);
  struct sigaction action = {};
  action.sa_handler = on_signal;
  action.sa_flags = SA_ONSTACK | SA_RESTART;
  const int numbers[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGALRM};
  for (int number : numbers) sigaction(number, &action, nullptr);
  alarm(1);
}

static i64 next() {
  i64 word;
  if (fread(&word, sizeof word, 1, stdin) != 1) give_up("the request is cut short");
  return word;
}

static i64* next_list(i64& count) {
  i64* words = allocate<i64>(count = next());
  for (i64 i = 0; i < count; i++) words[i] = next();
  return words;
}

static void read_tensors(int data_fd) {
  i64 data_bytes = next();
  char* data = data_bytes ? (char*)mmap(nullptr, data_bytes, PROT_READ | PROT_WRITE, MAP_SHARED, data_fd, 0) : nullptr;
  if (data == MAP_FAILED) give_up("cannot map the tensors");
  tensors = allocate<Tensor>(tensor_count = next());
  Buffer* buffers = allocate<Buffer>(tensor_count);
  for (Tensor* tensor = tensors; tensor < tensors + tensor_count; tensor++) {
    tensor->role = (Role)next();
    Buffer& buffer = *(tensor->buffer = buffers + next());
    i64 start = next();
    buffer.data = data ? data + start : nullptr;
    buffer.bytes = next();
    if (tensor->role == INPUT || tensor->role == UPDATED) buffer.initialised = true;
    if (tensor->role != INPUT) buffer.shadow.cover(buffer.bytes);
    tensor->itemsize = next();
    tensor->holds_indices = next();
    tensor->patching = (Patching)next();
    tensor->phase = next();
    tensor->lowest = next();
    tensor->run = next();
    tensor->rank = next();
    for (int axis = 0; axis < tensor->rank; axis++) tensor->axes[axis] = {next(), next(), next(), next()};
  }
}

static void run_launch(void* library) {
  char name[32];
  snprintf(name, sizeof name, "wt_entry_%d", launch_number = next());
  launch.entry = (void (*)(const u64*))dlsym(library, name);
  if (!launch.entry) give_up(dlerror());
  gridDim.x = next();
  blockDim.x = launch.block = next();
  launch.cluster = next();
  launch.shared_bytes = next();
  launch.overlaps_previous = next();
  if (launch.block < 1 || launch.block > MAX_BLOCK || launch.cluster < 1 || launch.cluster > MAX_CLUSTER ||
      gridDim.x % launch.cluster || launch.shared_bytes > MAX_SHARED)
    report("bad launch", {}, "no GPU runs %u blocks of %d threads and %d shared bytes in clusters of %d", gridDim.x,
           launch.block, launch.shared_bytes, launch.cluster);
  for (int rank = 0; rank < launch.cluster; rank++)
    if (!shared[rank].shadow.exists()) shared[rank].shadow.cover(MAX_SHARED);
  i64 count;
  launch.arguments = (const u64*)next_list(count);
  const i64* chosen = next_list(count);
  launch_start = ++now;
  for (i64 i = 0; i < (sampling ? count : gridDim.x / launch.cluster); i++) {
    run_cluster(sampling ? chosen[i] : i);
    check_copies_were_awaited();
  }
  launch_number = -1;
}

int main(int, char** argv) {
  parent = next();
  catch_signals();
  void* library = dlopen(argv[1], RTLD_NOW);
  if (!library) give_up(dlerror());
  sampling = next();
  tracing = next();
  read_tensors(atoi(argv[2]));
  for (i64 left = next(); left; left--) run_launch(library);
  if (!sampling) check_outputs_are_written();
  return 0;
}

// Global and shared memory behind the accessors.
#pragma once
#include "shadow.h"

enum Role { INPUT, OUTPUT, WORKSPACE, UPDATED };
enum Patching { NONE, REPORTED, ALLOWED };  // see emulator/request.py

// A tensor's elements, packed without the gaps of its view. An output in place shares its input's.
struct Buffer {
  char* data;  // null when a launch is probed without data
  i64 bytes;
  bool initialised;
  Shadow shadow;  // only where something may write
};

// In bytes. `reach` is how far the axes inside this one extend.
struct Axis { i64 stride, extent, packed_stride, reach; };

struct Tensor {
  Role role;
  Buffer* buffer;
  int itemsize;
  bool holds_indices;
  Patching patching;
  i64 phase;   // the low bits of its first element's address
  i64 lowest;  // its lowest byte, from the first element
  i64 run;     // contiguous bytes inside the last axis
  int rank;
  Axis axes[8];  // by falling stride
};

// Keep in step with TRACE in counters.py.
struct Access { u64 site; i64 address; u32 block, time; u16 launch, thread; short tensor; u8 bytes, is_store; };

constexpr int LONGEST_TRACE = 12000000;  // which keeps it under 400 MB

static Tensor* tensors;
static int tensor_count;
static bool sampling, tracing;
static struct { char data[MAX_SHARED]; Shadow shadow; } shared[MAX_CLUSTER];

static void trace(void* site, int tensor, i64 address, int bytes, bool is_store) {
  static int traced;
  if (++traced > LONGEST_TRACE) report("too long", {}, "the sampled blocks take over %d steps, too many to count", LONGEST_TRACE);
  Access access = {(u64)site, address, blockIdx.x, blocks[my_rank()].synced, (u16)launch_number, (u16)threadIdx.x,
                   (short)tensor, (u8)bytes, is_store};
  fwrite_unlocked(&access, sizeof access, 1, stdout);
}

// A traced kernel calls this on entering a loop's body or a branch. Keep ENTRY in step with counters.py.
constexpr int ENTRY = -2;
void wt_enter(int line) { trace(nullptr, ENTRY, line, 0, false); }

static inline void move(void* to, const void* from, int bytes) {
  if (bytes == 16) memcpy(to, from, 16);
  else if (bytes == 4) memcpy(to, from, 4);
  else if (bytes == 2) memcpy(to, from, 2);
  else if (bytes == 8) memcpy(to, from, 8);
  else memcpy(to, from, 1);
}

// Where `bytes` at `offset` from the lowest byte lie in the buffer, or -1. The loop turns once unless axes overlap.
static i64 search_axes(const Tensor& tensor, int depth, i64 offset, int bytes) {
  if (depth == tensor.rank) return offset <= tensor.run - bytes ? offset : -1;
  const Axis& axis = tensor.axes[depth];
  i64 i = offset / axis.stride < axis.extent ? offset / axis.stride : axis.extent - 1;
  for (; i >= 0 && offset - i * axis.stride < axis.reach; i--) {
    i64 inner = search_axes(tensor, depth + 1, offset - i * axis.stride, bytes);
    if (inner >= 0) return i * axis.packed_stride + inner;
  }
  return -1;
}

static inline i64 packed_position(const Tensor& tensor, i64 offset, int bytes) {
  offset -= tensor.lowest;
  if (offset < 0) return -1;
  if (!tensor.rank) return offset <= tensor.run - bytes ? offset : -1;
  return search_axes(tensor, 0, offset, bytes);
}

// A global pointer is (tensor + 1) << 48, plus 2^47, plus the address; see emulator/request.py.
static inline Place global_place(const void* base, i64 index, int size, int bytes, const char* verb) {
  u64 number = ((u64)base >> 48) - 1;
  if (number >= (u64)tensor_count) report("out of bounds", {}, "%s through a pointer to no tensor", verb);
  if (index > 1ll << 56 || index < -(1ll << 56)) report("out of bounds", {}, "%s at index %lld", verb, index);
  i64 address = (i64)((u64)base & ((1ull << 48) - 1)) - (1ll << 47) + index * size;
  Place place = {(int)number, address - tensors[number].phase};
  if (address & (bytes - 1))
    report("misaligned", place, "%s %d bytes at an address that is %lld past a multiple of that", verb, bytes, address & (bytes - 1));
  if (!me->awaited_previous) report("race", place, "%s before await_previous_launch", verb);
  return place;
}

// Calls visit(position in the buffer, position in the access, length) once, or for each element if they lie apart.
template <class Visit>
static inline void each_piece(Place place, int bytes, const char* verb, Visit visit) {
  const Tensor& tensor = tensors[place.tensor];
  i64 position = packed_position(tensor, place.offset, bytes);
  if (position >= 0) return visit(position, 0, bytes);
  int step = tensor.itemsize < bytes ? tensor.itemsize : bytes;
  for (int at = 0; at < bytes; at += step) {
    position = packed_position(tensor, place.offset + at, step);
    if (position < 0) report("out of bounds", {place.tensor, place.offset + at}, "%s %d bytes, outside the view", verb, bytes);
    visit(position, at, step);
  }
}

// With no data, floats read as 0 and indices count from 0 to 15, so that gathers spread over several rows.
static void invent(const Tensor& tensor, i64 position, char* to, int bytes) {
  memset(to, 0, bytes);
  for (int at = 0; tensor.holds_indices && at < bytes; at += tensor.itemsize) to[at] = (position + at) / tensor.itemsize % 16;
}

// The compiler gives overlapping writes launches of their own, and lets only its writer read an element in that launch.
// So where two accesses of a launch meet all the same, the program's indices brought them together.
static void check_for_repeats(const Cell& cell, Place place, bool is_store) {
  if (cell.written >= launch_start || (is_store && !comes_before(cell.read, cell.reader, launch_start)))
    report("repeated index", place, "a write names this element more than once, so what it ends with is not specified");
}

static inline void read_global(void* to, Place place, int bytes, int hint) {
  const Tensor& tensor = tensors[place.tensor];
  Buffer& buffer = *tensor.buffer;
  each_piece(place, bytes, "loads", [&](i64 position, int at, int length) {
    if (buffer.shadow.exists() && tensor.patching != ALLOWED) buffer.shadow.each(position, length, [&](Cell& cell) {
      if (tensor.patching) check_for_repeats(cell, place, false);
      if (cell.written == NEVER && !buffer.initialised && !sampling) report("uninitialised", place, "loads what nothing has written");
      if (hint == wt::READ_ONLY && cell.written >= launch_start) report("read-only load", place, "a READ_ONLY load of what this launch wrote");
      cell.read_only = hint == wt::READ_ONLY || (cell.read_only && cell.read >= launch_start);
      note_read(cell, place, launch_start);
    });
    if (buffer.data) move((char*)to + at, buffer.data + position, length);
    else invent(tensor, position, (char*)to + at, length);
  });
}

void wt_load_global(u32* words, const void* base, i64 index, int size, int bytes, int hint) {
  Place place = global_place(base, index, size, bytes, "loads");
  words[0] = 0;
  read_global(words, place, bytes, hint);
  if (tracing) trace(__builtin_return_address(0), place.tensor, place.offset + tensors[place.tensor].phase, bytes, false);
}

void wt_store_global(const u32* words, const void* base, i64 index, int size, int bytes) {
  Place place = global_place(base, index, size, bytes, "stores");
  const Tensor& tensor = tensors[place.tensor];
  if (tensor.role == INPUT) report("write to input", place, "stores to an input");
  each_piece(place, bytes, "stores", [&](i64 position, int at, int length) {
    tensor.buffer->shadow.each(position, length, [&](Cell& cell) {
      if (tensor.patching == ALLOWED) return void(cell.written = now);
      if (tensor.patching) check_for_repeats(cell, place, true);
      else if (tensor.role == OUTPUT && cell.written != NEVER && (cell.written < cluster_start || cell.writer != me->id))
        report("two writers", place, "stores an output element that another thread has stored");
      if (cell.read_only && cell.read >= launch_start) report("read-only load", place, "stores what this launch loaded as READ_ONLY");
      note_write(cell, place, launch_start);
    });
    if (tensor.buffer->data) move(tensor.buffer->data + position, (const char*)words + at, length);
  });
  if (tracing) trace(__builtin_return_address(0), place.tensor, place.offset + tensor.phase, bytes, true);
}

void wt_prefetch(const void* base, i64 index, int size, int count) {
  if (count > 0) each_piece(global_place(base, index, size, size, "prefetches"), count * size, "prefetches", [](i64, int, int) {});
}

static void check_outputs_are_written() {
  for (int number = 0; number < tensor_count; number++) {
    const Tensor& tensor = tensors[number];
    i64 position = tensor.role == OUTPUT ? tensor.buffer->shadow.first_unwritten(tensor.buffer->bytes) : -1;
    if (position < 0) continue;
    i64 offset = tensor.lowest;
    for (const Axis* axis = tensor.axes; axis < tensor.axes + tensor.rank; position %= axis++->packed_stride)
      offset += position / axis->packed_stride * axis->stride;
    report("unwritten output", {number, offset + position}, "no thread stores it");
  }
}

// A shared pointer holds its array's length and offset, so that each array has its own bounds.
constexpr u64 SHARED_TAG = 1ull << 62, SHARED_ZERO = 1 << 23, SHARED_FIELD = 2 * MAX_SHARED - 1;

void* wt_shared_array(int offset, int count, int size) {
  i64 bytes = (i64)count * size;
  if (offset % 16) report("misaligned", {SHARED, offset}, "a shared array must start at a multiple of 16");
  if (offset < 0 || bytes < 0 || offset + bytes > launch.shared_bytes)
    report("out of bounds", {SHARED, offset}, "an array of %lld bytes does not fit the launch's %d", bytes, launch.shared_bytes);
  return (void*)(SHARED_TAG | (u64)bytes << 43 | (u64)offset << 24 | SHARED_ZERO);
}

static inline Place shared_place(const void* base, int index, int size, int bytes, const char* verb) {
  u64 pointer = (u64)base;
  if (pointer >> 62 != 1) report("out of bounds", {}, "%s through a pointer to no shared array", verb);
  i64 at = (i64)(pointer & (2 * SHARED_ZERO - 1)) - (i64)SHARED_ZERO + (i64)index * size, length = pointer >> 43 & SHARED_FIELD;
  Place place = {SHARED, (i64)(pointer >> 24 & SHARED_FIELD) + at};
  if (at < 0 || at + bytes > length) report("out of bounds", place, "%s %d bytes at byte %lld of an array of %lld", verb, bytes, at, length);
  if (at & (bytes - 1)) report("misaligned", place, "%s %d bytes", verb, bytes);
  return place;
}

static inline void write_shared(int rank, Place place, const void* from, int bytes) {
  shared[rank].shadow.each(place.offset, bytes, [&](Cell& cell) { note_write(cell, place, cluster_start); });
  move(shared[rank].data + place.offset, from, bytes);
}

void wt_load_shared(u32* words, const void* base, int index, int size, int bytes) {
  Place place = shared_place(base, index, size, bytes, "loads");
  shared[my_rank()].shadow.each(place.offset, bytes, [&](Cell& cell) {
    if (cell.written < cluster_start) report("uninitialised", place, "loads what no thread has stored yet (is a barrier missing?)");
    note_read(cell, place, cluster_start);
  });
  words[0] = 0;
  move(words, shared[my_rank()].data + place.offset, bytes);
  if (tracing) trace(__builtin_return_address(0), SHARED, place.offset, bytes, false);
}

void wt_store_shared(const u32* words, const void* base, int index, int size, int bytes) {
  Place place = shared_place(base, index, size, bytes, "stores");
  write_shared(my_rank(), place, words, bytes);
  if (tracing) trace(__builtin_return_address(0), SHARED, place.offset, bytes, true);
}

static void add_to(char* data, int size, i64 value) {
  u64 total = 0;
  move(&total, data, size);
  total += value;
  move(data, &total, size);
}

void wt_add_shared(const void* base, int index, int size, i64 value) {
  Place place = shared_place(base, index, size, size, "adds");
  shared[my_rank()].shadow.each(place.offset, size, [&](Cell& cell) {
    if (cell.written < cluster_start) report("uninitialised", place, "adds to what no thread has stored yet");
    note_addition(cell, place, cluster_start);
  });
  add_to(shared[my_rank()].data + place.offset, size, value);
  if (tracing) trace(__builtin_return_address(0), SHARED, place.offset, size, true);
}

void wt_add_global(const void* base, i64 index, i64 value) {
  Place place = global_place(base, index, 8, 8, "adds");
  const Tensor& tensor = tensors[place.tensor];
  if (tensor.role != WORKSPACE) report("write to input", place, "adds to a tensor that is no workspace");
  each_piece(place, 8, "adds", [&](i64 position, int, int) {
    tensor.buffer->shadow.each(position, 8, [&](Cell& cell) {
      if (cell.written == NEVER && !sampling) report("uninitialised", place, "adds to what nothing has written");
      note_addition(cell, place, launch_start);
    });
    if (tensor.buffer->data) add_to(tensor.buffer->data + position, 8, value);
  });
  if (tracing) trace(__builtin_return_address(0), place.tensor, place.offset + tensor.phase, 8, true);
}

void wt_store_cluster(const u32* words, const void* base, int index, int size, int bytes, int rank) {
  Place place = shared_place(base, index, size, bytes, "stores");
  if (rank < 0 || rank >= launch.cluster) report("remote store", place, "stores to rank %d of a cluster of %d", rank, launch.cluster);
  if (rank != my_rank()) {
    if (!me->knows_cluster_started) report("remote store", place, "stores to rank %d, which is not known to have started", rank);
    if (blocks[rank].exited) report("remote store", place, "stores to rank %d, which has exited", rank);
    blocks[rank].written_remotely = true;
  }
  write_shared(rank, place, words, bytes);
}

// The copy may happen at any moment up to the wait, so both ends are checked at the start and again then.
void wt_copy_async(const void* to_base, int to, const void* from_base, i64 from, int size) {
  Place source = global_place(from_base, from, size, 16, "copies"), target = shared_place(to_base, to, size, 16, "copies");
  u32 unused[4];
  read_global(unused, source, 16, wt::PLAIN);
  shared[my_rank()].shadow.each(target.offset, 16, [&](Cell& cell) {
    note_write(cell, target, cluster_start);
    cell.written = IN_FLIGHT;
  });
  if (me->copy_count == me->copy_capacity) me->copies = resize(me->copies, me->copy_capacity = 2 * me->copy_capacity + 8);
  me->copies[me->copy_count++] = {(int)target.offset, source.tensor, source.offset};
  if (!tracing) return;
  trace(__builtin_return_address(0), source.tensor, source.offset + tensors[source.tensor].phase, 16, false);
  trace(__builtin_return_address(0), SHARED, target.offset, 16, true);
}

void wt::copy_wait() {
  for (PendingCopy* copy = me->copies; copy < me->copies + me->copy_count; copy++) {
    read_global(shared[my_rank()].data + copy->to, {copy->tensor, copy->from}, 16, wt::PLAIN);
    shared[my_rank()].shadow.each(copy->to, 16, [](Cell& cell) { cell.written = now; });
  }
  me->copy_count = 0;
}

static void check_copies_were_awaited() {
  for (Thread* thread = threads; thread < threads + launch.cluster * launch.block; thread++) {
    if (!thread->copy_count) continue;
    select(thread);
    report("race", {SHARED, thread->copies[0].to}, "exits while a copy_async to it awaits its copy_wait");
  }
}

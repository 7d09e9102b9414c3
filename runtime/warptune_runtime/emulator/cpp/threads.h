// Runs the threads of one cluster as fibers, and checks how they meet at shuffles and barriers.
#pragma once
#include "common.h"
#include "fibers.h"

enum State : u8 { FRESH, READY, AT_SHUFFLE, AT_BLOCK_BARRIER, AT_CLUSTER_BARRIER, DONE };

struct PendingCopy { int to; int tensor; i64 from; };

struct Thread {
  State state;
  bool awaited_previous, arrived, knows_cluster_started;
  u16 id;  // rank * MAX_BLOCK + threadIdx.x
  u32 value, arrived_at;
  int source_lane, line, copy_count, copy_capacity;
  PendingCopy* copies;
  Stacks::Stack stack;
  Context context;
};

struct Block {
  u32 synced;  // the time of its last barrier
  bool exited, written_remotely;
};

struct Launch {
  void (*entry)(const u64* arguments);
  const u64* arguments;
  int block, cluster, shared_bytes;
  bool overlaps_previous;
};

// Time moves on at each barrier. Accesses carry the time at which they were made; see shadow.h.
static u32 now, launch_start, cluster_start, cluster_synced;

static Launch launch;
static Thread threads[MAX_CLUSTER * MAX_BLOCK];
static Block blocks[MAX_CLUSTER];
static Thread *me, *warp_end;
static unsigned first_block;
static Context scheduler;
static Stacks stacks;
static struct { u32 completed; int arrivals, line; } cluster_barrier;

static int my_rank() { return me->id / MAX_BLOCK; }

static void select(Thread* thread) {
  me = thread;
  threadIdx.x = thread->id % MAX_BLOCK;
  blockIdx.x = first_block + my_rank();
}

static Thread* runnable_from(Thread* lane) {
  for (; lane < warp_end; lane++)
    if (lane->state <= READY) return lane;
  return nullptr;
}

static void run_fiber();

// Goes straight to the next lane; only the last one returns to the scheduler.
static void hand_over(Context& from, Thread* next) {
  if (!next) return switch_to(from, scheduler);
  select(next);
  if (next->state == READY) return switch_to(from, next->context);
  next->stack = stacks.take();
  start_fiber(from, next->stack.low, next->stack.bytes, run_fiber);
}

static void run_fiber() {
  for (;;) {
    launch.entry(launch.arguments);
    me->state = DONE;
    Thread* next = runnable_from(me + 1);
    if (next && next->state == FRESH) {
      next->stack = me->stack;
      select(next);
    } else {
      stacks.give_back(me->stack);
      hand_over(me->context, next);
    }
  }
}

static void pause_at(State state, int line) {
  me->state = state;
  me->line = line;
  hand_over(me->context, runnable_from(me + 1));
}

static const char* doing(const Thread& thread) {
  return thread.state == DONE ? "has exited" : thread.state == AT_SHUFFLE ? "is at another shuffle" : "is at another barrier";
}

static void run_warp(Thread* lanes, int count) {
  warp_end = lanes + count;
  for (;;) {
    while (Thread* lane = runnable_from(lanes)) hand_over(scheduler, lane);
    Thread* waiting = lanes;
    while (waiting < warp_end && waiting->state != AT_SHUFFLE) waiting++;
    if (waiting == warp_end) return;
    select(waiting);
    if (count < WARP) report("absent lane", {}, "a shuffle in a warp of only %d threads", count);
    u32 values[WARP];
    for (int lane = 0; lane < WARP; lane++) {
      if (lanes[lane].state != AT_SHUFFLE || lanes[lane].line != waiting->line)
        report("absent lane", {}, "waits in a shuffle for lane %d, which %s", lane, doing(lanes[lane]));
      values[lane] = lanes[lane].value;
    }
    for (int lane = 0; lane < WARP; lane++) {
      lanes[lane].value = values[lanes[lane].source_lane];
      lanes[lane].state = READY;
    }
  }
}

// Runs a block until it exits or must wait for other blocks.
static void run_block(int rank) {
  Thread *first = threads + rank * launch.block, *end = first + launch.block;
  for (;;) {
    for (Thread* lanes = first; lanes < end; lanes += WARP) run_warp(lanes, end - lanes < WARP ? end - lanes : WARP);
    for (Thread* thread = first; thread < end; thread++)
      if (thread->state != first->state || (first->state == AT_BLOCK_BARRIER && thread->line != first->line)) return;
    if (first->state != AT_BLOCK_BARRIER) break;
    blocks[rank].synced = ++now;
    for (Thread* thread = first; thread < end; thread++) thread->state = READY;
  }
  blocks[rank].exited = first->state == DONE;
  if (blocks[rank].exited && blocks[rank].written_remotely)
    report("remote store", {}, "the block exits with no cluster barrier after another block's store to it");
}

[[noreturn]] static void report_deadlock() {
  Thread *end = threads + launch.cluster * launch.block, *stuck = threads;
  while (stuck->state == DONE) stuck++;
  select(stuck);
  finding_line = stuck->line;
  Thread* other = stuck->state == AT_BLOCK_BARRIER ? threads + my_rank() * launch.block : threads;
  while (other + 1 < end && other->state == stuck->state && other->line == stuck->line) other++;
  report("divergent barrier", {}, "waits at a barrier for thread %d of block %u, which %s", other->id % MAX_BLOCK,
         first_block + other->id / MAX_BLOCK, doing(*other));
}

static void run_cluster(unsigned number) {
  first_block = number * launch.cluster;
  cluster_start = cluster_synced = ++now;
  cluster_barrier = {};
  Thread* end = threads;
  for (int rank = 0; rank < launch.cluster; rank++) {
    blocks[rank] = {now, false, false};
    for (int index = 0; index < launch.block; index++, end++) {
      end->state = FRESH;
      end->awaited_previous = !launch.overlaps_previous;
      end->arrived = end->knows_cluster_started = false;
      end->id = rank * MAX_BLOCK + index;
      end->copy_count = 0;
    }
  }
  for (;;) {
    u32 completed = cluster_barrier.completed;
    bool all_exited = true;
    for (int rank = 0; rank < launch.cluster; rank++) {
      if (!blocks[rank].exited) run_block(rank);
      all_exited &= blocks[rank].exited;
    }
    if (all_exited) return;
    if (cluster_barrier.completed == completed) report_deadlock();
  }
}

static u32 shuffle(u32 value, int source_lane, int kind) {
  me->value = value;
  me->source_lane = source_lane & (WARP - 1);
  pause_at(AT_SHUFFLE, kind);
  return me->value;
}

static void arrive(int line, bool orders_memory) {
  if (me->arrived || (cluster_barrier.arrivals && cluster_barrier.line != line)) {
    finding_line = line;
    report("divergent barrier", {}, me->arrived ? "arrives at a cluster barrier again without waiting"
                                                : "arrives at another cluster barrier than the other threads");
  }
  me->arrived = true;
  me->arrived_at = cluster_barrier.completed;
  cluster_barrier.line = line;
  if (++cluster_barrier.arrivals < launch.cluster * launch.block) return;
  cluster_barrier = {cluster_barrier.completed + 1, 0, 0};
  for (int i = 0; i < launch.cluster * launch.block; i++)
    if (threads[i].state == AT_CLUSTER_BARRIER) threads[i].state = READY;
  if (!orders_memory) return;
  cluster_synced = ++now;
  for (Block& block : blocks) block.written_remotely = false;
}

u32 wt::shuffle_xor_word(u32 value, int mask) { return shuffle(value, me->id ^ mask, 0); }
u32 wt::shuffle_word(u32 value, int lane) { return shuffle(value, lane, 1); }
void wt::sync_block(int line) { pause_at(AT_BLOCK_BARRIER, line); }
void wt::cluster_arrive(int line) { arrive(line, false); }
void wt::await_previous_launch() { me->awaited_previous = true; }
void wt::admit_next_launch() {}

void wt::cluster_wait(int line) {
  if (!me->arrived) {
    finding_line = line;
    report("divergent barrier", {}, "waits at a cluster barrier at which it has not arrived");
  }
  if (me->arrived_at == cluster_barrier.completed) pause_at(AT_CLUSTER_BARRIER, line);
  me->arrived = false;
  me->knows_cluster_started = true;
}

void wt::sync_cluster(int line) {
  arrive(line, true);
  cluster_wait(line);
}

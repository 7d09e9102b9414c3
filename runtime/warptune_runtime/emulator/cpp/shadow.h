// Who last wrote and read each byte, and when. Two accesses race unless a barrier or a launch lies between them,
// so a race is found whatever order the fibers happen to run in. A shuffle orders no memory.
#pragma once
#include "threads.h"

// A reader is a thread's id, SEVERAL + rank for several threads of one block, or SEVERAL_BLOCKS.
constexpr u16 SEVERAL = MAX_CLUSTER * MAX_BLOCK, SEVERAL_BLOCKS = SEVERAL + MAX_CLUSTER;
constexpr u32 NEVER = 0, IN_FLIGHT = ~0u;

struct Cell {
  u32 written, read;
  u16 writer : 15, added : 1, reader : 15, read_only : 1;
};

static int rank_of(u16 who) { return who < SEVERAL ? who / MAX_BLOCK : who - SEVERAL; }

// Whether an access is known to come before the current one. Nothing before `horizon` matters any longer.
static bool comes_before(u32 time, u16 who, u32 horizon) {
  if (time < cluster_start) return time < horizon;
  if (time < cluster_synced || who == me->id) return true;
  return rank_of(who) == my_rank() && time < blocks[my_rank()].synced;
}

[[noreturn]] static void report_race(Place place, const char* mine, const char* theirs, u32 time, u16 who) {
  if (time == IN_FLIGHT) report("race", place, "%s it while a copy_async to it awaits its copy_wait", mine);
  if (time < cluster_start) report("race", place, "%s what another block %s in the same launch", mine, theirs);
  if (who >= SEVERAL) report("race", place, "%s what other threads %s, with no barrier between", mine, theirs);
  report("race", place, "%s what thread %d of block %u %s, with no barrier between", mine, who % MAX_BLOCK,
         first_block + who / MAX_BLOCK, theirs);
}

static void note_read(Cell& cell, Place place, u32 horizon) {
  if (cell.written == IN_FLIGHT || !comes_before(cell.written, cell.writer, horizon))
    report_race(place, "reads", "wrote", cell.written, cell.writer);
  if (comes_before(cell.read, cell.reader, horizon)) cell.reader = me->id;
  else if (cell.read < cluster_start) return;  // an earlier block's read races with any write; keep it
  else cell.reader = rank_of(cell.reader) == my_rank() ? SEVERAL + my_rank() : SEVERAL_BLOCKS;
  cell.read = now;
}

static void note_write(Cell& cell, Place place, u32 horizon) {
  if (cell.written == IN_FLIGHT || !comes_before(cell.written, cell.writer, horizon))
    report_race(place, "writes", "wrote", cell.written, cell.writer);
  if (!comes_before(cell.read, cell.reader, horizon)) report_race(place, "writes", "read", cell.read, cell.reader);
  cell.written = now;
  cell.writer = me->id;
  cell.added = false;
}

// Atomic additions do not race with one another, but with any other access. `writer` then counts as `reader` does.
static void note_addition(Cell& cell, Place place, u32 horizon) {
  if (!cell.added || comes_before(cell.written, cell.writer, horizon)) {
    const Cell before = cell;
    note_write(cell, place, horizon);
    cell.added = true;
    // The other threads' additions must come after the last plain store too, so it is kept as if it were a read.
    if (!before.added && before.written >= before.read) cell.read = before.written, cell.reader = before.writer;
    return;
  }
  if (!comes_before(cell.read, cell.reader, horizon)) report_race(place, "adds to", "read or stored", cell.read, cell.reader);
  if (cell.written < cluster_start) return;
  cell.writer = rank_of(cell.writer) == my_rank() ? SEVERAL + my_rank() : SEVERAL_BLOCKS;
  cell.written = now;
}

// Cells for a range of bytes, made on first use. A cell covers 16 bytes until a narrower access splits its page.
class Shadow {
 public:
  void cover(i64 bytes) { pages = (Page*)reserve((bytes / PAGE + 1) * sizeof(Page)); }

  template <class Visit>
  void each(u64 start, unsigned bytes, Visit visit) {
    int shift = __builtin_ctzll(start | bytes | 16);
    for (u64 at = start; at < start + bytes;) {
      Page& page = pages[at / PAGE];
      if (!page.cells || shift < page.shift) split(page, shift);
      visit(page.cells[at % PAGE >> page.shift]);
      at += 1 << page.shift;
    }
  }

  i64 first_unwritten(i64 bytes) const {
    for (i64 at = 0; at < bytes;) {
      const Page& page = pages[at / PAGE];
      if (!page.cells || page.cells[at % PAGE >> page.shift].written == NEVER) return at;
      at += 1 << page.shift;
    }
    return -1;
  }

  bool exists() const { return pages; }

 private:
  static constexpr unsigned PAGE = 1024;
  struct Page { Cell* cells; int shift; };
  Page* pages;

  __attribute__((noinline)) static void split(Page& page, int shift) {
    Cell* cells = allocate<Cell>(PAGE >> shift);
    for (unsigned i = 0; page.cells && i < PAGE >> shift; i++) cells[i] = page.cells[i >> (page.shift - shift)];
    free(page.cells);
    page = {cells, shift};
  }
};

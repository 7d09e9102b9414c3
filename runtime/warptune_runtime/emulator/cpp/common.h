// Limits, allocation, and how a finding leaves the process.
#pragma once
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "abi.h"

using wt::f32;
using wt::i64;
using wt::u32;
using wt::u64;
using wt::u8;
typedef unsigned short u16;

constexpr int WARP = 32, MAX_BLOCK = 1024, MAX_CLUSTER = 16, MAX_SHARED = 1 << 18;
constexpr int EXIT_FINDING = 3, EXIT_MACHINE = 4;
constexpr int SHARED = -1, NOWHERE = -2;

// What a finding is about: a byte offset from the first element of a tensor, or into shared memory.
struct Place { int tensor = NOWHERE; i64 offset = 0; };

static int launch_number = -1;  // -1 outside a launch
static int finding_line;        // in the program's source, where it is known

[[noreturn]] __attribute__((format(printf, 3, 4), cold))
static void report(const char* kind, Place place, const char* format, ...) {
  char detail[300];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(detail, sizeof detail, format, arguments);
  fprintf(stderr, "%s\t%d\t%u\t%u\t%d\t%lld\t%d\t%s", kind, launch_number, blockIdx.x, threadIdx.x, place.tensor,
          place.offset, finding_line, detail);
  _exit(EXIT_FINDING);
}

// For failures that are not the kernel's fault.
[[noreturn]] static void give_up(const char* why) {
  fputs(why, stderr);
  _exit(EXIT_MACHINE);
}

// Zeroed pages that cost nothing until they are touched.
static void* reserve(size_t bytes) {
  void* pages = mmap(nullptr, bytes + 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (pages == MAP_FAILED) give_up("out of memory");
  return pages;
}

template <class T>
static T* resize(T* old, size_t count) {
  T* items = (T*)realloc((void*)old, (count + 1) * sizeof(T));
  if (!items) give_up("out of memory");
  return items;
}

template <class T>
static T* allocate(size_t count) { return (T*)memset((void*)resize<T>(nullptr, count), 0, count * sizeof(T)); }

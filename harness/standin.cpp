// A stand-in libcuda.so.1 that runs nothing. It refuses what the real driver refuses, and records the rest as JSON lines.
#include <elf.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { OK = 0, INVALID_VALUE = 1, INVALID_CONTEXT = 201, INVALID_HANDLE = 400, NOT_FOUND = 500, INVALID_CLUSTER = 912 };

struct Function {
  char name[256];
  int device, shared_limit, large_clusters, parameter_count, sizes[512];
  Function* next;
};
struct Module { char* image; int device; Function* functions; };
struct Attribute { int id, padding; unsigned value[16]; };
struct Config { unsigned grid[3], block[3], shared_bytes; uintptr_t stream; Attribute* attributes; unsigned attribute_count; };

static thread_local uintptr_t contexts[64];  // a stack; context N + 1 is device N's
static thread_local int depth;
static char* log_text;
static size_t log_length;
static FILE* log_file = open_memstream(&log_text, &log_length);
static bool recording = true;
static int launch_error;
static uintptr_t capturing[16];
static struct { uintptr_t address; int device; } owners[64];
static int owner_count;

#define RECORD(NAME, FORMAT, ...) (recording && fprintf(log_file, "{\"call\": \"" NAME "\", " FORMAT "}\n", __VA_ARGS__), OK)
#define NEED_CONTEXT if (!contexts[depth]) return INVALID_CONTEXT

static int setting(const char* name, int fallback) { return getenv(name) ? atoi(getenv(name)) : fallback; }
static int arch() { return setting("STANDIN_ARCH", 90); }
static int device() { return (int)contexts[depth] - 1; }

static int cuInit(unsigned) { return setting("STANDIN_INIT_ERROR", setting("STANDIN_DEVICES", 1) ? OK : 100); }
static int cuDriverGetVersion(int* version) { return *version = setting("STANDIN_VERSION", 13000), OK; }
static int cuDeviceGetCount(int* count) { return *count = setting("STANDIN_DEVICES", 1), OK; }
static int cuDeviceGet(int* handle, int ordinal) { return *handle = ordinal, OK; }
static int cuDeviceTotalMem(size_t* bytes, int) { return *bytes = 80ull << 30, OK; }
static int cuDeviceGetUuid(char* uuid, int ordinal) { return memset(uuid, ordinal + 1, 16), OK; }
static int cuMemGetInfo(size_t* left, size_t* total) { NEED_CONTEXT; return *left = 79ull << 30, *total = 80ull << 30, OK; }

static int cuDeviceGetName(char* name, int length, int) {
  return snprintf(name, length, "%s", getenv("STANDIN_NAME") ? getenv("STANDIN_NAME") : "NVIDIA H100 80GB HBM3"), OK;
}

static int cuDeviceGetAttribute(int* value, int attribute, int) {
  const int known[][2] = {{13, 1980000}, {16, 132}, {36, 2619000}, {37, 5120}, {38, 50 << 20}, {39, 2048}, {75, arch() / 10},
                          {76, arch() % 10}, {81, 228 << 10}, {82, 65536}, {97, 227 << 10}, {106, 32}, {120, arch() >= 90}};
  for (auto& pair : known)
    if (pair[0] == attribute) return *value = pair[1], OK;
  return INVALID_VALUE;
}

static int cuDevicePrimaryCtxRetain(uintptr_t* context, int ordinal) {
  *context = ordinal + 1;
  return RECORD("cuDevicePrimaryCtxRetain", "\"device\": %d", ordinal);
}
static int cuCtxGetCurrent(uintptr_t* context) { return *context = contexts[depth], OK; }
static int cuCtxSetCurrent(uintptr_t context) { return contexts[depth] = context, OK; }
static int cuCtxPushCurrent(uintptr_t context) { return contexts[++depth] = context, OK; }
static int cuCtxPopCurrent(uintptr_t* context) { return depth ? (*context = contexts[depth--], OK) : INVALID_CONTEXT; }
static int cuCtxGetDevice(int* ordinal) { NEED_CONTEXT; return *ordinal = device(), OK; }
static int cuCtxSynchronize() { NEED_CONTEXT; return launch_error ? launch_error : RECORD("cuCtxSynchronize", "\"device\": %d", device()); }
static int cuStreamSynchronize(uintptr_t stream) { return RECORD("cuStreamSynchronize", "\"stream\": %lu", stream); }
static int cuEventCreate(uintptr_t* event, unsigned) { NEED_CONTEXT; return *event = 0xe0, OK; }
static int cuEventDestroy(uintptr_t event) { return RECORD("cuEventDestroy", "\"event\": %lu", event); }
static int cuEventRecord(uintptr_t, uintptr_t stream) { return RECORD("cuEventRecord", "\"stream\": %lu", stream); }
static int cuStreamWaitEvent(uintptr_t stream, uintptr_t, unsigned) { return RECORD("cuStreamWaitEvent", "\"stream\": %lu", stream); }
static int cuMemFreeAsync(uintptr_t address, uintptr_t stream) { return RECORD("cuMemFreeAsync", "\"address\": %lu, \"stream\": %lu", address, stream); }

static int cuMemAllocAsync(uintptr_t* address, size_t bytes, uintptr_t stream) {
  static uintptr_t end = 1ull << 52;
  NEED_CONTEXT;
  *address = __atomic_fetch_add(&end, (bytes + 511) / 512 * 512, __ATOMIC_RELAXED);
  return RECORD("cuMemAllocAsync", "\"address\": %lu, \"bytes\": %zu, \"stream\": %lu", *address, bytes, stream);
}

static int cuStreamIsCapturing(uintptr_t stream, int* status) {
  *status = 0;
  for (uintptr_t entry : capturing) *status |= entry == stream + 1;
  return OK;
}

static int cuPointerGetAttribute(int* ordinal, int attribute, uintptr_t address) {
  *ordinal = 0;
  for (int i = 0; i < owner_count; i++)
    if (owners[i].address == address) *ordinal = owners[i].device;
  return attribute != 9 || !address || *ordinal < 0 ? INVALID_VALUE : OK;
}

static int cuModuleLoadData(Module** module, const Elf64_Ehdr* elf) {
  NEED_CONTEXT;
  if (memcmp(elf, ELFMAG, SELFMAG)) return 200;
  size_t bytes = elf->e_shoff + elf->e_shnum * sizeof(Elf64_Shdr);
  *module = (Module*)malloc(sizeof(Module));
  **module = {(char*)memcpy(malloc(bytes), elf, bytes), device(), nullptr};
  return RECORD("cuModuleLoadData", "\"device\": %d", device());
}

static int cuModuleUnload(Module* module) { NEED_CONTEXT; return RECORD("cuModuleUnload", "\"device\": %d", module->device); }

// The section .nv.info.NAME is a list of attributes. Number 0x17 gives one parameter's ordinal, offset and size.
static int cuModuleGetFunction(Function** function, Module* module, const char* name) {
  for (*function = module->functions; *function; *function = (*function)->next)
    if (!strcmp((*function)->name, name)) return OK;
  auto* elf = (const Elf64_Ehdr*)module->image;
  auto* sections = (const Elf64_Shdr*)(module->image + elf->e_shoff);
  for (auto* section = sections; section < sections + elf->e_shnum; section++) {
    const char* title = module->image + sections[elf->e_shstrndx].sh_offset + section->sh_name;
    if (strncmp(title, ".nv.info.", 9) || strcmp(title + 9, name)) continue;
    Function& found = *(*function = (Function*)calloc(1, sizeof(Function)));
    snprintf(found.name, sizeof found.name, "%s", name);
    found.device = module->device, found.shared_limit = 48 << 10, found.next = module->functions, module->functions = &found;
    auto* start = (const uint8_t*)module->image + section->sh_offset;
    for (auto* at = start; at < start + section->sh_size; at += 4 + (at[0] == 4 ? *(const uint16_t*)(at + 2) : 0))
      if (at[0] == 4 && at[1] == 0x17) found.sizes[*(const uint16_t*)(at + 8)] = *(const uint32_t*)(at + 12) >> 18, found.parameter_count++;
    return OK;
  }
  return NOT_FOUND;
}

static int cuFuncSetAttribute(Function* function, int attribute, int value) {
  if (attribute == 8 && value <= 227 << 10) function->shared_limit = value;
  else if (attribute == 14) function->large_clusters = value;
  else return INVALID_VALUE;
  return RECORD("cuFuncSetAttribute", "\"attribute\": %d, \"value\": %d", attribute, value);
}

static int cuOccupancyMaxPotentialClusterSize(int* size, Function* function, const Config*) {
  return *size = function->large_clusters ? setting("STANDIN_MAX_CLUSTER", 16) : 8, OK;
}

static int cuLaunchKernelEx(const Config* config, Function* function, unsigned char** arguments, void**) {
  NEED_CONTEXT;
  if (function->device != device()) return INVALID_HANDLE;
  if (launch_error) return launch_error;
  unsigned cluster = 1, overlaps = 0;
  for (auto* attribute = config->attributes; attribute < config->attributes + config->attribute_count; attribute++) {
    if (attribute->id == 4 && attribute->value[1] == 1 && attribute->value[2] == 1) cluster = attribute->value[0];
    else if (attribute->id == 6) overlaps = attribute->value[0];
    else return INVALID_VALUE;
  }
  if (!config->grid[0] || config->grid[1] * config->grid[2] * config->block[1] * config->block[2] != 1 ||
      config->block[0] - 1 >= 1024 || (int)config->shared_bytes > function->shared_limit) return INVALID_VALUE;
  if (!cluster || config->grid[0] % cluster || cluster > (function->large_clusters ? 16u : 8u)) return INVALID_CLUSTER;
  if (!recording) return OK;
  flockfile(log_file);
  fprintf(log_file, "{\"call\": \"cuLaunchKernelEx\", \"name\": \"%s\", \"device\": %d, \"grid\": %u, \"block\": %u, \"cluster\": %u, "
          "\"shared_bytes\": %u, \"stream\": %lu, \"overlaps_previous\": %s, \"arguments\": [", function->name, device(),
          config->grid[0], config->block[0], cluster, config->shared_bytes, config->stream, overlaps ? "true" : "false");
  for (int i = 0; i < function->parameter_count; i++) {
    fputs(i ? ", \"" : "\"", log_file);
    for (int byte = 0; byte < function->sizes[i]; byte++) fprintf(log_file, "%02x", arguments[i][byte]);
    fputs("\"", log_file);
  }
  fputs("]}\n", log_file);
  funlockfile(log_file);
  return OK;
}

extern "C" {

int cuGetProcAddress_v2(const char* name, void** address, int, uint64_t, int* found) {
#define ENTRY(NAME) {#NAME, (void*)NAME}
  const struct { const char* name; void* address; } entries[] = {
      ENTRY(cuInit), ENTRY(cuDriverGetVersion), ENTRY(cuDeviceGetCount), ENTRY(cuDeviceGet), ENTRY(cuDeviceTotalMem),
      ENTRY(cuDeviceGetUuid), ENTRY(cuMemGetInfo), ENTRY(cuDeviceGetName), ENTRY(cuDeviceGetAttribute),
      ENTRY(cuDevicePrimaryCtxRetain), ENTRY(cuCtxGetCurrent), ENTRY(cuCtxSetCurrent), ENTRY(cuCtxPushCurrent),
      ENTRY(cuCtxPopCurrent), ENTRY(cuCtxGetDevice), ENTRY(cuCtxSynchronize), ENTRY(cuStreamSynchronize), ENTRY(cuEventCreate),
      ENTRY(cuEventDestroy), ENTRY(cuEventRecord), ENTRY(cuStreamWaitEvent), ENTRY(cuMemFreeAsync), ENTRY(cuMemAllocAsync),
      ENTRY(cuStreamIsCapturing), ENTRY(cuPointerGetAttribute), ENTRY(cuModuleLoadData), ENTRY(cuModuleUnload),
      ENTRY(cuModuleGetFunction), ENTRY(cuFuncSetAttribute), ENTRY(cuOccupancyMaxPotentialClusterSize), ENTRY(cuLaunchKernelEx)};
  *address = nullptr;
  for (auto& entry : entries)
    if (!strcmp(entry.name, name)) *address = entry.address;
  if (found) *found = !*address;
  return OK;
}

const char* standin_log() { return fflush(log_file), log_text[log_length] = 0, log_text; }
void standin_clear() { rewind(log_file); }
void standin_set_recording(int on) { recording = on; }
void standin_set_launch_error(int code) { launch_error = code; }
void standin_set_owner(uintptr_t address, int ordinal) { owners[owner_count++] = {address, ordinal}; }

void standin_set_capturing(uintptr_t stream, int on) {
  for (uintptr_t& entry : capturing)
    if (entry == (on ? 0 : stream + 1)) return (void)(entry = on ? stream + 1 : 0);
}
}

// Stands in for NVIDIA's driver and OptiX: memory is the host's, and no kernel runs.
// While IDLE_CRAMPED is set, it has no room for large arrays.
// The PTX that it is given goes to files in the working directory.
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef void *P;
static long count;
static P handle(void) { return (P) (++count * 16); }
static int succeed(void) { return 0; }
static int create(P *made) { *made = handle(); return 0; }
static int release(P memory) { free(memory); return 0; }
static int copy(P to, P from, size_t size) { memmove(to, from, size); return 0; }

static int allocate(P *memory, size_t size) {
    enum { OUT_OF_MEMORY = 2 };
    if (getenv("IDLE_CRAMPED") && size > 1 << 27) return OUT_OF_MEMORY;
    posix_memalign(memory, 512, size);
    memset(*memory, 0, size);
    return 0;
}

static int load(P *module, const char *ptx) {
    char name[32];
    sprintf(name, "%ld.ptx", ++count);
    FILE *file = fopen(name, "w");
    fputs(ptx, file);
    fclose(file);
    return create(module);
}

#define AS(function) __attribute__((alias(#function)))
AS(create) int cuDevicePrimaryCtxRetain(), cuEventCreate(), cuModuleGetFunction(), cuStreamCreate();
AS(allocate) int cuMemAlloc_v2(), cuMemAllocHost_v2();
AS(release) int cuMemFree_v2(), cuMemFreeHost();
AS(copy) int cuMemcpy(), cuMemcpyAsync();
AS(load) int cuModuleLoadData(), cuModuleLoadDataEx();

int cuDeviceGetCount(int *devices) { *devices = 1; return 0; }
int cuDriverGetVersion(int *version) { *version = 12020; return 0; }
int cuDeviceGetName(char *name) { strcpy(name, "idle"); return 0; }
int cuOccupancyMaxPotentialBlockSize(int *grid, int *block) { *grid = 1, *block = 128; return 0; }
int cuMemsetD8Async(char *to, char value, size_t size) { memset(to, value, size); return 0; }
int cuMemsetD32Async(int *to, int value, size_t size) { while (size--) to[size] = value; return 0; }

int cuDeviceGetAttribute(int *value, int which) {
    enum { PROCESSORS = 16, UNIFIED = 41, MAJOR = 75, MINOR = 76, SHARED_BYTES = 97 };
    int values[256] = {[PROCESSORS] = 30, [UNIFIED] = 1, [MAJOR] = 7, [MINOR] = 5, [SHARED_BYTES] = 65536};
    *value = values[which];
    return 0;
}

int cuLaunchHostFunc(P stream, P (*function)(P), P data) {
    pthread_t thread;
    return pthread_create(&thread, NULL, function, data) || pthread_detach(thread);
}

static int context(P cuda, P options, P *made) { return create(made); }
static int module(P a, P b, P c, char *ptx, size_t size, P log, P log_size, P *made) { return load(made, ptx); }
static int state(P module, int *value) { *value = 0x2364; return 0; }  // completed
static int task(P task, P more, int most, int *made) { *made = 0; return 0; }
static int stack(P group, P sizes) { memset(sizes, 0, 7 * sizeof(int)); return 0; }
static int sizes(P a, P b, P inputs, int count, size_t *bytes) { bytes[0] = bytes[1] = bytes[2] = 256; return 0; }

int optixQueryFunctionTable(int abi, int a, P b, P c, P *table, size_t bytes) {
    P own[64] = {[2] = context, [12] = module, [13] = module, [14] = state, [17] = task, [20] = stack, [24] = sizes};
    for (size_t i = 0; i < bytes / sizeof(P); i++) table[i] = own[i] ? own[i] : succeed;
    return 0;
}

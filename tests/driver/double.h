/* What the parts of the double share. It is built against NVIDIA's cuda.h, so the compiler holds
 * each entry point to the real signature. */
#include <cuda.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { DEVICES = 2 };

/* A place in a stream's queue. */
typedef struct { CUstream stream; long count; } Mark;
typedef struct Launch Launch;

typedef struct Work {
    struct Work *next;
    Mark after;      /* It waits for this, and then does one of the two below, or nothing. */
    Launch *launch;
    struct { void *to, *from, *staging; size_t bytes; } copy;
} Work;

struct CUstream_st {
    CUstream next;
    CUcontext context;
    int blocking, destroyed;
    CUstreamCaptureStatus capture;
    CUstreamCaptureMode capture_mode;
    pthread_t capturer;
    CUgraph captured;
    Work *first, *last;
    long issued, done;
};

struct CUctx_st {
    int device, resets;
    int retains, active; /* It is active from a retain until a reset, or the last release. */
    CUresult failure;
    struct CUstream_st legacy; /* The head of the list of its streams. */
};

/* Python reads and sets these; see __init__.py. */
typedef struct { long launches, graph_launches, allocations, copies, waits, graph_nodes; } Counts;
typedef struct { int capability, version, skip_kernels; size_t memory; } Settings;
extern Counts double_counts;
extern Settings double_settings;
extern char double_fault[400];

extern struct CUctx_st contexts[DEVICES];
CUcontext current_context(void);
CUresult usable_context(void);

CUresult potentially_unsafe(void);
CUresult break_capture(CUstream stream, CUresult error);
CUresult break_captures(CUcontext context);

CUresult resolve(CUstream *stream);
CUresult submit(CUstream stream, Work work);
CUresult finish_stream(CUstream stream);
void drain(CUcontext context);

int is_allocated(void *start, size_t bytes);
int reaches(int device, char *start, size_t bytes);
void free_all(int device);

CUresult run_launch(Launch *launch, CUcontext context);
void capture_launch(CUgraph graph, Launch *launch);

/* One lock covers the driver. No Python runs under it, so it can't deadlock with the interpreter's. */
extern pthread_mutex_t driver_lock;
static inline void unlock(int *unused) { pthread_mutex_unlock(&driver_lock); }
#define LOCKED int locked_ __attribute__((cleanup(unlock), unused)) = pthread_mutex_lock(&driver_lock)

#define TRY(call) do { CUresult status_ = (call); if (status_) return status_; } while (0)
#define REQUIRE(condition, error) do { if (!(condition)) return CUDA_ERROR_##error; } while (0)
/* Before cuInit, and in a child that was forked after it, every entry point fails. */
extern int initialized;
#define STARTED REQUIRE(initialized, NOT_INITIALIZED)
#define ENTER STARTED; LOCKED
#define NEW(pointer) ((pointer) = calloc(1, sizeof *(pointer)))

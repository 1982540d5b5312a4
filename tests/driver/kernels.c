/* Libraries, launches and graphs. A cubin can't run here, so Python gives the emulator's build of its IR. */
#include <elf.h>

#include "double.h"

void emu_allow(char *start, int64_t bytes);
char *emu_shared(int64_t offset);
const char *emu_launch(void *entry, void *packed, int blocks, int size, int64_t shared_bytes, int waits);

enum { MOST_PARAMETERS = 512, MOST_ARRAYS = 128 };

/* Mirrored in __init__.py. An array's parameters start at `first`, as Numba passes them. */
typedef struct {
    void *entry;
    const char *name;
    int waits, most_threads, parameters, arrays, shared_arrays;
    int parameter_bytes[MOST_PARAMETERS];
    struct { int first, ndim; } array[MOST_ARRAYS];
    struct { int offset, bytes; } shared[MOST_ARRAYS];
} Emulated;
enum { ITEMS = 2, ITEM_BYTES, ADDRESS, SHAPE };

/* Set by Python. It fills `emulated` for a cubin, and returns whether it could. */
int (*double_emulate)(const char *image, size_t bytes, Emulated *emulated);

struct CUlib_st { char *image; size_t bytes; };
/* A kernel is a function of no context, and a launch takes either. */
struct CUfunc_st { CUlibrary library; Emulated *emulated; CUcontext context; int resets; };
struct Launch { size_t bytes; CUfunction function; int blocks, threads; int64_t words[]; };
struct CUgraphNode_st { CUgraph graph; CUgraphNode earlier, *dependencies; size_t count; Launch *launch; int placed; };
struct CUgraph_st { CUgraphNode newest; size_t count; };
struct CUgraphExec_st { size_t count; Launch *launches[]; };

/* A cubin runs on cards of its own major version, from its minor version up. */
static int runs_here(const Elf64_Ehdr *elf) {
    int built_for = (elf->e_ident[EI_ABIVERSION] < 8 ? elf->e_flags : elf->e_flags >> 8) & 0xff;
    return built_for / 10 == double_settings.capability / 10 && built_for <= double_settings.capability;
}

CUresult cuLibraryLoadData(CUlibrary *library, const void *image, CUjit_option *jit_options, void **jit_values,
                           unsigned jit_count, CUlibraryOption *options, void **values, unsigned count) {
    const Elf64_Ehdr *elf = image;
    STARTED;
    REQUIRE(!memcmp(image, ELFMAG, SELFMAG), INVALID_IMAGE);
    REQUIRE(runs_here(elf), NO_BINARY_FOR_GPU);
    TRY(potentially_unsafe());
    size_t sections = elf->e_shoff + elf->e_shnum * elf->e_shentsize;
    size_t segments = elf->e_phoff + elf->e_phnum * elf->e_phentsize;
    size_t bytes = sections > segments ? sections : segments;
    *NEW(*library) = (struct CUlib_st){memcpy(malloc(bytes), image, bytes), bytes};
    return CUDA_SUCCESS;
}

/* The record stays, so that a launch from an unloaded library can be refused. */
CUresult cuLibraryUnload(CUlibrary library) {
    ENTER;
    free(library->image);
    library->image = NULL;
    return CUDA_SUCCESS;
}

CUresult cuLibraryGetKernel(CUkernel *kernel, CUlibrary library, const char *name) {
    STARTED;
    REQUIRE(library->image, INVALID_HANDLE);
    REQUIRE(memmem(library->image, library->bytes, name, strlen(name) + 1), NOT_FOUND);
    CUfunction function;
    NEW(function)->library = library;
    *kernel = (CUkernel)function;
    return CUDA_SUCCESS;
}

CUresult cuKernelGetFunction(CUfunction *function, CUkernel kernel) {
    TRY(usable_context());
    *NEW(*function) = *(CUfunction)kernel;
    (*function)->context = current_context();
    (*function)->resets = current_context()->resets;
    return CUDA_SUCCESS;
}

/* A module is a library whose kernels belong to the current context. */
CUresult cuModuleLoadData(CUmodule *module, const void *image) {
    TRY(usable_context());
    return cuLibraryLoadData((CUlibrary *)module, image, NULL, NULL, 0, NULL, NULL, 0);
}

CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name) {
    CUkernel kernel;
    TRY(cuLibraryGetKernel(&kernel, (CUlibrary)module, name));
    return cuKernelGetFunction(function, kernel);
}

CUresult cuKernelGetAttribute(int *value, CUfunction_attribute attribute, CUkernel kernel, CUdevice device) {
    STARTED;
    *value = attribute == CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK ? 1024 : 0;
    return CUDA_SUCCESS;
}

/* Parameters are copied now, by the kernel's own sizes. It may call Python, so it must not hold the lock. */
static CUresult bind(Launch **launch, const CUlaunchConfig *shape, CUfunction function, void **parameters) {
    STARTED;
    REQUIRE(function && function->library->image, INVALID_HANDLE);
    REQUIRE(shape->gridDimX && shape->gridDimX < 1u << 31, INVALID_VALUE);
    REQUIRE(shape->blockDimX && shape->blockDimX <= 1024, INVALID_VALUE);
    REQUIRE(shape->gridDimY * shape->gridDimZ * shape->blockDimY * shape->blockDimZ == 1, NOT_SUPPORTED);
    REQUIRE(parameters && !shape->sharedMemBytes, NOT_SUPPORTED);
    if (!function->emulated) {
        Emulated *emulated;
        REQUIRE(double_emulate(function->library->image, function->library->bytes, NEW(emulated)), INVALID_IMAGE);
        function->emulated = emulated;
    }
    REQUIRE(shape->blockDimX <= function->emulated->most_threads, INVALID_VALUE);
    size_t bytes = sizeof(Launch) + function->emulated->parameters * sizeof(int64_t);
    *launch = calloc(1, bytes);
    **launch = (Launch){bytes, function, shape->gridDimX, shape->blockDimX};
    for (int i = 0; i < function->emulated->parameters; i++)
        memcpy((*launch)->words + i, parameters[i], function->emulated->parameter_bytes[i]);
    return CUDA_SUCCESS;
}

static Launch *copy_of(Launch *launch) { return memcpy(malloc(launch->bytes), launch, launch->bytes); }

static CUresult start(Launch *launch, CUstream stream) {
    CUcontext context = launch->function->context;
    REQUIRE(!context || (context == stream->context && context->resets == launch->function->resets), INVALID_HANDLE);
    return submit(stream, (Work){.launch = launch});
}

static CUresult fail(CUresult error, const Emulated *kernel, const char *cause) {
    snprintf(double_fault, sizeof double_fault, "%.150s: %s", kernel->name, cause);
    return error;
}

CUresult run_launch(Launch *launch, CUcontext context) {
    const Emulated *kernel = launch->function->emulated;
    struct { char *start; int64_t bytes; } extents[MOST_ARRAYS] = {{0}};
    if (double_settings.skip_kernels) return CUDA_SUCCESS;
    for (int i = 0; i < kernel->arrays; i++) {
        int64_t *array = launch->words + kernel->array[i].first, *shape = array + SHAPE;
        if (!array[ITEMS]) continue;
        extents[i].start = (char *)array[ADDRESS];
        extents[i].bytes = array[ITEM_BYTES];
        for (int axis = 0, ndim = kernel->array[i].ndim; axis < ndim; axis++) {
            int64_t span = (shape[axis] - 1) * shape[ndim + axis];
            extents[i].start += span < 0 ? span : 0;
            extents[i].bytes += llabs(span);
        }
        if (!reaches(context->device, extents[i].start, extents[i].bytes))
            return fail(CUDA_ERROR_ILLEGAL_ADDRESS, kernel, "an array is freed, or not on this GPU");
    }
    for (int i = 0; i < kernel->arrays; i++) emu_allow(extents[i].start, extents[i].bytes);
    int64_t shared_bytes = 0;
    for (int i = 0; i < kernel->shared_arrays; i++) {
        emu_allow(emu_shared(kernel->shared[i].offset), kernel->shared[i].bytes);
        shared_bytes = kernel->shared[i].offset + kernel->shared[i].bytes;
    }
    const char *fault =
        emu_launch(kernel->entry, launch->words, launch->blocks, launch->threads, shared_bytes, kernel->waits);
    return *fault ? fail(CUDA_ERROR_LAUNCH_FAILED, kernel, fault) : CUDA_SUCCESS;
}

CUresult cuLaunchKernelEx(const CUlaunchConfig *shape, CUfunction function, void **parameters, void **extra) {
    Launch *launch;
    TRY(bind(&launch, shape, function, parameters));
    ENTER;
    CUstream stream = shape->hStream;
    TRY(resolve(&stream));
    double_counts.launches++;
    return start(launch, stream);
}

CUresult cuLaunchKernel(CUfunction function, unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by,
                        unsigned bz, unsigned shared_bytes, CUstream stream, void **parameters, void **extra) {
    CUlaunchConfig shape = {gx, gy, gz, bx, by, bz, shared_bytes, stream};
    return cuLaunchKernelEx(&shape, function, parameters, extra);
}

CUresult cuGraphCreate(CUgraph *graph, unsigned flags) {
    STARTED;
    REQUIRE(!flags, INVALID_VALUE);
    NEW(*graph);
    return CUDA_SUCCESS;
}

static CUgraphNode add_node(CUgraph graph, const CUgraphNode *dependencies, size_t count, Launch *launch) {
    CUgraphNode node, *kept = calloc(count + 1, sizeof *kept);
    if (count) memcpy(kept, dependencies, count * sizeof *kept);
    *NEW(node) = (struct CUgraphNode_st){graph, graph->newest, kept, count, launch};
    graph->count++;
    return graph->newest = node;
}

void capture_launch(CUgraph graph, Launch *launch) { add_node(graph, &graph->newest, graph->count > 0, launch); }

CUresult cuGraphAddKernelNode(CUgraphNode *node, CUgraph graph, const CUgraphNode *dependencies, size_t count,
                              const CUDA_KERNEL_NODE_PARAMS *p) {
    TRY(usable_context());
    REQUIRE(graph, INVALID_VALUE);
    for (size_t i = 0; i < count; i++) {
        REQUIRE(dependencies[i] && dependencies[i]->graph == graph, INVALID_VALUE);
        for (size_t j = 0; j < i; j++) REQUIRE(dependencies[i] != dependencies[j], INVALID_VALUE);
    }
    CUlaunchConfig shape = {p->gridDimX, p->gridDimY, p->gridDimZ, p->blockDimX, p->blockDimY, p->blockDimZ,
                            p->sharedMemBytes};
    Launch *launch;
    TRY(bind(&launch, &shape, p->func, p->kernelParams));
    *node = add_node(graph, dependencies, count, launch);
    return CUDA_SUCCESS;
}

static void place(CUgraphNode node, CUgraphExec executable) {
    if (node->placed) return;
    node->placed = 1;
    for (size_t i = 0; i < node->count; i++) place(node->dependencies[i], executable);
    executable->launches[executable->count++] = copy_of(node->launch);
}

/* Newer nodes go first where their dependencies allow, so that a missing one shows. */
CUresult cuGraphInstantiateWithFlags(CUgraphExec *executable, CUgraph graph, unsigned long long flags) {
    ENTER;
    TRY(usable_context());
    REQUIRE(graph, INVALID_VALUE);
    TRY(potentially_unsafe());
    double_counts.graph_nodes += graph->count;
    *executable = calloc(1, sizeof **executable + graph->count * sizeof(Launch *));
    for (CUgraphNode node = graph->newest; node; node = node->earlier) node->placed = 0;
    for (CUgraphNode node = graph->newest; node; node = node->earlier) place(node, *executable);
    return CUDA_SUCCESS;
}

CUresult cuGraphLaunch(CUgraphExec executable, CUstream stream) {
    ENTER;
    TRY(resolve(&stream));
    REQUIRE(executable, INVALID_VALUE);
    double_counts.graph_launches++;
    if (double_settings.skip_kernels) return CUDA_SUCCESS;
    for (size_t i = 0; i < executable->count; i++) TRY(start(copy_of(executable->launches[i]), stream));
    return CUDA_SUCCESS;
}

CUresult cuGraphDestroy(CUgraph graph) {
    STARTED;
    REQUIRE(graph, INVALID_VALUE);
    for (CUgraphNode node = graph->newest, earlier; node; node = earlier) {
        earlier = node->earlier;
        free(node->dependencies);
        free(node->launch);
        free(node);
    }
    free(graph);
    return CUDA_SUCCESS;
}

/* Launches that are in flight go on. */
CUresult cuGraphExecDestroy(CUgraphExec executable) {
    STARTED;
    REQUIRE(executable, INVALID_VALUE);
    TRY(potentially_unsafe());
    for (size_t i = 0; i < executable->count; i++) free(executable->launches[i]);
    free(executable);
    return CUDA_SUCCESS;
}

/* Allocations and copies. Device memory is the host's, poisoned, and all host memory is pageable. */
#include "double.h"

typedef struct Block { struct Block *next; char *start; size_t bytes; int device, managed; } Block;

static Block *blocks;
static size_t used[DEVICES];

static Block *block_with(char *start, size_t bytes) {
    for (Block *block = blocks; block; block = block->next)
        if (start >= block->start && start + bytes <= block->start + block->bytes) return block;
    return NULL;
}

int is_allocated(void *start, size_t bytes) { return block_with(start, bytes) != NULL; }

/* There is no peer access. */
int reaches(int device, char *start, size_t bytes) {
    Block *block = block_with(start, bytes);
    return block && (block->managed || block->device == device);
}

static CUresult allocate(CUdeviceptr *address, size_t bytes, int managed) {
    ENTER;
    TRY(usable_context());
    REQUIRE(bytes, INVALID_VALUE);
    TRY(potentially_unsafe());
    int device = current_context()->device;
    void *start;
    REQUIRE(used[device] + bytes <= double_settings.memory && !posix_memalign(&start, 256, bytes), OUT_OF_MEMORY);
    Block *block;
    *NEW(block) = (Block){blocks, memset(start, 0xA5, bytes), bytes, device, managed};
    blocks = block;
    used[device] += bytes;
    double_counts.allocations++;
    *address = (CUdeviceptr)start;
    return CUDA_SUCCESS;
}

static void release(Block **link) {
    Block *block = *link;
    *link = block->next;
    used[block->device] -= block->bytes;
    free(block->start);
    free(block);
}

void free_all(int device) {
    for (Block **link = &blocks; *link;)
        if ((*link)->device == device) release(link);
        else link = &(*link)->next;
}

CUresult cuMemAlloc(CUdeviceptr *address, size_t bytes) { return allocate(address, bytes, 0); }

CUresult cuMemAllocManaged(CUdeviceptr *address, size_t bytes, unsigned flags) {
    STARTED;
    REQUIRE(flags == CU_MEM_ATTACH_GLOBAL || flags == CU_MEM_ATTACH_HOST, INVALID_VALUE);
    return allocate(address, bytes, 1);
}

/* A driver "may perform implicit synchronization". This one never does, so pending work on the block fails. */
CUresult cuMemFree(CUdeviceptr address) {
    ENTER;
    Block **link = &blocks;
    while (*link && (*link)->start != (char *)address) link = &(*link)->next;
    REQUIRE(*link, INVALID_VALUE);
    TRY(potentially_unsafe());
    release(link);
    return CUDA_SUCCESS;
}

CUresult cuMemGetInfo(size_t *unused, size_t *total) {
    ENTER;
    TRY(usable_context());
    *total = double_settings.memory;
    *unused = *total - used[current_context()->device];
    return CUDA_SUCCESS;
}

/* An address that the driver doesn't know gives empty values, and no error. */
CUresult cuPointerGetAttributes(unsigned count, CUpointer_attribute *names, void **values, CUdeviceptr address) {
    ENTER;
    Block *block = block_with((char *)address, 1);
    for (unsigned i = 0; i < count; i++) {
        switch (names[i]) {
        case CU_POINTER_ATTRIBUTE_MEMORY_TYPE: *(unsigned *)values[i] = block ? CU_MEMORYTYPE_DEVICE : 0; break;
        case CU_POINTER_ATTRIBUTE_IS_MANAGED: *(char *)values[i] = block && block->managed; break;
        case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL: *(int *)values[i] = block ? block->device : CU_DEVICE_INVALID; break;
        default: return CUDA_ERROR_NOT_SUPPORTED;
        }
    }
    return CUDA_SUCCESS;
}

CUresult cuPointerGetAttribute(void *value, CUpointer_attribute name, CUdeviceptr address) {
    ENTER;
    REQUIRE(block_with((char *)address, 1), INVALID_VALUE);
    return cuPointerGetAttributes(1, &name, &value, address);
}

static CUresult begin_copy(CUstream *stream, CUdeviceptr address, size_t bytes) {
    TRY(resolve(stream));
    REQUIRE(!bytes || block_with((char *)address, bytes), INVALID_VALUE);
    double_counts.copies++;
    return CUDA_SUCCESS;
}

/* Between device addresses, the host never waits. */
CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream) {
    ENTER;
    TRY(begin_copy(&stream, to, bytes));
    REQUIRE(!bytes || block_with((char *)from, bytes), INVALID_VALUE);
    return submit(stream, (Work){.copy = {(void *)to, (void *)from, NULL, bytes}});
}

/* To pageable memory, it returns once the copy is complete. */
CUresult cuMemcpyDtoHAsync(void *to, CUdeviceptr from, size_t bytes, CUstream stream) {
    ENTER;
    TRY(begin_copy(&stream, from, bytes));
    TRY(finish_stream(stream));
    memmove(to, (void *)from, bytes);
    return CUDA_SUCCESS;
}

/* From pageable memory, it waits for the stream and stages the bytes. They may arrive after it returns. */
CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void *from, size_t bytes, CUstream stream) {
    ENTER;
    TRY(begin_copy(&stream, to, bytes));
    TRY(finish_stream(stream));
    void *staging = memcpy(malloc(bytes + 1), from, bytes);
    return submit(stream, (Work){.copy = {(void *)to, staging, staging, bytes}});
}

CUresult cuMemcpyDtoD(CUdeviceptr to, CUdeviceptr from, size_t bytes) { return cuMemcpyDtoDAsync(to, from, bytes, 0); }
CUresult cuMemcpyDtoH(void *to, CUdeviceptr from, size_t bytes) { return cuMemcpyDtoHAsync(to, from, bytes, 0); }
CUresult cuMemcpyHtoD(CUdeviceptr to, const void *from, size_t bytes) { return cuMemcpyHtoDAsync(to, from, bytes, 0); }

#include "src/problem/structs.h"

#include "runtime/error.h"

#include <string.h>

/* No struct will grow to this, so a larger struct_size is uninitialised memory. */
enum { MAX_STRUCT_SIZE = 4096 };

/* The field has 32 or 64 bits; on a little-endian machine the first 32 serve for both. */
_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "struct_size is read as 32 bits");
static size_t struct_size_of(const void *value) {
    uint32_t size;
    memcpy(&size, value, sizeof size);
    return size;
}

olaconv_status check_struct(const StructKind *kind, const void *theirs) {
    if (!theirs)
        return FAIL(OLACONV_ERROR_INVALID, "%s is NULL", kind->name);
    const size_t size = struct_size_of(theirs);
    if (size < kind->first_size || size > MAX_STRUCT_SIZE || size % sizeof(int64_t) != 0)
        return FAIL(OLACONV_ERROR_INVALID, "%s.struct_size is %zu; initialise the struct with %s",
                    kind->name, size, kind->init);
    return OLACONV_OK;
}

olaconv_status read_struct(const StructKind *kind, void *ours, const void *theirs) {
    TRY(check_struct(kind, theirs));
    const size_t size = struct_size_of(theirs);
    for (size_t offset = kind->size; offset < size; offset++)
        if (((const unsigned char *)theirs)[offset] != 0)
            return FAIL(OLACONV_ERROR_UNSUPPORTED,
                        "%s.struct_size is %zu and byte %zu is set: a field newer than olaconv %s",
                        kind->name, size, offset, olaconv_version());
    const uint32_t our_size = (uint32_t)kind->size;
    memset(ours, 0, kind->size);
    memcpy(ours, theirs, size < kind->size ? size : kind->size);
    memcpy(ours, &our_size, sizeof our_size);
    return OLACONV_OK;
}

void write_struct(const StructKind *kind, void *theirs, const void *ours) {
    const size_t size = struct_size_of(theirs), skip = sizeof(uint32_t);
    memset((char *)theirs + skip, 0, size - skip);
    memcpy((char *)theirs + skip, (const char *)ours + skip,
           (size < kind->size ? size : kind->size) - skip);
}

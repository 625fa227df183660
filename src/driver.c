#define _GNU_SOURCE /* NOLINT(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
#include "src/driver.h"

#include <dlfcn.h>
#include <link.h>
#include <string.h>

static int is_driver(struct dl_phdr_info *library, size_t size, void *context) {
    (void)size;
    (void)context;
    return strstr(library->dlpi_name, "/libcuda.so") != NULL;
}

/* Asked for a library that is not loaded, dlopen searches the disk, which takes longer than a small
 * convolution. The handle is kept, so that the function stays. */
PointerLookup driver_lookup(void) {
    void *driver =
        dl_iterate_phdr(is_driver, NULL) ? dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD) : NULL;
    void *symbol = driver ? dlsym(driver, "cuPointerGetAttributes") : NULL;
    PointerLookup lookup;
    memcpy((void *)&lookup, (const void *)&symbol, sizeof lookup);
    return lookup;
}

bool driver_owns(PointerLookup lookup, const void *pointer) {
    enum { MEMORY_TYPE = 2, IS_MANAGED = 8, DEVICE_MEMORY = 2 }; /* as cuda.h numbers them */
    unsigned type = 0, is_managed = 0;
    return lookup &&
           lookup(2, (const int[]){MEMORY_TYPE, IS_MANAGED}, (void *[]){&type, &is_managed},
                  (uintptr_t)pointer) == 0 &&
           type == DEVICE_MEMORY && !is_managed;
}

#define _GNU_SOURCE /* NOLINT(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
#include "runtime/driver.h"

#include <dlfcn.h>
#include <link.h>
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>

static Driver driver;
static const Driver *_Atomic found;

static int is_driver(struct dl_phdr_info *library, size_t size, void *context) {
    (void)size;
    (void)context;
    return strstr(library->dlpi_name, "/libcuda.so") != NULL;
}

static bool find_function(void *library, const char *name, void *pointer) {
    void *symbol = dlsym(library, name);
    memcpy(pointer, (const void *)&symbol, sizeof symbol);
    return symbol != NULL;
}

/* The handle is never closed, so that the functions stay. */
static void find_functions(void) {
    void *library = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
#define FIND(name, field) find_function(library, name, (void *)&driver.field)
    if (library && FIND("cuPointerGetAttributes", pointer_attributes) &&
        FIND("cuCtxGetCurrent", current_context) && FIND("cuCtxSetCurrent", set_context) &&
        FIND("cuCtxGetDevice", context_device) &&
        FIND("cuDevicePrimaryCtxGetState", primary_context_state) &&
        FIND("cuStreamGetCaptureInfo_v2", capture_info) &&
        FIND("cuUserObjectCreate", create_user_object) &&
        FIND("cuGraphRetainUserObject", retain_user_object))
        found = &driver;
}

/* Asked for a library that is not loaded, dlopen searches the disk, which takes longer than a small
 * convolution. */
const Driver *driver_if_loaded(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (!found && dl_iterate_phdr(is_driver, NULL))
        pthread_once(&once, find_functions);
    return found;
}

#define _GNU_SOURCE /* NOLINT(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
#include "runtime/cuda/driver.h"

#include <dlfcn.h>
#include <link.h>
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>

static Driver driver;
static const Driver *_Atomic found;
static bool is_forked;

/* How many libraries had ever been loaded, when a search last found no driver among them. */
static _Atomic unsigned long long loads_searched;

enum { KEEP_LOOKING, IS_DRIVER, IS_UNCHANGED };

static int look_at(struct dl_phdr_info *library, size_t size, void *loads) {
    (void)size;
    *(unsigned long long *)loads = library->dlpi_adds;
    if (library->dlpi_adds == loads_searched)
        return IS_UNCHANGED;
    return strstr(library->dlpi_name, "/libcuda.so") ? IS_DRIVER : KEEP_LOOKING;
}

static bool find_function(void *library, const char *name, void *pointer) {
    void *symbol = dlsym(library, name);
    memcpy(pointer, (const void *)&symbol, sizeof symbol);
    return symbol != NULL;
}

/* The handle is never closed, so that the functions stay. */
static void *open_driver(void) {
    return dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
}

static void find_functions(void) {
    void *library = open_driver();
#define FIND(name, field) find_function(library, name, (void *)&driver.field)
    if (library)
        FIND("cuCtxGetId", context_id);
    if (library && FIND("cuPointerGetAttributes", pointer_attributes) &&
        FIND("cuCtxGetCurrent", current_context) && FIND("cuCtxSetCurrent", set_context) &&
        FIND("cuCtxGetDevice", context_device) && FIND("cuDeviceGetCount", device_count) &&
        FIND("cuDevicePrimaryCtxGetState", primary_context_state) &&
        FIND("cuStreamGetCaptureInfo_v2", capture_info) &&
        FIND("cuUserObjectCreate", create_user_object) &&
        FIND("cuGraphRetainUserObject", retain_user_object))
        found = &driver;
}

static void note_fork(void) {
    is_forked = true;
}

static void watch_for_forks(void) {
    (void)pthread_atfork(NULL, NULL, note_fork);
}

/* Asked for a library that is not loaded, dlopen searches the disk, which takes longer than a small
 * convolution. Listing the loaded ones is quick, but takes a lock that a forked child may have
 * inherited from a thread that it lacks. */
static bool is_loaded(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_for_forks);
    if (is_forked)
        return open_driver() != NULL;
    unsigned long long loads = 0;
    if (dl_iterate_phdr(look_at, &loads) == IS_DRIVER)
        return true;
    loads_searched = loads;
    return false;
}

const Driver *driver_if_loaded(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (!found && is_loaded())
        pthread_once(&once, find_functions);
    return found;
}

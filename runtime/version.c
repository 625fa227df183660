#include "internal/basics.h"
#include "olaconv/olaconv.h"

#define DOTTED(major, minor, patch) QUOTED(major) "." QUOTED(minor) "." QUOTED(patch)

const char *olaconv_version(void) {
    return DOTTED(OLACONV_VERSION_MAJOR, OLACONV_VERSION_MINOR, OLACONV_VERSION_PATCH);
}

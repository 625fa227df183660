/* Any text is either refused, with nothing added, or survives being written and read again. */
#include "olaconv/wisdom.h"
#include "tests/fuzz/fuzz.h"

#include <string.h>

static char *text_of(const olaconv_wisdom *wisdom) {
    const size_t bytes = olaconv_wisdom_export(wisdom, NULL, 0) + 1;
    char *text = malloc(bytes);
    require(text && olaconv_wisdom_export(wisdom, text, bytes) == bytes - 1);
    return text;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    olaconv_wisdom *first, *second;
    require(olaconv_wisdom_create(&first) == OLACONV_OK);
    require(olaconv_wisdom_create(&second) == OLACONV_OK);
    if (olaconv_wisdom_import(first, (const char *)data, size) != OLACONV_OK)
        require(olaconv_wisdom_count(first) == 0 && strstr(olaconv_last_error(), "line"));
    char *written = text_of(first);
    require(olaconv_wisdom_import(second, written, strlen(written)) == OLACONV_OK);
    char *again = text_of(second);
    require(strcmp(written, again) == 0);
    free(written);
    free(again);
    olaconv_wisdom_destroy(first);
    olaconv_wisdom_destroy(second);
    return 0;
}

/* The linker sends the library's calls of gpu_facts here. */
#include "tests/support/cards.h"

#include "tests/support/harness.h"

#include <stdlib.h>

olaconv_status true_facts(int ordinal, DeviceFacts *facts) __asm__("__real_gpu_facts");
olaconv_status pretended_facts(int ordinal, DeviceFacts *facts) __asm__("__wrap_gpu_facts");

static int processors;

void pretend_processors(int count) {
    processors = count;
}

static DeviceFacts card_named(const char *name) {
    for (int i = 1; i < LENGTH_OF(devices); i++)
        if (strcmp(devices[i].name, name) == 0)
            return devices[i];
    cr_assert_fail("OLACONV_TEST_CARD is \"%s\", which is not in cards.h", name);
    return devices[0];
}

olaconv_status pretended_facts(int ordinal, DeviceFacts *facts) {
    const olaconv_status status = true_facts(ordinal, facts);
    const char *card = getenv("OLACONV_TEST_CARD");
    if (status == OLACONV_OK && card)
        *facts = card_named(card);
    if (processors > 0)
        facts->processors = processors;
    return status;
}

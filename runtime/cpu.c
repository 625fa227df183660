#define _GNU_SOURCE /* NOLINT(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
#include "runtime/cpu.h"

#include "runtime/error.h"
#include "runtime/threads/thread_count.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

#ifdef __x86_64__
#include <cpuid.h>
#endif

/* These are the features that tools/cpu/meson.build compiles for. */
static olaconv_instructions widest_instructions(void) {
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
        return __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512vl") &&
                       __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512bw")
                   ? OLACONV_INSTRUCTIONS_AVX512
                   : OLACONV_INSTRUCTIONS_AVX2;
#endif
    return OLACONV_INSTRUCTIONS_PORTABLE;
}

olaconv_status cpu_facts(const olaconv_options *options, DeviceFacts *facts) {
    static const char *const names[] = {[OLACONV_INSTRUCTIONS_PORTABLE] = "portable code",
                                        [OLACONV_INSTRUCTIONS_AVX2] = "AVX2",
                                        [OLACONV_INSTRUCTIONS_AVX512] = "AVX-512"};
    const olaconv_instructions widest = widest_instructions();
    if (options->instructions > (int32_t)widest)
        return FAIL(OLACONV_ERROR_UNAVAILABLE,
                    "options.instructions asks for %s, which this processor lacks",
                    names[options->instructions]);

    const int64_t memory_bytes = (int64_t)sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
    /* The rates are those of an ordinary core. */
    *facts = (DeviceFacts){
        .backend = OLACONV_BACKEND_CPU,
        .memory_bytes = memory_bytes > 0 ? memory_bytes : INT64_C(4) << 30,
        .cache_bytes = 16 << 20,
        .bytes_per_second = 1e10,
        .cycles_per_second = 3e9,
        .processors = planned_threads(options),
        .instructions =
            options->instructions ? (olaconv_instructions)options->instructions : widest,
    };
    snprintf(facts->name, sizeof facts->name, "the CPU (%s, up to %d thread%s)",
             names[facts->instructions], facts->processors, facts->processors > 1 ? "s" : "");
    return OLACONV_OK;
}

void cpu_model(char model[CPU_MODEL_BYTES]) {
    unsigned words[13] = {0};
#ifdef __x86_64__
    for (unsigned leaf = 0, *word = words; leaf < 3; leaf++, word += 4)
        __get_cpuid(0x80000002 + leaf, &word[0], &word[1], &word[2], &word[3]);
#endif
    const char *name = (const char *)words + strspn((const char *)words, " ");
    int length = (int)strlen(name);
    while (length > 0 && name[length - 1] == ' ')
        length--;
    snprintf(model, CPU_MODEL_BYTES, "%.*s", length ? length : 3, length ? name : "CPU");
}

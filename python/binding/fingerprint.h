/* A hash of the weights, by which the cache finds the filter that was prepared from them. */
#ifndef OLACONV_PYTHON_FINGERPRINT_H
#define OLACONV_PYTHON_FINGERPRINT_H

#include <cstddef>
#include <cstdint>
#include <cstring>

/* Mixes 16 bytes into `state`, by folding the two halves of a 128-bit product together. The
 * constants keep the factors from being 0 where the weights are. */
inline uint64_t mix_16_bytes(uint64_t state, const void *bytes) {
    uint64_t words[2];
    std::memcpy(words, bytes, sizeof words);
    const __uint128_t product = static_cast<__uint128_t>(words[0] ^ 0x9e3779b97f4a7c15) *
                                (words[1] ^ state ^ 0x6a09e667f3bcc909);
    return static_cast<uint64_t>(product) ^ static_cast<uint64_t>(product >> 64);
}

/* Every byte counts, since a sample would miss weights that differ only between its points. Four
 * independent chains hide the multiplier's latency, which brings the cost near that of a memcmp. */
inline uint64_t fingerprint(const char *bytes, size_t size, uint64_t seed) {
    uint64_t first = seed, second = 1, third = 2, fourth = 3;
    for (; size >= 64; bytes += 64, size -= 64) {
        first = mix_16_bytes(first, bytes);
        second = mix_16_bytes(second, bytes + 16);
        third = mix_16_bytes(third, bytes + 32);
        fourth = mix_16_bytes(fourth, bytes + 48);
    }
    uint64_t rest[12] = {first, second, third, fourth}, hash = 0;
    if (size > 0)
        std::memcpy(rest + 4, bytes, size);
    for (size_t word = 0; word < 12; word += 2)
        hash = mix_16_bytes(hash, rest + word);
    return hash;
}

#endif

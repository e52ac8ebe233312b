/*
 * SipHash, for what peers choose: without the secret, nobody can find inputs that collide. Its
 * users link libsodium. No shared state.
 */
#pragma once

#include <sodium/crypto_shorthash_siphash24.h>
#include <stdint.h>

struct hash_secret {
    uint64_t words[2];
};

/* Each `scope` gives an unrelated function. It may itself be a hash, to chain inputs. */
static inline uint64_t keyed_hash(const struct hash_secret *secret, uint64_t scope,
                                  const void *bytes, size_t length)
{
    const uint64_t key[] = {secret->words[0] ^ scope, secret->words[1]};
    uint64_t hash;
    crypto_shorthash_siphash24((uint8_t *)&hash, bytes, length, (const uint8_t *)key);
    return hash;
}

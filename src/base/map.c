#include "base/map.h"

#include <string.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

typedef struct fr_map_entry {
    const void *key, *value;
    size_t length;
    uint64_t hash;
} entry;

/* The key's entry, or the empty one where it belongs. */
static entry *probe(const fr_map *map, const void *key, size_t length, uint64_t hash) {
    for (size_t i = hash;; i++) {
        entry *e = &map->entries[i & (map->capacity - 1)];
        if (!e->key) return e;
        if (e->hash == hash && e->length == length && memcmp(e->key, key, length) == 0) return e;
    }
}

static void grow(fr_map *map) {
    fr_map grown = *map;
    grown.capacity = map->capacity ? 2 * map->capacity : 16;
    grown.entries = FR_NEW(map->arena, entry, grown.capacity);
    for (size_t i = 0; i < map->capacity; i++) {
        const entry *e = &map->entries[i];
        if (e->key) *probe(&grown, e->key, e->length, e->hash) = *e;
    }
    *map = grown;
}

void *fr_map_get(const fr_map *map, const void *key, size_t length) {
    return map->count ? (void *)probe(map, key, length, XXH64(key, length, 0))->value : NULL;
}

void fr_map_put(fr_map *map, const void *key, size_t length, const void *value) {
    if (2 * map->count >= map->capacity) grow(map);
    uint64_t hash = XXH64(key, length, 0);
    entry *e = probe(map, key, length, hash);
    if (!e->key) {
        *e = (entry){.key = fr_copy(map->arena, key, length), .length = length, .hash = hash};
        map->count++;
    }
    e->value = value;
}

void *fr_map_find(const fr_map *map, const char *name) {
    return fr_map_get(map, name, strlen(name));
}

void fr_map_set(fr_map *map, const char *name, const void *value) {
    fr_map_put(map, name, strlen(name), value);
}

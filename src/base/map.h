/* A hash table from byte strings to pointers. It copies its keys; entries cannot be removed. */
#ifndef FR_BASE_MAP_H
#define FR_BASE_MAP_H

#include "base/arena.h"

/* Start one as (fr_map){arena}. */
typedef struct fr_map {
    fr_arena *arena;
    struct fr_map_entry *entries;
    size_t count, capacity;
} fr_map;

/* NULL if the key is absent. */
void *fr_map_get(const fr_map *map, const void *key, size_t length);
void fr_map_put(fr_map *map, const void *key, size_t length, const void *value);

/* The same, with a string as the key. */
void *fr_map_find(const fr_map *map, const char *name);
void fr_map_set(fr_map *map, const char *name, const void *value);

#endif

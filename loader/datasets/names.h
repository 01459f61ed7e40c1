/* A set of strings, numbered in the order of their arrival. All zero is empty. */
#ifndef LOADER_DATASETS_NAMES_H
#define LOADER_DATASETS_NAMES_H

#include <stddef.h>

typedef struct {
    char **items;
    int count;
    size_t capacity;
    int *buckets; /* a number plus one, or 0 */
    size_t bucket_count;
} Names;

/* The name's number, or -1. */
int names_find(const Names *names, const char *name);

/* The name's number. A new name is copied, and gets the old `count`. */
int names_add(Names *names, const char *name);

/* Renumbers them in byte order, except that numbers go by value: "2" comes before "10". */
void names_sort(Names *names);
void names_free(Names *names);

#endif

#include "base/sort.h"

#include <stdlib.h>
#include <string.h>

typedef struct sorter {
  size_t size;
  int (*compare)(const void *, const void *, void *);
  void *context;
  char *spare;
  size_t room; /* the bytes of `spare` */
} sorter;

static void reverse(char *first, char *end) {
  for (; first < --end; first++) {
    char byte = *first;
    *first = *end;
    *end = byte;
  }
}

static void merge_through_spare(const sorter *self, char *first, char *right, const char *end) {
  size_t size = self->size, bytes = (size_t)(right - first);
  char *left = memcpy(self->spare, first, bytes), *left_end = left + bytes;
  for (; left < left_end && right < end; first += size) {
    char **next = self->compare(left, right, self->context) > 0 ? &right : &left;
    memcpy(first, *next, size);
    *next += size;
  }
  memcpy(first, left, (size_t)(left_end - left));
}

/* Merges two sorted runs. If the left one does not fit the spare room, its upper half changes
 * places with the items that belong before that, which leaves two smaller merges. */
static void merge(const sorter *self, char *first, char *middle, char *end) {
  size_t size = self->size;
  if (first == middle || middle == end || self->compare(middle - size, middle, self->context) <= 0)
    return;
  if ((size_t)(middle - first) <= self->room) {
    merge_through_spare(self, first, middle, end);
    return;
  }
  char *pivot = first + (size_t)(middle - first) / size / 2 * size, *passed = middle;
  while (passed < end && self->compare(pivot, passed, self->context) > 0) passed += size;
  reverse(pivot, middle);
  reverse(middle, passed);
  reverse(pivot, passed);
  char *moved = pivot + (passed - middle);
  merge(self, first, pivot, moved);
  merge(self, moved + size, passed, end);
}

static void sort(const sorter *self, char *items, size_t count) {
  if (count < 2) return;
  char *middle = items + count / 2 * self->size;
  sort(self, items, count / 2);
  sort(self, middle, count - count / 2);
  merge(self, items, middle, items + count * self->size);
}

void oxr_sort_with(void *items, size_t count, size_t size,
                   int (*compare)(const void *, const void *, void *), void *context) {
  _Alignas(max_align_t) char small[1024];
  /* With room for a quarter of the items, only the last merge is split. With none it is slower. */
  size_t wanted = (count / 4 + 1) * size;
  char *large = wanted > sizeof small ? malloc(wanted) : NULL;
  sort(&(sorter){size, compare, context, large ? large : small, large ? wanted : sizeof small},
       items, count);
  free(large);
}

typedef int plain_comparison(const void *, const void *);

static int compare_plainly(const void *left, const void *right, void *compare) {
  return (*(plain_comparison **)compare)(left, right);
}

void oxr_sort(void *items, size_t count, size_t size, plain_comparison *compare) {
  oxr_sort_with(items, count, size, compare_plainly, (void *)&compare);
}

static int by_int(const void *left, const void *right) {
  int a = *(const int *)left, b = *(const int *)right;
  return (a > b) - (a < b);
}

void oxr_sort_ints(int *numbers, size_t count) {
  oxr_sort(numbers, count, sizeof *numbers, by_int);
}

static int by_double(const void *left, const void *right) {
  double a = *(const double *)left, b = *(const double *)right;
  return (a > b) - (a < b);
}

void oxr_sort_doubles(double *numbers, size_t count) {
  oxr_sort(numbers, count, sizeof *numbers, by_double);
}

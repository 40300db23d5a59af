#include "jobs/edit/grouping.h"

#include "graph/order.h"

typedef struct scheduler {
  oxr_arena *arena;
  const oxr_ids *dependencies;
  int *groups;
  oxr_ids order;
  oxr_ids *members; /* by group, in order */
  int *waiting;     /* by group: edges from outside it whose source is not placed yet */
  int *pending;     /* by node: the same for all its edges */
  oxr_ids *dependents;
  bool *placed;
  oxr_ids ready; /* a node of each group or each lone node that waits for nothing */
  oxr_batches *batches;
} scheduler;

/* Adds to the group each ungrouped node that lies between two of its members. `after` and `before`
 * hold the last group, counted from 1, that a node was found to follow or precede. */
static void adopt_between(scheduler *self, int group, int first, int last, int *after,
                          int *before) {
  for (int i = first; i <= last; i++) {
    int node = self->order.items[i];
    OXR_EACH (earlier, self->dependencies[node])
      if (self->groups[node] == OXR_UNGROUPED &&
          (self->groups[*earlier] == group || after[*earlier] == group + 1))
        after[node] = group + 1;
  }
  for (int i = last; i >= first; i--) {
    int node = self->order.items[i];
    if (after[node] == group + 1 && before[node] == group + 1) self->groups[node] = group;
    OXR_EACH (earlier, self->dependencies[node])
      if (self->groups[node] == group) before[*earlier] = group + 1;
  }
}

static oxr_status adopt(scheduler *self, size_t group_count) {
  int *first, *last, *after, *before;
  OXR_NEW(self->arena, first, group_count);
  OXR_NEW(self->arena, last, group_count);
  OXR_NEW(self->arena, after, self->order.count);
  OXR_NEW(self->arena, before, self->order.count);
  for (int i = (int)self->order.count; i-- > 0;) {
    int group = self->groups[self->order.items[i]];
    if (group < 0) continue;
    first[group] = i;
    last[group] = OXR_MAX(last[group], i);
  }
  for (int group = 0; group < (int)group_count; group++)
    adopt_between(self, group, first[group], last[group], after, before);
  return OXR_OK;
}

static oxr_status place(scheduler *self, int node) {
  self->placed[node] = true;
  OXR_PUSH(self->arena, self->batches->items[self->batches->count - 1].nodes, node);
  OXR_EACH (later, self->dependents[node]) {
    int group = self->groups[*later];
    self->pending[*later]--;
    if (group < 0 ? !self->pending[*later] : group != self->groups[node] && !--self->waiting[group])
      OXR_PUSH(self->arena, self->ready, *later);
  }
  return OXR_OK;
}

/* Places the node with as much of its group as can run. */
static oxr_status place_batch(scheduler *self, int node) {
  int group = self->groups[node];
  OXR_PUSH(self->arena, *self->batches, (oxr_batch){OXR_MAX(group, -1)});
  if (group < 0) return place(self, node);
  OXR_EACH (member, self->members[group])
    if (!self->placed[*member] && !self->pending[*member]) OXR_TRY(place(self, *member));
  return OXR_OK;
}

static oxr_status connect(scheduler *self) {
  OXR_EACH (node, self->order) {
    int group = self->groups[*node];
    if (group >= 0) OXR_PUSH(self->arena, self->members[group], *node);
    OXR_EACH (earlier, self->dependencies[*node]) {
      OXR_PUSH(self->arena, self->dependents[*earlier], *node);
      self->pending[*node]++;
      if (group >= 0 && self->groups[*earlier] != group) self->waiting[group]++;
    }
  }
  OXR_EACH (node, self->order) {
    int group = self->groups[*node];
    if (group < 0 ? !self->pending[*node] : !self->waiting[group])
      OXR_PUSH(self->arena, self->ready, *node);
  }
  return OXR_OK;
}

oxr_status oxr_batch_nodes(oxr_arena *arena, size_t count, const oxr_ids *dependencies, int *groups,
                           size_t group_count, oxr_batches *batches) {
  oxr_sorter sorter;
  OXR_TRY(oxr_sorter_start(arena, count, dependencies, &sorter));
  for (int i = 0; i < (int)count; i++) oxr_sorter_visit(&sorter, i);
  if (sorter.on_cycle >= 0) return OXR_INVALID;
  scheduler self = {arena, dependencies, groups, sorter.order, .batches = batches};
  OXR_NEW(arena, self.members, group_count);
  OXR_NEW(arena, self.waiting, group_count);
  OXR_NEW(arena, self.pending, count);
  OXR_NEW(arena, self.dependents, count);
  OXR_NEW(arena, self.placed, count);
  OXR_TRY(adopt(&self, group_count));
  OXR_TRY(connect(&self));
  /* When no whole group is ready, the earliest node that is left can still run. */
  for (size_t next = 0, earliest = 0; earliest < count;) {
    int node = next < self.ready.count ? self.ready.items[next++] : self.order.items[earliest++];
    if (!self.placed[node]) OXR_TRY(place_batch(&self, node));
  }
  return OXR_OK;
}

/* Maps the runtime's kernels back to the nodes of the user's file. A kernel is matched by its name
 * and the names of its results, and then also gets the nodes before those that the optimizers
 * removed. */
#include "jobs/profile/timing.h"

/* A kernel of one of these operators that matches no node was inserted by the runtime. */
static const char MOVERS[] =
    "Cast ReorderInput ReorderOutput MemcpyFromHost MemcpyToHost Transpose "
    "Reshape Squeeze Unsqueeze Gather Shape QuantizeLinear DequantizeLinear";
static const char WIDENED[] = "InsertedPrecisionFreeCast_";

typedef struct attribution {
  oxr_timing *timing;
  oxr_arena *arena;
  const oxr_index *user;
  oxr_map sites, symbols; /* the user's, by name */
  oxr_ids loaded;         /* the sites of the main graph as the runtime numbers them */
  int *owners;            /* for each of the user's sites, a kernel or -1 */
  bool *fixed, *visible;  /* for each of the user's symbols; visible in the optimized graph */
  bool *rewritten;        /* for each kernel: it is more than one node as it was written */
} attribution;

oxr_status oxr_find_fixed(oxr_arena *arena, const oxr_index *index, bool **fixed) {
  OXR_NEW(arena, *fixed, index->symbols.count);
  for (size_t i = 0; i < index->symbols.count; i++)
    (*fixed)[i] = oxr_is_weight(&index->symbols.items[i]);
  OXR_EACH (site, index->sites) {
    bool all = !oxr_mentions(site->node->op_type, "Random Bernoulli Multinomial Dropout");
    OXR_EACH (input, site->inputs) all &= *input < 0 || (*fixed)[*input];
    for (size_t i = 0; all && i < site->node->outputs.count; i++)
      if (site->outputs[i] >= 0) (*fixed)[site->outputs[i]] = true;
  }
  return OXR_OK;
}

int oxr_kernel_before(const oxr_timing *timing, int kernel, size_t position) {
  int own = timing->kernels.items[kernel].site;
  const oxr_site *site = own < 0 ? NULL : &timing->optimized->sites.items[own];
  int symbol = site && position < site->inputs.count ? site->inputs.items[position] : -1,
      producer = symbol < 0 ? -1 : timing->optimized->symbols.items[symbol].producer;
  return producer < 0 ? -1 : timing->kernel_at[producer];
}

oxr_status oxr_kernels_after(const oxr_timing *timing, int kernel, oxr_ids *kernels) {
  int own = timing->kernels.items[kernel].site;
  const oxr_site *site = own < 0 ? NULL : &timing->optimized->sites.items[own];
  for (size_t i = 0; site && i < site->node->outputs.count; i++)
    if (site->outputs[i] >= 0)
      OXR_EACH (consumer, timing->optimized->symbols.items[site->outputs[i]].consumers)
        if (timing->kernel_at[*consumer] >= 0)
          OXR_PUSH(timing->arena, *kernels, timing->kernel_at[*consumer]);
  return OXR_OK;
}

/* Matches kernels to the optimized graph by name. Nodes without a name run in the order in which
 * the graph was saved. */
static oxr_status place_kernels(oxr_timing *timing) {
  const oxr_index *graph = timing->optimized;
  oxr_map named = {0};
  size_t count = graph->sites.count, next = 0;
  OXR_NEW(timing->arena, timing->kernel_at, count);
  for (size_t i = 0; i < count; i++) {
    timing->kernel_at[i] = -1;
    const char *name = graph->sites.items[i].node->name;
    if (!oxr_blank(name)) OXR_TRY(oxr_map_put(timing->arena, &named, name, (int)i));
  }
  OXR_EACH (kernel, timing->kernels) {
    int site = oxr_map_get(&named, kernel->name);
    for (size_t tried = 0; site < 0 && tried < count; tried++, next = (next + 1) % count) {
      const oxr_node *node = graph->sites.items[next].node;
      if (timing->kernel_at[next] < 0 && oxr_blank(node->name) &&
          oxr_equal(node->op_type, kernel->op_type))
        site = (int)next;
    }
    if (site < 0 || timing->kernel_at[site] >= 0) continue;
    kernel->site = site;
    timing->kernel_at[site] = (int)(kernel - timing->kernels.items);
  }
  return OXR_OK;
}

static const oxr_node *node_at(const attribution *self, int site) {
  return self->user->sites.items[site].node;
}

static int symbol_named(const attribution *self, const char *name) {
  int symbol = oxr_map_get(&self->symbols, name);
  return symbol < 0 && strncmp(name, WIDENED, strlen(WIDENED)) == 0
             ? oxr_map_get(&self->symbols, name + strlen(WIDENED))
             : symbol;
}

static int producer_of(const attribution *self, const char *tensor) {
  int symbol = symbol_named(self, tensor);
  return symbol < 0 ? -1 : self->user->symbols.items[symbol].producer;
}

static oxr_status claim(attribution *self, int kernel, int site) {
  if (site < 0 || self->owners[site] >= 0) return OXR_OK;
  self->owners[site] = kernel;
  OXR_PUSH(self->arena, self->timing->kernels.items[kernel].nodes, site);
  return OXR_OK;
}

/* Finds the site after which a kernel is named: "fc/MatMulAddFusion", or by its result,
 * "relu_nchwc". */
static oxr_status find_namesake(const attribution *self, const oxr_kernel_time *kernel, int *site) {
  char *name = oxr_format(self->arena, "%s", kernel->name);
  OXR_NEED(name);
  *site = oxr_map_get(&self->sites, name);
  for (size_t cut = strlen(name); *site < 0 && cut-- > 1;) {
    const char *rest = kernel->name + cut;
    name[cut] = '\0';
    if (strncmp(rest, "_nchwc", 6) == 0 || strncmp(rest, OXR_UNNAMED, strlen(OXR_UNNAMED)) == 0)
      *site = producer_of(self, name);
    else if ((*rest == '/' && oxr_mentions(rest, "Fusion")) ||
             (strncmp(rest, "_token_", 7) == 0 && !oxr_among(kernel->op_type, MOVERS)))
      *site = oxr_map_get(&self->sites, name);
  }
  if (*site < 0 && !self->timing->optimized && (uint64_t)kernel->index < self->loaded.count) {
    const oxr_node *node = node_at(self, self->loaded.items[kernel->index]);
    if (oxr_blank(node->name) && oxr_equal(node->op_type, kernel->op_type))
      *site = self->loaded.items[kernel->index];
  }
  if (*site >= 0 && oxr_among(kernel->op_type, MOVERS) &&
      !oxr_equal(node_at(self, *site)->op_type, kernel->op_type))
    *site = -1;
  return OXR_OK;
}

static oxr_status anchor_by_results(attribution *self, int id) {
  oxr_kernel_time *kernel = &self->timing->kernels.items[id];
  const oxr_node *node = oxr_kernel_node(self->timing, kernel);
  bool mover = !kernel->nodes.count && oxr_among(kernel->op_type, MOVERS);
  kernel->inserted = mover;
  for (size_t i = 0; node && i < node->outputs.count; i++) {
    int site = producer_of(self, node->outputs.items[i]), owner = id;
    if (site < 0) continue;
    if (mover && oxr_equal(node_at(self, site)->op_type, kernel->op_type) && self->owners[site] < 0)
      kernel->inserted = false;
    if (kernel->inserted) kernel->near = site;
    /* An inserted kernel only passes on what the kernel before it computed. */
    while (owner >= 0 && self->timing->kernels.items[owner].inserted) {
      int before = oxr_kernel_before(self->timing, owner, 0);
      owner = before < owner ? before : -1;
    }
    if (owner < 0 || self->owners[site] >= 0) continue;
    self->rewritten[owner] = true;
    OXR_TRY(claim(self, owner, site));
  }
  return OXR_OK;
}

/* Returns the only reader of the site's result, if it is of one of these operators; otherwise
 * -1. */
static int follower(const attribution *self, int site, const char *op_types) {
  const oxr_site *own = &self->user->sites.items[site];
  const oxr_ids *readers = own->node->outputs.count && *own->outputs >= 0
                               ? &self->user->symbols.items[*own->outputs].consumers
                               : NULL;
  return readers && readers->count == 1 && oxr_node_is(node_at(self, *readers->items), op_types)
             ? *readers->items
             : -1;
}

/* Gives a convolution the sum and the activation that were fused into it. In a blocked layout, only
 * its fourth input and an attribute show that. */
static oxr_status claim_followers(attribution *self, int id) {
  const oxr_kernel_time *kernel = &self->timing->kernels.items[id];
  const oxr_node *node = oxr_kernel_node(self->timing, kernel);
  if (!node || !kernel->nodes.count || !oxr_node_is(node, "Conv FusedConv")) return OXR_OK;
  int last = kernel->nodes.items[0];
  int sum = node->inputs.count > 3 ? follower(self, last, "Add Sum") : -1;
  OXR_TRY(claim(self, id, sum));
  const oxr_attribute *activation = oxr_find_attribute(&node->attributes, "activation");
  if (!activation) return OXR_OK;
  const char *op_type = oxr_copy_text(self->arena, activation->s.data, activation->s.size);
  OXR_NEED(op_type);
  return claim(self, id, follower(self, sum < 0 ? last : sum, op_type));
}

static oxr_status claim_vanished(attribution *self, int id) {
  const oxr_ids *nodes = &self->timing->kernels.items[id].nodes;
  for (size_t i = 0; i < nodes->count; i++)
    OXR_EACH (input, self->user->sites.items[nodes->items[i]].inputs)
      if (*input >= 0 && !self->fixed[*input] && !self->visible[*input])
        OXR_TRY(claim(self, id, self->user->symbols.items[*input].producer));
  return OXR_OK;
}

/* Moves the main node to the front: the one that the kernel's operator is named after, or else a
 * product. */
static void put_main_node_first(const attribution *self, oxr_kernel_time *kernel) {
  size_t best = 0;
  int best_score = 0;
  for (size_t i = 0; i < kernel->nodes.count; i++) {
    const oxr_node *node = node_at(self, kernel->nodes.items[i]);
    int score = 2 * oxr_mentions(node->op_type, "MatMul Gemm Conv") +
                (strstr(kernel->op_type, node->op_type) != NULL);
    if (score > best_score) best = i;
    best_score = OXR_MAX(best_score, score);
  }
  for (; best; best--) {
    int site = kernel->nodes.items[best];
    kernel->nodes.items[best] = kernel->nodes.items[best - 1];
    kernel->nodes.items[best - 1] = site;
  }
}

/* Gives an inserted kernel back its node, if it is the user's own Transpose or the like that the
 * runtime moved past a neighbour. */
static oxr_status take_back(attribution *self, oxr_kernel_time *mover, int neighbour) {
  oxr_kernel_time *other = neighbour < 0 ? NULL : &self->timing->kernels.items[neighbour];
  for (size_t i = 1; other && mover->inserted && i < other->nodes.count; i++) {
    if (!oxr_equal(node_at(self, other->nodes.items[i])->op_type, mover->op_type)) continue;
    OXR_PUSH(self->arena, mover->nodes, other->nodes.items[i]);
    other->nodes.items[i] = other->nodes.items[--other->nodes.count];
    mover->inserted = false;
  }
  if (other && mover->near < 0)
    mover->near = other->nodes.count ? *other->nodes.items : other->near;
  return OXR_OK;
}

/* Assigns a kernel that has no node; call it from the last kernel to the first. Such a kernel is a
 * piece of a function that the runtime expanded, and the last piece has the node. */
static oxr_status adopt(attribution *self, int id) {
  oxr_kernel_time *kernels = self->timing->kernels.items, *kernel = &kernels[id];
  oxr_ids after = {0};
  if (kernel->nodes.count) return OXR_OK;
  OXR_TRY(oxr_kernels_after(self->timing, id, &after));
  OXR_EACH (next, after) {
    int whole = kernels[*next].part_of < 0 ? *next : kernels[*next].part_of;
    if (kernel->inserted)
      OXR_TRY(take_back(self, kernel, whole));
    else if (kernel->part_of < 0 && kernels[whole].nodes.count)
      kernel->part_of = whole;
  }
  if (kernel->inserted) return take_back(self, kernel, oxr_kernel_before(self->timing, id, 0));
  OXR_EACH (next, after)
    if (kernel->part_of < 0 && kernels[*next].near >= 0)
      kernel->part_of = self->owners[kernels[*next].near];
  return OXR_OK;
}

static oxr_status index_names(attribution *self) {
  const oxr_index *user = self->user, *optimized = self->timing->optimized;
  OXR_NEW(self->arena, self->owners, user->sites.count);
  OXR_NEW(self->arena, self->visible, user->symbols.count);
  OXR_NEW(self->arena, self->rewritten, self->timing->kernels.count);
  OXR_TRY(oxr_find_fixed(self->arena, user, &self->fixed));
  for (int i = 0; i < (int)user->symbols.count; i++)
    OXR_TRY(oxr_map_put(self->arena, &self->symbols, user->symbols.items[i].name, i));
  for (int i = 0; i < (int)user->sites.count; i++) {
    const oxr_site *site = &user->sites.items[i];
    /* A recording has the names of the file, and our own session those of the flattened model. */
    const char *name = optimized ? site->node->name : site->node->origin->written->name;
    self->owners[i] = -1;
    if (!oxr_blank(name) && oxr_map_get(&self->sites, name) < 0)
      OXR_TRY(oxr_map_put(self->arena, &self->sites, name, i));
    if (!site->scope && !oxr_holds_weight(user, site)) OXR_PUSH(self->arena, self->loaded, i);
  }
  for (size_t i = 0; optimized && i < optimized->symbols.count; i++) {
    int symbol = symbol_named(self, optimized->symbols.items[i].name);
    if (symbol >= 0) self->visible[symbol] = true;
  }
  return OXR_OK;
}

oxr_status oxr_attribute_kernels(oxr_timing *timing) {
  int count = (int)timing->kernels.count;
  oxr_kernel_time *kernels = timing->kernels.items;
  if (timing->optimized) OXR_TRY(place_kernels(timing));
  if (!timing->user) {
    OXR_EACH (kernel, timing->kernels)
      kernel->inserted = oxr_mentions(kernel->op_type, "Reorder Memcpy") ||
                         strncmp(kernel->name, WIDENED, strlen(WIDENED)) == 0;
    return OXR_OK;
  }
  attribution self = {timing, timing->arena, timing->user};
  OXR_TRY(index_names(&self));
  for (int i = 0; i < count; i++) {
    int site;
    OXR_TRY(find_namesake(&self, &kernels[i], &site));
    OXR_TRY(claim(&self, i, site));
    self.rewritten[i] = site < 0 || !oxr_equal(node_at(&self, site)->op_type, kernels[i].op_type) ||
                        strstr(kernels[i].name, "_nchwc");
  }
  for (int i = 0; i < count; i++) OXR_TRY(anchor_by_results(&self, i));
  for (int i = 0; i < count; i++) OXR_TRY(claim_followers(&self, i));
  for (int i = 0; i < count; i++) {
    if (timing->optimized && self.rewritten[i]) OXR_TRY(claim_vanished(&self, i));
    put_main_node_first(&self, &kernels[i]);
  }
  for (int i = count; i-- > 0;) OXR_TRY(adopt(&self, i));
  return OXR_OK;
}

/* Resolves the names that a user gives to symbols and sites. */
#pragma once

#include "base/options.h"
#include "graph/index.h"

/* Splits each of `lists` at commas, unless it is the name of a tensor or a node as it stands. */
OXR_RESULT oxr_split_names(oxr_arena *arena, const oxr_index *index, const oxr_names *lists,
                           oxr_names *names);

/* Marks the symbols and the sites of that name or, if there are none, that match it as a shell
 * pattern. False if there are none either. */
bool oxr_mark_named(const oxr_index *index, const char *name, bool *symbols, bool *sites);

/* Writes "nothing is called 'NAME'; similar names: ...". */
void oxr_text_unknown_name(oxr_text *text, const oxr_index *index, const char *name);

/* Marks the sites within the option "radius" of what "around" names; all without that option. */
OXR_RESULT oxr_neighbourhood(oxr_arena *arena, const oxr_index *index, const oxr_options *options,
                             bool **sites, oxr_error *error);

/* The file of statistics beside a lightened model: see docs/formats.md. */
#pragma once

#define OXR_STATS_ENDING ".stats"

/* In each entry, since every key of the outer object is taken for a tensor's name. */
enum { OXR_STATS_FORMAT = 1 };

/* Included by probe.c, whose helpers these rows use. */

#define GRAPH_SCENARIOS(X)

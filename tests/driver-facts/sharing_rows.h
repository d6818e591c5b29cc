/* Included by probe.c, whose helpers these rows use. */

#define SHARING_SCENARIOS(X)

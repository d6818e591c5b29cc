/* Included by probe.c, whose helpers these rows use. */

#define CODE_SCENARIOS(X)

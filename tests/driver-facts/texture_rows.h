/* Included by probe.c, whose helpers these rows use. */

#define TEXTURE_SCENARIOS(X)
